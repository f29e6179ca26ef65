package e2e

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"github.com/kubefluent/kubefluent/openapi"
)

// objectGenerator makes and changes custom resources. It mostly keeps to their schema, so that the CEL rules decide.
type objectGenerator struct {
	*rand.Rand
	root *openapi.Schema
	// ruled marks the schemas that have a rule, or hold one that has.
	ruled map[*openapi.Schema]bool
	// words are the texts that the rules quote.
	words []string
	texts map[*openapi.Schema][]string
}

var (
	quotedInRule = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	commonTexts  = []string{
		"",
		"a",
		"b",
		"Abc",
		"Secret",
		"web-1",
		"example.com",
		"*.example.com",
		"example.com/a",
		"/",
		"/a//b",
		"10.0.0.1",
		"10.0.0.0/8",
		"::1",
		"50%",
		"1s",
		"30m",
		"3h",
		"1Gi",
		"v1",
		"v1.2.3",
		"https://example.com",
		"oci://example.com/a",
		"2026-01-02T03:04:05Z",
		"aGk=",
	}
)

func newObjectGenerator(random *rand.Rand, root *openapi.Schema) *objectGenerator {
	g := &objectGenerator{
		Rand:  random,
		root:  root,
		ruled: map[*openapi.Schema]bool{},
		texts: map[*openapi.Schema][]string{},
	}
	g.findRules(root)
	slices.Sort(g.words)
	g.words = slices.Compact(g.words)
	return g
}

func (g *objectGenerator) findRules(s *openapi.Schema) bool {
	if s == nil {
		return false
	}
	for _, rule := range s.Validations {
		g.ruled[s] = true
		for _, match := range quotedInRule.FindAllStringSubmatch(rule.Rule, -1) {
			g.words = append(g.words, match[1]+match[2])
		}
	}
	for _, inner := range append(slices.Collect(maps.Values(s.Properties)), s.Items, s.AdditionalProperties) {
		g.ruled[s] = g.findRules(inner) || g.ruled[s]
	}
	return g.ruled[s]
}

func pickOne[T any](g *objectGenerator, choices ...T) T {
	return choices[g.IntN(len(choices))]
}

func (g *objectGenerator) object(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: g.value(g.root).(map[string]any)}
	object.SetGroupVersionKind(kind)
	object.Object["metadata"] = map[string]any{"name": pickOne(g, "a", "cluster", "default")}
	return object
}

func (g *objectGenerator) mutant(of *unstructured.Unstructured) *unstructured.Unstructured {
	mutant := of.DeepCopy()
	for range 1 + g.IntN(2) {
		g.change(mutant.Object, g.root)
	}
	return mutant
}

// field picks a property, and prefers those that a rule is in or mentions.
func (g *objectGenerator) field(s *openapi.Schema) (name string, found bool) {
	var all, ruled []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if (s == g.root || s.EmbeddedResource) &&
			slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, name) {
			continue
		}
		all = append(all, name)
		if g.ruled[s.Properties[name]] ||
			slices.ContainsFunc(s.Validations, func(r openapi.ValidationRule) bool {
				return strings.Contains(r.Rule, "."+name)
			}) {
			ruled = append(ruled, name)
		}
	}
	if len(ruled) > 0 && g.IntN(6) > 0 {
		all = ruled
	}
	if len(all) == 0 {
		return "", false
	}
	return pickOne(g, all...), true
}

// change adds, drops, repeats or replaces one value within another.
func (g *objectGenerator) change(value any, s *openapi.Schema) any {
	switch value := value.(type) {
	case map[string]any:
		name, found := g.field(s)
		switch {
		case !found:
			return g.value(s)
		case value[name] == nil:
			value[name] = g.value(s.Properties[name])
		case g.IntN(8) == 0 && s != g.root:
			delete(value, name)
		default:
			value[name] = g.change(value[name], s.Properties[name])
		}
		return value
	case []any:
		if len(value) == 0 || s.Items == nil {
			break
		}
		switch i := g.IntN(len(value)); g.IntN(10) {
		case 0:
			return slices.Delete(value, i, i+1)
		case 1:
			return append(value, g.value(s.Items))
		case 2:
			return append(value, runtime.DeepCopyJSONValue(value[i]))
		default:
			value[i] = g.change(value[i], s.Items)
			return value
		}
	}
	return g.value(s)
}

func (g *objectGenerator) value(s *openapi.Schema) (value any) {
	switch {
	case len(s.Enum) > 0 && kjson.Unmarshal(pickOne(g, s.Enum...), &value) == nil && value != nil:
		return value
	case s.EmbeddedResource:
		return map[string]any{
			"apiVersion": pickOne(g, "v1", "v1", "a/b/c"),
			"kind":       g.text(s),
			"metadata":   map[string]any{"name": g.text(s)},
		}
	case s.Type == "boolean":
		return g.IntN(2) == 0
	case s.Type == "integer", s.Type == "number", s.IntOrString && g.IntN(2) == 0:
		number := pickOne[int64](g, -1, 0, 1, 1, 2, 5, 80, 443)
		if s.Minimum != nil {
			number = max(number, int64(*s.Minimum))
		}
		if s.Maximum != nil && float64(number) > *s.Maximum {
			number = int64(*s.Maximum)
		}
		return number
	case s.Type == "string", s.IntOrString:
		return g.text(s)
	case s.Type == "array":
		return []any{g.value(s.Items)}
	}
	fields := map[string]any{}
	for _, name := range s.Required {
		if property := s.Properties[name]; property != nil {
			fields[name] = g.value(property)
		}
	}
	for len(fields) == 0 || g.IntN(3) == 0 {
		name, found := g.field(s)
		if !found {
			break
		}
		fields[name] = g.value(s.Properties[name])
	}
	if s.AdditionalProperties != nil {
		fields[g.text(s)] = g.value(s.AdditionalProperties)
	}
	return fields
}

func (g *objectGenerator) text(s *openapi.Schema) string {
	if g.texts[s] == nil {
		pattern := regexp.MustCompile(s.Pattern)
		g.texts[s] = append(slices.DeleteFunc(slices.Concat(commonTexts, g.words), func(text string) bool {
			return !pattern.MatchString(text) ||
				strfmt.Default.ContainsName(s.Format) && !strfmt.Default.Validates(s.Format, text) ||
				s.MinLength != nil && int64(len(text)) < *s.MinLength ||
				s.MaxLength != nil && int64(len(text)) > *s.MaxLength
		}), "any")
	}
	return pickOne(g, g.texts[s]...)
}
