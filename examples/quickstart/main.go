// Quickstart connects to a cluster, says which add-ons are faulty, and makes a few calls in spite of them.
// With -demo it needs no cluster.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
)

func main() {
	demo := flag.Bool("demo", false, "use a recording of a faulty cluster")
	flag.Parse()
	if err := run(context.Background(), *demo); err != nil {
		log.Fatal(err)
	}
}

func configure(demo bool) (*rest.Config, error) {
	if demo {
		fmt.Println("This is a recording. No cluster is contacted.")
		return discovery.OpenSnapshot(fluenttest.Sample())
	}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).
		ClientConfig()
}

func run(ctx context.Context, demo bool) error {
	config, err := configure(demo)
	if err != nil {
		return err
	}
	c, err := fluent.New(ctx, config)
	if err != nil {
		return err
	}
	fmt.Print(c.Warnings())

	// The tree has every path that the cluster describes.
	web := c.Apis("apps", "v1").Path("namespaces", "default", "deployments", "web")
	fmt.Println("a Deployment takes", web.Methods(), "and has", web.Children())

	// A resource goes by any name that kubectl takes.
	for namespace, err := range c.Resource("ns").List(ctx) {
		if err != nil {
			return err
		}
		fmt.Println("namespace", namespace.GetName())
	}
	return nil
}
