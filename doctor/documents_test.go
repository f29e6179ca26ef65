package doctor_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

// The sample is a recording of a cluster with the lab's add-ons. The release checks run the real clients beside those.
func TestAFaultOfADocumentNamesTheClientsThatItStops(t *testing.T) {
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	require.NoError(t, err)
	for _, options := range [][]discovery.Option{nil, {discovery.OnDemand()}} {
		c, err := fluent.New(t.Context(), config, options...)
		require.NoError(t, err)
		report, err := doctor.Examine(t.Context(), c, doctor.Options{})
		require.NoError(t, err)
		said := map[string]string{}
		for _, finding := range report.Findings {
			said[strings.TrimSuffix(strings.TrimPrefix(finding.APIService, "v1alpha1."), ".example.com")] += finding.Message
		}
		assert.Contains(t, said["dangling"], "kubectl up to 1.28 and Helm up to 3.13")
		assert.Contains(t, said["noid"], "strict loaders")
		assert.NotContains(t, said["noid"], "Helm")
		assert.Empty(t, said["healthy"])
	}
}

func TestADocumentThatKubectlCouldNotGetIsNotChecked(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/openapi/v2", func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Accept"), "protobuf") {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	c, err := fluent.New(t.Context(), server.Config(), discovery.OnDemand())
	require.NoError(t, err)
	report, err := doctor.Examine(t.Context(), c, doctor.Options{})
	require.NoError(t, err)
	assert.Contains(t, report.String(), "unknown whether kubectl and Helm can read it")
}

func TestV2IsExaminedOnDemandInAClusterWithNoAggregatedAPI(t *testing.T) {
	server := small.Serve(t)
	const (
		groups = `{"kind": "APIGroupList", "groups": [{"name": "apiregistration.k8s.io",
			"versions": [{"groupVersion": "apiregistration.k8s.io/v1", "version": "v1"}]}]}`
		resources = `{"kind": "APIResourceList", "groupVersion": "apiregistration.k8s.io/v1",
			"resources": [{"name": "apiservices", "kind": "APIService", "verbs": ["list"]}]}`
	)
	server.Inject("/apis", small.Body(groups))
	server.Inject("/apis/apiregistration.k8s.io/v1", small.Body(resources))
	server.Inject("/apis/apiregistration.k8s.io/v1/apiservices", small.Body(`{"items": []}`))
	server.Inject("/openapi/v2", small.Body(`{"swagger": "2.0", "info": {"title": "a", "version": "1"}, "paths": {},
		"definitions": {"A": {"$ref": "#/definitions/Gone"}}}`))
	c, err := fluent.New(t.Context(), server.Config(), discovery.OnDemand())
	require.NoError(t, err)
	report, err := doctor.Examine(t.Context(), c, doctor.Options{})
	require.NoError(t, err)
	assert.Contains(t, report.String(), "Examined 0 aggregated APIs")
	assert.Contains(t, report.String(), "dangling-reference")
}
