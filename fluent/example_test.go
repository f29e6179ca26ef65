package fluent_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
)

// sample is a client of a recorded cluster that has faulty add-ons.
func sample() *fluent.Client {
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	c, err := fluent.New(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func ExampleNew() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // or any *rest.Config
	if err != nil {
		log.Fatal(err)
	}
	c, err := fluent.New(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Warnings()[0].APIService, c.Warnings()[0].Code)
	widget, err := c.Resource("widgets.noid.example.com").Namespace("default").Get(ctx, "one")
	fmt.Println(widget.GetName(), err)
	// Output:
	// v1alpha1.down.example.com group-unavailable
	// one <nil>
}

func ExampleAs() {
	type widget struct {
		Size int `json:"size"`
	}
	widgets := fluent.As[widget](sample().Resource("widgets.healthy.example.com").Namespace("default"))
	for w, err := range widgets.List(context.Background()) {
		fmt.Println(w.Size, err)
	}
	// Output: 1 <nil>
}

func ExampleResource_Served() {
	served, err := sample().Resource("certificates.cert-manager.io").Served(context.Background())
	fmt.Println(served, err)
	// Output: false <nil>
}

func ExampleResource_Usable() {
	err := sample().Resource("certificates.cert-manager.io").Usable(context.Background())
	fmt.Println(meta.IsNoMatchError(err))
	// Output: true
}

func ExampleResource_While() {
	server, err := fluenttest.NewServer(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	c, err := fluent.New(context.Background(), server.Config(), discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	_, err = server.AddCRD([]byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		spec: {group: cert-manager.io, scope: Namespaced, names: {plural: certificates, kind: Certificate},
		versions: [{name: v1, served: true}]}}`))
	if err != nil {
		log.Fatal(err)
	}

	err = c.Resource("certificates.cert-manager.io").While(context.Background(), func(context.Context) error {
		fmt.Println("usable") // a controller would run here, until this function's context ends
		return nil
	})
	fmt.Println(err)
	// Output:
	// usable
	// <nil>
}

func ExampleNode() {
	web := sample().Apis("apps", "v1").Path("namespaces", "default", "deployments", "web")
	fmt.Println(web.Methods(), web.Children())
	fmt.Println(web.Path("scael").Err())
	// Output:
	// [DELETE GET PATCH PUT] [scale status]
	// /apis/apps/v1/namespaces/default/deployments/web/scael: there is no "scael" here (did you mean "scale"?); valid: scale, status
}
