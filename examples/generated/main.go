// Generated uses a tree that the compiler checks. The folder kube is generated from the CRDs in crds.
//
// Install those first: kubectl apply -f examples/generated/crds
package main

//go:generate go run github.com/kubefluent/kubefluent/cmd/kubefluent generate -f crds --out kube --package github.com/kubefluent/kubefluent/examples/generated/kube

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/examples/generated/kube"
	shopv1 "github.com/kubefluent/kubefluent/examples/generated/kube/shop.example.com/v1"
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
	shop := kube.New(c).Shop().V1()

	// Only the fields that are set are sent, so this manager owns no others.
	web, err := shop.Storefronts("default").Apply(ctx, &shopv1.Storefront{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       &shopv1.StorefrontSpec{Host: new("shop.example.com"), Tier: new(shopv1.StorefrontSpecTierPremium)},
	}, fluent.FieldManager("example"))
	if err != nil {
		return err
	}
	// The getters read through nil: there is no status yet.
	fmt.Println(web.GetSpec().GetHost(), "has", web.GetStatus().GetReplicas(), "servers")

	scale, err := shop.StorefrontsScale("default").Get(ctx, "web") // an autoscaling/v1 Scale
	if err != nil {
		return err
	}
	fmt.Println("it wants", scale.Spec.Replicas)

	for region, err := range shop.Regions().List(ctx) { // cluster-scoped, so it takes no namespace
		if err != nil {
			return err
		}
		fmt.Println(region.Name, region.GetSpec().GetCountries())
	}
	return shop.Storefronts("default").Delete(ctx, "web")
}
