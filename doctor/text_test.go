package doctor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/manifest"
)

// examineWebhookCRDs examines CRDs whose conversion webhooks are behind the given Services, and have no CA bundle.
func examineWebhookCRDs(t *testing.T, ignore []string, services ...string) (*doctor.Report, error) {
	t.Helper()
	var input strings.Builder
	for i, service := range services {
		fmt.Fprintf(
			&input,
			`--- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: k%d.example.com},
			spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {service: {namespace: storage, name: %s}}}}}}`+"\n",
			i,
			service,
		)
	}
	documents, err := manifest.Decode("in.yaml", strings.NewReader(input.String()))
	require.NoError(t, err)
	report, err := doctor.ExamineManifests(t.Context(), nil, documents, doctor.Options{})
	require.NoError(t, err)
	return report, report.Ignore(ignore...)
}

func TestOneServiceIsOneParagraph(t *testing.T) {
	report, err := examineWebhookCRDs(t, nil, "a", "b", "a", "a")
	require.NoError(t, err)
	assert.Len(t, report.Findings, 4)
	assert.Equal(t, 2, report.Faults())
	paragraphs := strings.Split(report.String(), "\n\n")
	require.Len(t, paragraphs, 3)
	assert.Regexp(t,
		`^Service storage/a\n  broken .*\n +affects k0.example.com in in.yaml:1, k2.* k3.*\n +seen: .*\n.* Run: .*$`,
		paragraphs[0])
	assert.Equal(t, "Examined 4 manifests.\n2 broken, 0 at risk, 0 not checked.\n", paragraphs[2])
}

func TestIgnoredFindingsAreCountedApart(t *testing.T) {
	for ignore, wantIgnored := range map[string]int{
		"ca-bundle-missing":                3,
		"ca-bundle-missing:storage/a":      2,
		"ca-bundle-missing:k1.example.com": 1,
		"ca-bundle-missing:k1":             0,
		"service-missing":                  0,
	} {
		report, err := examineWebhookCRDs(t, []string{ignore}, "a", "b", "a")
		require.NoError(t, err)
		assert.Len(t, report.Ignored, wantIgnored, ignore)
		assert.Len(t, report.Findings, 3-wantIgnored, ignore)
		assert.Equal(t, wantIgnored > 0, strings.HasSuffix(report.String(), " ignored.\n"), ignore)
		assert.NotContains(t, report.String(), "Nothing is wrong")
	}
	for _, wrong := range []string{"", "ca-bundle", ":a", "ca-bundle-missing:"} {
		_, err := examineWebhookCRDs(t, []string{wrong})
		assert.ErrorContains(t, err, "cannot ignore", wrong)
	}
}

func TestAnEmptyInputIsNotCalledHealthy(t *testing.T) {
	report, err := examineWebhookCRDs(t, nil)
	require.NoError(t, err)
	assert.Equal(t, "There was nothing to examine.\nExamined 0 manifests.\n", report.String())
}
