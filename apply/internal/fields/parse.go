package fields

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

var firstStep = regexp.MustCompile(`^(?:\.([^.\[\]\s]+)|\[([^\[\]]+)\])`)

// Parse reads a path such as spec.containers[name=web].ports[0].name. A key with dots stands in brackets: labels[example.com/tier].
func Parse(text string) (path fieldpath.Path, _ error) {
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		match := firstStep.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%q is not a path such as spec.containers[name=web].image", text)
		}
		path, rest = append(path, parseStep(match[1], match[2])), rest[len(match[0]):]
	}
	return path, nil
}

func parseStep(name, bracketed string) fieldpath.PathElement {
	if index, err := strconv.Atoi(bracketed); err == nil {
		return fieldpath.PathElement{Index: &index}
	}
	key, wanted, isKey := strings.Cut(bracketed, "=")
	if !isKey {
		return named(name + bracketed)
	}
	var content any = strings.Trim(wanted, `"`)
	if number, err := strconv.ParseInt(wanted, 10, 64); err == nil {
		content = number
	}
	return fieldpath.PathElement{Key: &value.FieldList{{Name: key, Value: value.NewValueInterface(content)}}}
}
