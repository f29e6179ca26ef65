package lab

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// The users. Nobody is authenticated and has no role.
const (
	Admin  = "admin"
	Nobody = "nobody"
)

// Cluster is an etcd and a kube-apiserver.
type Cluster struct {
	Version string
	// WebhookOutage breaks the conversion webhooks whose fault is "switched", while it is set.
	WebhookOutage atomic.Bool

	dir             string
	port, etcdPort  int
	etcd, apiServer *exec.Cmd
	ca              *Authority
	// objects is client-go's, so that setting up a test does not rest on the code under test.
	objects *dynamic.DynamicClient

	mutex   sync.Mutex
	closers []func()
}

// Start starts a cluster of a release such as "1.34". The caller stops it.
func Start(ctx context.Context, version string) (_ *Cluster, err error) {
	_, etcd, err := Binaries(ctx, version)
	if err != nil {
		return nil, err
	}
	c := &Cluster{port: FreePort(), etcdPort: FreePort(), ca: NewAuthority(time.Now().AddDate(1, 0, 0))}
	if c.dir, err = os.MkdirTemp("", "kubefluent-lab-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	certificate, key := c.ca.issuePEM(time.Now().AddDate(1, 0, 0), "localhost")
	for name, content := range map[string][]byte{
		"server.crt": certificate, "server.key": key, "ca.crt": c.ca.Bundle,
		"tokens.csv": []byte("admin-token,admin,1,system:masters\nnobody-token,nobody,2\n"),
	} {
		if err := os.WriteFile(c.File(name), content, 0o600); err != nil {
			return nil, err
		}
	}
	progress := "--experimental-watch-progress-notify-interval=1s" // without it 1.34 times some watches out
	if compiled[version] != "" {
		progress = "--watch-progress-notify-interval=1s"
	}
	c.etcd, err = c.launch(etcd,
		"--data-dir="+c.File("etcd"),
		"--listen-client-urls="+c.etcdURL(),
		"--advertise-client-urls="+c.etcdURL(),
		"--listen-peer-urls=http://127.0.0.1:"+strconv.Itoa(FreePort()),
		"--unsafe-no-fsync",
		progress,
	)
	if err != nil {
		return nil, err
	}
	if c.objects, err = dynamic.NewForConfig(c.Config(Admin)); err != nil {
		return nil, err
	}
	return c, c.Restart(ctx, version)
}

// Restart kills the API server, and starts one of any release on the same etcd and port.
func (c *Cluster) Restart(ctx context.Context, version string) error {
	apiServer, _, err := Binaries(ctx, version)
	if err != nil {
		return err
	}
	kill(c.apiServer)
	certificate, key := c.File("server.crt"), c.File("server.key")
	args := []string{
		"--etcd-servers=" + c.etcdURL(),
		"--secure-port=" + strconv.Itoa(c.port),
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--cert-dir=" + c.dir,
		"--tls-cert-file=" + certificate,
		"--tls-private-key-file=" + key,
		"--proxy-client-cert-file=" + certificate,
		"--proxy-client-key-file=" + key,
		"--service-account-key-file=" + key,
		"--service-account-signing-key-file=" + key,
		"--service-account-issuer=https://localhost",
		"--token-auth-file=" + c.File("tokens.csv"),
		"--authorization-mode=RBAC",
		"--disable-admission-plugins=ServiceAccount",
		"--service-cluster-ip-range=127.77.0.0/16",
		"--endpoint-reconciler-type=none", // so that a Service leads to loopback
	}
	if version == "1.17" {
		args = append(args, "--insecure-port=0", "--feature-gates=TokenRequest=true",
			"--api-audiences=https://localhost")
	}
	if c.apiServer, err = c.launch(apiServer, args...); err != nil {
		return err
	}
	c.Version = version
	if err := c.awaitOK(ctx, "/readyz", "/api/v1/namespaces/default"); err != nil {
		log, _ := os.ReadFile(c.File("kube-apiserver.log"))
		return fmt.Errorf("kube-apiserver %s did not become ready: %w\n%s", version, err, log[max(0, len(log)-2000):])
	}
	return nil
}

// StopAPIServer kills the API server, and leaves etcd for [Cluster.Restart].
func (c *Cluster) StopAPIServer() {
	kill(c.apiServer)
}

func (c *Cluster) etcdURL() string {
	return "http://127.0.0.1:" + strconv.Itoa(c.etcdPort)
}

func (c *Cluster) launch(program string, args ...string) (*exec.Cmd, error) {
	log, err := os.Create(c.File(filepath.Base(program) + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...) //nolint:noctx // it runs until Stop
	cmd.Stdout, cmd.Stderr = log, log
	return cmd, cmd.Start()
}

func kill(cmd *exec.Cmd) {
	if cmd != nil && cmd.Process != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// Stop ends everything that belongs to the cluster, and deletes its files.
func (c *Cluster) Stop() {
	kill(c.apiServer)
	kill(c.etcd)
	for _, closer := range slices.Backward(c.closers) {
		closer()
	}
	_ = os.RemoveAll(c.dir)
}

// File returns the path of one of the cluster's files, such as "ca.crt".
func (c *Cluster) File(name string) string {
	return filepath.Join(c.dir, name)
}

// Config returns a user's configuration.
func (c *Cluster) Config(user string) *rest.Config {
	return &rest.Config{
		Host: "https://127.0.0.1:" + strconv.Itoa(c.port), BearerToken: user + "-token", QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.Bundle}, WarningHandler: rest.NoWarnings{},
	}
}

// WriteKubeconfig saves a configuration as a file.
func WriteKubeconfig(config *rest.Config, path string) error {
	return clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"lab": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*api.AuthInfo{"lab": {Token: config.BearerToken}},
		Contexts:       map[string]*api.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path)
}

func await(ctx context.Context, what string, done func(context.Context) bool) error {
	err := wait.PollUntilContextTimeout(
		ctx,
		100*time.Millisecond,
		2*time.Minute,
		true,
		func(ctx context.Context) (bool, error) { return done(ctx), nil },
	)
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

func (c *Cluster) awaitOK(ctx context.Context, paths ...string) error {
	return await(ctx, "the API server", func(ctx context.Context) bool {
		return !slices.ContainsFunc(paths, func(path string) bool { _, err := c.Get(ctx, path); return err != nil })
	})
}

// Get returns the body at a path, as the admin sees it.
func (c *Cluster) Get(ctx context.Context, path string) ([]byte, error) {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(c.Config(Admin)))
	if err != nil {
		return nil, err
	}
	var status int
	body, err := client.Get().
		AbsPath(path).
		SetHeader("Accept", "application/json").
		MaxRetries(0).
		Do(ctx).
		StatusCode(&status).
		Raw()
	if err == nil && status != http.StatusOK {
		err = errors.New(http.StatusText(status))
	}
	return body, err
}

// FreePort returns a loopback port that nothing listens on. It is below the range from which
// the system hands out ports, so that no connection takes it before its server does.
func FreePort() int {
	for {
		port := 10000 + rand.IntN(20000)
		if _, taken := handedOut.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			_ = listener.Close()
			return port
		}
	}
}

var handedOut sync.Map

func portOf(listener net.Listener) int {
	return int(netip.MustParseAddrPort(listener.Addr().String()).Port())
}

// must is for what fails only on a broken machine.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
