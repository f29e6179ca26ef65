// Apply installs the manifests that are built into it, waits until they are ready, and prunes those that an earlier build had.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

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

//go:embed manifests
var files embed.FS

func run(ctx context.Context) error {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).
		ClientConfig()
	if err != nil {
		return err
	}
	c, err := fluent.New(ctx, config, discovery.OnDemand())
	if err != nil {
		return err
	}
	documents, err := manifest.ReadFS(files, "manifests")
	if err != nil {
		return err
	}
	result, err := apply.Apply(ctx, c, documents,
		apply.Options{Namespace: "shop", Set: "shop", Prune: true, Wait: true})
	for _, change := range result.Changes { // there is a result even with an error
		fmt.Println(change)
	}
	fmt.Print(result.Warnings)
	return err
}
