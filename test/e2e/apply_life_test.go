package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/test/lab"
)

// runPods stands in for the kubelets until the test ends.
func runPods(t *testing.T, cluster *lab.Cluster, namespace string) {
	t.Helper()
	var running sync.WaitGroup
	running.Go(func() { cluster.RunPods(t.Context(), namespace) })
	t.Cleanup(running.Wait)
}

// requestLog notes each request of a client, as "METHOD path".
type requestLog struct {
	mutex sync.Mutex
	sent  []string
}

func (l *requestLog) note(_ http.ResponseWriter, r *http.Request) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	method := r.Method
	if r.URL.Query().Has("watch") {
		method = "WATCH"
	}
	l.sent = append(l.sent, method+" "+r.URL.Path)
	return false
}

func (l *requestLog) take() (sent []string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	sent, l.sent = l.sent, nil
	return sent
}

func TestAJobThatDeletesItselfIsSeenToFinish(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	job := strings.Replace(jobOf("a"), "backoffLimit: 0", "backoffLimit: 0, ttlSecondsAfterFinished: 0", 1)
	for phase, want := range map[string]string{"Succeeded": "<nil>", "Failed": "BackoffLimitExceeded"} {
		// The Job is gone before the wait begins.
		waiting := apply.Options{Wait: true, WaitTimeout: patience, OnChange: func(apply.Change) {
			assert.Eventually(t, func() bool {
				for _, name := range s.names(t, "pods", fluent.Fields("status.phase=Pending")) {
					s.patchAs(t, "kubelet", kindNamed("Pod", name, ""), `{"status":{"phase":"`+phase+`"}}`, "status")
				}
				return len(s.names(t, "jobs")) == 0
			}, patience, tick)
		}}
		_, err := s.tryApply(t, waiting, job)
		assert.Contains(t, fmt.Sprint(err), want)
	}
}

func TestReadinessIsWatchedOrElsePolled(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		for _, mayWatch := range []bool{true, false} {
			s, log := newSite(t, s.cluster), &requestLog{}
			waiter := s
			waiter.Client = connect(t,
				gateway(t, s.cluster.Config(lab.Admin), func(w http.ResponseWriter, r *http.Request) bool {
					log.note(w, r)
					return !mayWatch && r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/deployments") &&
						refusing("/", http.StatusForbidden)(w, r)
				}), discovery.OnDemand())
			start := sync.OnceFunc(func() {
				log.take() // the apply's own reads, which it repeats after a conflict with a controller
				time.AfterFunc(time.Second, func() { s.cluster.RunPods(t.Context(), s.namespace) })
			})
			waiter.apply(t, apply.Options{Wait: true, WaitTimeout: patience, OnWait: func([]apply.Change) { start() }},
				deployment)
			reads := slices.DeleteFunc(log.take(), func(request string) bool {
				return !strings.HasPrefix(request, "GET") || !strings.HasSuffix(request, "/deployments/web")
			})
			assert.Equal(t, mayWatch, len(reads) == 0, reads)
		}
	})
}

func TestAClaimThatWaitsForItsFirstPodIsReady(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		class := `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`
		spec := "spec: {storageClassName: " + s.namespace + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
		s.apply(t, apply.Options{Wait: true, WaitTimeout: patience}, fmt.Sprintf(class, s.namespace),
			kindNamed("PersistentVolumeClaim", "data", spec))
	})
}

func TestASecondRunOfAClientSendsNoWriteAndNoDiscovery(t *testing.T) {
	t.Parallel()
	s, log := newSite(t, controlled(t, newest())), &requestLog{}
	counted := s
	counted.Client = connect(t, gateway(t, s.cluster.Config(lab.Admin), log.note))
	// The server fills defaults into these two, so that no read can prove them unchanged.
	binding := `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: a}]}`
	input := []string{binding, strings.Replace(deployment, "replicas: 1", "replicas: 0, strategy: {}", 1)}
	waiting := apply.Options{Set: "set", Prune: true, Wait: true, Force: true}
	counted.apply(t, waiting, input...)
	log.take()
	counted.apply(t, waiting, input...)
	for _, request := range log.take() {
		assert.Regexp(t, "^GET .*/namespaces/", request)
	}

	s.patchAs(t, "someone", binding, `{"subjects":[{"kind":"User","name":"b"}]}`)
	assert.Equal(t, []string{"configured", "unchanged"}, actions(counted.apply(t, waiting, input...)))
}

func TestAChangedJobFailsWithItsCauseFirst(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		s.apply(t, apply.Options{}, jobOf("a"))
		result, _ := s.tryApply(t, apply.Options{}, jobOf("b"))
		assert.Regexp(t, `^spec.template: field is immutable .{0,250}\(--for Job:recreate=true\)$`,
			result.Changes[0].Err)
	})
}

func TestTheShopOperatorIsSilentWhileNothingChanges(t *testing.T) {
	t.Parallel()
	s, log := newSite(t, controlled(t, newest())), &requestLog{}
	_, err := apply.Apply(t.Context(), s.Client, read(t, "../../examples/operands/crd.yaml"), apply.Options{})
	require.NoError(t, err)
	config := s.asServiceAccount(t, "operands", "shop-operator")
	operator := start(t, program(t, "examples/operands", gateway(t, config, log.note)))
	runPods(t, s.cluster, s.namespace)
	const shop = `{apiVersion: operands.example.com/v1, kind: Shop, metadata: {name: web}, spec: {image: web}}`
	s.apply(t, apply.Options{}, shop)
	require.Eventually(t, func() bool { return s.field(t, shop, "status", "state") == "Ready" }, patience, tick,
		operator)

	// One worker reconciles, so whatever the touch of the Shop costs comes before the repair ends.
	settings := configMap("web")
	var round atomic.Int64
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		log.take()
		s.patchAs(t, "someone", shop, fmt.Sprintf(`{"metadata":{"labels":{"round":"%d"}}}`, round.Add(1)))
		time.Sleep(200 * time.Millisecond)
		s.patchAs(t, "someone", settings, `{"data":{"title":"by hand"}}`)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := s.in("cm").WaitFor(ctx, "web", func(live *unstructured.Unstructured) bool {
			return fmt.Sprint(live.Object["data"]) == "map[title:web]"
		})
		assert.NoError(c, err)
		path := "/api/v1/namespaces/" + s.namespace + "/configmaps/web"
		assert.Equal(c, []string{"GET " + path, "PATCH " + path}, log.take())
	}, patience, tick)

	require.NoError(t, s.in("services").Delete(t.Context(), "web"))
	s.awaitObject(t, "services", "web")
	operator.interrupt(t)
	assert.NotContains(t, operator.String(), "forbidden")
}

// TestRealProjectsGoThroughTheirWholeLife exempts only what has no controller or backend here.
func TestRealProjectsGoThroughTheirWholeLife(t *testing.T) {
	t.Parallel()
	corpus := func(name string) string { return testkit.Corpus(t, name) }
	projects := []struct {
		name, namespace string
		flags           []string
	}{
		{"ingress-nginx", "ingress-nginx", []string{"-f", corpus("manifests/ingress-nginx/cloud")}},
		{
			"metrics-server",
			"kube-system",
			[]string{"-f", labelled(t, corpus("manifests/metrics-server")), "--for", "APIService:ready=true"},
		},
		{"kube-prometheus", "monitoring", []string{
			"-f", corpus("manifests/kube-prometheus"), "-f", corpus("crds/prometheus-operator"),
			"--for", "APIService:ready=true", "--for", "Prometheus:ready=true", "--for", "Alertmanager:ready=true",
		}},
	}
	// An APIService with no backend would break discovery for the tests on a shared cluster.
	cluster := private(t, newest())
	requireStarted(t, cluster.RunControllers(t.Context()))
	runPods(t, cluster, "")
	config := cluster.Config(lab.Admin)
	c := connect(t, config, discovery.OnDemand())
	for _, p := range projects {
		install := slices.Concat(
			[]string{"apply", "-n", p.namespace, "--set", "it", "--prune", "--wait", "--timeout", "2m"},
			p.flags,
		)
		first := command[apply.Result](t, config, 0, install...)
		assert.Len(t, outcomes(&first, apply.Created), len(first.Changes), p.name)
		assert.Len(t, command[apply.Contents](t, config, 0, "set", "show", "it", "-n", p.namespace).Members,
			len(first.Changes)-awaitSelfDeletion(t, c, p.namespace, first), p.name)

		for _, change := range command[apply.Result](t, config, 0, install...).Changes {
			assert.True(t, change.Action == apply.Unchanged || change.Kind == "Job" && change.Action == apply.Created,
				change)
		}
		awaitSelfDeletion(t, c, p.namespace, first)

		last := command[apply.Result](t, config, 0, "set", "delete", "it", "-n", p.namespace, "--wait",
			"--prune-definitions")
		assert.Len(t, outcomes(&last, apply.Pruned), len(last.Changes), p.name)
		for _, change := range first.Changes {
			gone := object(t, fmt.Sprintf("{apiVersion: %s, kind: %s}", change.APIVersion, change.Kind))
			_, err := c.Kind(gone.GroupVersionKind()).Namespace(change.Namespace).Get(t.Context(), change.Name)
			assert.Regexp(t, "not found|not served", err, change)
		}
		assert.Empty(t, command[map[string][]apply.Set](t, config, 0, "set", "list", "-A")["sets"])
		t.Logf("%s: %d objects, %d pruned", p.name, len(first.Changes), len(last.Changes))
	}
}

// awaitSelfDeletion waits until the Jobs of an apply have deleted themselves, and returns their number.
func awaitSelfDeletion(t *testing.T, c *fluent.Client, namespace string, applied apply.Result) (jobs int) {
	t.Helper()
	s := site{Client: c, namespace: namespace}
	require.Eventually(t, func() bool { return len(s.names(t, "jobs")) == 0 }, patience, tick)
	for _, change := range applied.Changes {
		if change.Kind == "Job" {
			jobs++
		}
	}
	return jobs
}

// labelled renders a base of kustomize, whose Deployment gets its selector only from the labels of a kustomization.
func labelled(t *testing.T, base string) (file string) {
	t.Helper()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(base)))
	names, err := fs.Glob(os.DirFS(base), "*.yaml")
	require.NoError(t, err)
	const format = "resources: [%s]\nlabels: [{pairs: {k8s-app: metrics-server}, includeSelectors: true}]"
	kustomization := fmt.Appendf(nil, format, strings.Join(names, ", "))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "kustomization.yaml"), kustomization, 0o600))
	kubectl, err := lab.Kubectl(t.Context())
	requireStarted(t, err)
	file = filepath.Join(t.TempDir(), "rendered.yaml")
	said, err := exec.CommandContext(t.Context(), kubectl, "kustomize", folder, "-o", file).CombinedOutput()
	require.NoError(t, err, string(said))
	return file
}
