// Watch prints each change to the ConfigMaps in the namespace "default", until it is interrupted.
// It carries on through disconnects and restarts of the API server.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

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
	for event, err := range c.Resource("configmaps").Namespace("default").Watch(ctx) {
		if err != nil {
			return err
		}
		if event.Object == nil {
			fmt.Println(event.Type)
			continue
		}
		fmt.Println(event.Type, event.Object.GetName())
	}
	return nil
}
