package doctor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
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
