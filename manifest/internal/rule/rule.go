// Package rule is what package manifest asks of package cel, so that it need not link it.
package rule

import (
	"context"

	"github.com/kubefluent/kubefluent/openapi"
)

// Compiler compiles the rules of a custom resource. It is safe for concurrent use.
//
// Its method is not exported, because users hold a Compiler, and must not come to depend on this package's types.
type Compiler interface {
	compile(schema *openapi.Schema) *Program
}

type compiler struct {
	run func(*openapi.Schema) *Program
}

func (c *compiler) compile(schema *openapi.Schema) *Program { return c.run(schema) }

// NewCompiler returns the Compiler that calls compile.
func NewCompiler(compile func(*openapi.Schema) *Program) Compiler {
	return &compiler{compile}
}

// Compile returns nil if the schema has no rules.
func Compile(c Compiler, schema *openapi.Schema) *Program {
	return c.compile(schema)
}

// Program is the rules of one schema.
type Program struct {
	// Uncompiled lists the rules that Run leaves out.
	Uncompiled []Uncompiled
	// ReadsOld reports whether any rule mentions oldSelf.
	ReadsOld bool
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
