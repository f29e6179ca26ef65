package cel_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/cel"
)

func ExampleNewRules() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // or any *rest.Config
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := discovery.Load(ctx, config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	documents, err := manifest.Decode("pool.yaml", strings.NewReader(`apiVersion: example.com/v1
kind: Pool
metadata: {name: workers}
size: 3
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: pools, kind: Pool}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            size:
              type: integer
              x-kubernetes-validations: [{rule: self % 2 == 0, message: workers come in pairs}]
`))
	if err != nil {
		log.Fatal(err)
	}
	results, err := manifest.Validator{Rules: cel.NewRules()}.Validate(ctx, cluster, documents)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Status, results[0].Problems[0].Line, results[0].Problems)
	// Output: invalid 4 [size: workers come in pairs]
}
