// Package apply_test measures apply beside kubectl and Flux. It is a package of its own, because Flux links kubectl.
package apply_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

const (
	objects     = 2000
	parallelism = 8
)

const (
	configMap = `{apiVersion: v1, kind: ConfigMap, METADATA, data: {a: b}}`
	secret    = `{apiVersion: v1, kind: Secret, METADATA, stringData: {a: b}}`
	service   = `{apiVersion: v1, kind: Service, METADATA, spec: {selector: {a: b}, ports: [{port: 80}]}}`
	// The server fills a default into this one's subjects, so that only the server can tell that it is unchanged.
	binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, METADATA,
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}, subjects: [{kind: User, name: a}]}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, METADATA, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
		spec: {containers: [{name: a, image: a, ports: [{containerPort: 80}], env: [{name: A, value: a}], resources: {limits: {cpu: 1}}}]}}}}`
)

func stream(namespace string, kinds []string) string {
	var all strings.Builder
	for i := range objects {
		fmt.Fprintln(
			&all,
			"---\n"+strings.Replace(
				kinds[i%len(kinds)],
				"METADATA",
				fmt.Sprintf("metadata: {name: o%d, namespace: %s}", i, namespace),
				1,
			),
		)
	}
	return all.String()
}

// BenchmarkUnchanged has each tool start, read the manifests and apply them, to objects that it has applied before.
func BenchmarkUnchanged(b *testing.B) {
	cluster, err := lab.Start(b.Context(), "1.34")
	require.NoError(b, err)
	b.Cleanup(cluster.Stop)
	for _, input := range []struct {
		name  string
		kinds []string
	}{
		{"configmaps", []string{configMap}},
		{"mixed", []string{configMap, secret, service, binding, deployment}},
	} {
		for _, tool := range []struct {
			name  string
			apply func(*testing.B, *rest.Config, string)
		}{{"kubectl", withKubectl}, {"flux", withFlux}, {"kubefluent", withKubefluent}} {
			namespace := input.name + "-" + tool.name
			require.NoError(b,
				cluster.Create(b.Context(), `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, namespace))
			b.Run(input.name+"/"+tool.name, func(b *testing.B) {
				var requests counter
				config, manifests := cluster.Config(lab.Admin), stream(namespace, input.kinds)
				tool.apply(b, config, manifests)
				config.Wrap(requests.wrap)
				for b.Loop() {
					tool.apply(b, config, manifests)
				}
				if sent := requests.Load(); sent > 0 { // kubectl's are another process's
					b.ReportMetric(float64(sent)/float64(b.N), "requests/op")
				}
			})
		}
	}
}

func withKubectl(b *testing.B, config *rest.Config, manifests string) {
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	require.NoError(b, lab.WriteKubeconfig(config, kubeconfig))
	binary, err := lab.Kubectl(b.Context())
	require.NoError(b, err)
	cmd := exec.CommandContext(b.Context(), binary, "--kubeconfig", kubeconfig, "apply", "--server-side", "-f", "-")
	cmd.Env = []string{"HOME=" + filepath.Dir(kubeconfig)}
	cmd.Stdin = strings.NewReader(manifests)
	said, err := cmd.CombinedOutput()
	require.NoError(b, err, string(said))
}

func withFlux(b *testing.B, config *rest.Config, manifests string) {
	c, err := client.New(config, client.Options{})
	require.NoError(b, err)
	read, err := utils.ReadObjects(strings.NewReader(manifests))
	require.NoError(b, err)
	require.NoError(b, normalize.UnstructuredList(read))
	manager := ssa.NewResourceManager(c, nil, ssa.Owner{Field: "flux", Group: "example.com"})
	manager.SetConcurrency(parallelism)
	changes, err := manager.ApplyAll(b.Context(), read, ssa.DefaultApplyOptions())
	require.NoError(b, err)
	require.Len(b, changes.Entries, objects)
}

func withKubefluent(b *testing.B, config *rest.Config, manifests string) {
	c, err := fluent.New(b.Context(), config, discovery.OnDemand())
	require.NoError(b, err)
	documents, err := manifest.Decode("input.yaml", strings.NewReader(manifests))
	require.NoError(b, err)
	result, err := apply.Apply(b.Context(), c, documents, apply.Options{Parallelism: parallelism})
	require.NoError(b, err)
	require.Len(b, result.Changes, objects)
}

type counter struct{ atomic.Int64 }

func (c *counter) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		c.Add(1)
		return next.RoundTrip(r)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
