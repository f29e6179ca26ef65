// Package applyset decides what a set's parent records, and what a deletion may take. It sends no request.
//
// A [Ledger] says when the parent must be written, so that no member is ever lost track of.
// A [Graph] says what goes with an object that is deleted. A [Sweep] gives the verdict on each object that has left the input.
package applyset

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// These are a stored format; docs/formats.md specifies it.
const (
	IDLabel              = "applyset.kubernetes.io/id"
	MemberLabel          = "applyset.kubernetes.io/part-of"
	MarkAnnotation       = "kubefluent/member"
	RevisionAnnotation   = "kubefluent/revision"
	ClaimAnnotation      = "kubefluent/claim"
	ParentManager        = "kubefluent-applyset"
	toolingAnnotation    = "applyset.kubernetes.io/tooling"
	kindsAnnotation      = "applyset.kubernetes.io/contains-group-kinds"
	namespacesAnnotation = "applyset.kubernetes.io/additional-namespaces"
	tooling              = "kubefluent/v1"
)

// ParentKind is the kind of a set's parent.
var ParentKind = kinds.ConfigMap.WithVersion("v1")

// Set names an ApplySet. The zero value stands for no set.
type Set struct {
	Name, Namespace, ID string
}

// Named returns the set that has a name in a namespace.
func Named(name, namespace string) (Set, error) {
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return Set{}, fmt.Errorf("%q cannot name a set, because the set's parent is a ConfigMap of that name: %s", name,
			faults[0])
	}
	digest := sha256.Sum256([]byte(strings.Join([]string{name, namespace, ParentKind.Kind, ParentKind.Group}, ".")))
	return Set{name, namespace, "applyset-" + base64.RawURLEncoding.EncodeToString(digest[:]) + "-v1"}, nil
}

// Parent returns the ID of the set's parent.
func (s Set) Parent() kinds.ID {
	return kinds.ID{Kind: kinds.ConfigMap, Namespace: s.Namespace, Name: s.Name}
}

// Home returns the ID of the Namespace that holds the parent.
func (s Set) Home() kinds.ID {
	return kinds.ID{Kind: kinds.Namespace, Name: s.Namespace}
}

func (s Set) String() string {
	return fmt.Sprintf("the set's parent, ConfigMap %s/%s", s.Namespace, s.Name)
}

// IsParent reports whether an object is the parent of a set, of any tool.
func IsParent(object metav1.Object) bool {
	return object.GetLabels()[IDLabel] != ""
}

// Extent is where a set may have members: each of its kinds, in each of its namespaces.
type Extent struct {
	Kinds, Namespaces sets.Set[string]
}

// ExtentOf returns the least extent that holds some objects.
func ExtentOf(members ...kinds.ID) Extent {
	e := Extent{sets.New[string](), sets.New[string]()}
	for _, member := range members {
		e.Kinds.Insert(member.Kind.String())
		e.Namespaces.Insert(member.Namespace)
	}
	e.Namespaces.Delete("")
	return e
}

// Union returns the least extent that holds both.
func (e Extent) Union(other Extent) Extent {
	return Extent{e.Kinds.Union(other.Kinds), e.Namespaces.Union(other.Namespaces)}
}

// GroupKinds returns the kinds, sorted.
func (e Extent) GroupKinds() (all []schema.GroupKind) {
	for _, kind := range sets.List(e.Kinds) {
		all = append(all, schema.ParseGroupKind(kind))
	}
	return all
}

func (e Extent) equal(other Extent) bool {
	return e.Kinds.Equal(other.Kinds) && e.Namespaces.Equal(other.Namespaces)
}

// claim is where some run may still add or delete members, until a time. The zero value is no claim.
type claim struct {
	Extent
	until time.Time
}

func (c claim) String() string {
	if c.until.IsZero() {
		return ""
	}
	return strings.Join([]string{c.until.UTC().Format(time.RFC3339), joinList(c.Kinds), joinList(c.Namespaces)}, ";")
}

// parseClaim reads the annotation. A claim whose time cannot be read counts as expired.
func parseClaim(written string) claim {
	until, rest, _ := strings.Cut(written, ";")
	claimedKinds, namespaces, _ := strings.Cut(rest, ";")
	c := claim{Extent: Extent{SplitList(claimedKinds), SplitList(namespaces)}}
	c.until, _ = time.Parse(time.RFC3339, until)
	return c
}

// record is what a parent says.
type record struct {
	extent Extent
	claim  claim
}

func (r record) equal(other record) bool {
	return r.extent.equal(other.extent) && r.claim.String() == other.claim.String()
}

// read returns what a parent records. It refuses a parent that is not certainly ours.
func (s Set) read(parent metav1.Object) (record, error) {
	annotations := parent.GetAnnotations()
	recordedKinds, hasKinds := annotations[kindsAnnotation]
	var err error
	switch tool := annotations[toolingAnnotation]; {
	case tool == "":
		err = fmt.Errorf("the %s exists, and is not the parent of a set; choose another name", s.Parent())
	case tool != tooling && strings.HasPrefix(tool, "kubefluent/"):
		err = fmt.Errorf("%s has the format %q, and this release reads %s: upgrade kubefluent", s, tool, tooling)
	case tool != tooling:
		err = fmt.Errorf("%s is managed by %q; prune it with that tool, or choose another name", s, tool)
	case parent.GetLabels()[IDLabel] != s.ID:
		err = fmt.Errorf("%s must have the label %s=%s; was it copied from another set?", s, IDLabel, s.ID)
	case !hasKinds:
		const remedy = "restore it, or delete the ConfigMap to start the set anew"
		err = fmt.Errorf("%s has lost its annotation %s; %s", s, kindsAnnotation, remedy)
	}
	namespaces := SplitList(annotations[namespacesAnnotation]).Insert(s.Namespace)
	return record{Extent{SplitList(recordedKinds), namespaces}, parseClaim(annotations[ClaimAnnotation])}, err
}

// write returns a new parent or, given the current one, the merge patch that changes it on the condition that it is unchanged.
func (s Set) write(r record, current metav1.Object) *unstructured.Unstructured {
	parent, revision := &unstructured.Unstructured{}, 0
	if current != nil {
		revision, _ = strconv.Atoi(current.GetAnnotations()[RevisionAnnotation])
		parent.SetResourceVersion(current.GetResourceVersion())
	}
	parent.SetName(s.Name)
	parent.SetLabels(map[string]string{IDLabel: s.ID})
	parent.SetAnnotations(map[string]string{
		toolingAnnotation:    tooling,
		kindsAnnotation:      joinList(r.extent.Kinds),
		namespacesAnnotation: joinList(r.extent.Namespaces.Clone().Delete(s.Namespace)),
		RevisionAnnotation:   strconv.Itoa(revision + 1), // so that each write changes the resource version
	})
	switch annotations := fields.MapAt(parent.Object, "metadata", "annotations"); {
	case r.claim.String() != "":
		annotations[ClaimAnnotation] = r.claim.String()
	case current != nil:
		annotations[ClaimAnnotation] = nil
	}
	return parent
}

// SplitList reads a list whose items are separated by commas or spaces.
func SplitList(list string) sets.Set[string] {
	return sets.New(strings.Fields(strings.ReplaceAll(list, ",", " "))...)
}

func joinList(items sets.Set[string]) string {
	return strings.Join(sets.List(items), ",")
}
