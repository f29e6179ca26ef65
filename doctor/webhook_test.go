package doctor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/manifest"
)

func TestAdmissionWebhooksInManifests(t *testing.T) {
	const service, rules = "service: {name: s, namespace: n1}", `rules: [{operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]`
	const injector = "\n---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{resources: [mutatingwebhookconfigurations], verbs: [%s]}]}"
	hook := func(version, annotations, config, fields string) string {
		return fmt.Sprintf(
			`{apiVersion: admissionregistration.k8s.io/%s, kind: MutatingWebhookConfiguration, metadata: {name: a, annotations: {%s}},
			webhooks: [{name: a.example.com, clientConfig: {%s}, %s}]}`,
			version,
			annotations,
			config,
			fields,
		)
	}
	for input, want := range map[string]string{
		hook("v1", "", service, rules):                                       "^at-risk ca-bundle-missing: .* if it fails it blocks",
		hook("v1", "", service, rules) + fmt.Sprintf(injector, "get"):        "^at-risk ca-bundle-missing",
		hook("v1", "", service, rules) + fmt.Sprintf(injector, "update"):     "^$",
		hook("v1", "cert-manager.io/inject-ca-from: n1/c", service, rules):   "^$",
		hook("v1", "", service+", caBundle: junk", "rules: []"):              "^$",
		hook("v1", "", service+", caBundle: junk", rules):                    "^broken ca-bundle-invalid: .* fails closed .* blocks CREATE and UPDATE of deployments.apps$",
		hook("v1beta1", "", service+", caBundle: junk", rules):               "^at-risk ca-bundle-invalid: .* fails open",
		hook("v1", "cert-manager.io/inject-ca-from: n1/c", "url: ''", rules): "^broken service-not-named",
	} {
		documents, err := manifest.Decode("in.yaml", strings.NewReader(input))
		require.NoError(t, err)
		var got []string
		for _, finding := range doctor.Manifests(documents) {
			got = append(got, fmt.Sprintf("%s %s: %s", finding.Action, finding.Code, finding.Message))
		}
		assert.Regexp(t, want, strings.Join(got, "\n"), input)
	}
}

func TestAnAddOnThatMayUpdateCRDsFillsInTheirBundles(t *testing.T) {
	const input = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.com},
		spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {service: {namespace: a, name: a}}}}}}
--- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{resources: [customresourcedefinitions], verbs: [%q]}]}`
	for verb, want := range map[string]int{"*": 0, "patch": 0, "get": 1} {
		documents, err := manifest.Decode("in.yaml", strings.NewReader(fmt.Sprintf(input, verb)))
		require.NoError(t, err)
		assert.Len(t, doctor.Manifests(documents), want, verb)
	}
}

func TestAWebhookThatCoversItsOwnPodsIsFoundInManifests(t *testing.T) {
	const input = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a},
	webhooks: [{name: a.example.com, clientConfig: {service: {namespace: guard, name: s}}, %s
	rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}
--- {apiVersion: v1, kind: Service, metadata: {name: s, namespace: guard}, spec: {selector: {app: guard}}}
%s`
	const (
		namespace = "--- {apiVersion: v1, kind: Namespace, metadata: {name: guard, labels: {%s}}}"
		workload  = "--- {apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {template: {metadata: {labels: {app: guard, %s}}}}}"
		notExempt = "Selector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]},"
		byName    = "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [%s]}]},"
	)
	for _, tc := range []struct {
		fields, beside string
		want           int
	}{
		{"", "", 1},
		{"failurePolicy: Ignore,", "", 0},
		{"matchConditions: [{name: a, expression: a}],", "", 0},
		{fmt.Sprintf(byName, "guard"), "", 0},
		{fmt.Sprintf(byName, "kube-system"), "", 1},
		{"namespace" + notExempt, "", 0}, // the Namespace may have that label
		{"namespace" + notExempt, fmt.Sprintf(namespace, ""), 1},
		{"namespace" + notExempt, fmt.Sprintf(namespace, "exempt: a"), 0},
		{"object" + notExempt, fmt.Sprintf(workload, ""), 1},
		{"object" + notExempt, fmt.Sprintf(workload, "exempt: a"), 0},
	} {
		documents, err := manifest.Decode("in.yaml", strings.NewReader(fmt.Sprintf(input, tc.fields, tc.beside)))
		require.NoError(t, err)
		findings := doctor.Manifests(documents)
		require.Empty(t, findings.Only(diag.CheckIncomplete))
		assert.Len(t, findings.Only(diag.WebhookDeadlock), tc.want, tc)
	}
}

func TestAdmissionThatComesFromTheServersFilesIsNotChecked(t *testing.T) {
	const series = `apiserver_manifest_admission_config_controller_last_config_info{plugin="ValidatingAdmissionWebhook"} 1`
	for _, tc := range []struct {
		metrics fluenttest.Fault
		want    string
	}{
		{small.Body(series + "\n"), "the files configure ValidatingAdmissionWebhook"},
		{fluenttest.Status(http.StatusForbidden), "it is unknown whether"},
		{small.Body("another_metric 1\n"), "^$"},
	} {
		server := small.Serve(t)
		server.Inject("/version", small.Body(`{"gitVersion": "v1.37.0"}`))
		server.Inject("/metrics", tc.metrics)
		c, err := fluent.New(t.Context(), server.Config())
		require.NoError(t, err)
		report, err := doctor.Examine(t.Context(), c, doctor.Options{})
		require.NoError(t, err)
		said := ""
		for _, finding := range report.Findings {
			if finding.Source == "/metrics" {
				said += finding.Message + finding.Evidence
			}
		}
		assert.Regexp(t, tc.want, said)
	}
}
