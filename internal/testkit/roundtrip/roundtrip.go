// Package roundtrip holds the promises of a conversion between Swagger 2.0 and OpenAPI 3.0, for any document.
// It reads the documents as plain JSON, and shares no code with the conversion.
package roundtrip

import (
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/openapi"
	"github.com/kubefluent/kubefluent/openapi/kin"
)

// Outcome is what [Check] saw.
type Outcome struct {
	// Converted is the document in the other version, and Warnings are those of that first conversion.
	Converted *openapi.Document
	Warnings  diag.Warnings
	// Facts counts what the document says of its operations and schemas, and Kept counts the facts that came back.
	Facts, Kept int
}

// Check converts a document to the other version and back, and asserts three things:
//
//   - Every reference in each output resolves.
//   - The conversions add no warning but not-convertible to the faults of the document itself.
//   - Each operation, parameter, media type and schema keyword comes back, or a warning points to it.
func Check(t *testing.T, doc *openapi.Document) Outcome {
	t.Helper()
	repaired, own := doc.Repair()
	converted, there, warnings := convert(t, doc)
	_, back, warningsBack := convert(t, converted)

	for name, output := range map[string][]byte{"repaired": repaired, "converted": there, "converted back": back} {
		root := decode(t, output)
		assert.Empty(t, danglingReferences(root, root, ""), "references of the %s document", name)
	}
	assert.Empty(t, warnings[len(own):].Without(diag.NotConvertible))
	assert.Empty(t, warningsBack.Without(diag.NotConvertible))

	before, after := factsOf(decode(t, repaired)), factsOf(decode(t, back))
	outcome := Outcome{Converted: converted, Warnings: warnings, Facts: len(before)}
	named := placesNamedIn(warnings[len(own):])
	var lost []string
	for key, fact := range before {
		switch {
		case after[key].value == fact.value:
			outcome.Kept++
		case !fact.isWithin(named):
			lost = append(lost, key+": "+fact.value+" became "+after[key].value)
		}
	}
	slices.Sort(lost)
	assert.Empty(t, strings.Join(lost[:min(len(lost), 5)], "\n"), "%d facts were lost in silence", len(lost))
	return outcome
}

// convert does what `kubefluent repair --to` does.
func convert(t *testing.T, doc *openapi.Document) (*openapi.Document, []byte, diag.Warnings) {
	t.Helper()
	toOther := kin.ToV2
	if doc.Info().IsV2() {
		toOther = kin.ToV3
	}
	converted, converting, err := toOther(doc)
	require.NoError(t, err)
	require.NotEqual(t, doc.Info().IsV2(), converted.Info().IsV2())
	output, repairing := converted.Repair()
	return converted, output, slices.Concat(converting, repairing)
}

// excusesNothing matches the warnings that only say that a part is no longer shared, or got more media types.
var excusesNothing = regexp.MustCompile(`cannot share|has no shared|one list of media types`)

func placesNamedIn(warnings diag.Warnings) map[string]bool {
	places := map[string]bool{}
	for _, w := range warnings {
		if !excusesNothing.MatchString(w.Message) {
			places[inAnyMediaType(w.Pointer)] = true
		}
	}
	return places
}

func decode(t *testing.T, data []byte) part {
	t.Helper()
	var root any
	require.NoError(t, json.Unmarshal(data, &root))
	return part{value: root, places: []string{""}}
}

// danglingReferences returns those below a part. Within an example or a default, a "$ref" is data.
func danglingReferences(root, p part, parent string) (dangling []string) {
	if ref := p.get("$ref").text(); ref != "" && root.locate(ref).value == nil {
		dangling = append(dangling, p.places[0]+": "+ref)
	}
	for name, child := range p.children {
		isData := slices.Contains([]string{"default", "example", "examples"}, strings.TrimPrefix(name, "x-"))
		if !isData || parent == "properties" || parent == "responses" {
			dangling = append(dangling, danglingReferences(root, child, name)...)
		}
	}
	return dangling
}

// part is a JSON value. Its places are its own pointer, and then those of the references that led to it.
type part struct {
	value  any
	places []string
}

func (p part) get(name string) part {
	var child any
	switch container := p.value.(type) {
	case map[string]any:
		child = container[name]
	case []any:
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(container) {
			child = container[i]
		}
	}
	place := p.places[0] + "/" + strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
	return part{child, append([]string{place}, p.places[1:]...)}
}

func (p part) text() string {
	text, _ := p.value.(string)
	return text
}

func (p part) children(yield func(string, part) bool) {
	var names []string
	switch container := p.value.(type) {
	case map[string]any:
		names = slices.Sorted(maps.Keys(container))
	case []any:
		for i := range container {
			names = append(names, strconv.Itoa(i))
		}
	}
	for _, name := range names {
		if !yield(name, p.get(name)) {
			return
		}
	}
}

// locate returns what a reference points to, from the root.
func (p part) locate(ref string) part {
	pointer, err := url.PathUnescape(ref)
	if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
		return part{places: p.places}
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		p = p.get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
	}
	return p
}
