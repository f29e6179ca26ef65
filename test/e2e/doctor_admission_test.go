package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

// admissionCase is one webhook. It selects only objects with the label case=NAME, unless its fields say otherwise.
type admissionCase struct {
	name, fault string
	mutating    bool
	// rule is "OPERATION resource.group".
	rule, fields string
	// alias is its name, where it shares one with another.
	alias string
	want  string
}

func (c admissionCase) install(t *testing.T, cluster *lab.Cluster, clientConfig string) {
	t.Helper()
	kind, name, fields := "Validating", c.name, c.fields
	if c.mutating {
		kind = "Mutating"
	}
	if c.alias != "" {
		name = c.alias
	}
	if !strings.Contains(fields, "Selector") {
		fields += fmt.Sprintf(" objectSelector: {matchLabels: {case: %s}},", c.name)
	}
	if c.fault == "silent" {
		fields += " timeoutSeconds: 1,"
	}
	operation, qualified, _ := strings.Cut(c.rule, " ")
	resource, group, _ := strings.Cut(qualified, ".")
	require.NoError(t, cluster.Create(t.Context(),
		`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %s},
		webhooks: [{name: %s.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: %s, %s
		rules: [{operations: [%q], apiGroups: [%q], apiVersions: ["*"], resources: [%q]}]}]}`, kind, c.name, name,
		clientConfig, fields, operation, group, resource))
}

// verdicts returns the action and the code of the findings about each subject.
func verdicts(t *testing.T, findings diag.Warnings) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, w := range findings {
		assert.Contains(t, w.Remedy, "Run: kube", w.Subject)
		assert.NotEmpty(t, w.Evidence, w.Subject)
		found[w.Subject] = strings.TrimSpace(fmt.Sprint(found[w.Subject], " ", w.Action, " ", w.Code))
	}
	return found
}

// findingAbout returns the first finding about a subject.
func findingAbout(t *testing.T, findings diag.Warnings, subject string) diag.Warning {
	t.Helper()
	for _, w := range findings {
		if w.Subject == subject {
			return w
		}
	}
	require.Fail(t, "no finding about "+subject, findings.String())
	return diag.Warning{}
}

// onlyLooking fails a test on a request that could store something, or read a Secret.
func onlyLooking(t *testing.T) func(http.ResponseWriter, *http.Request) bool {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet {
			assert.Contains(t, []string{http.MethodPost, http.MethodPatch}, r.Method)
			assert.Equal(t, "All", r.URL.Query().Get("dryRun"), r.URL)
		}
		if r.Method != http.MethodPost {
			assert.NotRegexp(t, "/secrets(/|$)", r.URL.Path)
		}
		return false
	}
}

func admissionCases(release string) []admissionCase {
	const open, configMaps, unproven = "failurePolicy: Ignore,", "CREATE configmaps", "not-checked check-incomplete"
	counted := func(want string) string { // only a newer server counts the calls that fail open
		if release < "1.24" {
			return unproven
		}
		return want
	}
	cases := []admissionCase{
		{name: "denying", fault: "denying", rule: configMaps},
		{name: "everything", fault: "working", rule: "* *.*"},
		{
			name:   "in-team",
			fault:  "garbage",
			rule:   configMaps,
			fields: "namespaceSelector: {matchLabels: {team: a}},",
			want:   "broken backend-bad-reply",
		},
		{
			name:   "in-no-namespace",
			fault:  "working",
			rule:   configMaps,
			fields: "namespaceSelector: {matchLabels: {team: z}},",
			want:   unproven,
		},
		{
			name:   "of-namespaces",
			fault:  "garbage",
			rule:   "CREATE namespaces",
			want:   "broken backend-bad-reply",
			fields: "namespaceSelector: {matchExpressions: [{key: x, operator: Exists}, {key: z, operator: NotIn, values: [a]}]},",
		},
		{name: "of-secrets", fault: "closedport", rule: "* secrets", want: "broken backend-unreachable"},
		{name: "of-secret-updates", fault: "working", rule: "UPDATE secrets", want: unproven},
		{name: "of-updates", fault: "wrongca", rule: "UPDATE configmaps", want: "broken ca-bundle-wrong-ca"},
		{
			name:  "of-status",
			fault: "wrongca",
			rule:  "UPDATE things/status.admitted.example.com",
			want:  "broken ca-bundle-wrong-ca",
		},
		{
			name:  "of-copies",
			fault: "wrongca",
			rule:  "CREATE things.admitted.example.com",
			want:  "broken ca-bundle-wrong-ca",
		},
		{name: "of-deletes", fault: "noservice", rule: "DELETE configmaps", want: "broken service-missing"},
		{name: "of-deletes-unproven", fault: "closedport", rule: "DELETE configmaps", want: unproven},

		{name: "open-working", fault: "working", rule: configMaps, fields: open, want: counted("")},
		{name: "open-noservice", fault: "noservice", rule: configMaps, fields: open, want: "at-risk service-missing"},
		{
			name:     "open-closedport",
			fault:    "closedport",
			mutating: true,
			rule:     configMaps,
			fields:   open,
			want:     counted("at-risk backend-failing"),
		},
		{
			name:   "open-silent",
			fault:  "silent",
			rule:   configMaps,
			fields: open,
			want:   counted("at-risk backend-timeout"),
		},

		{name: "namesake-working", alias: "same", fault: "working", rule: configMaps},
		{
			name:  "namesake-dead",
			alias: "same",
			fault: "closedport",
			rule:  configMaps,
			want:  "broken backend-unreachable",
		},
		{
			name:     "hiding",
			fault:    "closedport",
			mutating: true,
			rule:     configMaps,
			fields:   "objectSelector: {matchLabels: {case: hidden}},",
			want:     "broken backend-unreachable",
		},
		{name: "hidden", fault: "working", rule: configMaps, want: unproven},
	}
	for fault, want := range map[string]string{
		"working": "", "url": "", "expiringca": "at-risk ca-bundle-expiring", "noca": "broken ca-bundle-missing", "badca": "broken ca-bundle-invalid",
		"blankca": "broken ca-bundle-placeholder", "wrongca": "broken ca-bundle-wrong-ca", "expiredca": "broken ca-bundle-expired",
		"expiredcert": "broken certificate-expired", "wrongsan": "broken certificate-wrong-name", "noservice": "broken service-missing",
		"noendpoints": "broken service-no-endpoints", "wrongport": "broken service-wrong-port", "garbage": "broken backend-bad-reply",
		"silent": "broken backend-timeout", "closedport": "broken backend-unreachable",
	} {
		cases = append(cases,
			admissionCase{name: "validating-" + fault, fault: fault, rule: "CREATE services", want: want},
			admissionCase{name: "mutating-" + fault, fault: fault, mutating: true, rule: "* pods", want: want})
	}
	// A validating webhook is called only for a valid object.
	for resource := range strings.FieldsSeq(`pods nodes serviceaccounts persistentvolumeclaims deployments.apps replicasets.apps statefulsets.apps
		daemonsets.apps jobs.batch cronjobs.batch ingresses.networking.k8s.io networkpolicies.networking.k8s.io poddisruptionbudgets.policy
		horizontalpodautoscalers.autoscaling customresourcedefinitions.apiextensions.k8s.io roles.rbac.authorization.k8s.io
		rolebindings.rbac.authorization.k8s.io clusterroles.rbac.authorization.k8s.io clusterrolebindings.rbac.authorization.k8s.io`) {
		name, _, _ := strings.Cut(resource, ".")
		cases = append(cases, admissionCase{
			name:  "sample-" + name,
			fault: "closedport",
			rule:  "CREATE " + resource,
			want:  "broken backend-unreachable",
		})
	}
	if release >= "1.28" {
		cases = append(cases, admissionCase{
			name:   "conditional",
			fault:  "working",
			rule:   configMaps,
			fields: `matchConditions: [{name: a, expression: "true"}],`,
		},
			admissionCase{
				name:   "never-called",
				fault:  "closedport",
				rule:   configMaps,
				fields: `matchConditions: [{name: a, expression: "false"}],`,
				want:   unproven,
			})
	}
	return cases
}

// aboutAdmission keeps the findings about admission webhooks and policies.
func aboutAdmission(findings diag.Warnings) diag.Warnings {
	return slices.DeleteFunc(findings, func(w diag.Warning) bool {
		return !strings.HasPrefix(w.Source, "/apis/admissionregistration.k8s.io/")
	})
}

func testAdmissionWebhooks(t *testing.T, cluster *lab.Cluster) {
	s, ctx := newSite(t, cluster), t.Context()
	require.NoError(t, cluster.Create(ctx, "%s",
		strings.Replace(thingCRD("admitted.example.com"), "properties: {size: {type: integer},",
			"required: [code], properties: {code: {type: string, pattern: '^[0-9]$'},", 1)))
	for _, yaml := range []string{
		`{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {team: a}}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default, labels: {case: of-updates}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: default, labels: {case: of-secret-updates}}}`,
		`{apiVersion: admitted.example.com/v1, kind: Thing, metadata: {name: a, namespace: default, labels: {case: of-status}}, code: "1"}`,
		`{apiVersion: admitted.example.com/v1, kind: Thing, metadata: {name: b, namespace: default, labels: {case: of-copies}}, code: "1"}`,
	} {
		require.Eventually(t, func() bool { return cluster.Create(ctx, "%s", yaml) == nil }, patience, tick, yaml)
	}
	want := map[string]string{}
	for _, c := range admissionCases(cluster.Version) {
		clientConfig, err := cluster.ServeAdmission(ctx, c.fault, c.name)
		require.NoError(t, err)
		if c.install(t, cluster, clientConfig); c.want != "" {
			want[c.name] = c.want
		}
		if c.name == "validating-wrongsan" { // what a probe shows of one webhook holds for another at its address
			admissionCase{name: "sibling", rule: "DELETE configmaps"}.install(t, cluster, clientConfig)
			want["sibling"] = c.want
		}
	}

	needsSAN := cluster.Version >= "1.19"
	if needsSAN {
		admissionCase{name: "nosan", rule: "CREATE services"}.install(t, cluster, cluster.ServeWithoutSAN())
		want["nosan"] = "broken certificate-wrong-name"
	}

	config := gateway(t, cluster.Config(lab.Admin), onlyLooking(t))
	var findings diag.Warnings
	require.EventuallyWithT(t, func(c *assert.CollectT) { // the server takes a moment to see new webhooks
		findings = aboutAdmission(command[examined](t, config, 1, "doctor", "--on-demand").Findings)
		assert.Equal(c, want, verdicts(t, findings))
	}, patience, tick)
	assert.Contains(t, findingAbout(t, findings, "validating-closedport").Message,
		"fails closed (failurePolicy: Fail), so it blocks CREATE of services")
	if needsSAN {
		assert.Contains(t, findingAbout(t, findings, "nosan").Message, "no SAN")
	}
	assert.Equal(t, findingAbout(t, findings, "validating-wrongsan").Culprit,
		findingAbout(t, findings, "sibling").Culprit)
	assert.Contains(t, findingAbout(t, findings, "open-noservice").Message, "fails open")
	assert.Contains(t, findingAbout(t, findings, "hidden").Evidence, "hiding.example.com")
	assert.Contains(t, findingAbout(t, findings, "validating-badca").Remedy, "{.webhooks[0].clientConfig.caBundle}")

	readOnly := connect(t, gateway(t, cluster.Config(lab.Admin), func(_ http.ResponseWriter, r *http.Request) bool {
		assert.Equal(t, http.MethodGet, r.Method)
		return false
	}))
	findings = findingsOf(t, readOnly, doctor.Options{ReadOnly: true})
	assert.Subset(t, verdicts(t, findings), map[string]string{
		"validating-working":    "not-checked check-incomplete",
		"validating-closedport": "not-checked check-incomplete",
		"mutating-noservice":    "broken service-missing",
	})
	assert.Regexp(t, `has counted [1-9]\d* failed of`, findingAbout(t, findings, "validating-closedport").Evidence)

	write := func(name string) error {
		_, err := s.in("configmaps").
			Create(ctx, object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {case: `+name+`}}}`))
		return err
	}
	var failure *fluent.AdmissionError
	require.ErrorAs(t, write("hidden"), &failure)
	assert.Equal(t, "hiding.example.com", failure.Webhook)
	assert.Equal(t, diag.BackendUnreachable, failure.Cause)
	assert.True(t, apierrors.IsInternalError(failure))
	denial := write("denying")
	require.ErrorContains(t, denial, "denied the request")
	assert.NotErrorAs(t, denial, &failure)
}
