package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

func (s site) runExample(t *testing.T, name string) string {
	t.Helper()
	said, err := program(t, "examples/"+name, s.cluster.Config(lab.Admin)).CombinedOutput()
	require.NoError(t, err, string(said))
	return string(said)
}

// running is a program in the background.
type running struct {
	cmd    *exec.Cmd
	mutex  sync.Mutex
	output bytes.Buffer
}

func start(t *testing.T, cmd *exec.Cmd) *running {
	t.Helper()
	r := &running{cmd: cmd}
	cmd.Stdout, cmd.Stderr = r, r
	require.NoError(t, cmd.Start())
	return r
}

func (r *running) Write(p []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.output.Write(p)
}

func (r *running) String() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.output.String()
}

func (r *running) await(t *testing.T, phrase string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Contains(c, r.String(), phrase) }, patience, tick)
}

func (r *running) interrupt(t *testing.T) {
	t.Helper()
	require.NoError(t, r.cmd.Process.Signal(os.Interrupt))
	require.NoError(t, r.cmd.Wait(), r.String())
}

func TestTheShortExamples(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		quickstart := s.runExample(t, "quickstart")
		assert.Contains(t, quickstart, "v1alpha1.noid.example.com")
		assert.Contains(t, quickstart, "namespace "+s.namespace)
		assert.Equal(t, "map[language:en text:hello, world]\n", s.runExample(t, "typed"))
		assert.Equal(t, 3, strings.Count(s.runExample(t, "apply"), " created\n"))
		assert.Equal(t, 3, strings.Count(s.runExample(t, "apply"), " unchanged\n"))

		_, err := s.in("ingresses").Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"metadata": map[string]any{
				"name": "web",
			},
			"spec": map[string]any{"rules": []any{map[string]any{"host": "web.example.com"}}},
		}})
		require.NoError(t, err)
		version := map[bool]string{true: "v1beta1", false: "v1"}[s.cluster.Version == "1.17"]
		assert.Contains(t, s.runExample(t, "ingress"),
			fmt.Sprintf("%s/web (networking.k8s.io/%s): web.example.com", s.namespace, version))

		watch := start(t, program(t, "examples/watch", s.cluster.Config(lab.Admin)))
		watch.await(t, "Synced")
		_, err = s.Resource("cm").Namespace("default").Create(t.Context(), object(t, configMap("watched")))
		require.NoError(t, err)
		watch.await(t, "Added watched")
		watch.interrupt(t)
	})
}

// asPod gives a program the files and variables that a pod has, in a mount
// namespace of its own. Where that is not allowed it keeps its kubeconfig, which has the same token.
func asPod(t *testing.T, cmd *exec.Cmd, cluster *lab.Cluster, token string) *exec.Cmd {
	t.Helper()
	const mount = `mount -t tmpfs none /var/run && d=/var/run/secrets/kubernetes.io/serviceaccount && mkdir -p $d`
	if exec.CommandContext(t.Context(), "unshare", "-rm", "sh", "-c", mount).Run() != nil {
		t.Log("there are no mount namespaces here, so the in-cluster configuration is not tried")
		return cmd
	}
	server, err := url.Parse(cluster.Config(lab.Admin).Host)
	require.NoError(t, err)
	pod := exec.CommandContext(t.Context(), "unshare", "-rm", "sh", "-c",
		mount+` && printf %s "$1" >$d/token && cp "$2" $d && exec "$0"`, cmd.Path, token, cluster.File("ca.crt"))
	pod.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + t.TempDir(),
		"KUBERNETES_SERVICE_HOST=" + server.Hostname(),
		"KUBERNETES_SERVICE_PORT=" + server.Port(),
	}
	return pod
}

func TestTheOperatorWorksWithExactlyItsRights(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		config := s.asServiceAccount(t, "operator", "password-operator")
		operator := start(t, asPod(t, program(t, "examples/operator", config), s.cluster, config.BearerToken))
		operator.await(t, "down.example.com")

		passwords, secrets := s.in("passwords.secrets.example.com"), fluent.As[corev1.Secret](s.in("secrets"))
		eventually(t, func() error {
			_, err := passwords.Create(ctx, object(t,
				`{apiVersion: secrets.example.com/v1, kind: Password, metadata: {name: db}, spec: {key: pin}}`))
			return err
		})
		_, err := passwords.WaitFor(ctx, "db", func(p *unstructured.Unstructured) bool {
			return p.Object["status"] != nil
		})
		require.NoError(t, err, operator)
		first, err := secrets.Get(ctx, "db")
		require.NoError(t, err)
		assert.NotEmpty(t, first.Data["pin"])

		require.NoError(t, secrets.Delete(ctx, "db"))
		_, err = secrets.WaitFor(ctx, "db", func(again *corev1.Secret) bool {
			return again != nil && again.UID != first.UID
		})
		require.NoError(t, err, operator)
		operator.interrupt(t)
		assert.NotContains(t, operator.String(), "forbidden")
	})
}

func TestTheControllerOutlivesCertManagerWithExactlyItsRights(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	s.apply(t, apply.Options{}, configMap("always"))
	controller := start(t, program(t, "examples/controller", s.asServiceAccount(t, "controller", "controller")))
	controller.await(t, "object=always")
	controller.await(t, "reason=not-served")
	assert.Contains(t, controller.String(), "v1alpha1.down.example.com")

	rename := strings.NewReplacer("things", "certificates", "Thing", "Certificate")
	for _, name := range []string{"first", "second"} {
		s.apply(t, apply.Options{}, rename.Replace(thingCRD("cert-manager.io")),
			rename.Replace(thing("cert-manager.io", name)))
		controller.await(t, "object="+name)

		site := name + "-site"
		s.apply(t, apply.Options{}, `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+site+`,
			annotations: {example.com/hostname: example.com}}}`)
		s.awaitObject(t, "certificates.cert-manager.io", site)
		s.apply(t, apply.Options{}, configMap(site))
		require.Eventually(t, func() bool {
			return slices.Equal([]string{name}, s.names(t, "certificates.cert-manager.io"))
		}, patience, tick, "only the Certificate that is no longer wanted is deleted")

		waits := strings.Count(controller.String(), "is waiting")
		require.NoError(t, s.Resource("crd").Delete(t.Context(), "certificates.cert-manager.io"))
		require.Eventually(t, func() bool { return strings.Count(controller.String(), "is waiting") > waits }, patience,
			tick)
	}
	time.Sleep(time.Second) // the other controller starts again without Certificates
	stopped := len(controller.String())
	time.Sleep(12 * time.Second) // two polls, and one of a source's retries
	assert.NotContains(t, strings.ToLower(controller.String()[stopped:]), "certificate", "the log is silent")
	assert.NotContains(t, controller.String(), "forbidden")
	controller.interrupt(t)
}

// asServiceAccount installs an example's rights, and returns the configuration of its service account.
func (s site) asServiceAccount(t *testing.T, example, account string) *rest.Config {
	t.Helper()
	_, err := apply.Apply(t.Context(), s.Client, read(t, "../../examples/"+example+"/rbac.yaml"), apply.Options{})
	require.NoError(t, err)
	request := &authenticationv1.TokenRequest{}
	request.Name = account
	tokens := fluent.As[authenticationv1.TokenRequest](s.Resource("sa").Namespace("default").Subresource("token"))
	request, err = tokens.Create(t.Context(), request)
	require.NoError(t, err)
	config := s.cluster.Config(lab.Nobody)
	config.BearerToken = request.Status.Token
	return config
}
