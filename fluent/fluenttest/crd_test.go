package fluenttest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/manifest"
)

const gates = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: %s, scope: Namespaced,
	names: {plural: gates, kind: Gate, shortNames: [gt]}, versions: [{name: v1, served: true, subresources: {status: {}},
	schema: {openAPIV3Schema: {type: object, properties: {width: {type: integer}}}}}]}}`

func TestACRDComesAndGoesInEveryDescription(t *testing.T) {
	for _, group := range []string{"new.example.com", "car.example.com"} {
		for _, legacy := range []bool{false, true} {
			server := small.Serve(t)
			_, err := server.AddCRD(fmt.Appendf(nil, gates, group))
			require.NoError(t, err)
			if legacy {
				server.Inject("/apis", small.Legacy)
			}
			c, err := fluent.New(t.Context(), server.Config(), discovery.Strict())
			require.NoError(t, err)
			resource := c.Resource("gt." + group).Namespace("ns")
			require.NoError(t, errors.Join(
				resource.Usable(t.Context()),
				c.Apis(group, "v1").Path("namespaces", "ns", "gates", "a", "status").Err(),
			))
			_, err = resource.Get(t.Context(), "a")
			assert.True(t, apierrors.IsNotFound(err), err)
			documents, err := manifest.Decode(
				"gate",
				strings.NewReader(`{apiVersion: `+group+`/v1, kind: Gate, metadata: {name: a}, width: wide}`),
			)
			require.NoError(t, err)
			results, err := manifest.Validate(t.Context(), c.Cluster(), documents)
			require.NoError(t, err)
			require.Len(t, results[0].Problems, 1)
			assert.Equal(t, "width", results[0].Problems[0].Field)
			_, err = clientdiscovery.NewDiscoveryClientForConfigOrDie(server.Config()).
				ServerResourcesForGroupVersion(group + "/v1")
			require.NoError(t, err)

			undo := server.RemoveCRD(schema.GroupResource{Group: group, Resource: "gates"})
			assert.True(t, meta.IsNoMatchError(resource.Usable(t.Context())))
			require.NoError(t, c.Refresh(t.Context()))
			assert.NotContains(t, c.Apis(group, "v1").Children(), "gates")
			_, err = c.Catalog().Resolve("wheels")
			require.NoError(t, err)
			undo()
			require.NoError(t, resource.Usable(t.Context()))
		}
	}
	_, err := small.Serve(t).AddCRD([]byte(`{apiVersion: v1, kind: Pod}`))
	require.ErrorContains(t, err, "must be a CustomResourceDefinition")
}
