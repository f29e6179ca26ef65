// Ingress lists the hosts of every Ingress. It runs unchanged on Kubernetes 1.17 and 1.34, which share no version of it.
package main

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
	"github.com/kubefluent/kubefluent/fluent"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

// ingress has only fields that mean the same in every version.
type ingress struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Rules []struct {
			Host string `json:"host"`
		} `json:"rules"`
	} `json:"spec"`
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
	firstServed := c.Resource("ingresses.v1.networking.k8s.io", "ingresses.v1beta1.networking.k8s.io")
	for found, err := range fluent.As[ingress](firstServed).AllNamespaces().List(ctx) {
		if err != nil {
			return err
		}
		for _, rule := range found.Spec.Rules {
			fmt.Printf("%s/%s (%s): %s\n", found.Metadata.Namespace, found.Metadata.Name, found.APIVersion, rule.Host)
		}
	}
	return nil
}
