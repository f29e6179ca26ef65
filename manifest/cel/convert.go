package cel

import (
	"cmp"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	servercel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
	"github.com/kubefluent/kubefluent/openapi"
)

// converter converts a schema to the server's structural form. It keeps the rules that compile,
// and the keywords that decide the types in those rules.
type converter struct {
	hasRules, readsOld, isCostly bool
	uncompiled                   []rule.Uncompiled
}

func (c *converter) convert(s *openapi.Schema, path []string) *structuralschema.Structural {
	if s.Target() != s { // the server publishes metadata as a reference
		return &structuralschema.Structural{Generic: structuralschema.Generic{Type: "object"}}
	}
	node := &structuralschema.Structural{
		Generic: structuralschema.Generic{Type: s.Type, Nullable: s.Nullable},
		Extensions: structuralschema.Extensions{
			XPreserveUnknownFields: s.PreserveUnknownFields,
			XEmbeddedResource:      s.EmbeddedResource,
			XIntOrString:           s.IntOrString,
			XListType:              nilIfEmpty(s.ListType),
			XListMapKeys:           s.ListMapKeys,
			XMapType:               nilIfEmpty(s.MapType),
		},
		ValueValidation: &structuralschema.ValueValidation{
			Format:        s.Format,
			Required:      s.Required,
			MaxLength:     s.MaxLength,
			MaxItems:      s.MaxItems,
			MaxProperties: s.MaxProperties,
		},
	}
	if s.Items != nil {
		node.Items = c.convert(s.Items, append(path, "items"))
	}
	if values := s.AdditionalProperties; values != nil {
		node.AdditionalProperties = &structuralschema.StructuralOrBool{Bool: true}
		if values.Type != "" || values.IntOrString ||
			values.PreserveUnknownFields { // otherwise the CRD says only true or false
			node.AdditionalProperties.Structural = c.convert(values, append(path, "additionalProperties"))
		}
	}
	if len(s.Properties) > 0 {
		node.Properties = make(map[string]structuralschema.Structural, len(s.Properties))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		node.Properties[name] = *c.convert(s.Properties[name], append(path, "properties", name))
	}
	if len(s.Validations) > 0 {
		c.hasRules = true
		c.addRules(node, s.Validations, path)
	}
	return node
}

func (c *converter) addRules(node *structuralschema.Structural, rules []openapi.ValidationRule, path []string) {
	candidate := *node
	for _, r := range rules { // leave out the reason, because the server drops the message if the reason is "duplicate"
		candidate.XValidations = append(candidate.XValidations, apiextensionsv1.ValidationRule{
			Rule:              r.Rule,
			Message:           r.Message,
			MessageExpression: r.MessageExpression,
			FieldPath:         r.FieldPath,
			OptionalOldSelf:   &r.OptionalOldSelf,
		})
	}
	results, err := guard.Call(func() ([]servercel.CompilationResult, error) {
		selfType := model.SchemaDeclType(node, len(path) == 0 || node.XEmbeddedResource)
		return servercel.Compile(
			&candidate,
			selfType,
			celconfig.PerCallLimit,
			environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()),
			servercel.StoredExpressionsEnvLoader(),
		)
	})
	for i, r := range candidate.XValidations {
		failure := err
		if err == nil {
			if results[i].Program != nil {
				node.XValidations = append(node.XValidations, r)
				c.readsOld = c.readsOld || results[i].UsesOldSelf
				cost := max(results[i].MaxCost, results[i].MessageExpressionMaxCost)
				c.isCostly = c.isCostly || cost > validation.StaticEstimatedCostLimit
			}
			if fault := cmp.Or(results[i].Error, results[i].MessageExpressionError); fault != nil {
				failure = fault
			}
		}
		if failure != nil {
			reason := firstLine(failure.Error())
			c.uncompiled = append(c.uncompiled,
				rule.Uncompiled{Path: slices.Clone(path), Index: i, Text: r.Rule, Reason: reason})
		}
	}
}

func nilIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
