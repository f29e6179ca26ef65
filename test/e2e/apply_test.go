package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/test/lab"
)

func (s site) tryApply(t *testing.T, options apply.Options, parts ...string) (*apply.Result, error) {
	t.Helper()
	options.Namespace = s.namespace
	return apply.Apply(t.Context(), s.Client, documents(t, parts...), options)
}

func (s site) apply(t *testing.T, options apply.Options, parts ...string) *apply.Result {
	t.Helper()
	result, err := s.tryApply(t, options, parts...)
	require.NoError(t, err)
	return result
}

func actions(result *apply.Result) (all []string) {
	for _, change := range result.Changes {
		all = append(all, string(change.Action))
	}
	return all
}

// outcomes returns the changes with one action, as Kind/name.
func outcomes(result *apply.Result, action apply.Action) (names []string) {
	for _, change := range result.Changes {
		if change.Action == action {
			names = append(names, change.Kind+"/"+change.Name)
		}
	}
	return names
}

func TestApplyOrdersWaitsAndSettles(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		group, namespace := unique("g")+".example.com", unique("fresh")
		input := []string{
			thing(group, "a"), deployment,
			`{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a, namespace: ` + namespace + `}}]}`,
			`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80}]}}`,
			strings.Replace(thingCRD(group), "size: {", "size: {description: "+strings.Repeat("x", 300<<10)+", ", 1),
			`{apiVersion: v1, kind: Namespace, metadata: {name: ` + namespace + `}}`,
		}
		all := func(action string) []string { return slices.Repeat([]string{action}, len(input)) }
		assert.Equal(t, all("created"), actions(s.apply(t, apply.Options{DryRun: true}, input...)))
		assert.Empty(t, s.names(t, "deployments"))

		first := s.apply(t, apply.Options{}, input...)
		assert.Equal(t, all("created"), actions(first))
		assert.Len(t, first.Warnings.Only(diag.ApplyFallback), map[string]int{"1.17": 2}[s.cluster.Version])
		assert.Equal(t, all("unchanged"), actions(s.apply(t, apply.Options{}, input...)))

		input[1] = strings.Replace(deployment, "replicas: 1", "replicas: 2", 1)
		for _, dryRun := range []bool{true, false} {
			assert.Equal(t, []string{"Deployment/web"},
				outcomes(s.apply(t, apply.Options{DryRun: dryRun}, input...), apply.Configured))
		}
	})
}

func TestADryRunChecksAgainstTheCRDInTheInput(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, faulty(t, newest())), unique("g")+".example.com"
	colored := strings.Replace(thing(group, "a"), "size: 1", "color: red", 1)
	_, err := s.tryApply(t, apply.Options{DryRun: true}, colored, thingCRD(group))
	require.ErrorContains(t, err, "color: unknown field")

	s.apply(t, apply.Options{}, thing(group, "a"), thingCRD(group))
	widened := strings.Replace(thingCRD(group), "size: {", "color: {type: string}, size: {", 1)
	assert.Equal(t, []string{"configured", "configured"},
		actions(s.apply(t, apply.Options{DryRun: true}, colored, widened)))
	assert.Equal(t, []string{"configured", "configured"}, actions(s.apply(t, apply.Options{}, colored, widened)))
}

func TestAnObjectFailsAlone(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		s.apply(t, apply.Options{FieldManager: "rival"}, configMap("shared"))
		contested := strings.Replace(configMap("shared"), `"1"`, `"2"`, 1)
		result, err := s.tryApply(t, apply.Options{},
			`{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: old}}`,
			contested,
			strings.Replace(deployment, "replicas", "replikas", 1),
			`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 8675309}}`,
			"{unclosed",
			configMap("fine"))
		require.ErrorAs(t, err, new(*apply.FailedError))
		assert.Equal(t, []string{"failed", "failed", "failed", "failed", "failed", "created"}, actions(result))

		assert.True(t, meta.IsNoMatchError(result.Changes[0].Err))
		assert.Contains(
			t,
			result.Changes[0].String(),
			"input.yaml:1: apps/v1beta1 Deployment is not served: it was removed in Kubernetes 1.16; Deployment is served as apps/v1",
		)
		assert.True(t, apierrors.IsConflict(result.Changes[1].Err))
		assert.Contains(t, result.Changes[1].String(), `leave them to "rival"`)
		assert.Contains(t, result.Changes[2].String(), "replikas")
		assert.NotContains(t, err.Error(), "8675309")
		assert.Empty(t, s.names(t, "deployments"), "an undeclared field is no reason to fall back")

		assert.Equal(t, []string{"configured"}, actions(s.apply(t, apply.Options{Force: true}, contested)))
	})
}

func TestApplyFallsBackOn415(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	group := unique("g") + ".example.com"
	s.apply(t, apply.Options{}, thingCRD(group))
	s.Client = connect(t, gateway(t, s.cluster.Config(lab.Admin), func(w http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.Header.Get("Content-Type"), "apply-patch") &&
			refusing("/", http.StatusUnsupportedMediaType)(w, r)
	}), discovery.OnDemand())

	input := []string{configMap("a"), thing(group, "a")}
	eventually(t, func() error { _, err := s.tryApply(t, apply.Options{DryRun: true}, input...); return err })
	assert.Empty(t, s.names(t, "cm"), "a dry run stays a dry run")
	created := s.apply(t, apply.Options{}, input...)
	assert.Equal(t, []string{"created", "created"}, actions(created))
	assert.Len(t, created.Warnings.Only(diag.ApplyFallback), 2)
	input[1] = strings.Replace(input[1], "size: 1", "size: 2", 1)
	assert.Equal(t, []string{"unchanged", "configured"}, actions(s.apply(t, apply.Options{}, input...)))
}

// TestABadNetworkOnEachRequestOfAnApply spoils one request of a run that creates, changes and prunes.
func TestABadNetworkOnEachRequestOfAnApply(t *testing.T) {
	t.Parallel()
	cluster, serial := faulty(t, newest()), pruning
	serial.Parallelism = 1
	input := []string{
		strings.Replace(configMap("changed"), `"1"`, `"2"`, 1),
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: new}}`,
	}
	for name, fault := range testkit.NetworkFaults(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var left, writes atomic.Int64
			config := gateway(t, cluster.Config(lab.Admin), func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/new") ||
					r.Method == http.MethodDelete {
					writes.Add(1)
				}
				spoiled := left.Add(-1) == 0
				if spoiled {
					fault(w, r)
				}
				return spoiled
			})
			config.Timeout = 3 * time.Second
			for spoiled := int64(1); left.Load() <= 0; spoiled++ {
				s := newSite(t, cluster)
				s.apply(t, pruning, configMap("changed"), secret)
				hindered := s
				hindered.Client = connect(t, config, discovery.OnDemand())
				left.Store(spoiled)
				writes.Store(0)
				result, err := hindered.tryApply(t, serial, input...)
				testkit.AssertPrintable(t, fmt.Sprint(err, result.Changes, result.Warnings))
				assert.True(t, writes.Load() <= 2 || name == "429", "request %d: a write was repeated", spoiled)
				if err == nil && len(result.Warnings) == 0 {
					assert.Empty(t, s.names(t, "secrets"), "request %d: it claims success", spoiled)
				}
				s.apply(t, pruning, input...)
				assert.Equal(t, []string{"changed", "set", "new"},
					slices.Concat(s.names(t, "secrets"), s.names(t, "cm"), s.names(t, "sa")), "request %d", spoiled)
				if left.Load() > 0 {
					t.Logf("each of %d requests", spoiled-1)
				}
			}
		})
	}
}

func TestAnAPIServiceAppliesOnEveryRelease(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		input := fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%[1]s},
			spec: {group: %[1]s, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: s, namespace: default}}}`, unique("g")+".example.com")
		result := s.apply(t, apply.Options{DryRun: true}, input)
		assert.Equal(t, []string{"created"}, actions(result))
		assert.Len(t, result.Warnings.Only(diag.CABundleMissing), 1, "the doctor speaks first")
	})
}

func TestKubePrometheusAppliesSettlesAndPrunes(t *testing.T) {
	t.Parallel()
	manifests := t.TempDir()
	require.NoError(t, os.CopyFS(manifests, os.DirFS(testkit.Corpus(t, "manifests/kube-prometheus"))))
	// Its APIService has no backend, which would break discovery for the tests on a shared cluster.
	config := private(t, newest()).Config(lab.Admin)
	run := func() *apply.Result {
		result := command[apply.Result](t, config, 0, "apply", "-f", manifests,
			testkit.Corpus(t, "crds/prometheus-operator"), "-n", "monitoring", "--set", "stack", "--prune")
		return &result
	}
	first := run()
	t.Logf("%d objects", len(first.Changes))
	assert.Len(t, outcomes(first, apply.Created), len(first.Changes))
	assert.Len(t, outcomes(run(), apply.Unchanged), len(first.Changes))

	require.NoError(t, os.Remove(filepath.Join(manifests, "prometheus-roleSpecificNamespaces.yaml")))
	third := run()
	assert.Equal(t, slices.Repeat([]string{"Role/prometheus-k8s"}, 3), outcomes(third, apply.Pruned))
	assert.Len(t, outcomes(third, apply.Unchanged), len(first.Changes)-3)
}
