package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// RunControllers starts kube-controller-manager, and waits until it is at work. It listens on no port.
func (c *Cluster) RunControllers(ctx context.Context) error {
	apiServer, _, err := Binaries(ctx, c.Version)
	if err != nil {
		return err
	}
	kubeconfig := c.File("admin.kubeconfig")
	if err := WriteKubeconfig(c.Config(Admin), kubeconfig); err != nil {
		return err
	}
	args := []string{
		"--kubeconfig",
		kubeconfig,
		"--leader-elect=false",
		"--secure-port",
		"0",
		"--kube-api-qps",
		"500",
		"--kube-api-burst",
		"1000",
		"--service-account-private-key-file",
		c.File("server.key"),
		"--controllers",
		"serviceaccount,serviceaccount-token,endpoint,namespace,garbagecollector,deployment,replicaset,statefulset,daemonset,job," +
			"clusterrole-aggregation,pvc-protection,persistentvolume-binder,ttl-after-finished",
	}
	if c.Version == "1.17" {
		args = append(args, "--port", "0")
	}
	manager, err := c.launch(filepath.Join(filepath.Dir(apiServer), "kube-controller-manager"), args...)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no kube-controller-manager: %w", ErrNoBinaries)
	}
	if err != nil {
		return err
	}
	c.mutex.Lock()
	c.closers = append(c.closers, func() { kill(manager) })
	c.mutex.Unlock()
	return c.awaitOK(ctx, "/api/v1/namespaces/default/serviceaccounts/default")
}
