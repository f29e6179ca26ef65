package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/test/lab"
)

func withHeal(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(heal.Transport(heal.Options{GroupTimeout: patience, ClusterTimeout: patience}))
	return config
}

// downloadDocument returns a body and its ETag.
func downloadDocument(t *testing.T, config *rest.Config, path, accept string) (body []byte, etag string) {
	t.Helper()
	httpClient, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, http.NoBody)
	require.NoError(t, err)
	request.Header.Set("Accept", accept)
	response, err := httpClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode, path)
	body, err = io.ReadAll(response.Body)
	require.NoError(t, err)
	return body, response.Header.Get("ETag")
}

func TestHealPassesAStockClustersDocumentsAsSent(t *testing.T) {
	t.Parallel()
	config := controlled(t, newest()).Config(lab.Admin)
	assertAsSent := func(path, accept string) {
		if _, etag := downloadDocument(t, withHeal(config), path, accept); etag == "" ||
			strings.Contains(etag, "healed") {
			assert.Fail(t, "the ETag is not the server's", "%s as %s: %q", path, accept, etag)
		}
	}
	assertAsSent("/openapi/v2", "application/json")
	assertAsSent("/openapi/v2", "application/com.github.proto-openapi.spec.v2@v1.0+protobuf")
	assertAsSent("/openapi/v3/apis/batch/v1", "application/com.github.proto-openapi.spec.v3@v1.0+protobuf")
	listed, err := clientdiscovery.NewDiscoveryClientForConfigOrDie(config).OpenAPIV3().Paths()
	require.NoError(t, err)
	require.Greater(t, len(listed), 20)
	for name, document := range listed {
		if !strings.Contains(name, "example") { // other tests' CRDs come and go
			assertAsSent(document.ServerRelativeURL(), "application/json")
		}
	}
}

type swagger struct {
	Paths       map[string]map[string]json.RawMessage
	Definitions map[string]map[string]json.RawMessage
}

func TestTheV2ThatHealBuildsAgreesWithTheServers(t *testing.T) {
	onlyIfExhaustive(t, "it takes a minute under the race detector")
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	withoutV2 := gateway(t, s.cluster.Config(lab.Admin), refusing("/openapi/v2", http.StatusInternalServerError))
	read := func(config *rest.Config) (document swagger) {
		body, _ := downloadDocument(t, config, "/openapi/v2", "application/json")
		require.NoError(t, json.Unmarshal(body, &document))
		return document
	}

	t.Run("content", func(t *testing.T) {
		// Without the hanging add-on, the wait can be long enough for a busy machine.
		patient := withHeal(gateway(t, withoutV2, refusing("/openapi/v3/apis/hang.", http.StatusInternalServerError)))
		want, got, compared := read(s.cluster.Config(lab.Admin)), read(patient), 0
		for name, definition := range want.Definitions {
			if strings.HasPrefix(name, "io.k8s.") || strings.HasPrefix(name, "com.example.hooks.") {
				assert.Equal(t, comparableSchema(t, definition), comparableSchema(t, got.Definitions[name]), name)
				compared++
			}
		}
		assert.Greater(t, compared, 500)
		assert.Contains(t, got.Definitions, "com.example.dangling.v1alpha1.Widget")
		for path, item := range want.Paths {
			for method := range item {
				if !strings.Contains(path, "example") {
					assert.Contains(t, got.Paths[path], method, path)
				}
			}
		}
	})
	t.Run("kubectl", func(t *testing.T) {
		kubectl := newForeignClient(t, s, lab.Kubectl)
		kubectl.config = withoutV2
		_, said := runToEnd(t, kubectl.alone(t, "apply", "-n", s.namespace, "-f", "-"), configMapList, 1)
		assert.Contains(t, said, "failed to download openapi")
		_, said = runToEnd(t, kubectl.healed(t, "apply", "-f", "-"), configMapList, 0)
		assert.Contains(t, said, "one built from /openapi/v3 stands in")
		assert.Equal(t, []string{"listed"}, s.names(t, "configmaps"))
	})
}

// comparableSchema leaves out the kinds of a shared schema, whose order differs, and to which other tests add.
func comparableSchema(t *testing.T, schema map[string]json.RawMessage) (decoded map[string]any) {
	t.Helper()
	data, err := json.Marshal(schema)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &decoded))
	if kinds, _ := decoded["x-kubernetes-group-version-kind"].([]any); len(kinds) > 1 {
		delete(decoded, "x-kubernetes-group-version-kind")
	}
	return decoded
}

func TestARecentManagerSyncsOnAnOldServerUnderHeal(t *testing.T) {
	t.Parallel()
	if !slices.Contains(releases(), "1.17") {
		t.Skip("only a server before 1.19 ignores sendInitialEvents")
	}
	s := newSite(t, faulty(t, "1.17"))
	_, err := s.in("configmaps").Create(t.Context(), object(t, configMap("a")))
	require.NoError(t, err)
	readThroughCache := func(config *rest.Config, limit time.Duration) error {
		manager, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- manager.Start(ctx) }()
		defer func() { stop(); assert.NoError(t, <-stopped) }()
		<-manager.Elected() // a manager cannot stop while an informer holds up its start
		limited, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return manager.GetClient().
			Get(limited, client.ObjectKey{Namespace: s.namespace, Name: "a"}, &corev1.ConfigMap{})
	}
	require.ErrorContains(t, readThroughCache(s.cluster.Config(lab.Admin), 2*time.Second), "Informer to sync")
	require.NoError(t, readThroughCache(withHeal(s.cluster.Config(lab.Admin)), patience))
}

func TestHealWaitsForADocumentThatAHangingAddOnStalls(t *testing.T) {
	t.Parallel()
	cluster := private(t, newest())
	_, err := cluster.Install(t.Context(), "hang")
	require.NoError(t, err)

	otherClient, giveUp := context.WithTimeout(t.Context(), 10*time.Second)
	defer giveUp()
	go func() { _, _ = cluster.Get(otherClient, "/openapi/v3/apis/hang.example.com/v1alpha1") }()
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := cluster.Get(ctx, "/openapi/v3")
		return err != nil
	}, patience, tick, "the other client's request stalls all of /openapi/v3")

	config := cluster.Config(lab.Admin)
	config.Wrap(heal.Transport(heal.Options{}))
	body, _ := downloadDocument(t, config, "/openapi/v3/apis/apps/v1", "application/json")
	assert.Contains(t, string(body), "io.k8s.api.apps.v1.Deployment")
}
