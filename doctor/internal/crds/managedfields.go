package crds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/text"
)

// staleEntries gathers the objects whose managedFields name a version that their CRD lacks.
// The server converts an object to each version named there, so a server-side apply of these objects fails.
type staleEntries struct {
	// kept are the CRD's apiVersions, served or not.
	kept []string

	objects            exam.ObjectSet
	versions, managers map[string]bool
	// places are the indexes of the stale entries in the first object.
	places []int
}

func (s *staleEntries) note(object *metav1.PartialObjectMetadata) {
	var places []int
	for i, entry := range object.ManagedFields {
		if entry.APIVersion == "" || slices.Contains(s.kept, entry.APIVersion) {
			continue
		}
		if s.versions == nil {
			s.versions, s.managers = map[string]bool{}, map[string]bool{}
		}
		places, s.versions[entry.APIVersion], s.managers[entry.Manager] = append(places, i), true, true
	}
	if len(places) == 0 {
		return
	}
	if s.objects = s.objects.With(object); s.objects.Count == 1 {
		s.places = places
	}
}

func (s *staleEntries) findings(d *exam.CRD, action diag.Action, source, lacks string) diag.Warnings {
	if s.objects.Count == 0 {
		return nil
	}
	versions, first := slices.Sorted(maps.Keys(s.versions)), s.objects.First[0]
	var patch []string
	for _, i := range s.places {
		patch = append(patch, fmt.Sprintf(`{"op":"replace","path":"/metadata/managedFields/%d/apiVersion","value":%q}`,
			i, d.Spec.Group+"/"+d.Storage()))
	}
	return diag.Warnings{
		{
			Code:     diag.ManagedFieldsStale,
			Action:   action,
			Subject:  d.Metadata.Name,
			Source:   source,
			Versions: versions,
			Message: fmt.Sprintf(
				`the managedFields of %s name %s, which %s; server-side apply then fails with "request to convert CR to an invalid group/version"`,
				text.Count(s.objects.Count, "object"),
				text.And(versions),
				lacks,
			),
			Evidence: fmt.Sprintf("%s, written by %s", s.objects,
				text.List(slices.Sorted(maps.Keys(s.managers)), exam.NamedObjects)),
			Remedy: text.WithCommand(
				diag.ManagedFieldsStale.Remedy()+" `kubefluent apply` does that for the objects that it applies. "+
					"The following command does it for the first object.",
				fmt.Sprintf(
					"%s patch %s %s --type=json -p %s",
					exam.KubectlIn(first.Namespace),
					text.ShellWord(d.Metadata.Name),
					text.ShellWord(first.Name),
					text.ShellWord("["+strings.Join(patch, ",")+"]"),
				),
			),
		},
	}
}
