package e2e

import (
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/test/lab"
)

const service = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {a: b}, ports: [{port: 80, protocol: TCP}]}}`

// onControlled runs a test on each release under test, with its controllers, in a namespace of its own.
func onControlled(t *testing.T, test func(t *testing.T, s site)) {
	t.Helper()
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) { t.Parallel(); test(t, newSite(t, controlled(t, release))) })
	}
}

// copyOf creates a ConfigMap again, as `kubectl get -o yaml | kubectl create` does.
func (s site) copyOf(t *testing.T, name, toNamespace, toName string) {
	t.Helper()
	copied, err := s.in("cm").Get(t.Context(), name)
	require.NoError(t, err)
	copied.SetNamespace(toNamespace)
	copied.SetName(toName)
	copied.SetResourceVersion("")
	copied.SetManagedFields(nil)
	require.NoError(t, s.cluster.CreateObject(t.Context(), copied))
}

func (s site) awaitObject(t *testing.T, resource, name string) {
	t.Helper()
	eventually(t, func() error { _, err := s.in(resource).Get(t.Context(), name); return err })
}

func TestNoCopyOfAMemberIsPruned(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		const endpoints = `{apiVersion: v1, kind: Endpoints, metadata: {name: manual}}`
		s.apply(t, pruning, configMap("a"), service, endpoints)
		s.awaitObject(t, "endpoints", "web")
		s.copyOf(t, "a", s.namespace, "copy")

		result := s.apply(t, pruning, service)
		assert.ElementsMatch(t, []string{"ConfigMap/a", "Endpoints/manual"}, outcomes(result, apply.Pruned))
		assert.Contains(t, outcomes(result, apply.Skipped), "ConfigMap/copy")
		assert.Equal(t, []string{"web"}, s.names(t, "endpoints"))

		s.apply(t, apply.Options{}, configMap("copy"))
		assert.Equal(t, []string{"ConfigMap/copy"}, outcomes(s.apply(t, pruning, secret), apply.Skipped),
			"an apply with no set makes no member of it, and the Endpoints go with their Service")
	})
}

func TestWhatIsReportedAsKeptOutlivesItsNamespace(t *testing.T) {
	t.Parallel()
	s, inner := newSite(t, controlled(t, newest())), unique("inner")
	s.apply(t, pruning, configMap("a"), `{apiVersion: v1, kind: Namespace, metadata: {name: `+inner+`}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: `+inner+`}}`)
	s.copyOf(t, "a", inner, "a")
	result := s.apply(t, apply.Options{Set: "set", Prune: true, PruneDefinitions: true}, configMap("a"))
	assert.Equal(t, []string{"ConfigMap/b"}, outcomes(result, apply.Pruned))
	assert.Equal(t, []string{"ConfigMap/a", "Namespace/" + inner}, outcomes(result, apply.Skipped))
}

func TestAMemberWithAnOwnerOutlivesAChangeOfFieldManager(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		s.apply(
			t,
			pruning,
			`{apiVersion: v1, kind: Secret, metadata: {name: s, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]}}`,
		)
		result := s.apply(t, apply.Options{Set: "set", Prune: true, FieldManager: "renamed"}, configMap("a"))
		assert.Equal(t, []string{"Secret/s"}, outcomes(result, apply.Pruned))
	})
}

func TestAMistypedNamespaceHoldsNoLaterPruneBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	require.NoError(t, s.cluster.Create(t.Context(),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: all, namespace: %s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: nobody}]}`,
		s.namespace))
	s.Client = connect(t, s.cluster.Config(lab.Nobody), discovery.OnDemand())
	eventually(t, func() error {
		_, err := s.tryApply(t, pruning, configMap("a"), configMap("b"), configMap("c"))
		return err
	})
	_, err := s.tryApply(t, pruning, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: typo}}`)
	require.True(t, apierrors.IsForbidden(err), err)
	result := s.apply(t, pruning, configMap("a"), configMap("b"))
	assert.Equal(t, []string{"ConfigMap/c"}, outcomes(result, apply.Pruned))
	assert.Empty(t, result.Warnings)

	// A set may have recorded it before, or in a run that was killed.
	_, err = s.in("cm").
		Patch(t.Context(), "set", types.MergePatchType, []byte(`{"metadata":{"annotations":{"applyset.kubernetes.io/additional-namespaces":"typo"}}}`))
	require.NoError(t, err)
	result = s.apply(t, pruning, configMap("a"))
	assert.Equal(t, []string{"ConfigMap/b"}, outcomes(result, apply.Pruned))
	assert.Contains(t, result.Warnings.String(), "nothing of this kind was pruned in typo")
	assert.Equal(t, "typo", s.parent(t).GetAnnotations()["applyset.kubernetes.io/additional-namespaces"])
}

// contender is one of two runs whose requests for objects take turns.
type contender struct {
	site
	waiting, turn chan struct{}
}

func newContender(t *testing.T, cluster *lab.Cluster) *contender {
	t.Helper()
	c, config := &contender{waiting: make(chan struct{}), turn: make(chan struct{})}, cluster.Config(lab.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/namespaces/") {
				c.waiting <- struct{}{}
				<-c.turn
			}
			return next.RoundTrip(r)
		})
	})
	c.Client = connect(t, config, discovery.OnDemand())
	return c
}

// interleave runs two applies, and lets a seed choose whose request goes next.
func interleave(
	t *testing.T,
	random *rand.Rand,
	namespace string,
	contenders [2]*contender,
	options [2]apply.Options,
	inputs [2][]string,
) (errs [2]error) {
	t.Helper()
	var done [2]chan struct{}
	var running []int
	advance := func(i int) {
		select {
		case <-contenders[i].waiting:
		case <-done[i]:
			running = slices.DeleteFunc(running, func(other int) bool { return other == i })
		}
	}
	for i, c := range contenders {
		options[i].Namespace, options[i].Parallelism, done[i], running = namespace, 1, make(chan struct{}), append(
			running,
			i,
		)
		input := documents(t, inputs[i]...)
		go func() {
			defer close(done[i])
			_, errs[i] = apply.Apply(t.Context(), c.Client, input, options[i])
		}()
		advance(i)
	}
	for len(running) > 0 {
		i := running[random.IntN(len(running))]
		for burst := random.IntN(5); burst >= 0 && slices.Contains(running, i); burst-- {
			contenders[i].turn <- struct{}{}
			advance(i)
		}
	}
	return errs
}

func TestInterleavedRunsDeleteNothingForeignAndOrphanNothing(t *testing.T) {
	t.Parallel()
	pool := map[string]string{
		"cm/x":      configMap("x"),
		"cm/z":      configMap("z"),
		"secrets/x": strings.Replace(secret, "name: s", "name: x", 1),
		"secrets/z": strings.Replace(secret, "name: s", "name: z", 1),
		"sa/x":      `{apiVersion: v1, kind: ServiceAccount, metadata: {name: x}}`,
	}
	onControlled(t, func(t *testing.T, s site) {
		contenders, failures := [2]*contender{newContender(t, s.cluster), newContender(t, s.cluster)}, 0
		existing := func() (names []string) {
			for name := range pool {
				resource, name, _ := strings.Cut(name, "/")
				if slices.Contains(s.names(t, resource), name) {
					names = append(names, resource+"/"+name)
				}
			}
			return slices.Sorted(slices.Values(names))
		}
		for seed := range uint64(60) {
			random, twoSets := rand.New(rand.NewPCG(seed, 0)), seed%3 == 0
			some := func() (names, input []string) {
				for _, name := range slices.Sorted(maps.Keys(pool)) {
					if random.IntN(5) < 2 {
						names, input = append(names, name), append(input, pool[name])
					}
				}
				return names, input
			}
			s.namespace = unique("n")
			require.NoError(t,
				s.cluster.Create(t.Context(), `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, s.namespace))
			first, second := apply.Options{
				Set:        "set",
				Prune:      true,
				AllowEmpty: true,
			}, apply.Options{
				Set:        "set",
				Prune:      true,
				AllowEmpty: true,
			}
			_, start := some()
			s.apply(t, first, append(start, configMap("original"))...)
			s.copyOf(t, "original", s.namespace, "copy")
			aNames, a := some()
			bNames, b := some()
			if twoSets {
				second.Set, second.Adopt = "other", true
			}

			errs := interleave(t, random, s.namespace, contenders, [2]apply.Options{first, second}, [2][]string{a, b})
			switch failed := errors.Join(errs[:]...); {
			case twoSets:
				require.NoError(t, errs[1], "seed %d", seed)
				assert.Subset(t, existing(), bNames, "seed %d: one set deleted what the other had adopted", seed)
			case failed != nil:
				failures++
				require.ErrorContains(t, failed, "changed by another run", "seed %d", seed)
			default:
				assert.Contains(t, [][]string{aNames, bNames}, existing(), "seed %d: both claim success", seed)
			}
			s.apply(t, first)
			s.apply(t, second)
			assert.Empty(t, existing(), "seed %d: orphaned", seed)
			assert.Contains(t, s.names(t, "cm"), "copy", "seed %d", seed)
		}
		assert.Greater(t, failures, 10, "the runs must really overlap")
	})
}
