// Package rule is the interface between package manifest and package cel, so that manifest need not link CEL.
package rule

import (
	"context"

	"github.com/kubefluent/kubefluent/openapi"
)

// Compiler compiles the rules of a custom resource, and validates a CRD itself. It is safe for concurrent use.
//
// Its method is not exported, because users hold a Compiler, and must not come to depend on this package's types.
type Compiler interface {
	engine() *Engine
}

// Engine holds the functions of package cel.
type Engine struct {
	Compile         func(*openapi.Schema) *Program
	CheckDefinition func(context.Context, Definition) ([]Refusal, error)
}

type compiler struct{ functions Engine }

func (c *compiler) engine() *Engine { return &c.functions }

// NewCompiler returns the Compiler that calls an engine.
func NewCompiler(engine Engine) Compiler {
	return &compiler{engine}
}

// CheckDefinition returns the reasons for which the server would refuse a CRD.
func CheckDefinition(ctx context.Context, c Compiler, definition Definition) ([]Refusal, error) {
	return c.engine().CheckDefinition(ctx, definition)
}

// Definition is the create or the update of a CRD at apiextensions.k8s.io/v1.
type Definition struct {
	Object map[string]any
	// Old is nil in a create.
	Old map[string]any
	// Release is the server's minor release, or 0 if that is unknown.
	Release uint
}

// Refusal is one reason to refuse a CRD.
type Refusal struct {
	// Field is a path as in a [Violation].
	Field   string
	Message string
	// IsCertain is false if the server may be newer than the validation code, and may have lifted the refusal.
	IsCertain bool
}

// Compile compiles the rules of a schema. It returns nil if the schema has no rules.
func Compile(c Compiler, schema *openapi.Schema) *Program {
	return c.engine().Compile(schema)
}

// Program is the rules of one schema.
type Program struct {
	// Uncompiled lists the rules that Run leaves out.
	Uncompiled []Uncompiled
	// ReadsOld reports whether any rule mentions oldSelf.
	ReadsOld bool
	// IsCostly reports whether the estimated cost of a rule is more than a server accepts.
	IsCostly bool
	// Run returns an error if it could not run all the rules.
	Run func(context.Context, Request) ([]Violation, error)
}

// Uncompiled is a rule that does not compile.
type Uncompiled struct {
	// Path leads from the root schema to the one with the rule: "properties", "spec", "items".
	Path   []string
	Index  int
	Text   string
	Reason string
}

// Request is a create or an update. The objects have their defaults, and only the types of decoded JSON. Run may change them.
type Request struct {
	Object map[string]any
	// Old is nil in a create.
	Old map[string]any
	// Ratchets lets a value break a rule if the update does not change it.
	Ratchets bool
}

// Violation is a rule that an object breaks.
type Violation struct {
	// Field is a path as the server writes it, such as spec.prices[eur]; or "" for the root.
	Field   string
	Message string
}
