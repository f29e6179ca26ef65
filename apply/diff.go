package apply

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/apply/internal/redact"
	"github.com/kubefluent/kubefluent/internal/text"
)

// diffOf returns the unified diff between two states of an object, of which one may be nil.
func diffOf(about Change, before, after *unstructured.Unstructured, withStatus bool) string {
	var contents [2]map[string]any
	labels, pages := [2]string{"/dev/null", "/dev/null"}, [2]string{}
	for i, object := range []*unstructured.Unstructured{before, after} {
		if object != nil {
			contents[i] = runtime.DeepCopyJSON(fields.Substance(object.Object, withStatus))
			labels[i] = [2]string{"live/", "applied/"}[i] + text.Line(strings.ReplaceAll(about.id().String(), " ", "/"))
		}
	}
	redact.Hide(contents[0], contents[1])
	for i, content := range contents {
		annotations := fields.MapAt(content, "metadata", "annotations")
		if annotations[owners.LastAppliedAnnotation] != nil {
			annotations[owners.LastAppliedAnnotation] = "(kubectl's copy of its manifest)"
		}
		if content != nil {
			pages[i] = asYAML(content)
		}
	}
	return udiff.Unified(labels[0], labels[1], pages[0], pages[1])
}

func asYAML(content map[string]any) string {
	var page strings.Builder
	encoder := yaml.NewEncoder(&page)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	_ = encoder.Encode(content) // it came from JSON
	return text.Lines(page.String())
}
