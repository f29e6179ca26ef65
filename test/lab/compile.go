package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// compiled are the releases that conda-forge has no package for.
var compiled = map[string]string{"1.37": "1.37.2"}

// stagingModule matches a module that Kubernetes' go.mod replaces by a folder of its repository.
var stagingModule = regexp.MustCompile(`(?m)^\s*(\S+) => \./staging/`)

// compile builds kube-apiserver, kube-controller-manager and etcd from Kubernetes' Go module, and returns the path of
// the first. That takes minutes the first time. Go's build cache lets a build that was interrupted go on.
//
// conda-forge's etcd is too old for a server to stream lists, so only this etcd lets the tests try that.
func compile(ctx context.Context, version string) (string, error) {
	full := compiled[version]
	return installWith("go", "kubernetes-"+full, filepath.Join("bin", "kube-apiserver"), func(dir string) error {
		if err := writeBuildModule(ctx, dir, full); err != nil {
			return err
		}
		const stamp = "-X k8s.io/component-base/version."
		major, minor, _ := strings.Cut(version, ".")
		flags := fmt.Sprintf("-s -w %[1]sgitVersion=v%s %[1]sgitMajor=%[3]s %[1]sgitMinor=%s", stamp, full, major,
			minor)
		// The API server is built last, because its presence means that the installation is complete.
		for _, program := range []struct{ name, source string }{
			{"etcd", "go.etcd.io/etcd/server/v3"},
			{"kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"},
			{"kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"},
		} {
			_, err := output(ctx, "go", "build", "-C", dir, "-mod=mod", "-race=false", "-ldflags", flags,
				"-o", filepath.Join("bin", program.name), program.source)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// writeBuildModule writes a module that requires Kubernetes, with each staging module replaced by its own release.
func writeBuildModule(ctx context.Context, dir, version string) error {
	module := "module lab\n\ngo 1.26.0\n\nrequire k8s.io/kubernetes v" + version + "\n"
	path := filepath.Join(dir, "go.mod")
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(module), 0o600); err != nil {
		return err
	}
	said, err := output(ctx, "go", "mod", "download", "-C", dir, "-json", "k8s.io/kubernetes@v"+version)
	if err != nil {
		return err
	}
	var download struct{ GoMod string }
	if err := json.Unmarshal(said, &download); err != nil {
		return err
	}
	theirs, err := os.ReadFile(download.GoMod)
	if err != nil {
		return err
	}
	for _, match := range stagingModule.FindAllSubmatch(theirs, -1) {
		module += fmt.Sprintf("replace %[1]s => %[1]s v0%s\n", match[1], strings.TrimPrefix(version, "1"))
	}
	return os.WriteFile(path, []byte(module), 0o600)
}
