package openapi_test

import (
	"fmt"
	"log"

	"github.com/kubefluent/kubefluent/openapi"
)

const faultyAddOn = `
swagger: "2.0"
paths:
  /apis/tap.example.com/v1/taps:
    get:
      responses: {200: {description: OK, schema: {$ref: "#/definitions/Tap"}}}
definitions:
  Tap:
    properties:
      rate: {type: integer}
      target: {$ref: "#/definitions/Missing"}
`

func ExampleParse() {
	doc, err := openapi.Parse([]byte(faultyAddOn))
	if err != nil {
		log.Fatal(err)
	}
	operation := doc.Operations()[0]
	fmt.Println(operation.Method, operation.Path, operation.ID)
	fmt.Println(operation.Details().Responses[0].Schema.Target().Properties["rate"].Type)
	for _, w := range doc.Check() {
		fmt.Println(w.APIService, w.Code, w.Pointer)
	}
	// Output:
	// GET /apis/tap.example.com/v1/taps getApisTapExampleComV1Taps
	// integer
	// v1.tap.example.com missing-operation-id /paths/~1apis~1tap.example.com~1v1~1taps/get
	// v1.tap.example.com dangling-reference /definitions/Tap/properties/target
}

func ExampleDocument_Repair() {
	doc, err := openapi.Parse([]byte(`{"swagger": "2.0", "definitions": {"Tags": {"type": "array"}}}`))
	if err != nil {
		log.Fatal(err)
	}
	repaired, warnings := doc.Repair()
	fmt.Printf("%s\n%s\n", repaired, warnings[0].Message)
	// Output:
	// {"swagger":"2.0","definitions":{"Tags":{"type":"array","items":{}}},"info":{"title":"unknown","version":"unknown"},"paths":{}}
	// the array has no items, so they may be anything
}
