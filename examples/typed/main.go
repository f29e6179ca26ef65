// Typed creates, changes, reads and deletes a ConfigMap, as client-go's type and as a struct of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"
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

// greeting has only the field that this program cares about.
type greeting struct {
	Data struct {
		Text string `json:"text"`
	} `json:"data"`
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
	configMaps := fluent.As[corev1.ConfigMap](c.Resource("configmaps").Namespace("default"))
	created, err := configMaps.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "greeting-"},
		Data:       map[string]string{"text": "hello", "language": "en"},
	})
	if err != nil {
		return err
	}

	// Modify retries on a conflict, and keeps the fields that the struct lacks.
	_, err = fluent.As[greeting](configMaps).Modify(ctx, created.Name, func(g *greeting) error {
		g.Data.Text += ", world"
		return nil
	})
	if err != nil {
		return err
	}
	changed, err := configMaps.Get(ctx, created.Name)
	if err != nil {
		return err
	}
	fmt.Println(changed.Data)
	return configMaps.Delete(ctx, created.Name)
}
