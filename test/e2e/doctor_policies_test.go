package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

// policyCase is an admission policy and its binding. Unless its fields say otherwise,
// it covers the creation and the update of Deployments that have the label case=NAME.
type policyCase struct {
	name string
	// expression is its validation or, if it is mutating, its JSON patch.
	expression string
	isMutating bool
	// rule is "OPERATIONS resource.group". The others are more of the policy's and the binding's spec.
	rule, spec, binding string
	// liveLabels, if set, are the other labels of a Deployment that is there before the policy.
	liveLabels string
	want       string
	// blocks is set if the server then fails to create a Deployment that has all that the policy could ask for,
	// or to update the live Deployment.
	blocks bool
}

func (c policyCase) install(t *testing.T, cluster *lab.Cluster) {
	t.Helper()
	operations, qualified, _ := strings.Cut(cmp.Or(c.rule, "CREATE,UPDATE deployments.apps"), " ")
	resource, group, _ := strings.Cut(qualified, ".")
	kind, body, binding := "Validating", fmt.Sprintf("validations: [{expression: %q}]", c.expression), c.binding
	if c.isMutating {
		kind = "Mutating"
		body = fmt.Sprintf(
			"reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: %q}}]",
			c.expression,
		)
	} else if !strings.Contains(binding, "validationActions") {
		binding += " validationActions: [Deny],"
	}
	const policy = `{apiVersion: admissionregistration.k8s.io/v1, kind: %sAdmissionPolicy, metadata: {name: %s}, spec: {%s %s,
		matchConstraints: {objectSelector: {matchLabels: {case: %[2]s}},
		resourceRules: [{operations: [%[5]s], apiGroups: [%q], apiVersions: ["*"], resources: [%s]}]}}}`
	require.NoError(t, cluster.Create(t.Context(), policy, kind, c.name, c.spec, body, operations, group, resource))
	const bound = `{apiVersion: admissionregistration.k8s.io/v1, kind: %sAdmissionPolicyBinding, metadata: {name: %s}, spec: {%s policyName: %[2]s}}`
	require.NoError(t, cluster.Create(t.Context(), bound, kind, c.name, binding))
}

func labelledDeployment(namespace, name, labels string) string {
	metadata := fmt.Sprintf("metadata: {name: %s, namespace: %s, labels: {%s}}", name, namespace, labels)
	return strings.Replace(deployment, "metadata: {name: web}", metadata, 1)
}

const configMapParams = "paramKind: {apiVersion: v1, kind: ConfigMap},"

func paramRef(fields, action string) string {
	return fmt.Sprintf("paramRef: {%s, parameterNotFoundAction: %s},", fields, action)
}

func policyCases(hasMutating bool) []policyCase {
	const (
		open, unproven          = "failurePolicy: Ignore,", "not-checked check-incomplete"
		failing, noParam        = "broken policy-failing", "broken policy-param-missing"
		needsTeam, noKind       = "object.metadata.labels.team != ''", "paramKind: {apiVersion: gone.example.com/v1, kind: Limit},"
		present, absent, byName = "name: limits, namespace: default", "name: gone, namespace: default", "name: limits"
		noGrowth                = "object.spec.replicas <= oldObject.spec.replicas"
	)
	cases := []policyCase{
		{name: "passing", expression: "object.spec.replicas < 5"},
		{name: "refusing", expression: "'team' in object.metadata.labels"},
		{name: "of-deletes", expression: "false", rule: "DELETE deployments.apps", want: unproven},
		{
			name:       "never-run",
			expression: "1 / 0 > 0",
			spec:       `matchConditions: [{name: a, expression: "false"}],`,
			want:       unproven,
		},

		{
			name:       "no-kind",
			expression: "true",
			spec:       noKind,
			binding:    paramRef(present, "Allow"),
			want:       "broken policy-param-kind-missing",
			blocks:     true,
		},
		{
			name:       "no-kind-open",
			expression: "true",
			spec:       noKind + open,
			binding:    paramRef(present, "Deny"),
			want:       "at-risk policy-param-kind-missing",
		},
		{name: "param", expression: "params.data.a == '1'", spec: configMapParams, binding: paramRef(present, "Deny")},
		{
			name:       "no-param",
			expression: "true",
			spec:       configMapParams,
			binding:    paramRef(absent, "Deny"),
			want:       noParam,
			blocks:     true,
		},
		{
			name:       "kind-deleted",
			expression: "true",
			spec:       "paramKind: {apiVersion: params.example.com/v1, kind: Thing},",
			binding:    paramRef(absent, "Allow"),
			want:       "at-risk policy-param-kind-missing",
		},
		{name: "no-param-allowed", expression: "true", spec: configMapParams, binding: paramRef(absent, "Allow")},
		{
			name:       "no-param-warning",
			expression: "true",
			spec:       configMapParams,
			binding:    paramRef(absent, "Deny") + "validationActions: [Warn],",
			want:       noParam,
			blocks:     true,
		},
		{
			name:       "no-param-by-label",
			expression: "true",
			spec:       configMapParams,
			binding:    paramRef("selector: {matchLabels: {a: z}}", "Deny"),
			want:       noParam,
			blocks:     true,
		},
		{
			name:       "no-param-elsewhere",
			expression: "true",
			spec:       configMapParams,
			binding:    paramRef(byName, "Deny"),
			want:       "at-risk policy-param-missing",
		},
		{
			name:       "no-secret",
			expression: "true",
			spec:       "paramKind: {apiVersion: v1, kind: Secret},",
			binding:    paramRef(absent, "Deny"),
			want:       noParam,
			blocks:     true,
		},
		{
			name:       "no-key-in-param",
			expression: "object.spec.replicas < int(params.data.most)",
			spec:       configMapParams,
			binding:    paramRef(present, "Deny"),
			want:       failing,
			blocks:     true,
		},

		{name: "dividing", expression: "object.spec.replicas / 0 < 5", want: failing, blocks: true},
		{name: "dividing-open", expression: "object.spec.replicas / 0 < 5", spec: open, want: "at-risk policy-failing"},
		{name: "dividing-warning", expression: "object.spec.replicas / 0 < 5", binding: "validationActions: [Warn],"},
		{name: "passing-open", expression: "object.spec.replicas < 5", spec: open},
		{name: "misspelled", expression: "object.spec.replikas < 5", want: failing, blocks: true},
		{
			name:       "misspelled-variable",
			expression: "variables.n < 5",
			spec:       "variables: [{name: 'n', expression: object.spec.replikas}],",
			want:       failing,
			blocks:     true,
		},
		{name: "sample-lacks", expression: needsTeam, want: unproven},
		{
			name:       "sample-unfit",
			expression: "object.metadata.name == 'proper' || int(object.metadata.name) > 0",
			want:       unproven,
		},
		{name: "live-has", expression: needsTeam, liveLabels: "team: a"},
		{name: "copy-has", expression: needsTeam, rule: "CREATE deployments.apps", liveLabels: "team: a"},
		{name: "live-lacks", expression: needsTeam, liveLabels: "other: a", want: "at-risk policy-failing"},

		{name: "old-on-create", expression: noGrowth, liveLabels: "team: a", want: failing, blocks: true},
		{name: "old-on-create-alone", expression: noGrowth, want: failing, blocks: true},
		{name: "old-guarded", expression: "oldObject == null || " + noGrowth, liveLabels: "team: a"},
		{
			name:       "old-misspelled",
			expression: "oldObject == null || oldObject.spec.replikas < 5",
			liveLabels: "team: a",
			want:       failing,
			blocks:     true,
		},
	}
	if !hasMutating {
		return cases
	}
	const patch = `[JSONPatch{op: 'add', path: '/metadata/labels/a', value: %s}]`
	return append(
		cases,
		policyCase{
			name:       "m-passing",
			isMutating: true,
			expression: fmt.Sprintf(patch, "'b'"),
			spec:       `matchConditions: [{name: a, expression: "true"}],`,
		},
		policyCase{
			name:       "m-dividing",
			isMutating: true,
			expression: fmt.Sprintf(patch, "string(object.spec.replicas / 0)"),
			want:       failing,
			blocks:     true,
		},
		policyCase{
			name:       "m-dividing-open",
			isMutating: true,
			expression: fmt.Sprintf(patch, "string(1 / 0)"),
			spec:       open,
			want:       "at-risk policy-failing",
		},
		policyCase{
			name:       "m-misspelled",
			isMutating: true,
			expression: fmt.Sprintf(patch, "object.metadata.nmae"),
			want:       failing,
			blocks:     true,
		},
		policyCase{
			name:       "m-sample-lacks",
			isMutating: true,
			expression: fmt.Sprintf(patch, "object.metadata.labels.team"),
			want:       unproven,
		},
		policyCase{
			name:       "m-no-param",
			isMutating: true,
			expression: fmt.Sprintf(patch, "'b'"),
			spec:       configMapParams,
			binding:    paramRef(absent, "Deny"),
			want:       noParam,
			blocks:     true,
		},
	)
}

// testAdmissionPolicies holds the findings against what the server does: a policy is broken exactly if it blocks a proper Deployment.
func testAdmissionPolicies(t *testing.T, cluster *lab.Cluster) {
	if cluster.Version < "1.30" {
		t.Skip("this release has no admission policies")
	}
	s, ctx := newSite(t, cluster), t.Context()
	applyAs(t, s, "test", thingCRD("params.example.com"))
	applyAs(t, s, "test", thing("params.example.com", "a"))
	require.NoError(t, cluster.Create(ctx,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: default}, data: {a: "1"}}`))
	hasMutating := cluster.Version >= "1.36"
	cases, want := policyCases(hasMutating), map[string]string{}
	for _, c := range cases {
		if c.liveLabels != "" {
			require.NoError(t,
				cluster.Create(ctx, "%s", labelledDeployment("default", c.name, c.liveLabels+", case: "+c.name)))
		}
		if c.install(t, cluster); c.want != "" {
			want[c.name] = c.want
		}
	}
	if hasMutating { // whose error has the status Invalid, like that of an object that has passed the webhook
		clientConfig, err := cluster.ServeAdmission(ctx, "closedport", "behind-policy")
		require.NoError(t, err)
		const selector = "objectSelector: {matchLabels: {case: m-sample-lacks}},"
		admissionCase{
			name:     "behind-policy",
			mutating: true,
			rule:     "CREATE deployments.apps",
			fields:   selector,
		}.install(t, cluster, clientConfig)
		want["behind-policy"] = "not-checked check-incomplete"
		defer func() { require.NoError(t, s.Resource("mutatingwebhookconfigurations").Delete(ctx, "behind-policy")) }()
	}

	require.EventuallyWithT(t, func(collect *assert.CollectT) { // the server takes a moment to see new policies
		for _, c := range cases {
			proper := object(t, labelledDeployment("default", "proper", "team: a, case: "+c.name))
			_, err := s.Resource("deployments.apps").Namespace("default").Create(ctx, proper, fluent.DryRun())
			if err == nil && strings.HasPrefix(c.liveLabels, "team") {
				_, err = s.Resource("deployments.apps").Namespace("default").
					Patch(ctx, c.name, "application/merge-patch+json", []byte("{}"), fluent.DryRun())
			}
			assert.Equal(collect, c.blocks, strings.Contains(fmt.Sprint(err), "denied request"), "%s: %v", c.name, err)
			assert.Equal(collect, c.blocks, strings.HasPrefix(c.want, "broken"), c.name)
		}
	}, patience, 10*tick)
	require.NoError(t, s.Resource("crd").Delete(ctx, "things.params.example.com"))
	require.Eventually(t, func() bool {
		listing, _ := cluster.Get(ctx, "/apis")
		return !strings.Contains(string(listing), "params.example.com")
	}, patience, tick)
	c := connect(t, gateway(t, cluster.Config(lab.Admin), onlyLooking(t)), discovery.OnDemand())
	findings := aboutAdmission(findingsOf(t, c, doctor.Options{}))
	assert.Equal(t, want, verdicts(t, findings), findings.String())
	assert.Contains(t, findingAbout(t, findings, "no-param").Message,
		"so it blocks CREATE and UPDATE of deployments.apps")
	assert.Contains(t, findingAbout(t, findings, "no-param").Evidence, "there is no ConfigMap default/gone")

	assert.Subset(t, verdicts(t, findingsOf(t, c, doctor.Options{ReadOnly: true})), map[string]string{
		"no-kind": want["no-kind"], "no-param": want["no-param"], "dividing": "not-checked check-incomplete",
	})
	for _, r := range s.Catalog().Resources() {
		if !strings.HasSuffix(r.Kind, "AdmissionPolicyBinding") {
			continue
		}
		bindings := s.Kind(r.GroupVersionKind())
		for _, b := range collect(t, bindings.List(ctx)) {
			require.NoError(t, bindings.Delete(ctx, b.GetName()))
		}
	}
	assert.Empty(t, aboutAdmission(findingsOf(t, c, doctor.Options{ReadOnly: true})).Without(diag.CheckIncomplete),
		"a policy without a binding does nothing")
}

// testPoliciesThatHoldDeletions needs a cluster in which the controllers run.
func testPoliciesThatHoldDeletions(t *testing.T, cluster *lab.Cluster, examine func(*testing.T) diag.Warnings) {
	ctx, orphaned, guarded := t.Context(), newSite(t, cluster), newSite(t, cluster)
	applyAs(t, orphaned, "test", configMap("limits"))
	applyAs(
		t,
		orphaned,
		"test",
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: kept, labels: {case: orphaned}, finalizers: [example.com/hold]}}`,
	)
	applyAs(t, guarded, "test",
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: kept, labels: {case: guarded}}}`)
	ref := paramRef("name: limits, namespace: "+orphaned.namespace, "Deny")
	policyCase{
		name:       "orphaned",
		expression: "true",
		rule:       "UPDATE serviceaccounts",
		spec:       configMapParams,
		binding:    ref,
	}.install(t, cluster)
	policyCase{name: "guarded", expression: "false", rule: "DELETE serviceaccounts"}.install(t, cluster)
	require.Eventually(t,
		func() bool { return guarded.in("serviceaccounts").Delete(ctx, "kept", fluent.DryRun()) != nil }, patience,
		tick)
	for _, s := range []site{orphaned, guarded} {
		require.NoError(t, s.Resource("namespaces").Delete(ctx, s.namespace))
	}

	var findings diag.Warnings
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		findings = examine(t)
		assert.Contains(c, findings.String(), `"guarded", which refuses the deletion of its objects`)
		assert.Contains(c, findings.String(), "and so the removal of its finalizer, because its parameter is gone")
	}, patience, 10*tick)
	stuck, policy := findingAbout(t, findings, orphaned.namespace), findingAbout(t, findings, "orphaned")
	assert.Equal(t, diag.PolicyParamMissing, policy.Code)
	assert.Equal(t, policy.Culprit, stuck.Culprit)
	assert.Contains(t, stuck.Remedy, "parameterNotFoundAction")
	for _, name := range []string{"orphaned", "guarded"} {
		require.NoError(t, orphaned.Resource("validatingadmissionpolicybindings").Delete(ctx, name))
	}
}

// testAWebhookThatBlocksItself installs one whose pods are gone.
func testAWebhookThatBlocksItself(t *testing.T, cluster *lab.Cluster) {
	s, ctx := newSite(t, cluster), t.Context()
	const service = `{apiVersion: v1, kind: Service, metadata: {name: guard, namespace: %s}, spec: {selector: {a: b}, ports: [{port: 443}]}}`
	require.NoError(t, cluster.Create(ctx, service, s.namespace))
	require.NoError(t, cluster.Create(ctx, "%s", labelledDeployment(s.namespace, "guard", "")))
	clientConfig := fmt.Sprintf("{service: {namespace: %s, name: guard}}", s.namespace)
	for name, selector := range map[string]string{
		"covers-itself": "{matchExpressions: [{key: a, operator: In, values: [b]}, {key: exempt, operator: DoesNotExist}]}",
		"spares-itself": "{matchLabels: {a: c}}",
	} {
		admissionCase{
			name:   name,
			rule:   "CREATE pods",
			fields: "objectSelector: " + selector + ",",
		}.install(t, cluster, clientConfig)
		defer func() { require.NoError(t, s.Resource("validatingwebhookconfigurations").Delete(ctx, name)) }()
	}
	findings := aboutAdmission(findingsOf(t, s.Client, doctor.Options{ReadOnly: true}))
	deadlocks := findings.Only(diag.WebhookDeadlock)
	assert.Equal(t, map[string]string{"covers-itself": "broken webhook-deadlock"}, verdicts(t, deadlocks))
	assert.Equal(t, deadlocks[0].Remedy,
		findingAbout(t, findings.Only(diag.ServiceNoEndpoints), "covers-itself").Remedy)
	report := &doctor.Report{Findings: findings}
	assert.Equal(t, 1, report.Faults())
}
