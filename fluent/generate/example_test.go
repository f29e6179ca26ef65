package generate_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/generate"
)

func ExampleFromCluster() {
	ctx := context.Background()
	config, _ := discovery.OpenSnapshot(fluenttest.Sample()) // or any *rest.Config
	cluster, err := discovery.Load(ctx, config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	output, err := generate.FromCluster(ctx, cluster,
		generate.Options{Package: "example.com/shop/kube", Groups: []string{"apps", "healthy.example.com"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(output.Files)) { // output.Write("kube") would save them
		fmt.Println(name)
	}
	// Output:
	// apps_tree.go
	// healthy.example.com/v1alpha1/register.go
	// healthy.example.com/v1alpha1/support.go
	// healthy.example.com/v1alpha1/widget_methods.go
	// healthy.example.com/v1alpha1/widget_types.go
	// healthy.example.com_tree.go
	// tree.go
}
