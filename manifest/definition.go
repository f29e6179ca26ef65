package manifest

import (
	"context"
	"slices"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
)

// maxRefusalText is how much of one message of the server's validation code a problem holds.
const maxRefusalText = 600

// checksDefinition reports whether a document is a CRD that the server's own validation code can judge.
// That code no longer has the rules of v1beta1.
func (r *run) checksDefinition(d *Document) bool {
	return r.Rules != nil && d.Object.GroupVersionKind() == crd.GroupKind.WithVersion("v1")
}

// checkDefinition runs the server's own validation on a CRD of the right shape, as a create or, if old is not nil, as an update.
func (c *checker) checkDefinition(ctx context.Context, rules Rules, content, old map[string]any) {
	refusals, err := rule.CheckDefinition(ctx, rules, rule.Definition{Object: content, Old: old, Release: c.release})
	if err != nil {
		c.doubt(nil, "the server's validation of a CRD could not be run: %v", err)
	}
	c.isRefusedDefinition = len(refusals) > 0
	for _, refusal := range refusals {
		at := parseField(text.Clip(refusal.Field, maxFieldPath), content)
		message := text.Clip(refusal.Message, maxRefusalText)
		if refusal.IsCertain {
			c.report(at, "%s", message)
		} else {
			c.doubt(at, "%s (a newer server may accept it; a dry run will show that)", message)
		}
	}
}

// withholdCostlyRules keeps the rules of a CRD in the input from running if they are costly, unless that CRD passed validation.
// The server's limit on cost takes effect only after each call, and one call can build a string of gigabytes.
func (r *run) withholdCostlyRules(documents []Document, definitions []*crd.Definition, found []findings) {
	for kind, k := range r.kinds {
		definition := r.definitions[kind.GroupKind()]
		if definition == nil || k.rules == nil || !k.rules.IsCostly {
			continue
		}
		i := slices.Index(definitions, definition)
		if !r.checksDefinition(&documents[i]) || len(found[i].problems) > 0 || found[i].isRefusedDefinition {
			k.rules, k.rulesWithheld = nil, true
		}
	}
}
