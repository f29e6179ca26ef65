package export

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/repair"
)

// Strict loaders refuse a whole document for one default or example that does
// not fit its schema, and Kubernetes itself publishes such defaults. An export
// turns those into extensions.

func (e *exporter) setAsideUnfitValues(schema *jsontree.Node) {
	names := []string{"default", "example"}
	if !e.isV3() { // no loader of Swagger 2.0 checks an example
		names = names[:1]
	}
	for _, name := range names {
		switch value := schema.Get(name); {
		case value == nil || e.fits(value, schema):
		case slices.Contains([]string{"{}", `""`, "0"}, string(value.Raw)): // Kubernetes' placeholders, which say nothing
			repair.Demote(schema, value)
		default:
			e.setAside(schema, value, "the "+name+" does not fit its schema")
		}
	}
}

// setAsideUnfitExamples turns the examples of a media type, a parameter or a header into extensions, if they do not
// fit.
func (e *exporter) setAsideUnfitExamples(n *jsontree.Node) {
	schema := n.Get("schema")
	if example := n.Get("example"); example != nil && !e.fits(example, schema) {
		e.setAside(n, example, "the example does not fit its schema")
	}
	for named := range n.Get("examples").All {
		if value := e.Behind(named, e.Grammar.Example).
			Get("value"); value != nil && value.Kind != jsontree.Null &&
			!e.fits(value, schema) {
			e.setAside(n, n.Get("examples"), "one of the examples does not fit its schema")
			break
		}
	}
}

// These limits bound the work of comparing values with schemas. A value that exceeds them counts as unfit.
const (
	maxComparisons      = 100_000
	maxComparisonsInAll = 500 * maxComparisons
)

func (e *exporter) fits(value, schema *jsontree.Node) bool {
	budget := min(maxComparisons, e.comparisons)
	f := fitting{exporter: e, budget: budget}
	if e.Within("responses") {
		f.absent = "writeOnly"
	} else if e.Within("requestBody", "requestBodies") {
		f.absent = "readOnly"
	}
	fits := f.fits(new(jsontree.Parser).Unfold(value), schema) && f.budget > 0
	e.comparisons -= budget - max(f.budget, 0)
	return fits
}

// fitting is one comparison of a value with a schema.
type fitting struct {
	*exporter
	absent string // the mark of the properties that do not travel in this direction
	budget int
}

// affords subtracts the cost of searching some lists from the budget, and reports whether any budget is left.
func (f *fitting) affords(lists ...*jsontree.Node) bool {
	f.budget--
	for _, list := range lists {
		if list != nil {
			f.budget -= len(list.Children) / 8
		}
	}
	return f.budget > 0
}

func (f *fitting) fits(value, schema *jsontree.Node) bool {
	if schema.Len() == 0 {
		return true
	}
	if !f.affords(schema) {
		return false
	}
	isReference := schema.Get("$ref") != nil
	if isReference && !f.fits(value, f.Behind(schema, f.Grammar.Schema)) {
		return false
	}
	if value.Kind == jsontree.Null && (!isReference || schema.Len() > 1) {
		return f.isNullable(schema) && f.fitsEnum(value, schema)
	}
	return f.fitsCombinators(value, schema) && f.fitsEnum(value, schema) && f.fitsType(value, schema)
}

func (f *fitting) isNullable(schema *jsontree.Node) bool {
	if f.isV3() {
		return schema.Get("nullable").True()
	}
	return schema.Get("x-nullable").True()
}

func (f *fitting) fitsCombinators(value, schema *jsontree.Node) bool {
	fitting := func(name string) (count int) {
		for branch := range schema.Get(name).All {
			if f.fits(value, branch) {
				count++
			}
		}
		return count
	}
	if property := schema.Get("discriminator").
		Get("propertyName"); property != nil && schema.Get("allOf") == nil &&
		schema.Get("properties") == nil {
		return false // loaders disagree on how a discriminator picks a branch
	}
	return fitting("allOf") == schema.Get("allOf").Len() &&
		(schema.Get("anyOf") == nil || fitting("anyOf") > 0) &&
		(schema.Get("oneOf") == nil || fitting("oneOf") == 1) &&
		(schema.Get("not") == nil || !f.fits(value, schema.Get("not")))
}

func (f *fitting) fitsEnum(value, schema *jsontree.Node) bool {
	for allowed := range schema.Get("enum").All {
		if f.budget -= len(value.Raw) / 64; !f.affords() || sameValue(value, allowed) {
			return f.budget > 0
		}
	}
	return schema.Get("enum") == nil
}

func sameValue(a, b *jsontree.Node) bool {
	if a.Kind != b.Kind || a.Kind == jsontree.String {
		return a.Kind == b.Kind && bytes.Equal(a.Bytes(), b.Bytes())
	}
	var x, y any
	return json.Unmarshal(a.Append(nil), &x) == nil && json.Unmarshal(b.Append(nil), &y) == nil &&
		reflect.DeepEqual(x, y)
}

func (f *fitting) fitsType(value, schema *jsontree.Node) bool {
	is := func(names ...string) bool {
		return schema.Get("type") == nil || slices.Contains(names, schema.Get("type").Text())
	}
	switch value.Kind {
	case jsontree.Bool:
		return is("boolean")
	case jsontree.Number:
		return is("number", "integer") && fitsNumber(value, schema)
	case jsontree.String:
		return is("string") && fitsString(value.Text(), schema)
	case jsontree.Array:
		return is("array") && f.fitsArray(value, schema)
	case jsontree.Object:
		return is("object") && f.fitsObject(value, schema)
	default:
		return true
	}
}

func within(number float64, schema *jsontree.Node, least, most string) bool {
	low, hasLow := schema.Get(least).Float()
	high, hasHigh := schema.Get(most).Float()
	return (!hasLow || number >= low) && (!hasHigh || number <= high)
}

func fitsNumber(value, schema *jsontree.Node) bool {
	number, ok := value.Float()
	at := func(bound, exclusive string) bool {
		limit, has := schema.Get(bound).Float()
		return has && number == limit && schema.Get(exclusive).True()
	}
	if step, has := schema.Get("multipleOf").Float(); has && math.Mod(number, step) != 0 {
		return false
	}
	switch format := schema.Get("format").Text(); {
	case schema.Get("type").Text() == "integer" && number != math.Trunc(number),
		format == "int32" && (number < math.MinInt32 || number > math.MaxInt32),
		format == "int64" && math.Abs(number) >= math.MaxInt64:
		return false
	}
	return ok && within(number, schema, "minimum", "maximum") && !at("minimum", "exclusiveMinimum") &&
		!at("maximum", "exclusiveMaximum")
}

func fitsString(value string, schema *jsontree.Node) bool {
	var err error
	switch schema.Get("format").Text() {
	case "date":
		_, err = time.Parse(time.DateOnly, value)
	case "date-time":
		_, err = time.Parse(time.RFC3339, value)
	case "byte":
		_, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
	}
	matches, _ := regexp.MatchString(schema.Get("pattern").Text(), value) // a repaired pattern compiles
	return err == nil && matches && within(float64(utf8.RuneCountInString(value)), schema, "minLength", "maxLength")
}

func (f *fitting) fitsArray(value, schema *jsontree.Node) bool {
	seen := map[string]bool{}
	for item := range value.All {
		spelled := string(item.Append(nil))
		if !f.fits(item, schema.Get("items")) || seen[spelled] && schema.Get("uniqueItems").True() {
			return false
		}
		seen[spelled] = true
	}
	return within(float64(value.Len()), schema, "minItems", "maxItems")
}

func (f *fitting) fitsObject(value, schema *jsontree.Node) bool {
	stays := func(property *jsontree.Node) bool { return f.Behind(property, f.Grammar.Schema).Get(f.absent).True() }
	for name := range schema.Get("required").All {
		if !f.affords(value, schema.Get("properties")) ||
			value.Get(name.Text()) == nil && !stays(schema.Get("properties").Get(name.Text())) {
			return false
		}
	}
	for member := range value.All {
		property := schema.Get("properties").Get(string(member.Name))
		if property == nil {
			property = schema.Get("additionalProperties")
		}
		if !f.affords(schema.Get("properties")) || property.Is(jsontree.Bool) && !property.True() || stays(property) ||
			!f.fits(member, property) {
			return false
		}
	}
	return within(float64(value.Len()), schema, "minProperties", "maxProperties")
}
