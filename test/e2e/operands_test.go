package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

func withMetadata(manifest, metadata string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {"+metadata+", ", 1)
}

func annotated(manifest, key, value string) string {
	return withMetadata(manifest, fmt.Sprintf("annotations: {%s: %q}", key, value))
}

func jobOf(image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {backoffLimit: 0,
		template: {spec: {restartPolicy: Never, containers: [{name: main, image: "` + image + `"}]}}}}`
}

func TestADiffShowsWhatIsStoredAndNoSecret(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		_, err := s.kubectl(t, asStream(
			kindNamed("Secret", "s", "stringData: {same: first-word, changed: second-word, gone: third-word}"),
		), "apply", "-f", "-")
		require.NoError(t, err)
		group, fresh, forced := unique("g")+".example.com", unique("n"), apply.Options{
			Set:   "set",
			Prune: true,
			Force: true,
		}
		s.apply(t, forced, configMap("a"), kindNamed("Secret", "pruned", "stringData: {a: fifth-word}"))
		result := s.foretellAndApply(
			t,
			forced,
			kindNamed("Secret", "s", "stringData: {same: first-word, changed: fourth-word}"),
			strings.Replace(configMap("a"), `"1"`, `"2"`, 1),
			withMetadata(deployment, "namespace: "+fresh),
			withMetadata(thing(group, "a"), "namespace: "+fresh),
			kindNamed("Namespace", fresh, ""),
			strings.Replace(thingCRD(group), "size: {", "color: {type: string, default: red}, size: {", 1),
		)

		assert.Contains(
			t,
			result.Changes[0].Diff,
			"-  changed: '[redacted] (before)'\n-  gone: '[redacted]'\n+  changed: '[redacted] (after)'\n   same: '[redacted]'\n",
		)
		assert.Contains(t, result.Changes[1].Diff, "-  a: \"1\"\n+  a: \"2\"\n")
		assert.Contains(t, result.Changes[2].Diff, "+  revisionHistoryLimit: 10\n")
		assert.Contains(t, result.Changes[3].Diff, "+color: red\n")
		assert.Contains(t, result.Changes[6].Diff, "--- live/Secret/"+s.namespace+"/pruned\n+++ /dev/null\n")
		for _, change := range result.Changes {
			assert.NotRegexp(t, `(?m)managedFields|resourceVersion|uid:|^.status:`, change.Diff)
			for _, word := range []string{"first-word", "second-word", "third-word", "fourth-word", "fifth-word"} {
				assert.NotContains(t, change.Diff, word)
				assert.NotContains(t, change.Diff, base64.StdEncoding.EncodeToString([]byte(word)))
			}
		}
	})
}

func TestWhatIsMarkedToKeepIsNotPruned(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		s.apply(t, pruning, configMap("a"), configMap("owner"))
		s.apply(t, pruning, configMap("a"), configMap("owner"),
			annotated(configMap("ours"), apply.KeepAnnotation, "true"),
			annotated(configMap("argo"), "argocd.argoproj.io/sync-options", "Validate=false, Prune=false"),
			annotated(configMap("flux"), "kustomize.toolkit.fluxcd.io/prune", "disabled"),
			withMetadata(
				annotated(configMap("helm"), "helm.sh/resource-policy", "keep"),
				fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]",
					s.read(t, configMap("owner")).GetUID()),
			),
			annotated(configMap("unmarked"), "argocd.argoproj.io/sync-options", "Validate=false"))
		result := s.foretellAndApply(t, pruning, configMap("a"))
		assert.Equal(t, []string{"ConfigMap/unmarked"}, outcomes(result, apply.Pruned))
		assert.Len(t, result.Warnings.Only(diag.PruneProtected), 5)
		assert.Equal(t, []string{"a", "argo", "flux", "helm", "ours", "owner", "set"}, s.names(t, "cm"))
	})
}

func TestACreateOnlyObjectIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		password := func(name, value string) string {
			return annotated(kindNamed("ConfigMap", name, "data: {a: "+value+"}"), apply.CreateOnlyAnnotation, "true")
		}
		s.apply(t, apply.Options{FieldManager: "user"}, kindNamed("ConfigMap", "theirs", "data: {a: theirs}"))
		assert.Equal(t, []string{"created", "unchanged"},
			actions(s.foretellAndApply(t, pruning, password("ours", "first"), password("theirs", "first"))))
		assert.Equal(t, []string{"unchanged"}, actions(s.foretellAndApply(t, pruning, password("ours", "second"))))
		assert.Equal(t, "first", s.field(t, configMap("ours"), "data", "a"))
		assert.Equal(t, []string{"ConfigMap/ours"}, outcomes(s.apply(t, pruning, secret), apply.Pruned))
		assert.Equal(t, "theirs", s.field(t, configMap("theirs"), "data", "a"))
	})
}

func TestIgnoredFieldsAreSetOnceAndThenLeftToOthers(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		scaled := func(replicas, image string) string {
			manifest := strings.NewReplacer("replicas: 1", "replicas: "+replicas, "image: web", "image: "+image).
				Replace(deployment)
			return annotated(
				manifest,
				apply.IgnoreFieldsAnnotation,
				"spec.replicas, spec.template.spec.containers[name=web].resources",
			)
		}
		s.apply(t, apply.Options{}, scaled("2", "a"))
		s.foretellAndApply(t, apply.Options{}, strings.Replace(scaled("3", "b"), "cpu: 1", "cpu: 7", 1))
		assert.EqualValues(t, 2, s.field(t, deployment, "spec", "replicas"), "nobody has scaled it yet")
		assert.Contains(t, s.stored(t, deployment), `cpu: "1"`)

		s.patchAs(t, "autoscaler", deployment, `{"spec":{"replicas":0}}`, "scale")
		for _, force := range []bool{false, true} {
			s.foretellAndApply(t, apply.Options{Force: force}, scaled("3", fmt.Sprint("image-", force)))
			assert.EqualValues(t, 0, s.field(t, deployment, "spec", "replicas"))
		}
	})
}

func TestTheOwnerTakesItsObjectsAlong(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		s.apply(t, apply.Options{}, secret)
		owner := s.read(t, secret)
		owned := apply.Options{Set: "set", Owner: metav1.NewControllerRef(owner, owner.GroupVersionKind())}
		role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + s.namespace + `}}`
		_, err := s.tryApply(t, owned, role)
		require.ErrorContains(t, err, "cannot own what is outside it")

		input := []string{
			configMap("owned"),
			annotated(configMap("kept"), apply.KeepAnnotation, "true"),
			annotated(role, apply.NoOwnerAnnotation, "true"),
		}
		s.apply(t, owned, input...)
		assert.Len(t, outcomes(s.apply(t, owned, input...), apply.Unchanged), 3)
		other := s.read(t, input[1])
		_, err = s.tryApply(t,
			apply.Options{Set: "set", Prune: true, Owner: metav1.NewControllerRef(other, other.GroupVersionKind())},
			configMap("theirs"))
		require.ErrorContains(t, err, "belongs to Secret s")
		assert.Equal(t, []string{"kept", "owned", "set"}, s.names(t, "cm"))

		require.NoError(t, s.in("secrets").Delete(t.Context(), "s"))
		require.Eventually(t, func() bool { return fmt.Sprint(s.names(t, "cm")) == "[kept]" }, patience, tick)

		s.apply(t, apply.Options{}, secret)
		_, err = s.tryApply(t, owned, input...)
		require.ErrorContains(t, err, "has the UID")
	})
}

func TestGoObjectsAreAppliedAndSettle(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		web, labels := metav1.ObjectMeta{Name: "web"}, map[string]string{"a": "b"}
		input, err := manifest.FromObjects(
			clientgoscheme.Scheme,
			&corev1.Service{ObjectMeta: web, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
			&corev1.Secret{ObjectMeta: web, StringData: labels},
			&appsv1.Deployment{
				ObjectMeta: web,
				Spec: appsv1.DeploymentSpec{
					Selector: &metav1.LabelSelector{MatchLabels: labels},
					Template: corev1.PodTemplateSpec{
						ObjectMeta: metav1.ObjectMeta{
							Labels: labels,
						},
						Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
					},
				},
			},
		)
		require.NoError(t, err)
		for _, want := range []apply.Action{apply.Created, apply.Unchanged} {
			result, err := apply.Apply(t.Context(), s.Client, input, apply.Options{Namespace: s.namespace, Force: true})
			require.NoError(t, err)
			assert.Len(t, outcomes(result, want), len(input))
		}
	})
}

func TestRecreatingIsOptInAndNeverLosesData(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		recreating := func(manifest string) string { return annotated(manifest, apply.RecreateAnnotation, "true") }
		binding := `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: HOLE}}`
		statefulSet := func(spec string) string {
			return strings.ReplaceAll(
				workloadOf("StatefulSet", "replicas: 0, serviceName: HOLE, "+spec, "", ""),
				"NAME",
				unique("s"),
			)
		}
		for _, h := range []history{
			{jobOf("a"), jobOf("b")}, varying(binding, "a", "b"), varying(statefulSet(""), "a", "b"),
			{deployment, strings.ReplaceAll(deployment, "{a: b}", "{a: c}")}, varying(kindNamed("Secret", "s", "type: HOLE"), "a", "b"),
		} {
			s.apply(t, pruning, h[0])
			uid := s.read(t, h[0]).GetUID()
			_, err := s.tryApply(t, pruning, h[1])
			require.Error(t, err)
			_, err = s.tryApply(t, pruning, withMetadata(recreating(h[1]), "labels: {a: not valid}"))
			require.Error(t, err)
			require.Equal(t, uid, s.read(t, h[0]).GetUID())

			assert.Equal(t, []string{"recreated"}, actions(s.foretellAndApply(t, pruning, recreating(h[1]))), h[1])
			assert.NotEqual(t, uid, s.read(t, h[0]).GetUID())
			assert.Equal(t, []string{"unchanged"}, actions(s.apply(t, pruning, recreating(h[1]))))
		}

		const claim = "accessModes: [HOLE], resources: {requests: {storage: 1Gi}}"
		owning := varying(statefulSet(""), "a", "b")
		s.apply(t, apply.Options{}, owning[0])
		owner := s.read(t, owning[0])
		s.apply(t, apply.Options{Owner: metav1.NewControllerRef(owner, owner.GroupVersionKind())},
			varying(kindNamed("PersistentVolumeClaim", "owned", "spec: {"+claim+"}"), "ReadWriteOnce")...)
		refused := map[string]history{
			"data would go with a PersistentVolumeClaim": varying(
				kindNamed("PersistentVolumeClaim", "a", "spec: {"+claim+"}"),
				"ReadWriteOnce",
				"ReadWriteMany",
			),
			"data would go with a PersistentVolume": varying(kindNamed(
				"PersistentVolume",
				s.namespace,
				"spec: {storageClassName: none, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: HOLE}}",
			), "/a", "/b"),
			"data would go with a CustomResourceDefinition": varying(
				strings.Replace(thingCRD(unique("g")+".example.com"), "Namespaced", "HOLE", 1),
				"Namespaced",
				"Cluster",
			),
			"owned would go with it": owning,
		}
		if s.cluster.Version >= "1.27" { // older releases drop the policy
			refused["deletes its claims"] = varying(
				statefulSet("persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"),
				"a",
				"b",
			)
		}
		for reason, h := range refused {
			s.apply(t, apply.Options{}, h[0])
			_, err := s.tryApply(t, apply.Options{}, recreating(h[1]))
			assert.ErrorContains(t, err, reason)
			assert.Nil(t, s.read(t, h[0]).GetDeletionTimestamp())
		}
	})
}

// whileWaiting returns options that wait, and that call act whenever something is pending.
func whileWaiting(act func(pending []apply.Change)) apply.Options {
	return apply.Options{
		Set:         "set",
		Prune:       true,
		Wait:        true,
		WaitTimeout: patience,
		OnWait: func(pending []apply.Change) {
			if len(pending) > 0 {
				act(pending)
			}
		},
	}
}

// reportPods stands in for a kubelet.
func (s site) reportPods(t *testing.T, status string) {
	t.Helper()
	for _, name := range s.names(t, "pods") {
		s.patchAs(t, "kubelet", kindNamed("Pod", name, ""), `{"status":`+status+`}`, "status")
	}
}

func TestTheOldGoesOnlyAfterTheNewIsReady(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		held := withMetadata(configMap("old"), "finalizers: [example.com/hold]")
		s.apply(t, pruning, held)
		impatient := apply.Options{Set: "set", Prune: true, Wait: true, WaitTimeout: time.Second}
		result, err := s.tryApply(t, impatient, deployment, secret)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Regexp(t,
			`^waiting for 1 object: timed out after 1s:\n  Deployment \w+/web: input.yaml:1: not ready: \w+`,
			err.Error())
		assert.Len(t, result.Warnings.Only(diag.PruneSkipped), 1)
		assert.Nil(t, s.read(t, held).GetDeletionTimestamp())

		ready := whileWaiting(func([]apply.Change) {
			s.reportPods(t, `{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`)
		})
		ready.Prune = false
		s.apply(t, ready, deployment)
		_, err = s.tryApply(t, impatient, deployment)
		require.ErrorContains(t, err,
			"old: not gone: it is being deleted, and is held only by its finalizers: example.com/hold")

		back := s.apply(t, apply.Options{Set: "set"}, held)
		assert.Contains(t, back.Warnings.Only(diag.ObjectTerminating).String(), "example.com/hold")

		result = s.apply(t,
			whileWaiting(func([]apply.Change) { s.patchAs(t, "holder", held, `{"metadata":{"finalizers":null}}`) }),
			deployment)
		// The Secret is of a later stage, so it has waited for the finalizer.
		assert.Equal(t, []string{"ConfigMap/old", "Secret/s"}, outcomes(result, apply.Pruned))
		assert.Equal(t, []string{"set"}, s.names(t, "cm"))
	})
}

func TestWaitingFailsEarly(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		_, err := s.tryApply(t, whileWaiting(func([]apply.Change) { s.reportPods(t, `{"phase":"Failed"}`) }),
			jobOf("a"))
		require.ErrorAs(t, err, new(*apply.WaitError))
		require.ErrorContains(t, err, "BackoffLimitExceeded")

		_, err = s.tryApply(t, whileWaiting(func([]apply.Change) {}),
			strings.Replace(deployment, "replicas: 1", "progressDeadlineSeconds: 1", 1))
		require.ErrorContains(t, err, "Progress deadline exceeded")
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestACustomResourceIsNotReadyBeforeItsControllerHasSpoken(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		mute, group := unique("g")+".example.com", unique("g")+".example.com"
		s.apply(t, apply.Options{Wait: true}, thingCRD(mute), thing(mute, "a"))
		s.apply(t, apply.Options{}, strings.Replace(
			thingCRD(group),
			"x-kubernetes-preserve-unknown-fields: true",
			`default: {conditions: [{type: Accepted, status: Unknown}]},
			properties: {conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
			1,
		))
		for generation, manifest := range []string{thing(group, "a"), strings.Replace(thing(group, "a"), "size: 1", "size: 2", 1)} {
			var reasons []string
			s.apply(t, whileWaiting(func(pending []apply.Change) {
				reasons = append(reasons, pending[0].Err.Error())
				s.patchAs(t, "controller", manifest, fmt.Sprintf(
					`{"status":{"conditions":[{"type":"Ready","status":"True","observedGeneration":%d}]}}`,
					generation+1,
				), "status")
			}), manifest)
			require.Len(t, reasons, 1)
			assert.Contains(t, reasons[0], "its controller has not reported")
		}
	})
}

func TestTheCommandShowsADiffAndWaits(t *testing.T) {
	t.Parallel()
	s, file := newSite(t, controlled(t, newest())), filepath.Join(t.TempDir(), "web.yaml")
	require.NoError(t, os.WriteFile(file, []byte(asStream(deployment)), 0o600))
	type printed struct {
		Changes []struct{ Action, Diff, Error string }
	}
	config := s.cluster.Config(lab.Admin)
	assert.Contains(
		t,
		command[printed](t, config, 0, "apply", "-f", file, "-n", s.namespace, "--diff", "--dry-run", "--wait").Changes[0].Diff,
		"+kind: Deployment\n",
	)
	assert.Empty(t, s.names(t, "deployments"))
	late := command[printed](t, config, 1, "apply", "-f", file, "-n", s.namespace, "--wait", "--timeout", "200ms").Changes[0]
	assert.Equal(t, "created", late.Action)
	assert.Contains(t, late.Error, "not ready: ")
}
