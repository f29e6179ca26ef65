package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// examineUpgrade finds who, in the live cluster, uses what the target release does not serve, or what a CRD has deprecated.
func (e *examination) examineUpgrade(ctx context.Context, definitions []*definition) {
	requests := e.countRequests(ctx)
	kinds := e.affectedKinds()
	var unlisted gaps
	eachList(ctx, len(kinds), func(i int) { e.examineWriters(ctx, kinds[i], &unlisted) })
	eachList(ctx, len(definitions), func(i int) { e.examineDeprecations(ctx, definitions[i], requests, &unlisted) })
	e.add(unlisted.findings("Kubernetes "+e.target.String(), "it is not known who writes them at an old version")...)
	e.add(e.judgeRequests(requests)...)

	if current := skew.Minor(e.client.Catalog().ServerVersion()); !skew.ManagedFields.MayBeIn(current) {
		e.add(diag.Warning{
			Code:    diag.CheckIncomplete,
			Action:  diag.NotChecked,
			Subject: "Kubernetes " + e.target.String(),
			Message: "only what was applied tells who wrote it, so other clients of old versions are not found",
			Evidence: fmt.Sprintf(
				"the cluster runs %s, which keeps managedFields only after a server-side apply",
				release(current),
			),
			Remedy: text.WithCommand(
				"Examine the manifests of your operators too.",
				"kubefluent doctor --target "+e.target.String()+" -f PATH",
			),
		})
	}
}

// affectedKind is a built-in kind that the cluster serves at versions that the target does not.
type affectedKind struct {
	// resource is where to list it: at a version that stays, if there is one, so as not to add to the server's count.
	resource discovery.Resource
	removals map[string]removal // by apiVersion
}

func (e *examination) affectedKinds() (kinds []affectedKind) {
	byKind := map[string][]discovery.Resource{} // across groups, since an Ingress is one object in two
	for _, r := range e.client.Catalog().Resources() {
		if skew.IsBuiltIn(r.Group) && can(r, "list") {
			byKind[r.Kind] = append(byKind[r.Kind], r)
		}
	}
	for _, name := range sortedKeys(byKind) {
		kind := affectedKind{resource: byKind[name][0], removals: map[string]removal{}}
		for _, r := range slices.Backward(byKind[name]) {
			if removal, ok := e.target.removalOf(r.GroupVersionKind()); ok {
				kind.removals[r.GroupVersionKind().GroupVersion().String()] = removal
			} else {
				kind.resource = r
			}
		}
		if len(kind.removals) > 0 {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (e *examination) examineWriters(ctx context.Context, kind affectedKind, unlisted *gaps) {
	resource := kind.resource.GroupVersionResource()
	ws, all := newWriters(sortedKeys(kind.removals)), objectSet{}
	unlisted.note(
		resource.GroupResource(),
		scan(ctx, e, listing{resource: resource}, func(object *metav1.PartialObjectMetadata) {
			ws.note(object)
			all = all.with(object)
		}),
	)
	subject := resource.GroupResource().String()
	source := "/apis/" + resource.GroupVersion().String() + "/" + resource.Resource
	if resource.Group == "" {
		source = "/api/" + resource.Version + "/" + resource.Resource
	}
	report := func(r removal, user, use, seen string) {
		finding := r.finding(user, showWriters(subject))
		finding.Subject, finding.Source, finding.Message, finding.Evidence = subject, source, finding.Message+", and "+use, seen
		e.add(finding)
	}
	written := 0
	for _, w := range sortedKeys(ws.found) {
		user := fmt.Sprintf("%q, or the manifests that it applies,", w.manager)
		report(kind.removals[w.apiVersion], user, ws.summary(w), ws.evidence(w))
		written += ws.found[w].objects.count
	}
	// Where the kind itself goes, its objects go with it, whoever wrote them.
	if r, ok := kind.removals[resource.GroupVersion().String()]; ok && r.in > 0 && written < all.count {
		if _, stays := r.successor(); !stays {
			report(r, "", "the cluster has "+text.Count(all.count, "object")+" of the kind", all.String())
		}
	}
}

// deprecated returns the versions that a CRD serves and advises against.
func deprecated(d *definition) []crd.Version {
	return slices.DeleteFunc(d.Versions(), func(v crd.Version) bool { return !v.Served || !v.Deprecated })
}

// deprecation returns the parts of a finding that do not depend on who uses the version.
func deprecation(d *definition, v crd.Version) diag.Warning {
	apiVersion := d.Spec.Group + "/" + v.Name
	return diag.Warning{
		Code: diag.VersionDeprecated, Action: diag.AtRisk, Versions: []string{apiVersion},
		Message:  fmt.Sprintf("its CRD has deprecated %s %s", apiVersion, d.Spec.Names.Kind),
		Evidence: text.Clip(cmp.Or(v.DeprecationWarning, "the version has deprecated: true"), 600),
		Remedy:   text.WithCommand(diag.VersionDeprecated.Remedy(), showWriters(d.Metadata.Name)),
	}
}

func (e *examination) examineDeprecations(ctx context.Context, d *definition, requests requestCounts, unlisted *gaps) {
	versions := deprecated(d)
	if len(versions) == 0 {
		return
	}
	ws := newWriters(nil)
	for _, v := range versions {
		ws.apiVersions = append(ws.apiVersions, d.Spec.Group+"/"+v.Name)
	}
	unlisted.note(d.at("").GroupResource(), scan(ctx, e, listing{resource: d.at(d.readable())}, ws.note))
	for i, v := range versions {
		finding := deprecation(d, v)
		finding.Subject, finding.Source = d.Metadata.Name, d.path()
		uses, seen := []string{finding.Message}, []string{finding.Evidence}
		for _, w := range sortedKeys(ws.found) {
			if w.apiVersion == ws.apiVersions[i] && len(uses) <= namedObjects {
				uses, seen = append(uses, ws.summary(w)), append(seen, ws.evidence(w))
			}
		}
		if byVerb := requests.byVerb[d.at(v.Name)]; len(byVerb) > 0 {
			seen = append(seen, byVerb.String())
		}
		finding.Message, finding.Evidence = strings.Join(uses, "; "), strings.Join(seen, "; ")
		e.add(finding)
	}
}
