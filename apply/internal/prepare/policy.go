package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/internal/text"
)

// OptionPrefix begins each annotation that is ours.
const OptionPrefix = "kubefluent/"

const noOwnerAnnotation = OptionPrefix + "no-owner"

// Policy is what an object's annotations ask for.
type Policy struct {
	CreateOnly, Recreate, NoOwner bool
	Ignored                       []fieldpath.Path
	// Ready is an expression that says when the object is ready, or "".
	Ready string
}

// IsExempt reports whether the object is not to be waited for.
func (p Policy) IsExempt() bool {
	return p.Ready == "true"
}

// options are the annotations that a manifest may have, each with how it is read. Package apply documents them.
var options = map[string]func(p *Policy, value string) error{
	// It is read from the live object, like the markers of other tools.
	applyset.KeepAnnotation:        func(_ *Policy, value string) error { return readSwitch(new(bool), value) },
	OptionPrefix + "create-only":   func(p *Policy, value string) error { return readSwitch(&p.CreateOnly, value) },
	OptionPrefix + "recreate":      func(p *Policy, value string) error { return readSwitch(&p.Recreate, value) },
	noOwnerAnnotation:              func(p *Policy, value string) error { return readSwitch(&p.NoOwner, value) },
	OptionPrefix + "ignore-fields": (*Policy).readIgnored,
	OptionPrefix + "ready":         (*Policy).readReady,
}

// records are the annotations that apply itself writes, which an exported manifest has.
var records = []string{applyset.MarkAnnotation, applyset.RevisionAnnotation, applyset.ClaimAnnotation}

// policyOf refuses an annotation that it does not understand, since a misspelled "keep" would cost the object.
func policyOf(object *unstructured.Unstructured) (p Policy, _ error) {
	annotations := fields.MapAt(object.Object, "metadata", "annotations")
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if !strings.HasPrefix(key, OptionPrefix) || slices.Contains(records, key) {
			continue
		}
		value, _ := annotations[key].(string)
		if err := p.read(key, value); err != nil {
			return p, err
		}
	}
	return p, nil
}

// CheckOption says what is wrong with one annotation, or returns nil.
func CheckOption(key, value string) error {
	return new(Policy).read(key, value)
}

func (p *Policy) read(key, value string) error {
	if options[key] == nil {
		known := slices.Sorted(maps.Keys(options))
		nearest := cmp.Or(text.Nearest(key, slices.Values(known)), strings.Join(known, ", "))
		return fmt.Errorf("the annotation %s is unknown; use %s", key, nearest)
	}
	if err := options[key](p, value); err != nil {
		return fmt.Errorf("the annotation %s %w", key, err)
	}
	return nil
}

func readSwitch(into *bool, value string) error {
	if value != "true" && value != "false" {
		return errors.New(`must be "true" or "false", in quotes`)
	}
	*into = value == "true"
	return nil
}

func (p *Policy) readReady(value string) error {
	p.Ready = strings.TrimSpace(value)
	if p.Ready == "" {
		return errors.New(`must be a CEL expression or "true", in quotes`)
	}
	return nil
}

func (p *Policy) readIgnored(value string) error {
	for _, written := range sets.List(applyset.SplitList(value)) {
		path, err := fields.Parse(written)
		if err != nil {
			return fmt.Errorf("is wrong: %w", err)
		}
		p.Ignored = append(p.Ignored, path)
	}
	return nil
}
