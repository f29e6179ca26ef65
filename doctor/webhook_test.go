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
