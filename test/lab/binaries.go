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
	"1.24": "1.24.3",
	"1.25": "1.25.3",
	"1.29": "1.29.4",
	"1.34": "1.34.3",
}

// ErrNoBinaries means that a program is not installed, and that there is no way to install it.
var ErrNoBinaries = errors.New("the lab cannot install a program")

// Binaries returns the programs of a release such as "1.34". It finds them as envtest does, or else installs them.
func Binaries(ctx context.Context, version string) (apiServer, etcd string, err error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		apiServer = filepath.Join(assets, "kube-apiserver")
		if said, err := exec.CommandContext(ctx, apiServer, "--version").
			Output(); err == nil &&
			strings.Contains(string(said), "v"+version+".") {
			return apiServer, filepath.Join(assets, "etcd"), nil
		}
	}
	if compiled[version] != "" {
		apiServer, err = compile(ctx, version)
		return apiServer, filepath.Join(filepath.Dir(apiServer), "etcd"), err
	}
	apiServer, err = install(ctx, "kubernetes-server="+releases[version], "kube-apiserver")
	if err != nil {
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
	const writtenLast = "package-lock.json"
	lock, err := installWith("npm", "npm-"+spec, writtenLast, func(dir string) error {
		_, err := output(ctx, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", spec)
		return err
	})
	return filepath.Join(filepath.Dir(lock), "node_modules", "kubernetes-client"), err
}

func install(ctx context.Context, spec, program string) (string, error) {
	folder := strings.ReplaceAll(spec, "=", "-")
	return installWith("micromamba", folder, filepath.Join("bin", program), func(dir string) error {
		_, err := output(ctx, "micromamba", "create", "-q", "-y", "-p", dir, "--override-channels", "-c", "conda-forge",
			spec)
		return err
	})
}

// installing has a mutex for each installer, so that npm does not hold up a cluster.
var installing sync.Map

// installWith returns the path of a file in a folder of the user's cache. If the file is missing, fill installs it.
func installWith(installer, folder, file string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "kubefluent-lab", folder)
	path := filepath.Join(dir, file)
	mutex, _ := installing.LoadOrStore(installer, &sync.Mutex{})
	mutex.(*sync.Mutex).Lock()
	defer mutex.(*sync.Mutex).Unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if _, err := exec.LookPath(installer); err != nil {
		return "", fmt.Errorf("%w: %s needs %s", ErrNoBinaries, folder, installer)
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("installing %s: %w", folder, err)
	}
	return path, nil
}

// output runs a program and returns its standard output. An error holds its standard error.
func output(ctx context.Context, program string, args ...string) ([]byte, error) {
	said, err := exec.CommandContext(ctx, program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s%s", program, err, said, exit.Stderr)
	}
	return said, err
}
