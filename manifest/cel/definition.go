package cel

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
)

// libraryRelease returns the release of Kubernetes whose validation code this program is built with.
func libraryRelease() uint {
	return environment.DefaultCompatibilityVersion().Minor() + 1
}

// checkDefinition validates a CRD as the API server does.
func checkDefinition(ctx context.Context, request rule.Definition) ([]rule.Refusal, error) {
	definition, err := decodeDefinition(request.Object, request.Release)
	if err != nil {
		return nil, err
	}
	var stored *apiextensions.CustomResourceDefinition
	if request.Old != nil {
		stored, err = decodeDefinition(request.Old, request.Release)
		if err != nil {
			return nil, err
		}
	}
	prepare(definition, stored)
	failures := screenRules(definition, stored, request.Release)
	failures = append(failures, validate(ctx, definition, stored)...)
	var refusals []rule.Refusal
	for _, failure := range failures {
		refusals = append(refusals, rule.Refusal{
			Field:     asInV1(failure.Field),
			Message:   messageOf(failure),
			IsCertain: isCertain(failure, request.Release),
		})
	}
	slices.SortFunc(refusals, func(a, b rule.Refusal) int {
		return strings.Compare(a.Field+a.Message, b.Field+b.Message)
	})
	return slices.Compact(refusals), nil
}

// decodeDefinition returns a CRD in the server's internal form, without the keywords that the given release ignores.
func decodeDefinition(content map[string]any, release uint) (*apiextensions.CustomResourceDefinition, error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	var external apiextensionsv1.CustomResourceDefinition
	if err := kjson.Unmarshal(data, &external); err != nil {
		return nil, err
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&external)
	var definition apiextensions.CustomResourceDefinition
	err = apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(
		&external,
		&definition,
		nil,
	)
	if err != nil {
		return nil, err
	}
	for _, root := range schemasOf(&definition) {
		walk(
			root.schema,
			root.path,
			nil,
			func(s *apiextensions.JSONSchemaProps, _ *field.Path, _ *validation.CELSchemaContext) {
				dropIgnored(s, release)
			},
		)
	}
	return &definition, nil
}

// dropIgnored removes the keywords that the library may check, but that an older server ignores.
func dropIgnored(s *apiextensions.JSONSchemaProps, release uint) {
	if !skew.ValidationRules.MayBeIn(release) {
		s.XValidations = nil
	}
	hasRange := s.Type == "integer" && s.Format == "int32" || s.Type == "number" && s.Format == "float"
	if hasRange && !skew.NumberRanges.MayBeIn(release) {
		s.Format = ""
	}
}

// validate returns what the server's own code refuses in a create or, if stored is not nil, in an update.
func validate(ctx context.Context, definition, stored *apiextensions.CustomResourceDefinition) field.ErrorList {
	failures, err := guard.Call(func() (field.ErrorList, error) {
		if stored == nil {
			return validation.ValidateCustomResourceDefinition(ctx, definition), nil
		}
		return validation.ValidateCustomResourceDefinitionUpdate(ctx, definition, stored), nil
	})
	if err != nil { // the server then drops the request; one cause is a rule in the items of what is not an array
		return field.ErrorList{
			field.Invalid(field.NewPath("spec"), "", "the server's validation code fails on this CRD: "+err.Error()),
		}
	}
	return failures
}

// prepare does to a CRD what the server does before it validates a create or, if stored is not nil, an update.
func prepare(definition, stored *apiextensions.CustomResourceDefinition) {
	definition.Namespace, definition.ManagedFields = "", nil
	definition.Status = apiextensions.CustomResourceDefinitionStatus{}
	if stored != nil {
		annotations := definition.Annotations // they say whether a group under k8s.io is approved
		stored.ManagedFields = nil
		definition.ObjectMeta, definition.Status = stored.ObjectMeta, stored.Status
		definition.Annotations = annotations
	} else {
		definition.Generation = 1
	}
	for _, v := range definition.Spec.Versions {
		if v.Storage && !apiextensions.IsStoredVersion(definition, v.Name) {
			definition.Status.StoredVersions = append(slices.Clone(definition.Status.StoredVersions), v.Name)
		}
	}
}

// internalPaths gives the place in a v1 CRD of each field that the server's internal form has elsewhere.
// That form holds once what all the versions have in common.
var internalPaths = [][2]string{
	{"spec.validation", "spec.versions[0].schema"},
	{"spec.subresources", "spec.versions[0].subresources"},
	{"spec.additionalPrinterColumns", "spec.versions[0].additionalPrinterColumns"},
	{"spec.selectableFields", "spec.versions[0].selectableFields"},
	{"spec.version", "spec.versions[0].name"},
	{"spec.conversion.webhookClientConfig", "spec.conversion.webhook.clientConfig"},
	{"spec.conversion.conversionReviewVersions", "spec.conversion.webhook.conversionReviewVersions"},
}

func asInV1(path string) string {
	if column, ok := strings.CutSuffix(path, "].JSONPath"); ok {
		path = column + "].jsonPath"
	}
	for _, moved := range internalPaths {
		rest, ok := strings.CutPrefix(path, moved[0])
		if ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return moved[1] + rest
		}
	}
	return path
}

// messageOf leaves out the value that the server would quote, which may be a whole schema.
func messageOf(failure *field.Error) string {
	if failure.Detail == "" {
		return strings.ToLower(failure.Type.String())
	}
	return firstLine(failure.Detail)
}

// firstLine drops the rest of a compiler's message, which draws an arrow under the rule.
func firstLine(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return line
}

// isCertain reports whether a server of some release must refuse what the library refuses.
//
// Later releases have added CEL functions, lowered their estimates of cost, and accepted more values
// where a field takes one of a few. What makes a schema structural, and the types of its fields, have stayed the same.
func isCertain(failure *field.Error, release uint) bool {
	if release > 0 && release <= libraryRelease() {
		return true
	}
	isExpression := strings.HasSuffix(failure.Field, "].rule") ||
		strings.HasSuffix(failure.Field, "].messageExpression")
	isTotalCost := failure.Type == field.ErrorTypeForbidden && strings.HasSuffix(failure.Field, ".openAPIV3Schema")
	isTypeError := strings.Contains(failure.Detail, "undefined field") ||
		strings.Contains(failure.Detail, "must evaluate to")
	isOfExpression := isExpression && failure.Type != field.ErrorTypeRequired && !isTypeError
	return !isOfExpression && !isTotalCost && failure.Type != field.ErrorTypeNotSupported
}
