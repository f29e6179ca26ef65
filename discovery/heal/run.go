package heal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// RunOptions adjust [Run]. The zero value uses the defaults.
type RunOptions struct {
	Options
	// ContextName and Namespace are the name and the namespace of the one context in
	// the command's kubeconfig. By default they are "kubefluent" and none.
	ContextName, Namespace string
	// Signals are passed on to the command while it runs. See [os/signal.Notify].
	Signals <-chan os.Signal

	_ struct{}
}

// Run runs a command against the cluster of config, through [Transport], and waits for the command to end. If the
// command fails, the error is an [*exec.ExitError]. If ctx ends, Run kills the command, unless the command was made
// with [exec.CommandContext] and so has its own cancellation.
//
// Run adds a temporary KUBECONFIG to cmd.Env, which points to a proxy on loopback. The proxy uses TLS, refuses any
// request without this run's random token, and sends the other requests only to the configured server. The real
// credentials are neither written to a file nor given to the command. Watches, logs, exec and port-forward pass
// without buffering. Run stops the proxy and deletes the file before it returns.
//
// If the command names a kubeconfig or a context of its own, or changes its kubeconfig, the
// logger gets a line of advice at the level Info.
func Run(ctx context.Context, config *rest.Config, cmd *exec.Cmd, options RunOptions) error {
	if config == nil || cmd == nil {
		return errors.New("heal.Run needs a client configuration and a command")
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p, err := startProxy(ctx, config, options.Options)
	if err != nil {
		return err
	}
	defer p.stop()

	dir, err := os.MkdirTemp("", "kubefluent-heal-")
	if err != nil {
		return fmt.Errorf("the command's kubeconfig needs a writable folder; set TMPDIR to one: %w", err)
	}
	defer os.RemoveAll(dir)
	contextName := cmp.Or(options.ContextName, "kubefluent")
	kubeconfig, written, err := p.writeKubeconfig(dir, contextName, options.Namespace)
	if err != nil {
		return fmt.Errorf("writing the command's kubeconfig: %w", err)
	}
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	for _, line := range adviceOn(cmd.Args, contextName) {
		logger.InfoContext(ctx, line)
	}
	cmd.Env = append(bypassProxies(cmd.Environ()), "KUBECONFIG="+kubeconfig) // the last of a name counts
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the command could not start: %w", err)
	}
	err = wait(ctx, cmd, options.Signals)
	if now, readErr := os.ReadFile(kubeconfig); readErr == nil && !bytes.Equal(now, written) {
		logger.InfoContext(ctx, lostChange)
	}
	return err
}

func wait(ctx context.Context, cmd *exec.Cmd, signals <-chan os.Signal) error {
	if cmd.Cancel == nil { // or exec.CommandContext has its own way
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			return err
		case signal, open := <-signals:
			if !open {
				signals = nil
				continue
			}
			_ = cmd.Process.Signal(signal) // it may just have ended
		}
	}
}

// writeKubeconfig returns an absolute path, since the command may change its folder.
func (p *proxy) writeKubeconfig(dir, name, namespace string) (path string, content []byte, err error) {
	content, err = yaml.Marshal(clientcmdv1.Config{
		APIVersion:     "v1",
		Kind:           "Config",
		CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{
			{Name: name, Cluster: clientcmdv1.Cluster{Server: p.url, CertificateAuthorityData: p.authority}},
		},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{Token: p.token}}},
		Contexts: []clientcmdv1.NamedContext{
			{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name, Namespace: namespace}},
		},
	})
	if err != nil {
		return "", nil, err
	}
	if path, err = filepath.Abs(filepath.Join(dir, "kubeconfig")); err != nil {
		return "", nil, err
	}
	return path, content, os.WriteFile(path, content, 0o600)
}

// bypassProxies keeps a client from asking a company's proxy for our loopback address, as those in Python and Node.js would.
func bypassProxies(env []string) []string {
	values := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	proxyVariables := []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}
	if !slices.ContainsFunc(proxyVariables, func(name string) bool { return values[name] != "" }) {
		return env
	}
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		if hosts := cmp.Or(values[name], values["NO_PROXY"], values["no_proxy"]); hosts != "*" {
			env = append(env, name+"="+strings.TrimPrefix(hosts+","+loopback, ","))
		}
	}
	return env
}
