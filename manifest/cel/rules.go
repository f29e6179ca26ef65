package cel

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	servercel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/kubefluent/kubefluent/internal/guard"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/manifest/internal/rule"
	"github.com/kubefluent/kubefluent/openapi"
)

// NewRules returns the value for [manifest.Validator.Rules]. It is safe for concurrent use.
// It keeps each schema that it has compiled and each verdict on a CRD, so reuse it for the same CRDs.
// It also lets package apply evaluate the annotation kubefluent/ready.
func NewRules() manifest.Rules {
	c := new(cache)
	return withExpressions(rule.NewCompiler(rule.Engine{Compile: c.compile, CheckDefinition: c.checkDefinition}))
}

type cache struct {
	programs sync.Map // a schema's hash → func() *rule.Program
	refusals sync.Map // a rule.Definition's hash → []rule.Refusal
}

func hashOf[T any](value T) (string, error) {
	hash := sha256.New()
	err := json.NewEncoder(hash).Encode(value)
	return string(hash.Sum(nil)), err
}

func (c *cache) compile(schema *openapi.Schema) *rule.Program {
	key, err := hashOf(schema)
	if err != nil {
		return compile(schema)
	}
	cached, _ := c.programs.LoadOrStore(key, sync.OnceValue(func() *rule.Program { return compile(schema) }))
	return cached.(func() *rule.Program)()
}

func (c *cache) checkDefinition(ctx context.Context, definition rule.Definition) ([]rule.Refusal, error) {
	key, err := hashOf(definition)
	if err != nil {
		return nil, err
	}
	if cached, ok := c.refusals.Load(key); ok {
		return cached.([]rule.Refusal), nil
	}
	refusals, err := guard.Call(func() ([]rule.Refusal, error) { return checkDefinition(ctx, definition) })
	if err == nil && ctx.Err() == nil { // do not cache an interrupted rule, which looks like a refusal
		c.refusals.Store(key, refusals)
	}
	return refusals, err
}

func compile(schema *openapi.Schema) *rule.Program {
	var c converter
	root := c.convert(schema, nil)
	if !c.hasRules {
		return nil
	}
	// The server's validator does not say which rules fail to compile, so the converter has compiled them already.
	// The validator compiles the remaining rules again, on first use.
	validator := sync.OnceValue(func() *servercel.Validator {
		return servercel.NewValidator(root, true, celconfig.PerCallLimit)
	})
	return &rule.Program{
		Uncompiled: c.uncompiled,
		ReadsOld:   c.readsOld,
		IsCostly:   c.isCostly,
		Run: func(ctx context.Context, request rule.Request) ([]rule.Violation, error) {
			return guard.Call(func() ([]rule.Violation, error) { return run(ctx, validator(), root, request) })
		},
	}
}

func run(
	ctx context.Context,
	validator *servercel.Validator,
	root *structuralschema.Structural,
	request rule.Request,
) (violations []rule.Violation, err error) {
	// The server passes embedded metadata through its Go type, which drops what is empty.
	for _, object := range []map[string]any{request.Object, request.Old} {
		if failure := objectmeta.Coerce(nil, object, root, false, true); failure != nil {
			return nil, failure
		}
	}
	var old any
	var options []servercel.Option
	if request.Old != nil {
		old = request.Old
		if request.Ratchets {
			options = append(options, servercel.WithRatcheting(
				common.NewCorrelatedObject(request.Object, old, &model.Structural{Structural: root}),
			))
		}
	}
	failures, _ := validator.Validate(ctx, nil, root, request.Object, old, celconfig.RuntimeCELCostBudget, options...)
	slices.SortStableFunc(failures, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	for _, failure := range failures {
		switch {
		case failure.Type == field.ErrorTypeInternal:
			err = errors.New(failure.Detail)
		case failure.Field == (*field.Path)(nil).String():
			violations = append(violations, rule.Violation{Message: failure.Detail})
		default:
			violations = append(violations, rule.Violation{Field: failure.Field, Message: failure.Detail})
		}
	}
	return violations, err
}
