package lab

import "context"

// KubectlOf returns the path of one release of kubectl, such as "1.25.3", from conda-forge.
func KubectlOf(ctx context.Context, version string) (string, error) {
	return install(ctx, "kubernetes-client="+version, "kubectl")
}

// HelmOf returns the path of one release of Helm, such as "3.9.0", from conda-forge.
func HelmOf(ctx context.Context, version string) (string, error) {
	return install(ctx, "kubernetes-helm="+version, "helm")
}
