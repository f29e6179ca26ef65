package owners

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

// Handover says whose fields become ours before an apply.
type Handover struct {
	// FromKubectl takes the fields of kubectl's manifest, and From all the fields of the named managers.
	FromKubectl bool
	From        []string

	// The rest is asked only when it is needed, because the answers may cost a request.

	Shape func() fields.Shape
	// Normalize rewrites kubectl's manifest as ours was rewritten.
	Normalize func(*unstructured.Unstructured)
}

// Next returns the managedFields that an object needs, so that an apply removes what has left the manifest.
func (h Handover) Next(m Managers, object *unstructured.Unstructured) Managers {
	// A run may have ended between a merge on the client and the record of its fields.
	m = m.inherit(m.isMerger)
	if h.FromKubectl {
		m = h.succeedKubectl(m, object)
	}
	if named := isNamed(h.From); slices.ContainsFunc(m.Others, named) {
		m = m.inherit(named).shelterMetadata(object)
	}
	if kinds.IDOf(object).Kind == kinds.Secret {
		m = m.inheritStringData(object)
	}
	return m
}

// isNamed matches the entries of some managers, except those for a subresource such as status, which no manifest sets.
func isNamed(names []string) func(Manager) bool {
	return func(m Manager) bool { return m.Subresource == "" && slices.Contains(names, m.Manager) }
}

// Versions returns the sorted API versions that the entries name.
func (m Managers) Versions() []string {
	versions := []string{m.Ours.APIVersion}
	for _, other := range m.Others {
		versions = append(versions, other.APIVersion)
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}

// Merger returns the manager of a write that was merged on the client, until its fields are recorded as applied.
// It cannot be the run's own name, because a program may update other fields under that.
func Merger(name string) string {
	const longest, suffix = 128, "-merge"
	return strings.ToValidUTF8(name[:min(len(name), longest-len(suffix))], "") + suffix
}

func (m Managers) isMerger(other Manager) bool {
	return other.Manager == Merger(m.Ours.Manager) && other.Operation == metav1.ManagedFieldsOperationUpdate
}

// AsApplied replaces the entry of a merge on the client with the entry that a server-side apply would have left.
func (m Managers) AsApplied(apiVersion string, applied *fieldpath.Set) Managers {
	m = m.without(m.isMerger)
	m.Ours.APIVersion, m.Ours.Fields = apiVersion, applied
	return m
}
