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

var releases = map[string]string{
	"1.17": "1.17.5",
	"1.21": "1.21.2",
	"1.22": "1.22.4",
	"1.25": "1.25.3",
	"1.29": "1.29.4",
	"1.34": "1.34.3",
}

// ErrNoBinaries means that a program is not installed, and that there is no way to install it.
var ErrNoBinaries = errors.New("the lab cannot install a program")

// binaries finds a release as envtest does, or else installs it from conda-forge.
func binaries(ctx context.Context, version string) (apiServer, etcd string, err error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		apiServer = filepath.Join(assets, "kube-apiserver")
		if said, err := exec.CommandContext(ctx, apiServer, "--version").
			Output(); err == nil &&
			strings.Contains(string(said), "v"+version+".") {
			return apiServer, filepath.Join(assets, "etcd"), nil
		}
	}
	if apiServer, err = install(ctx, "kubernetes-server="+releases[version], "kube-apiserver"); err != nil {
		return "", "", fmt.Errorf("kube-apiserver %s is not in KUBEBUILDER_ASSETS: %w", version, err)
	}
	etcd, err = install(ctx, "etcd", "etcd")
	return apiServer, etcd, err
}

// Kubectl returns the path of kubectl, from conda-forge.
func Kubectl(ctx context.Context) (string, error) {
	return install(ctx, "kubernetes-client="+releases["1.34"], "kubectl")
}

// Helm returns the path of Helm, from conda-forge.
func Helm(ctx context.Context) (string, error) {
	return install(ctx, "kubernetes-helm=4.2.0", "helm")
}

// NodeClient returns the folder of npm's kubernetes-client, for Node.js to require.
func NodeClient(ctx context.Context) (string, error) {
	const spec = "kubernetes-client@8.3.4"
	lock, err := installWith(
		ctx,
		"npm-"+spec,
		"package-lock.json",
		func(prefix string) []string { // which npm writes last
			return []string{"npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", spec}
		},
	)
	return filepath.Join(filepath.Dir(lock), "node_modules", "kubernetes-client"), err
}

func install(ctx context.Context, spec, program string) (string, error) {
	return installWith(
		ctx,
		strings.ReplaceAll(spec, "=", "-"),
		filepath.Join("bin", program),
		func(prefix string) []string {
			return []string{
				"micromamba",
				"create",
				"-q",
				"-y",
				"-p",
				prefix,
				"--override-channels",
				"-c",
				"conda-forge",
				spec,
			}
		},
	)
}

// installing has a mutex for each installer, so that npm does not hold up a cluster.
var installing sync.Map

// installWith returns the path of a file in a folder of the user's cache. If it is missing, a command installs it.
func installWith(ctx context.Context, folder, file string, command func(prefix string) []string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "kubefluent-lab", folder)
	path, args := filepath.Join(prefix, file), command(prefix)
	mutex, _ := installing.LoadOrStore(args[0], &sync.Mutex{})
	mutex.(*sync.Mutex).Lock()
	defer mutex.(*sync.Mutex).Unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return "", fmt.Errorf("%w: %s needs %s", ErrNoBinaries, folder, args[0])
	}
	if said, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing %s: %w\n%s", folder, err, said)
	}
	return path, nil
}
