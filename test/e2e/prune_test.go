package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

const (
	partOf = "applyset.kubernetes.io/part-of"
	secret = `{apiVersion: v1, kind: Secret, metadata: {name: s}}`
)

var pruning = apply.Options{Set: "set", Prune: true}

func (s site) parent(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	parent, err := s.in("configmaps").Get(t.Context(), "set")
	require.NoError(t, err)
	return parent
}

func (s site) recordedKinds(t *testing.T) string {
	t.Helper()
	return s.parent(t).GetAnnotations()["applyset.kubernetes.io/contains-group-kinds"]
}

func TestPruneDeletesOnlyWhatLeftTheSet(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		elsewhere := newSite(t, s.cluster)
		away := `{apiVersion: v1, kind: ConfigMap, metadata: {name: away, namespace: ` + elsewhere.namespace + `}}`
		s.apply(t, pruning, configMap("kept"), configMap("dropped"), secret, deployment, away)
		s.apply(t, apply.Options{Set: "other"}, configMap("other-sets"))
		s.apply(t, apply.Options{}, configMap("someone-elses"))
		require.NoError(t,
			s.cluster.Create(t.Context(), `{apiVersion: v1, kind: ConfigMap, metadata: {name: copied, namespace: %s,
			labels: {%s: %s}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u}]}}`,
				s.namespace, partOf, s.parent(t).GetLabels()["applyset.kubernetes.io/id"]))
		assert.Equal(t, "ConfigMap,Deployment.apps,Secret", s.recordedKinds(t))

		leaving, rehearsal := []string{"ConfigMap/dropped", "ConfigMap/away", "Secret/s", "Deployment/web"}, pruning
		rehearsal.DryRun = true
		assert.ElementsMatch(t, leaving, outcomes(s.apply(t, rehearsal, configMap("kept")), apply.Pruned))
		assert.Equal(t, "ConfigMap,Deployment.apps,Secret", s.recordedKinds(t))

		assert.ElementsMatch(t, leaving, outcomes(s.apply(t, pruning, configMap("kept")), apply.Pruned))
		assert.Equal(t, []string{"copied", "kept", "other", "other-sets", "set", "someone-elses"}, s.names(t, "cm"))
		assert.Empty(t, elsewhere.names(t, "cm"))
		assert.Equal(t, "ConfigMap", s.recordedKinds(t))

		assert.Equal(t, []string{"unchanged"}, actions(s.apply(t, apply.Options{}, configMap("other-sets"))),
			"it stays in its set")
		nullLabels := strings.Replace(configMap("other-sets"), "metadata: {", "metadata: {labels: null, ", 1)
		assert.Equal(t, []string{"unchanged"}, actions(s.apply(t, apply.Options{}, nullLabels)),
			"even with null for its labels")
		_, err := s.tryApply(t, apply.Options{Set: "set", Force: true}, configMap("other-sets"))
		require.ErrorContains(t, err, "belongs to another set")
		assert.Equal(t, []string{"configured"},
			actions(s.apply(t, apply.Options{Set: "set", Adopt: true}, configMap("other-sets"))))
	})
}

func TestNothingIsPrunedUnlessEverythingWentIn(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.apply(t, pruning, configMap("a"), configMap("b"))
	for _, spoiler := range []string{"{unclosed", `{apiVersion: v1, kind: Typo, metadata: {name: b}}`, configMap("Not_A_Name")} {
		result, err := s.tryApply(t, pruning, configMap("a"), spoiler)
		require.Error(t, err)
		assert.Len(t, result.Warnings.Only(diag.PruneSkipped), 1)
	}
	_, err := s.tryApply(t, pruning, "# nothing")
	require.ErrorContains(t, err, "no objects")
	assert.Equal(t, []string{"a", "b", "set"}, s.names(t, "cm"))

	s.apply(t, apply.Options{Set: "set", Prune: true, AllowEmpty: true})
	assert.Equal(t, []string{"set"}, s.names(t, "cm"))
}

func TestAKindThatIsGoneIsForgotten(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		group := unique("g") + ".example.com"
		s.apply(t, apply.Options{}, thingCRD(group), thing(group, "first"))
		s.apply(t, pruning, configMap("a"), configMap("b"), thing(group, "a"))
		require.NoError(t, s.Resource("crd").Delete(t.Context(), "things."+group))
		require.Eventually(t, func() bool {
			served, _ := s.Resource("things." + group).Served(t.Context())
			return s.Refresh(t.Context()) == nil && !served
		}, patience, tick)

		result := s.apply(t, pruning, configMap("a"))
		assert.Equal(t, []string{"ConfigMap/b"}, outcomes(result, apply.Pruned))
		assert.Len(t, result.Warnings.Only(diag.KindGone), 1)
		assert.Equal(t, "ConfigMap", s.recordedKinds(t))
	})
}

func TestAKindThatCannotBeAskedIsHeldBack(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		kind   string
		status int // of listing Secrets
	}{
		"unavailable":        {"Widget.down.example.com", 0},
		"out of discovery":   {"Gadget.blankca.hooks.example.com", 0},
		"conversion failing": {"Gadget.noca.hooks.example.com", 0},
		"forbidden":          {"Secret", http.StatusForbidden},
		"failing":            {"Secret", http.StatusInternalServerError},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, faulty(t, newest()))
			s.apply(t, pruning, configMap("a"), configMap("b"), secret)
			_, err := s.in("cm").Patch(t.Context(), "set", types.MergePatchType,
				fmt.Appendf(nil, `{"metadata":{"annotations":{"applyset.kubernetes.io/contains-group-kinds":"ConfigMap,%s"}}}`, tc.kind),
			)
			require.NoError(t, err)
			if name == "conversion failing" {
				require.NoError(t, s.cluster.Create(
					t.Context(),
					`{apiVersion: noca.hooks.example.com/v1, kind: Gadget, metadata: {name: g, namespace: %s}, size: 3}`,
					s.namespace,
				))
			}
			hindered := s
			if tc.status != 0 {
				hindered.Client = connect(t, gateway(
					t,
					s.cluster.Config(lab.Admin),
					refusing("/api/v1/namespaces/"+s.namespace+"/secrets", tc.status),
				), discovery.OnDemand())
			}
			result := hindered.apply(t, pruning, configMap("a"))
			assert.Equal(t, []string{"ConfigMap/b"}, outcomes(result, apply.Pruned))
			assert.Len(t, result.Warnings.Only(diag.PruneHeldBack), 1)
			assert.Equal(t, "ConfigMap,"+tc.kind, s.recordedKinds(t))
			assert.Len(t, s.names(t, "secrets"), 1)
		})
	}
}

func TestNamespacesAndCRDsAreProtected(t *testing.T) {
	t.Parallel()
	s, group, inner := newSite(t, faulty(t, newest())), unique("g")+".example.com", unique("inner")
	s.namespace = unique("home") // the input itself creates the parent's namespace
	namespace := func(name string) string { return `{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}` }
	contents := strings.Replace(thing(group, "a"), "name: a", "name: a, namespace: "+inner, 1)
	assert.Len(t, outcomes(
		s.apply(t, pruning, namespace(s.namespace), namespace(inner), thingCRD(group), contents),
		apply.Created,
	), 4)

	allowed := pruning
	allowed.PruneDefinitions = true
	wanted := s.apply(t, allowed, contents)
	assert.Len(t, outcomes(wanted, apply.Skipped), 3, "the set wants their contents, or its parent lives there")
	assert.Len(t, wanted.Warnings.Only(diag.PruneProtected), 3)

	unasked := s.apply(t, pruning, configMap("a"))
	assert.Equal(t, []string{"Thing/a"}, outcomes(unasked, apply.Pruned))
	assert.Len(t, outcomes(unasked, apply.Skipped), 3)

	asked := s.apply(t, allowed, configMap("a"))
	assert.ElementsMatch(t, []string{"CustomResourceDefinition/things." + group, "Namespace/" + inner},
		outcomes(asked, apply.Pruned))
	assert.Equal(t, []string{"Namespace/" + s.namespace}, outcomes(asked, apply.Skipped))
}

func TestAnObjectThatWasReplacedIsNotDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.apply(t, pruning, configMap("a"), configMap("b"))
	raced := s
	raced.Client = connect(t,
		gateway(t, s.cluster.Config(lab.Admin), func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodDelete {
				assert.NoError(t, s.in("cm").Delete(t.Context(), "b"))
				_, err := s.in("cm").Create(t.Context(), object(t, configMap("b")))
				assert.NoError(t, err)
			}
			return false
		}), discovery.OnDemand())
	assert.Equal(t, []string{"ConfigMap/b"}, outcomes(raced.apply(t, pruning, configMap("a")), apply.Skipped))
	assert.Contains(t, s.names(t, "cm"), "b")
}

func TestAForeignParentIsRefused(t *testing.T) {
	t.Parallel()
	for annotations, want := range map[string]string{
		`{}`: "is not the parent of a set",
		`{applyset.kubernetes.io/tooling: kubectl/v1.34}`: `managed by "kubectl/v1.34"`,
		`{applyset.kubernetes.io/tooling: kubefluent/v2}`: "upgrade kubefluent",
		`{applyset.kubernetes.io/tooling: kubefluent/v1}`: "must have the label",
	} {
		s := newSite(t, faulty(t, newest()))
		s.apply(t, apply.Options{},
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: set, annotations: `+annotations+`}}`)
		_, err := s.tryApply(t, pruning, configMap("a"))
		require.ErrorContains(t, err, want)
		assert.Equal(t, []string{"set"}, s.names(t, "cm"))
	}
}

// TestASetOfFormat1AlwaysOpens spells the stored format out, so that no change to the code can move it.
func TestASetOfFormat1AlwaysOpens(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.namespace = "format-one"
	const id = "applyset-Oykjv3YszrfYr7q_Bc5C7hqhe4Q8QJu6yi3hwJua6us-v1"
	for _, stored := range []string{
		`{apiVersion: v1, kind: Namespace, metadata: {name: format-one}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: set, namespace: format-one, labels: {applyset.kubernetes.io/id: ` + id + `}, annotations: {
			applyset.kubernetes.io/tooling: kubefluent/v1, applyset.kubernetes.io/contains-group-kinds: "Deployment.apps,Secret",
			applyset.kubernetes.io/additional-namespaces: ""}}}`,
	} {
		require.NoError(t, s.cluster.Create(t.Context(), "%s", stored))
	}
	member := `{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: format-one, labels: {applyset.kubernetes.io/part-of: ` + id + `}}}`
	for name, manager := range map[string]string{"s": "kubefluent", "renamed": "an-earlier-name"} {
		_, err := s.in("secrets").Apply(t.Context(), object(t, fmt.Sprintf(member, name)), fluent.FieldManager(manager))
		require.NoError(t, err)
	}
	require.NoError(t, s.cluster.Create(t.Context(), member, "backup"))
	result := s.apply(t, pruning, configMap("a"))
	assert.Equal(t, []string{"Secret/s"}, outcomes(result, apply.Pruned))
	assert.Equal(t, []string{"Secret/backup", "Secret/renamed"}, outcomes(result, apply.Skipped),
		"nothing shows that they are ours")
	assert.Equal(t, "ConfigMap,Secret", s.recordedKinds(t))

	earlier := pruning
	earlier.FieldManager = "an-earlier-name"
	assert.Equal(t, []string{"Secret/renamed"}, outcomes(s.apply(t, earlier, configMap("a")), apply.Pruned))
}

func TestASetSurvivesTheUpgradeThatMovesIngress(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it upgrades a cluster")
	old := func(apiVersion, name string) string {
		return fmt.Sprintf(
			`{apiVersion: %s, kind: Ingress, metadata: {name: %s}, spec: {backend: {serviceName: web, servicePort: 80}}}`,
			apiVersion,
			name,
		)
	}
	const current = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: kept}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`
	cluster := private(t, "1.21")
	early, moved, emptied := newSite(t, cluster), newSite(t, cluster), newSite(t, cluster)
	for _, s := range []site{early, moved, emptied} {
		s.apply(t, pruning, old("extensions/v1beta1", "kept"), old("extensions/v1beta1", "dropped"), configMap("a"))
	}
	assert.Equal(t, []string{"Ingress/dropped"},
		outcomes(early.apply(t, pruning, current, configMap("a")), apply.Pruned), "one UID in two groups")

	require.NoError(t, cluster.Restart(t.Context(), "1.22"))
	moved.Client = connect(t, cluster.Config(lab.Admin))
	result, err := moved.tryApply(t, pruning, old("extensions/v1beta1", "kept"), configMap("a"))
	require.ErrorContains(t, err, "removed in Kubernetes 1.22")
	assert.Equal(t, []string{"failed", "unchanged"}, actions(result))

	assert.Equal(t, []string{"Ingress/dropped"},
		outcomes(moved.apply(t, pruning, current, configMap("a")), apply.Pruned))
	assert.Equal(t, []string{"kept"}, moved.names(t, "ingresses"))
	assert.Equal(t, "ConfigMap,Ingress.networking.k8s.io", moved.recordedKinds(t))

	// This one's client still has the catalog of 1.21, and its input names no Ingress at all.
	assert.Len(t, outcomes(emptied.apply(t, pruning, configMap("a")), apply.Pruned), 2)
	assert.Equal(t, "ConfigMap", emptied.recordedKinds(t))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// dying returns a client that sends as many requests as left says, and loses the response to the last.
func dying(t *testing.T, cluster *lab.Cluster, left *atomic.Int64) *fluent.Client {
	t.Helper()
	left.Store(1 << 30)
	config := cluster.Config(lab.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			remaining := left.Add(-1)
			if remaining > 0 {
				return next.RoundTrip(r)
			}
			if remaining == 0 {
				if response, err := next.RoundTrip(r); err == nil {
					_ = response.Body.Close()
				}
			}
			return nil, errors.New("killed")
		})
	})
	return connect(t, config, discovery.OnDemand())
}

// TestAnInterruptedRunLosesTrackOfNothing lets one more request through each
// time, and then runs again with a third input that shares nothing with the second.
func TestAnInterruptedRunLosesTrackOfNothing(t *testing.T) {
	t.Parallel()
	cluster, serial := faulty(t, newest()), pruning
	serial.Parallelism = 1
	for allowed := int64(1); ; allowed++ {
		s, elsewhere := newSite(t, cluster), newSite(t, cluster)
		s.apply(t, pruning, configMap("old"), secret)

		var left atomic.Int64
		doomed := s
		doomed.Client = dying(t, cluster, &left)
		left.Store(allowed)
		_, _ = doomed.tryApply(t, serial, deployment,
			`{apiVersion: v1, kind: ServiceAccount, metadata: {name: new, namespace: `+elsewhere.namespace+`}}`)

		s.apply(t, pruning, configMap("final"))
		members := fluent.Labels(partOf)
		assert.Equal(t, []string{"final"}, s.names(t, "cm", members), "after request %d", allowed)
		assert.Empty(t, append(
			append(s.names(t, "secrets", members), s.names(t, "deploy")...),
			elsewhere.names(t, "sa", members)...), "after request %d", allowed)
		assert.Equal(t, "ConfigMap", s.recordedKinds(t))
		if left.Load() > 0 {
			t.Logf("interrupted after each of %d requests", allowed-1)
			require.Greater(t, allowed, int64(15))
			return
		}
	}
}

// TestAnInterruptedRunIsFinishedByTheNext cuts off a run that takes over, merges on the client, recreates, shows diffs and waits.
func TestAnInterruptedRunIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	typed := func(name string) string {
		return annotated(kindNamed("Secret", "recreated", "type: "+name), apply.RecreateAnnotation, "true")
	}
	repeating := func(rest string) string {
		return kindNamed(
			"PodTemplate",
			"merged",
			"template: {spec: {containers: [{name: a, image: a, env: [{name: A}, {name: A}], "+rest+"}]}}",
		)
	}
	step := int64(3)
	if *exhaustive {
		step = 1
	}
	onControlled(t, func(t *testing.T, s site) {
		var left atomic.Int64
		doomed, options := site{
			Client: dying(t, s.cluster, &left),
		}, apply.Options{
			Set:         "set",
			Prune:       true,
			Force:       true,
			Diff:        true,
			Wait:        true,
			Parallelism: 1,
		}
		for allowed := int64(1); ; allowed += step {
			s.namespace = unique("n")
			require.NoError(t, s.cluster.Create(t.Context(), "%s", kindNamed("Namespace", s.namespace, "")))
			s.apply(t, pruning, configMap("old"), typed("a"), repeating(""))
			_, err := s.in("cm").
				Apply(t.Context(), object(t, kindNamed("ConfigMap", "taken", "data: {a: a, b: b}")), fluent.FieldManager("kubectl"))
			require.NoError(t, err)

			doomed.namespace, options.WaitTimeout = s.namespace, 300*time.Millisecond
			left.Store(allowed)
			_, _ = doomed.tryApply(t, options, configMap("taken"), typed("b"), repeating("args: [a]"))

			options.WaitTimeout = patience
			s.apply(t, options, configMap("taken"), typed("b"), repeating(""))
			assert.Equal(t, []string{"recreated", "taken"},
				slices.Concat(s.names(t, "secrets", fluent.Labels(partOf)), s.names(t, "cm", fluent.Labels(partOf))),
				"after request %d", allowed)
			assert.Equal(t, map[string]any{"a": "1"}, s.field(t, configMap("taken"), "data"), "after request %d",
				allowed)
			assert.Equal(t, "b", s.field(t, typed("b"), "type"), "after request %d", allowed)
			if s.cluster.Version >= "1.29" { // older releases keep no managedFields for an object with a repeated key
				assert.NotRegexp(t, "args|-merge", s.read(t, repeating("")).Object, "after request %d", allowed)
			}
			if left.Load() > 0 {
				t.Logf("interrupted at %d places", allowed/step)
				require.Greater(t, allowed, int64(20))
				return
			}
		}
	})
}
