// Package lab runs real Kubernetes API servers on loopback, with add-ons and
// webhooks that are broken on purpose. No kubelet runs, and controllers only on request.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var releases = map[string]string{"1.17": "1.17.5", "1.21": "1.21.2", "1.22": "1.22.4", "1.25": "1.25.3", "1.29": "1.29.4", "1.34": "1.34.3"}

// ErrNoBinaries means that a release is not installed, and that there is no way to install it.
var ErrNoBinaries = errors.New("set KUBEBUILDER_ASSETS to a folder with kube-apiserver and etcd of that release, or install micromamba")

// binaries finds a release as envtest does, or else installs it from conda-forge.
func binaries(ctx context.Context, version string) (apiServer, etcd string, err error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		apiServer = filepath.Join(assets, "kube-apiserver")
		if said, err := exec.CommandContext(ctx, apiServer, "--version").Output(); err == nil && strings.Contains(string(said), "v"+version+".") {
			return apiServer, filepath.Join(assets, "etcd"), nil
		}
	}
	if apiServer, err = install(ctx, "kubernetes-server="+releases[version], "kube-apiserver"); err != nil {
		return "", "", fmt.Errorf("kube-apiserver %s: %w", version, err)
	}
	etcd, err = install(ctx, "etcd", "etcd")
	return apiServer, etcd, err
}

var installing sync.Mutex

func install(ctx context.Context, spec, program string) (string, error) {
	installing.Lock()
	defer installing.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "kubefluent-lab", strings.ReplaceAll(spec, "=", "-"))
	path := filepath.Join(prefix, "bin", program)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return "", ErrNoBinaries
	}
	if said, err := exec.CommandContext(ctx, "micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", spec).CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing %s: %w\n%s", spec, err, said)
	}
	return path, nil
}
