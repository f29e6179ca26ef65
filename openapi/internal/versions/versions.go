// Package versions converts a parsed document to the other major version of OpenAPI.
//
// The document is repaired first, so package convert only meets valid input.
package versions

import (
	"fmt"
	"math"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/convert"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
	"github.com/kubefluent/kubefluent/openapi/internal/report"
)

// ToV2 returns the document as Swagger 2.0.
func ToV2(doc *openapi.Document) (*openapi.Document, diag.Warnings, error) {
	if doc.Info().IsV2() {
		return doc, nil, nil
	}
	return rewrite(doc, convert.ToV2)
}

// ToV3 returns the document as OpenAPI 3.
func ToV3(doc *openapi.Document) (*openapi.Document, diag.Warnings, error) {
	if !doc.Info().IsV2() {
		return doc, nil, nil
	}
	return rewrite(doc, convert.ToV3)
}

func rewrite(
	doc *openapi.Document,
	converter func(*jsontree.Node, diag.Limits) (convert.Result, error),
) (*openapi.Document, diag.Warnings, error) {
	repaired, warnings := doc.Repair()
	root := new(jsontree.Parser).Parse(repaired)
	result, err := converter(&root, index.Of(doc).Limits)
	if err != nil {
		return nil, nil, fmt.Errorf("converting the document: %w", err)
	}
	converted, err := parseOutput(doc, result.JSON)
	if err != nil || len(result.Losses) == 0 {
		return converted, warnings, err
	}
	// The losses point into the repaired document, in which some names differ from the original's.
	input, err := parseOutput(doc, repaired)
	if err != nil {
		return nil, nil, err
	}
	log := report.Log{Doc: index.Of(input)}
	for _, loss := range result.Losses {
		log.MoveTo("#" + loss.Pointer)
		log.Lose("%s", loss.Message)
	}
	return converted, append(warnings, log.Losses...), nil
}

// addedDepth is how much deeper a conversion can put a schema: a form's field moves below
// requestBody/content/TYPE/schema/properties.
const addedDepth = 6

// parseOutput reads what we made of a document. The document was within its limits, so its output may outgrow them.
func parseOutput(doc *openapi.Document, data []byte) (*openapi.Document, error) {
	limits := index.Of(doc).Limits
	limits.Bytes = math.MaxInt
	limits.Depth = max(limits.Depth, limits.Depth+addedDepth) // the sum may overflow
	return openapi.Parse(data, openapi.WithSource(doc.Info().Source), openapi.WithLimits(limits))
}
