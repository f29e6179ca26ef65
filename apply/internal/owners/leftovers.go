package owners

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
)

// Leftovers are the fields that the manifest does not have, and that stay because another manager owns them.
type Leftovers struct {
	// Manager is "" for kubectl, which writes under several names.
	Manager string
	Paths   []fieldpath.Path
}

// installers are the managers that write whole manifests as we do, with the notes that each keeps in an object.
// Any other manager's fields are taken to be its own work, unless they were in our manifest.
var installers = map[string][]string{
	"helm": {"metadata.annotations.meta.helm.sh/", "metadata.labels.app.kubernetes.io/managed-by"},
}

// Leftovers compares the managers and the live object from before an apply with the manifest and with the result.
func (h Handover) Leftovers(m Managers, live, manifest, applied *unstructured.Unstructured) (all []Leftovers) {
	add := func(manager string, paths []fieldpath.Path) {
		paths = slices.DeleteFunc(paths, func(path fieldpath.Path) bool {
			value, found := fields.Get(applied.Object, path)
			return !found || fields.IsBlank(value) || isNote(manager, path)
		})
		if len(paths) > 0 {
			all = append(all, Leftovers{manager, paths})
		}
	}
	if !h.FromKubectl {
		add("", h.leftByKubectl(m, live, manifest, applied))
	}
	for _, other := range m.Others {
		_, isInstaller := installers[other.Manager]
		switch {
		case other.Subresource != "", other.isMaker(), other.isClientSideApplier():
		case isInstaller:
			add(other.Manager, notIn(manifest, other.Fields))
		default:
			add(other.Manager, notIn(manifest, other.Fields.Intersection(m.Ours.Fields)))
		}
	}
	return all
}

func (h Handover) leftByKubectl(m Managers, live, manifest, applied *unstructured.Unstructured) []fieldpath.Path {
	forced := h.succeedKubectl(m, live)
	if forced.Equal(m) {
		return nil
	}
	forced = forced.inheritStringData(live)
	without := applied.DeepCopy()
	fields.Delete(without.Object, lastAppliedPath)
	left := fields.Abandoned(forced.Ours.Fields, forced.Theirs(), manifest.Object, applied.Object)
	return slices.DeleteFunc(left, func(path fieldpath.Path) bool {
		value, found := fields.Get(without.Object, path)
		return !found || fields.IsBlank(value)
	})
}

// FormerFields returns our fields together with those of kubectl's manifest.
func (h Handover) FormerFields(m Managers, live *unstructured.Unstructured) *fieldpath.Set {
	return h.succeedKubectl(m, live).Ours.Fields
}

// notIn returns the values of a set that a manifest lacks. The item of a list counts as one value.
func notIn(manifest *unstructured.Unstructured, owned *fieldpath.Set) []fieldpath.Path {
	missing := fieldpath.NewSet()
	for path := range owned.Leaves().All() {
		for end := 1; end <= len(path); end++ {
			isWhole := end == len(path) || path[end-1].FieldName == nil
			if isWhole && !fields.Has(manifest.Object, path[:end]) && !isMetadataMap(path[:end]) {
				missing.Insert(path[:end].Copy())
				break
			}
		}
	}
	var paths []fieldpath.Path
	for path := range missing.All() {
		paths = append(paths, path.Copy()) // the iterator reuses its path
	}
	return paths
}

// isMetadataMap holds for the labels and the annotations as a whole, which whoever added the first one owns.
func isMetadataMap(path fieldpath.Path) bool {
	name := path.String()
	return name == ".metadata.labels" || name == ".metadata.annotations"
}

func isNote(manager string, path fieldpath.Path) bool {
	name := fields.Names(path)[0]
	return slices.ContainsFunc(installers[manager], func(note string) bool { return strings.HasPrefix(name, note) })
}
