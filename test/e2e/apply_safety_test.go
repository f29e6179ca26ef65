package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit/setcases"
	"github.com/kubefluent/kubefluent/test/lab"
)

// TestASetKeepsItsPromisesBesideTheGarbageCollector replays the first of the cases that package apply tries on a model.
func TestASetKeepsItsPromisesBesideTheGarbageCollector(t *testing.T) {
	t.Parallel()
	seeds := uint64(12)
	if *exhaustive {
		seeds = 120
	}
	onControlled(t, func(t *testing.T, s site) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				setcases.New(seed, unique("case")).Check(t, s.cluster.Config(lab.Admin), func() {})
			})
		}
	})
}

func TestAClaimOutlivesTheStatefulSetThatWouldDeleteIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	const spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	claim := annotated(kindNamed("PersistentVolumeClaim", "data-db-0", spec), apply.KeepAnnotation, "true")
	const claims = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, volumeClaimTemplates: [{metadata: {name: data}, " + spec + "}]"
	s.apply(t, pruning, claim)
	s.apply(t, pruning, claim,
		strings.ReplaceAll(workloadOf("StatefulSet", "serviceName: db, "+claims, "", ""), "NAME", "db"))
	require.Eventually(t, func() bool { return len(s.read(t, claim).GetOwnerReferences()) > 0 }, patience, tick)

	result := s.foretellAndApply(t, pruning, claim)
	assert.Equal(t, []string{"StatefulSet/db"}, outcomes(result, apply.Skipped))
	assert.Contains(t, result.Warnings.String(), "data-db-0 would go with it")
}

// TestWhatKubernetesDeletesWithAnotherObject shows that each of these paths is real, and that a prune does not take it.
func TestWhatKubernetesDeletesWithAnotherObject(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		token := annotated(
			kindNamed("Secret", "token", "type: kubernetes.io/service-account-token"),
			"kubernetes.io/service-account.name",
			"robot",
		)
		held := []string{kindNamed("Endpoints", "web", ""), token}
		holders := []string{
			kindNamed("Service", "web", "spec: {ports: [{port: 80}]}"),
			kindNamed("ServiceAccount", "robot", ""),
		}
		s.apply(t, pruning, append(holders, held...)...)
		require.Eventually(t, func() bool { return s.field(t, token, "data", "token") != nil }, patience, tick)
		assert.Len(t, outcomes(s.apply(t, pruning, held...), apply.Skipped), 2)

		require.NoError(t, s.in("services").Delete(t.Context(), "web"))
		require.NoError(t, s.in("serviceaccounts").Delete(t.Context(), "robot"))
		areGone := func() bool {
			return len(s.names(t, "endpoints"))+len(s.names(t, "secrets", fluent.Labels(partOf))) == 0
		}
		require.Eventually(t, areGone, patience, tick)
	})
}

func TestOfTwoSetsThatCreateOneObjectAtOnceOneFails(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		for range 20 {
			shared := configMap(unique("shared"))
			var errs [2]error
			var both sync.WaitGroup
			for i := range errs {
				both.Go(func() { _, errs[i] = s.tryApply(t, apply.Options{Set: fmt.Sprint("set", i)}, shared) })
			}
			both.Wait()
			require.ErrorContains(t, errors.Join(errs[:]...), "belongs to another set")
			require.Contains(t, errs, nil)
		}
	})
}

func TestAFailedApplyLeavesEveryManagerAsItWas(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	s.apply(t, apply.Options{}, bellCRD(group, "", "v1alpha1", "v1"), bell(group+"/v1", "port: 1"))
	s.patchAs(t, "rival", bell(group+"/v1alpha1", ""), `{"watts":5}`)
	managers := func() string { return fmt.Sprint(s.field(t, bell(group+"/v1", ""), "metadata", "managedFields")) }
	before := managers()
	const hook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
		webhooks: [{name: conversion-check.example.com, sideEffects: None, admissionReviewVersions: [v1],
		clientConfig: {url: "https://127.0.0.1:1/", caBundle: %s}, matchConditions: [{name: changed, expression: "object.port == 2"}],
		rules: [{operations: [UPDATE], apiGroups: [%[1]s], apiVersions: ["*"], resources: [bells]}]}]}`
	require.NoError(t, s.cluster.Create(t.Context(), hook, group,
		base64.StdEncoding.EncodeToString(s.cluster.Config(lab.Admin).CAData)))
	require.Eventually(t, func() bool {
		_, err := s.tryApply(t, apply.Options{DryRun: true}, bell(group+"/v1", "port: 2"))
		return err != nil
	}, patience, tick)

	for _, options := range []apply.Options{{}, {TakeOver: []string{"rival"}}} {
		_, err := s.tryApply(t, options, bell(group+"/v1", "port: 2"))
		require.ErrorAs(t, err, new(*fluent.AdmissionError))
		assert.Equal(t, before, managers())
	}
}

func TestAnotherManagersVersionThatLacksAFieldKeepsItsFields(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	definition := strings.Replace(bellCRD(group, "", "v1alpha1", "v1"), "port: {type: integer}, ", "", 1)
	s.apply(t, apply.Options{}, definition, bell(group+"/v1", "watts: 1"))
	s.patchAs(t, "rival", bell(group+"/v1alpha1", ""), `{"metadata":{"labels":{"a":"b"}}}`)
	for _, fields := range []string{"port: 1", "port: 2"} {
		assert.Equal(t, []string{"configured"},
			actions(s.foretellAndApply(t, apply.Options{}, bell(group+"/v1", fields))))
	}
	assert.Nil(t, s.field(t, bell(group+"/v1", ""), "watts"))
	assert.Contains(t, fmt.Sprint(s.field(t, bell(group+"/v1", ""), "metadata", "managedFields")), "manager:rival")
}

func TestRecreatingRestsOnTheKindsOwnValidation(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, controlled(t, newest())), unique("g")+".example.com"
	recreating := func(manifest string) string { return annotated(manifest, apply.RecreateAnnotation, "true") }
	const rule = `port: {x-kubernetes-validations: [{rule: self == oldSelf, message: leave it be}], `
	s.apply(t, apply.Options{}, strings.Replace(bellCRD(group, "", "v1"), "port: {", rule, 1))

	exposed := func(spec string) string {
		return kindNamed("Service", "exposed", "spec: {type: LoadBalancer, "+spec+"}")
	}
	s.apply(t, apply.Options{}, exposed("loadBalancerClass: a.io/a, ports: [{port: 80}]"))
	port := s.field(t, exposed(""), "spec", "ports").([]any)[0].(map[string]any)["nodePort"]
	pinned := fmt.Sprintf("loadBalancerClass: a.io/HOLE, clusterIP: %s, ports: [{port: 80, nodePort: %d}]",
		s.field(t, exposed(""), "spec", "clusterIP"), port)
	headless := func(name, spec string) string {
		return kindNamed("Service", name, "spec: {ports: [{port: 80}], "+spec+"}")
	}
	for _, h := range []history{
		varying(exposed(pinned), "a", "b"),
		{headless("plain", "clusterIP: None"), headless("plain", "")},
		{headless("node", "clusterIP: None"), headless("node", "type: NodePort")},
		varying(bell(group+"/v1", "port: HOLE"), "1", "2"),
	} {
		s.apply(t, apply.Options{}, h[0])
		for _, dryRun := range []bool{true, false} {
			assert.Equal(t, []string{"recreated"}, actions(s.apply(t, apply.Options{DryRun: dryRun}, recreating(h[1]))),
				h[1])
		}
		assert.Equal(t, []string{"unchanged"}, actions(s.apply(t, apply.Options{}, recreating(h[1]))), h[1])
	}
	assert.NotEqual(t, "None", s.field(t, headless("plain", ""), "spec", "clusterIP"))

	s.apply(t, apply.Options{}, fmt.Sprintf(
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {
			matchConstraints: {resourceRules: [{operations: [UPDATE], apiGroups: [%[1]s], apiVersions: [v1], resources: [bells]}]},
			validations: [{expression: "false", message: watts is immutable}]}}`,
		group,
	),
		fmt.Sprintf(
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
			spec: {policyName: %[1]s, validationActions: [Deny]}}`,
			group,
		))
	denied := recreating(bell(group+"/v1", "port: 2, watts: 1"))
	require.Eventually(t,
		func() bool { _, err := s.tryApply(t, apply.Options{DryRun: true}, denied); return err != nil }, patience, tick)
	_, err := s.tryApply(t, apply.Options{}, denied)
	require.ErrorContains(t, err, "watts is immutable")
}

// TestMovingFromHelm follows the guide.
func TestMovingFromHelm(t *testing.T) {
	t.Parallel()
	s, chart := newSite(t, controlled(t, newest())), t.TempDir()
	web := func(pod string) string {
		return strings.ReplaceAll(workloadOf("Deployment", "replicas: 0", pod, ""), "NAME", "web")
	}
	const wide = "hostNetwork: true"
	require.NoError(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	require.NoError(t,
		os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: web, version: 1.0.0}"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(chart, "templates", "web.yaml"), []byte(asStream(web(wide))), 0o600))
	helm, err := lab.Helm(t.Context())
	requireStarted(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, lab.WriteKubeconfig(s.cluster.Config(lab.Admin), kubeconfig))

	for _, serverSide := range []string{"--server-side=false", "--server-side=true"} {
		s := newSite(t, s.cluster)
		install := exec.CommandContext(t.Context(), helm, "install", "web", chart, serverSide, "--kubeconfig",
			kubeconfig, "-n", s.namespace)
		install.Env = []string{"HOME=" + t.TempDir()}
		said, err := install.CombinedOutput()
		require.NoError(t, err, string(said))

		forced := apply.Options{Set: "set", Force: true}
		assert.Empty(t, s.apply(t, forced, web(wide)).Warnings, "Helm's own notes and the defaults are no leftovers")
		left := s.apply(t, forced, web("")).Warnings.Only(diag.FieldLeftBehind)
		require.Len(t, left, 1)
		assert.Contains(t, left[0].Message, "(--take-over helm) that stays: spec.template.spec.hostNetwork")

		taken := s.foretellAndApply(t, apply.Options{Set: "set", TakeOver: []string{"helm"}}, web(""))
		assert.Contains(t, taken.Changes[0].Diff, "-      hostNetwork: true")
		assert.NotContains(t, fmt.Sprint(s.read(t, web(""))), "helm")
		assert.Empty(t, s.apply(t, pruning, web("")).Warnings)
	}
}
