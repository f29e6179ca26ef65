package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdiscovery "k8s.io/client-go/discovery"
	clientopenapi "k8s.io/client-go/openapi"
	"k8s.io/client-go/rest"
	"k8s.io/kube-openapi/pkg/util/proto"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/internal/testkit/roundtrip"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/kin"
	"github.com/kubefluent/kubefluent/openapi/kube"
	"github.com/kubefluent/kubefluent/test/lab"
)

func clientGoModels(config *rest.Config) (proto.Models, error) {
	document, err := clientdiscovery.NewDiscoveryClientForConfigOrDie(config).OpenAPISchema()
	if err != nil {
		return nil, err
	}
	return proto.NewOpenAPIData(document)
}

// This test is not parallel, because each other test that asks for the hanging add-on stalls all of /openapi/v3.
func TestHealingRescuesUnmodifiedClientGo(t *testing.T) {
	plain := faulty(t, newest()).Config(lab.Admin)
	healed := rest.CopyConfig(plain)
	healed.Wrap(heal.Transport(heal.Options{}))
	healed.Timeout = 2 * patience   // a busy server is slow to merge its documents
	plain.Timeout = 5 * time.Second // or it would wait for the hanging add-on

	_, err := clientGoModels(plain)
	require.Error(t, err)
	models, err := clientGoModels(healed)
	require.NoError(t, err)
	assert.NotNil(t, models.LookupModel("com.example.slashref.v1alpha1.Widget"))

	_, err = clientopenapi.NewTypeConverter(clientdiscovery.NewDiscoveryClientForConfigOrDie(plain).OpenAPIV3(), false)
	require.Error(t, err)
	client := clientdiscovery.NewDiscoveryClientForConfigOrDie(healed)
	converter, err := clientopenapi.NewTypeConverter(client.OpenAPIV3(), false)
	require.NoError(t, err)
	_, err = converter.ObjectToTyped(object(t, deployment))
	require.NoError(t, err)

	_, _, err = client.ServerGroupsAndResources()
	require.ErrorContains(t, err, "down.example.com", "an unavailable group is not hidden")
}

func TestARepairedClusterPassesKinOpenAPI(t *testing.T) {
	t.Parallel()
	c := connect(t, gateway(t, faulty(t, newest()).Config(lab.Admin), func(http.ResponseWriter, *http.Request) bool {
		return false
	}))
	var docs []*openapi.Document
	for _, gv := range []schema.GroupVersion{{Group: "apps", Version: "v1"}, {Group: "badparam.example.com", Version: "v1alpha1"}, {Group: "dangling.example.com", Version: "v1alpha1"}} {
		doc, err := c.Cluster().Document(t.Context(), gv)
		require.NoError(t, err)
		docs = append(docs, doc)
	}
	if *exhaustive { // kin-openapi takes minutes over the whole of /openapi/v2 under the race detector
		docs = append(docs, c.Catalog().Documents()...)
	}
	for _, doc := range docs {
		loaded, _, err := kin.Load(doc)
		require.NoError(t, err)
		require.NoError(t, loaded.Validate(t.Context()))
	}
}

func TestTheTypeConverterFailsOnlyTheBrokenKinds(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		converter := kube.NewTypeConverter(t.Context(), s.Cluster())
		for _, valid := range []string{configMap("a"), `{apiVersion: badschema.example.com/v1alpha1, kind: Widget, tags: [1, a]}`} {
			value, err := converter.ObjectToTyped(object(t, valid))
			require.NoError(t, err)
			back, err := converter.TypedToObject(value)
			require.NoError(t, err)
			assert.Equal(t, object(t, valid), back)
		}
		_, err := converter.ObjectToTyped(object(t, `{apiVersion: v1, kind: ConfigMap, bogus: 1}`))
		require.ErrorContains(t, err, "not declared in schema")
		_, err = converter.ObjectToTyped(object(t, `{apiVersion: nospec.example.com/v1alpha1, kind: Widget}`))
		require.ErrorContains(t, err, "nospec.example.com")
	})
}

func TestAStockClustersDocumentsSurviveARoundTrip(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		config, paths := s.cluster.Config(lab.Admin), []string{}
		listed, _ := clientdiscovery.NewDiscoveryClientForConfigOrDie(config).OpenAPIV3().Paths() // 1.17 has none
		for name := range listed {
			isSample := name == "apis/autoscaling/v2" || name == "apis/policy/v1" || name == "version"
			if isSample || *exhaustive && !strings.Contains(name, "example") { // other tests' CRDs come and go
				paths = append(paths, "/openapi/v3/"+name)
			}
		}
		if *exhaustive || len(paths) == 0 { // it takes a minute under the race detector
			paths = append(paths, "/openapi/v2")
		}
		for _, path := range paths {
			body, _ := downloadDocument(t, config, path, "application/json")
			doc, err := openapi.Parse(body)
			require.NoError(t, err)
			outcome := roundtrip.Check(t, doc)
			for _, w := range outcome.Warnings {
				if !strings.Contains(w.Pointer, "example") {
					assert.Equal(t, diag.NotConvertible, w.Code, "%s: %s", path, w)
					assert.Regexp(t, `/oneOf$`, w.Pointer, "%s: only IntOrString and Quantity lose anything: %s", path,
						w)
				}
			}
			t.Logf("%s: %d of %d facts came back; %d warnings", path, outcome.Kept, outcome.Facts,
				len(outcome.Warnings))
		}
	})
}
