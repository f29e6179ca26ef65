package remote_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/remote"
)

func ExampleExec() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // or any *rest.Config
	if err != nil {
		log.Fatal(err)
	}
	c, err := fluent.New(ctx, config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	// A name that would lead to another path is refused before anything is sent.
	fmt.Println(remote.Exec(ctx, c, remote.Pod{Namespace: "default", Name: "../web"}, remote.Command{
		Args:   []string{"cat", "/etc/hostname"},
		Stdout: os.Stdout,
	}))
	// Output: "../web" cannot be a path segment: it must not be empty, "." or "..", or hold "/"
}
