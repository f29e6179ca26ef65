package discovery_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
)

func ExampleLoad() {
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // or any *rest.Config
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := discovery.Load(context.Background(), config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	catalog := cluster.Catalog()
	fmt.Println(catalog.Resolve("deploy"))
	_, err = catalog.ResolveKind(schema.FromAPIVersionAndKind("batch/v1beta1", "CronJob"))
	fmt.Println(err)
	_, err = catalog.Resolve("widgets.down.example.com")
	fmt.Println("an outage reads as absence:", meta.IsNoMatchError(err))
	// Output:
	// deployments.v1.apps <nil>
	// batch/v1beta1 CronJob is not served: it was removed in Kubernetes 1.25; CronJob is served as batch/v1, so change the apiVersion to batch/v1
	// an outage reads as absence: false
}
