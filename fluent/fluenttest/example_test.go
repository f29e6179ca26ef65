package fluenttest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
)

func Example() {
	ctx := context.Background()
	server, err := fluenttest.NewServer(fluenttest.Sample()) // or os.DirFS of your own snapshot
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	server.Inject("/openapi/v2", fluenttest.Status(http.StatusServiceUnavailable))
	c, err := fluent.New(ctx, server.Config())
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(c.Catalog().Source())

	widgets := c.Resource("widgets.healthy.example.com").Namespace("default")
	bringBack := server.TakeDown(schema.GroupVersion{Group: "healthy.example.com", Version: "v1alpha1"})
	_, err = widgets.Get(ctx, "one")
	fmt.Println(errors.As(err, new(*discovery.UnavailableError)))
	bringBack()
	_, err = widgets.Get(ctx, "one")
	fmt.Println(err)
	// Output:
	// openapi-v3
	// true
	// <nil>
}
