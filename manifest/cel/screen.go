package cel

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	servercel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kubefluent/kubefluent/internal/guard"
)

// screenRules compiles a CRD's new rules before the server's validation code sees them, for two reasons.
// That code takes no release, so it would accept a function that an older server lacks. And it runs the rules
// on the defaults before it estimates their cost, so one rule could use all the memory.
//
// Each rule that fails here is replaced by one that always holds.
func screenRules(definition, stored *apiextensions.CustomResourceDefinition, release uint) field.ErrorList {
	// So that it can be rolled back, a server lets a new rule use only the libraries of the release before it.
	s := screen{libraries: version.MajorMinor(1, cmp.Or(release, libraryRelease())-1), known: expressionsOf(stored)}
	for _, root := range schemasOf(definition) {
		if isStructural(root.schema) { // the server neither compiles nor runs the rules of any other schema
			walk(root.schema, root.path, validation.RootCELContext(root.schema), s.check)
		}
	}
	for _, refused := range s.refused { // replace them after the walk, because a schema's types are derived from its parent
		*refused = apiextensions.ValidationRule{Rule: "true"}
	}
	return s.failures
}

func isStructural(schema *apiextensions.JSONSchemaProps) bool {
	structural, err := structuralschema.NewStructural(schema)
	return err == nil && len(structuralschema.ValidateStructural(nil, structural)) == 0
}

type screen struct {
	libraries *version.Version
	// known holds the expressions of the stored CRD, which an update may keep.
	known map[string]bool

	failures field.ErrorList
	refused  []*apiextensions.ValidationRule
}

func (s *screen) check(schema *apiextensions.JSONSchemaProps, path *field.Path, scope *validation.CELSchemaContext) {
	if len(schema.XValidations) == 0 {
		return
	}
	results, err := guard.Call(func() ([]servercel.CompilationResult, error) {
		info, err := scope.TypeInfo()
		if err != nil {
			return nil, err
		}
		libraries, loader := environment.MustBaseEnvSet(s.libraries), servercel.NewExpressionsEnvLoader()
		return servercel.Compile(info.Schema, info.DeclType, celconfig.PerCallLimit, libraries, loader)
	})
	if err != nil { // the schema itself is wrong, and the server's validation says how
		return
	}
	for i, result := range results {
		r, at := &schema.XValidations[i], path.Child("x-kubernetes-validations").Index(i)
		var failure *field.Error
		switch isNewRule, isNewMessage := !s.known[r.Rule], !s.known[r.MessageExpression]; {
		case isNewRule && result.Error != nil:
			failure = s.uncompiled(at.Child("rule"), result.Error)
		case isNewRule && result.MaxCost > validation.StaticEstimatedCostLimit:
			failure = field.Forbidden(at.Child("rule"), tooCostly)
		case isNewMessage && result.MessageExpressionError != nil:
			failure = s.uncompiled(at.Child("messageExpression"), result.MessageExpressionError)
		case isNewMessage && result.MessageExpressionMaxCost > validation.StaticEstimatedCostLimit:
			failure = field.Forbidden(at.Child("messageExpression"), tooCostly)
		default:
			continue
		}
		s.failures, s.refused = append(s.failures, failure), append(s.refused, r)
	}
}

const tooCostly = "its estimated cost exceeds the server's budget: simplify it, " +
	"or add maxItems, maxProperties and maxLength to the lists, maps and strings that it reads"

func (s *screen) uncompiled(at *field.Path, err error) *field.Error {
	known := min(s.libraries.Minor(), libraryRelease())
	return field.Invalid(
		at,
		"",
		fmt.Sprintf("%s (with the CEL libraries of Kubernetes 1.%d)", firstLine(err.Error()), known),
	)
}

func expressionsOf(definition *apiextensions.CustomResourceDefinition) map[string]bool {
	expressions := map[string]bool{}
	if definition == nil {
		return expressions
	}
	for _, root := range schemasOf(definition) {
		validation.SchemaHas(root.schema, func(s *apiextensions.JSONSchemaProps) bool {
			for _, r := range s.XValidations {
				expressions[r.Rule], expressions[r.MessageExpression] = true, true
			}
			return false
		})
	}
	return expressions
}

// rootSchema is the schema of one version of a CRD, or of all.
type rootSchema struct {
	schema *apiextensions.JSONSchemaProps
	path   *field.Path
}

func schemasOf(definition *apiextensions.CustomResourceDefinition) (roots []rootSchema) {
	add := func(v *apiextensions.CustomResourceValidation, path *field.Path) {
		if v != nil {
			roots = append(roots, rootSchema{v.OpenAPIV3Schema, path.Child("openAPIV3Schema")})
		}
	}
	add(definition.Spec.Validation, field.NewPath("spec", "validation"))
	for i, v := range definition.Spec.Versions {
		add(v.Schema, field.NewPath("spec", "versions").Index(i).Child("schema"))
	}
	return slices.DeleteFunc(roots, func(root rootSchema) bool { return root.schema == nil })
}

// walk visits a schema and the schemas of its fields, items and values. The function visit may change them.
// The scope may be nil.
func walk(
	s *apiextensions.JSONSchemaProps,
	path *field.Path,
	scope *validation.CELSchemaContext,
	visit func(*apiextensions.JSONSchemaProps, *field.Path, *validation.CELSchemaContext),
) {
	visit(s, path, scope)
	for name, property := range s.Properties {
		walk(&property, path.Child("properties").Key(name), scope.ChildPropertyContext(&property, name), visit)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		walk(s.Items.Schema, path.Child("items"), scope.ChildItemsContext(s.Items.Schema), visit)
	}
	if values := s.AdditionalProperties; values != nil && values.Schema != nil {
		walk(
			values.Schema,
			path.Child("additionalProperties"),
			scope.ChildAdditionalPropertiesContext(values.Schema),
			visit,
		)
	}
}
