package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

// lampCRD has a version for each text, such as "name: v1, served: true, storage: true", and the same schema of spec in all.
func lampCRD(group, spec string, versions ...string) string {
	for i, fields := range versions {
		versions[i] = fmt.Sprintf(`{%s, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object,
			properties: {spec: %s, status: {type: object, properties: {phase: {type: string}}}}}}}`, fields, spec)
	}
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: lamps.%[1]s},
		spec: {group: %[1]s, scope: Namespaced, names: {plural: lamps, kind: Lamp}, versions: [%[2]s]}}`,
		group,
		strings.Join(versions, ", "),
	)
}

const lampSpec = `{type: object, properties: {watts: {type: integer}, color: {type: string}}}`

// applyAs applies an object as a manager, as soon as the server takes it.
func applyAs(t *testing.T, s site, manager, yaml string) {
	t.Helper()
	wanted := object(t, yaml)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := s.Kind(wanted.GroupVersionKind()).
			Namespace(s.namespace).
			Apply(t.Context(), wanted, fluent.FieldManager(manager), fluent.Force())
		assert.NoError(c, err)
	}, patience, tick)
}

func savedManifest(t *testing.T, parts ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.yaml")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(parts, "\n---\n")), 0o600))
	return path
}

func TestTheDoctorFindsWhatHoldsObjects(t *testing.T) {
	t.Parallel()
	cluster := private(t, newest()) // its dead API would hold every other test's Namespace
	requireStarted(t, cluster.RunControllers(t.Context()))
	config := gateway(t, cluster.Config(lab.Admin), onlyLooking(t))
	examine := func(t *testing.T) diag.Warnings {
		t.Helper()
		findings := findingsOf(t, connect(t, config, discovery.OnDemand()), doctor.Options{})
		return findings
	}

	t.Run("a new CRD, and the version that it leaves in managedFields", func(t *testing.T) {
		const group, old, next = "stale.example.com", "name: v1alpha1, served: true, storage: ", "name: v1, served: true, storage: true"
		s, ctx := newSite(t, cluster), t.Context()
		lamp := func(version, name, spec string) string {
			return fmt.Sprintf(
				`{apiVersion: %s/%s, kind: Lamp, metadata: {name: %s, annotations: {kubectl.kubernetes.io/last-applied-configuration: hidden}}, spec: {%s}}`,
				group,
				version,
				name,
				spec,
			)
		}
		live := func(exit int, crd string) diag.Warnings {
			report := command[examined](t, config, exit, "doctor", "--live", "-f", savedManifest(t, crd))
			assert.NotContains(t, report.String(), "hidden")
			return report.Findings
		}
		assert.Empty(t, live(0, lampCRD(group, lampSpec, old+"true")), "it is not installed yet")
		applyAs(t, s, "test", lampCRD(group, lampSpec, old+"true"))
		applyAs(t, s, "old-operator", lamp("v1alpha1", "one", "color: red"))
		applyAs(t, s, "old-operator", lamp("v1alpha1", "bright", "watts: 500"))
		assert.Empty(t, live(0, lampCRD(group, lampSpec, old+"false", next)))
		assert.Equal(t,
			map[string]string{"lamps." + group: "at-risk managed-fields-stale broken stored-version-dropped"},
			verdicts(t, live(1, lampCRD(group, lampSpec, next))))
		_, err := s.Resource("crd").
			Apply(ctx, object(t, lampCRD(group, lampSpec, next)), fluent.FieldManager("test"), fluent.DryRun())
		require.ErrorContains(t, err, "status.storedVersions")

		for spec, refused := range map[string]string{
			`{type: object, properties: {watts: {type: integer, maximum: 100}, color: {type: string}}}`:                                      "bright",
			`{type: object, properties: {watts: {type: integer}}}`:                                                                           "one",
			`{type: object, required: [color], properties: {watts: {type: integer}, color: {type: string}}}`:                                 "bright",
			`{type: object, properties: {watts: {type: integer}, color: {type: string, x-kubernetes-validations: [{rule: self != 'red'}]}}}`: "one",
		} {
			assert.Equal(t,
				map[string]string{"lamps." + group + " " + s.namespace + "/" + refused: "broken object-refused"},
				verdicts(t, live(1, lampCRD(group, spec, old+"false", next))), spec)
		}
		_, err = s.in("lamps."+group).
			Subresource("status").
			Patch(ctx, "one", types.MergePatchType, []byte(`{"status":{"phase":"on"}}`))
		require.NoError(t, err)
		assert.Contains(t,
			live(1, strings.Replace(lampCRD(group, lampSpec, old+"true"), "phase:", "state:", 1))[0].Message,
			"status.phase")

		applyAs(t, s, "test", lampCRD(group, lampSpec, old+"false", next))
		applyAs(t, s, "new-operator", lamp("v1", "one", "watts: 1"))
		applyAs(t, s, "new-operator", lamp("v1", "fresh", "watts: 1"))
		applyAs(t, s, "new-operator", lamp("v1", "bright", "watts: 2"))
		_, err = s.Resource("crd").
			Subresource("status").
			Patch(ctx, "lamps."+group, types.MergePatchType, []byte(`{"status":{"storedVersions":["v1"]}}`))
		require.NoError(t, err)
		require.NoError(t, s.in("lamps."+group).Delete(ctx, "bright"))
		applyAs(t, s, "test", lampCRD(group, lampSpec, "name: v1alpha1, served: false, storage: false", next))
		require.Eventually(t,
			func() bool { _, err := s.in("lamps.v1alpha1."+group).Get(ctx, "one"); return err != nil }, patience, tick)
		applyAs(t, s, "new-operator", lamp("v1", "one", "watts: 2"))
		assert.Empty(t, examine(t), "a version that is only not served still converts")

		applyAs(t, s, "test", lampCRD(group, lampSpec, next))
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := s.in("lamps.v1."+group).
				Apply(ctx, object(t, lamp("v1", "one", "watts: 3")), fluent.FieldManager("new-operator"), fluent.DryRun())
			assert.ErrorContains(c, err, "invalid group/version")
		}, patience, tick)
		findings := examine(t)
		require.Equal(t, map[string]string{"lamps." + group: "broken managed-fields-stale"}, verdicts(t, findings))
		assert.Regexp(t, "^"+s.namespace+"/one, written by .*old-operator", findings[0].Evidence)

		patch := regexp.MustCompile(`-p '(.*)'$`).FindStringSubmatch(findings[0].Remedy)[1]
		_, err = s.in("lamps.v1."+group).Patch(ctx, "one", types.JSONPatchType, []byte(patch))
		require.NoError(t, err)
		applyAs(t, s, "new-operator", lamp("v1", "one", "watts: 3"))
		assert.Empty(t, examine(t), "the remedy works")
	})

	t.Run("policies", func(t *testing.T) { testPoliciesThatHoldDeletions(t, cluster, examine) })

	t.Run("deletions", func(t *testing.T) {
		const group = "held.example.com"
		ctx := t.Context()
		byObject, bySecret, byWebhook := newSite(t, cluster), newSite(t, cluster), newSite(t, cluster)
		byItself, byAPI, keeper := newSite(t, cluster), newSite(t, cluster), newSite(t, cluster)
		applyAs(t, byObject, "test",
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, finalizers: [example.com/hold]}}`)
		applyAs(t, bySecret, "test",
			`{apiVersion: v1, kind: Secret, metadata: {name: kept, finalizers: [example.com/secret]}}`)
		applyAs(t, byWebhook, "test",
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, labels: {case: guard}}}`)
		applyAs(
			t,
			byItself,
			"test",
			`{apiVersion: v1, kind: Namespace, metadata: {name: `+byItself.namespace+`, finalizers: [example.com/own]}}`,
		)
		applyAs(t, keeper, "test", thingCRD(group))
		applyAs(t, keeper, "test",
			`{apiVersion: `+group+`/v1, kind: Thing, metadata: {name: kept, finalizers: [example.com/thing]}}`)
		clientConfig, err := cluster.ServeAdmission(ctx, "closedport", "guard")
		require.NoError(t, err)
		admissionCase{name: "guard", rule: "DELETE configmaps"}.install(t, cluster, clientConfig)

		require.NoError(t, keeper.Resource("crd").Delete(ctx, "things."+group))
		for _, s := range []site{byObject, bySecret, byWebhook, byItself} {
			require.NoError(t, s.Resource("namespaces").Delete(ctx, s.namespace))
		}
		expect := func(want map[string]string) (findings diag.Warnings) {
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				findings = examine(t).Only(diag.NamespaceStuck, diag.CRDStuck)
				said := map[string]string{}
				for _, w := range findings {
					said[w.Subject] = w.Message + " " + w.Evidence
				}
				for subject, words := range want {
					assert.Contains(c, said[subject], words)
				}
				assert.NotContains(c, said, keeper.namespace)
			}, patience, 10*tick)
			verdicts(t, findings)
			return findings
		}
		findings := expect(map[string]string{
			byObject.namespace:  "the finalizer example.com/hold on configmaps " + byObject.namespace + "/kept",
			bySecret.namespace:  "example.com/secret in 1 resource instances",
			byWebhook.namespace: `the admission webhook "guard.example.com", which cannot be called (backend-unreachable)`,
			byItself.namespace:  "its own finalizer example.com/own",
			"things." + group:   "the finalizer example.com/thing on things." + group + " " + keeper.namespace + "/kept",
		})
		assert.Equal(t, diag.Broken, findingAbout(t, findings, byWebhook.namespace).Action)

		onlyReading := gateway(t, cluster.Config(lab.Admin), func(_ http.ResponseWriter, r *http.Request) bool {
			assert.Equal(t, http.MethodGet, r.Method, r.URL)
			return false
		})
		findings = findingsOf(t, connect(t, onlyReading, discovery.OnDemand()), doctor.Options{ReadOnly: true})
		assert.Contains(t, findingAbout(t, findings, byObject.namespace).Message, "example.com/hold")

		require.NoError(t, cluster.Create(
			ctx,
			`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.gone.example.com}, spec: {group: gone.example.com,
			version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: gone}}}`,
		))
		require.NoError(t, byAPI.Resource("namespaces").Delete(ctx, byAPI.namespace))
		findings = expect(map[string]string{byAPI.namespace: "the dead API v1.gone.example.com"})
		assert.Equal(t, diag.Broken, findingAbout(t, findings, byAPI.namespace).Action)
		assert.Equal(t, "Service default/gone", findingAbout(t, findings, byAPI.namespace).Culprit)
	})
}

func TestTheDoctorSaysWhatAnUpgradeBreaks(t *testing.T) {
	t.Parallel()
	if !slices.Contains(releases(), "1.22") {
		t.Skip("this test needs Kubernetes 1.22, which serves the versions that 1.25 removes")
	}
	cluster := private(t, "1.22")
	s, ctx := newSite(t, cluster), t.Context()
	config := gateway(t, cluster.Config(lab.Admin), onlyLooking(t))
	for range 2 { // the second would count the first one's requests
		assert.Empty(t, command[examined](t, config, 0, "doctor", "--target", "1.38").Findings,
			"the control plane's own use is not the user's")
	}
	for _, target := range []string{"1.22", "v1.21.3", "2.0", "next", "1"} {
		said, err := program(t, "cmd/kubefluent", config, "doctor", "--target", target).CombinedOutput()
		require.EqualError(t, err, "exit status 2")
		assert.Regexp(t, "is not a (later release: the cluster runs 1.22|release of Kubernetes)", string(said))
	}

	cronJob := func(version, metadata string) string {
		return fmt.Sprintf(`{apiVersion: batch/%s, kind: CronJob, metadata: {%s}, spec: {schedule: "@daily",
			jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}`, version, metadata)
	}
	applyAs(t, s, "backup-operator", cronJob("v1beta1", "name: backup"))
	applyAs(t, s, "modern-operator", cronJob("v1", "name: modern"))
	applyAs(t, s, "modern-operator", cronJob("v1", `name: annotated,
		annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"batch/v1beta1","token":"hidden"}'}`))
	_, err := s.in("cronjobs.v1beta1.batch").
		Create(ctx, object(t, cronJob("v1beta1", "name: moved")), fluent.FieldManager("updated-operator"))
	require.NoError(t, err)
	_, err = s.in("cronjobs.v1.batch").
		Patch(ctx, "moved", types.MergePatchType, []byte(`{"spec":{"suspend":true}}`), fluent.FieldManager("updated-operator"))
	require.NoError(t, err)
	collect(t, s.in("poddisruptionbudgets.v1beta1.policy").List(ctx))
	applyAs(t, s, "helm", `{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: strict}, spec: {
		runAsUser: {rule: RunAsAny}, seLinux: {rule: RunAsAny}, fsGroup: {rule: RunAsAny}, supplementalGroups: {rule: RunAsAny}}}`)
	const oldLamp = `{apiVersion: aging.example.com/v1beta1, kind: Lamp, metadata: {name: old}, spec: {watts: 1}}`
	applyAs(t, s, "test", lampCRD(
		"aging.example.com",
		lampSpec,
		"name: v1beta1, served: true, storage: false, deprecated: true",
		"name: v1, served: true, storage: true",
	))
	applyAs(t, s, "lamp-operator", oldLamp)

	assert.Equal(t, map[string]string{"lamps.aging.example.com": "at-risk version-deprecated"},
		verdicts(t, command[examined](t, config, 0, "doctor", "--on-demand", "--target", "1.24").Findings))

	input := savedManifest(t, cronJob("v1beta1", "name: planned"), cronJob("v1", "name: fine"), oldLamp)
	report := command[examined](t, config, 1, "doctor", "--target", "1.25", "-f", input)
	assert.Equal(t, map[string]string{
		"cronjobs.batch":              "broken version-removed broken version-removed at-risk version-requested",
		"podsecuritypolicies.policy":  "broken version-removed at-risk version-requested",
		"poddisruptionbudgets.policy": "at-risk version-requested",
		"lamps.aging.example.com":     "at-risk version-deprecated",
		"CronJob planned":             "broken version-removed",
		"Lamp old":                    "at-risk version-deprecated",
	}, verdicts(t, report.Findings))
	for _, words := range []string{
		`"backup-operator" last wrote 1 object`, "the managedFields of " + s.namespace + "/backup", "the last-applied annotation of " + s.namespace + "/annotated",
		"to batch/v1", "use Pod Security Admission", `"lamp-operator" last wrote 1 object`, "started: 1 LIST",
	} {
		assert.Contains(t, report.String(), words)
	}
	assert.NotRegexp(t, "hidden|modern|updated-operator", report.String())
	assert.Equal(t, map[string]string{"CronJob planned": "broken version-removed"},
		verdicts(t,
			command[examined](t, config, 1, "doctor", "--target", "1.25", "-f", input, "--live=false").Findings))

	blind := verdicts(t,
		command[examined](t, cluster.Config(lab.Nobody), 0, "doctor", "--on-demand", "--target", "1.25").Findings)
	assert.Subset(t, blind, map[string]string{
		"/metrics":        "not-checked check-incomplete",
		"Kubernetes 1.25": "not-checked check-incomplete",
	})
}
