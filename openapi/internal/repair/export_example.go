package repair

import (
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
)

// Strict loaders refuse a whole document for one default or example that does
// not fit its schema, and Kubernetes itself publishes such defaults. An export
// turns those into extensions.

func (w *walker) demoteUnfitValues(schema *jsontree.Node) {
	for _, name := range []string{"default", "example"} {
		if value := schema.Get(name); value != nil && !w.fitsAsWritten(value, schema) {
			if !slices.Contains([]string{"{}", `""`, "0"}, string(value.Raw)) { // Kubernetes' placeholders, which say nothing
				w.lose("the %s does not fit its schema; it is kept as an extension", name)
			}
			w.demote(schema, value)
		}
	}
}

// finishExamples checks the examples of a media type, a parameter or a header.
func finishExamples(w *walker, n *jsontree.Node) bool {
	example, examples := n.Get("example"), n.Get("examples")
	if example != nil && examples != nil {
		w.skipped(`"example" cannot stand beside "examples"`)
		w.demote(n, example)
		example = nil
	}
	schema := n.Get("schema")
	if w.purpose != exporting || schema == nil {
		return true
	}
	if example != nil && !w.fitsAsWritten(example, schema) {
		w.lose("the example does not fit its schema; it is kept as an extension")
		w.demote(n, example)
	}
	for named := range examples.All {
		if ref := named.Get("$ref"); ref != nil {
			named = new(w.parser.Parse(w.locate(w.follow(ref.Text(), anything)).Raw))
		}
		if value := named.Get("value"); value != nil && !w.fitsAsWritten(value, schema) {
			w.lose("an example does not fit its schema; they are kept as an extension")
			w.demote(n, examples)
			break
		}
	}
	return true
}

// fitsAsWritten mends the schema afresh, because an export renames what references point to.
func (w *walker) fitsAsWritten(value, schema *jsontree.Node) bool {
	if schema.Raw == nil {
		return true // a stand-in
	}
	aside := &walker{Source: w.Source, memory: w.memory, parser: new(jsontree.Parser), report: report{muted: true, position: slices.Clone(w.position)}}
	mended := aside.parser.Parse(schema.Raw)
	aside.visit(&mended, w.grammar.schema)
	fit := fitting{walker: aside, budget: maxComparisons}
	for _, s := range w.position {
		switch string(s.name) {
		case "requestBody", "requestBodies":
			fit.absent = "readOnly"
		case "responses":
			fit.absent = "writeOnly"
		}
	}
	return fit.fits(w.parser.Unfold(value), &mended) && fit.budget > 0
}

// maxComparisons bounds the work on one value. Past it, the value does not fit.
const maxComparisons = 100_000

// fitting is one comparison of a value with a schema.
type fitting struct {
	*walker
	absent string // the mark of the properties that do not travel in this direction
	budget int
}

func (f *fitting) fits(value, schema *jsontree.Node) bool {
	if schema.Len() == 0 {
		return true
	}
	if f.budget--; f.budget <= 0 {
		return false
	}
	if schema.Get("$ref") != nil {
		if !f.fits(value, f.behind(schema, f.grammar.schema)) {
			return false
		}
	} else if value.Kind == jsontree.Null {
		return schema.Get("nullable").True() && f.fitsEnum(value, schema)
	}
	return f.fitsCombinators(value, schema) && f.fitsEnum(value, schema) && f.fitsType(value, schema)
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
	if property := schema.Get("discriminator").Get("propertyName"); property != nil && schema.Get("allOf") == nil && schema.Get("properties") == nil {
		return false // loaders disagree on how a discriminator picks a branch
	}
	return fitting("allOf") == schema.Get("allOf").Len() &&
		(schema.Get("anyOf") == nil || fitting("anyOf") > 0) &&
		(schema.Get("oneOf") == nil || fitting("oneOf") == 1) &&
		(schema.Get("not") == nil || !f.fits(value, schema.Get("not")))
}

func (f *fitting) fitsEnum(value, schema *jsontree.Node) bool {
	allowed := slices.Collect(schema.Get("enum").All)
	return allowed == nil || slices.ContainsFunc(allowed, func(other *jsontree.Node) bool { return sameValue(value, other) })
}

func sameValue(a, b *jsontree.Node) bool {
	var x, y any
	return json.Unmarshal(a.Append(nil), &x) == nil && json.Unmarshal(b.Append(nil), &y) == nil && reflect.DeepEqual(x, y)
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
	low, hasLow := numberOf(schema.Get(least))
	high, hasHigh := numberOf(schema.Get(most))
	return (!hasLow || number >= low) && (!hasHigh || number <= high)
}

func fitsNumber(value, schema *jsontree.Node) bool {
	number, ok := numberOf(value)
	at := func(bound, exclusive string) bool {
		limit, has := numberOf(schema.Get(bound))
		return has && number == limit && schema.Get(exclusive).True()
	}
	if step, has := numberOf(schema.Get("multipleOf")); has && math.Mod(number, step) != 0 {
		return false
	}
	switch format := schema.Get("format").Text(); {
	case schema.Get("type").Text() == "integer" && number != math.Trunc(number),
		format == "int32" && (number < math.MinInt32 || number > math.MaxInt32),
		format == "int64" && math.Abs(number) >= math.MaxInt64:
		return false
	}
	return ok && within(number, schema, "minimum", "maximum") && !at("minimum", "exclusiveMinimum") && !at("maximum", "exclusiveMaximum")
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
	matches, _ := regexp.MatchString(schema.Get("pattern").Text(), value) // a mended pattern compiles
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
	stays := func(property *jsontree.Node) bool { return f.behind(property, f.grammar.schema).Get(f.absent).True() }
	for name := range schema.Get("required").All {
		if value.Get(name.Text()) == nil && !stays(schema.Get("properties").Get(name.Text())) {
			return false
		}
	}
	for member := range value.All {
		property := schema.Get("properties").Get(string(member.Name))
		if property == nil {
			property = schema.Get("additionalProperties")
		}
		if property.Is(jsontree.Bool) && !property.True() || stays(property) || !f.fits(member, property) {
			return false
		}
	}
	return within(float64(value.Len()), schema, "minProperties", "maxProperties")
}
