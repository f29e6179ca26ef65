package manifest_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/manifest"
)

func ExampleValidate() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // or any *rest.Config
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := discovery.Load(ctx, config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	documents, err := manifest.Decode("shop.yaml", strings.NewReader(`apiVersion: v1
kind: ConfigMapList
items:
  - metadata: {name: prices}
  - metadata: {name: hours}
    date: {open: "9"}
`))
	if err != nil {
		log.Fatal(err)
	}
	results, err := manifest.Validate(ctx, cluster, documents)
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		fmt.Println(result.Line, result.Name, result.Status, result.Problems)
	}
	// Output:
	// 4 prices valid []
	// 5 hours invalid [date: unknown field (did you mean "data"?)]
}
