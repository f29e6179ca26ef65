package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/manifest"
)

// BenchmarkGenerate goes from the text of CRDs to code in memory. The sizes are a factor of ten apart, so linear growth is a factor of ten too.
func BenchmarkGenerate(b *testing.B) {
	for _, crds := range []int{50, 500} {
		var input strings.Builder
		for i := range crds {
			fmt.Fprintf(&input,
				`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","spec":{"group":%q,`+
					`"names":{"kind":"Kind%d","plural":"kind%[2]ds"},"versions":[{"name":"v1","served":true,"schema":{"openAPIV3Schema":%s}}]}}`+"\n",
				groupOf(i), i, generateSchema(i%50))
		}
		b.Run(fmt.Sprintf("%d-crds", crds), func(b *testing.B) {
			work := func() (any, error) {
				documents, err := manifest.Decode("crds.json", strings.NewReader(input.String()))
				if err != nil {
					return nil, err
				}
				return generate.FromCRDs(b.Context(), documents, generate.Options{Package: "example.com/kube"})
			}
			measure(b, work, work)
		})
	}
}
