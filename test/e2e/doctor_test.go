package e2e

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/test/lab"
)

type examined = doctor.Report

func findingsOf(t *testing.T, c *fluent.Client, options doctor.Options) diag.Warnings {
	t.Helper()
	report, err := doctor.Examine(t.Context(), c, options)
	require.NoError(t, err)
	return report.Findings
}

// causes returns the codes found for each add-on or webhook, by the second word of its name.
func causes(t *testing.T, findings diag.Warnings) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, w := range findings {
		assert.Contains(t, w.Remedy, "Run: kube", w.Subject)
		assert.NotEmpty(t, w.Evidence, w.Subject)
		name := strings.Split(w.Subject+".", ".")[1]
		found[name] = strings.TrimSpace(found[name] + " " + string(w.Code))
	}
	return found
}

func TestTheDoctorFindsEachTrueCause(t *testing.T) {
	t.Parallel()
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			want := map[string]string{
				"noca":        "ca-bundle-missing",
				"blankca":     "ca-bundle-placeholder",
				"badca":       "ca-bundle-invalid",
				"wrongca":     "ca-bundle-wrong-ca",
				"expiredca":   "ca-bundle-expired",
				"expiringca":  "ca-bundle-expiring",
				"expiredcert": "certificate-expired",
				"wrongsan":    "certificate-wrong-name",
				"noservice":   "service-missing",
				"noendpoints": "service-no-endpoints",
				"wrongport":   "service-wrong-port",
				"garbage":     "backend-bad-reply",
				"silent":      "backend-timeout",

				"down":      "backend-unreachable",
				"nospec":    "spec-missing",
				"slashref":  "not-convertible",
				"dangling":  "dangling-reference",
				"badschema": "invalid-schema",
				"badparam":  "invalid-parameter",
				"badpath":   "invalid-path",
				"templates": "duplicate-operation-id",
				"noid":      "missing-operation-id undeclared-path-parameter",
			}
			if release >= "1.24" {
				want["badv3"], want["hang"] = "parse-failed", "fetch-failed"
				want["noid"] = "missing-operation-id spec-missing undeclared-path-parameter"
			}
			if release == "1.17" {
				want["badparam"] = "spec-missing" // 1.17 refuses to merge it
			}
			config := gateway(t, faulty(t, release).Config(lab.Admin),
				func(_ http.ResponseWriter, r *http.Request) bool {
					assert.Equal(t, http.MethodGet, r.Method)
					assert.NotRegexp(t, "/secrets(/|$)", r.URL.Path)
					return false
				})
			program(t, "cmd/kubefluent", config) // so that its build does not count against the time below
			var findings diag.Warnings
			require.EventuallyWithT(
				t,
				func(c *assert.CollectT) { // a new cluster takes a while to reach its add-ons, and to publish its CRDs
					findings = command[examined](t, config, 1, "doctor").Findings
					// Other tests delete things in this cluster, in which no controller runs.
					assert.Equal(c, want, causes(t, findings.Without(diag.NamespaceStuck, diag.CRDStuck)))
				},
				2*patience,
				tick,
			)
			for _, w := range findings.Only(diag.NotConvertible, diag.DanglingReference, diag.InvalidSchema, diag.InvalidParameter) {
				assert.Contains(t, w.Message, "from applying any object")
			}
			for _, w := range findings.Only(diag.DanglingReference, diag.InvalidSchema, diag.ParseFailed) {
				assert.Contains(t, w.Remedy, "kubefluent heal -- COMMAND")
			}
		})
	}
}

// TestTheDoctorOnAClusterOfItsOwn runs its parts in order on one server, because each compares all the findings of its sort.
func TestTheDoctorOnAClusterOfItsOwn(t *testing.T) {
	t.Parallel()
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			cluster := private(t, release)
			t.Run("miswired things", func(t *testing.T) { testMiswiredThings(t, cluster) })
			t.Run("admission policies", func(t *testing.T) { testAdmissionPolicies(t, cluster) })
			t.Run("a webhook that blocks itself", func(t *testing.T) { testAWebhookThatBlocksItself(t, cluster) })
			t.Run("admission webhooks", func(t *testing.T) { testAdmissionWebhooks(t, cluster) })
		})
	}
}

func testMiswiredThings(t *testing.T, cluster *lab.Cluster) {
	config := cluster.Config(lab.Admin)
	clean := command[examined](t, config, 0, "doctor", "--strict")
	assert.Regexp(
		t,
		`^Nothing is wrong.\nExamined 0 aggregated APIs, 0 CRDs, 0 conversion webhooks, 0 admission webhooks(, 0 admission policies)? and \d Namespaces?.\n$`,
		clean.String(),
	)

	_, err := cluster.Install(t.Context(), lab.MiswiredAddOns...)
	require.NoError(t, err)
	require.NoError(t, cluster.InstallWebhook(t.Context(), "working", "idle.example.com", false))
	require.NoError(t, cluster.InstallWebhook(t.Context(), "wrongca", "idlebroken.example.com", false))
	require.NoError(t, cluster.Create(t.Context(), "%s", thingCRD("clash.example.com")))
	require.NoError(t, cluster.Create(t.Context(), "%s",
		strings.ReplaceAll(thingCRD("clash.example.com"), "things", "others")))
	require.NoError(t, cluster.Create(t.Context(), "%s", thingCRD("retired.example.com")))
	_, err = connect(t, config).Resource("crd").
		Patch(t.Context(), "things.retired.example.com", "application/merge-patch+json", []byte(`{"spec":{"versions":[
				{"name":"v1","served":false,"storage":false,"schema":{"openAPIV3Schema":{"type":"object"}}},
				{"name":"v2","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`))
	require.NoError(t, err)

	want := map[string]string{
		"lostservice": "service-missing", "lostport": "service-wrong-port", "lostpods": "service-no-endpoints",
		"untrusted": "ca-bundle-wrong-ca", "junkbundle": "ca-bundle-invalid", "clash": "crd-not-established",
		"retired": "stored-version-not-served", "idle": "check-incomplete", "idlebroken": "check-incomplete",
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, want, causes(t, command[examined](t, config, 1, "doctor").Findings))
	}, patience, tick)
	if cluster.Version != "1.17" { // 1.17 does not convert in a dry run, so there it proves nothing
		delete(want, "idle")
		want["idlebroken"] = "ca-bundle-wrong-ca"
	}
	assert.Equal(t, want, causes(t, command[examined](t, config, 1, "doctor", "--dry-run-create").Findings))
	assert.Empty(t, collect(t,
		connect(t, config).Resource("gadgets.v1.idle.example.com").AllNamespaces().List(t.Context())))
}

func TestWhatTheDoctorMayNotReadIsNotChecked(t *testing.T) {
	t.Parallel()
	findings := findingsOf(t, connect(t, faulty(t, newest()).Config(lab.Nobody), discovery.OnDemand()),
		doctor.Options{})
	const admission = ".admissionregistration.k8s.io"
	want := []string{
		"apiservices.apiregistration.k8s.io",
		"customresourcedefinitions.apiextensions.k8s.io",
		"namespaces",
		"mutatingwebhookconfigurations" + admission,
		"validatingwebhookconfigurations" + admission,
		"validatingadmissionpolicies" + admission,
	}
	if newest() >= "1.36" {
		want = append(want, "mutatingadmissionpolicies"+admission, "the API server's admission files")
	}
	assert.ElementsMatch(t, want, slices.Collect(maps.Keys(verdicts(t, findings.Only(diag.CheckIncomplete)))))
	assert.Subset(t, blamed(findings), []string{"down", "nospec", "dangling", "hang"})
}

func TestACallThroughABrokenWebhookSaysSo(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		_, err := s.Resource("gadgets.v2.noca.hooks.example.com").Namespace("default").Get(t.Context(), "one")
		var failure *fluent.ConversionError
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, diag.CABundleWrongCA, failure.Cause)
		assert.Equal(t, "v1", failure.StoredVersion)
		assert.True(t, apierrors.IsInternalError(err))

		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for _, err = range s.Resource("gadgets.v2.noca.hooks.example.com").Namespace("default").Watch(ctx) {
			break
		}
		require.ErrorAs(t, err, &failure)
		_, err = s.Resource("gadgets.v1.noca.hooks.example.com").Namespace("default").Get(t.Context(), "one")
		require.NoError(t, err)
	})
}

func TestCrossplanesObjectCRDIsExplained(t *testing.T) {
	t.Parallel()
	findings := doctor.Manifests(read(t, testkit.Corpus(t, "crds")))
	assert.Equal(t, map[string]string{"kubernetes": "ca-bundle-missing service-not-named"}, causes(t, findings),
		"and the other CRDs are quiet")
	assert.Contains(t, findings.Only(diag.CABundleMissing)[0].Remedy, "Crossplane")
}

func TestACRDThatIsNotYetInV2IsNoFault(t *testing.T) {
	t.Parallel()
	cluster := controlled(t, newest())
	before, err := cluster.Get(t.Context(), "/openapi/v2")
	require.NoError(t, err)
	group := unique("g") + ".example.com"
	require.NoError(t, cluster.Create(t.Context(), "%s", thingCRD(group)))
	require.Eventually(t, func() bool {
		index, _ := cluster.Get(t.Context(), "/openapi/v3")
		listing, _ := cluster.Get(t.Context(), "/apis")
		return strings.Contains(string(index), `apis/`+group) && strings.Contains(string(listing), `"`+group)
	}, patience, tick)
	lagging := gateway(t, cluster.Config(lab.Admin), func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/openapi/v2" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(before)
		}
		return r.URL.Path == "/openapi/v2"
	})
	var c *fluent.Client
	require.Eventually(t, func() bool {
		c, err = fluent.New(t.Context(), lagging)
		return err == nil && strings.Contains(c.Warnings().Only(diag.SpecMissing).String(), "v1."+group)
	}, patience, tick)
	findings := findingsOf(t, c, doctor.Options{ReadOnly: true, Timeout: time.Second})
	assert.NotContains(t, findings.String(), "v1."+group)
}
