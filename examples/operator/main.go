// Operator keeps a Secret with a random value for each Password object.
//
// It installs its own CRD at start, and works on a cluster with broken add-ons.
// In a pod it uses the in-cluster configuration; rbac.yaml has the rights that it needs.
package main

import (
	"context"
	"embed"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

//go:embed crd.yaml
var files embed.FS

func run(ctx context.Context) error {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).
		ClientConfig()
	if err != nil {
		return err
	}
	c, err := fluent.New(ctx, config, discovery.OnDemand(), discovery.WithLogger(slog.Default()))
	if err != nil {
		return err
	}
	crd, err := manifest.ReadFS(files, "crd.yaml")
	if err != nil {
		return err
	}
	if _, err := apply.Apply(ctx, c, crd, apply.Options{FieldManager: name}); err != nil {
		return err
	}

	o := newOperator(c)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return enqueue(ctx, o, o.passwords) })
	// This brings back a Secret that someone deletes or empties. Each has its Password's name.
	tasks.Go(func() error { return enqueue(ctx, o, o.secrets, fluent.Labels(managedBy+"="+name)) })
	tasks.Go(func() error { return o.work(ctx) })
	return tasks.Wait()
}
