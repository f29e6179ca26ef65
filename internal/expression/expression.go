// Package expression is what package apply asks of package cel, so that it need not link it.
package expression

import "context"

// Condition evaluates an expression, in which "self" is an object.
type Condition func(ctx context.Context, self map[string]any) (bool, error)

// Engine compiles expressions. A value that users hold embeds it, which exports nothing.
type Engine struct {
	compile func(source string) (Condition, error)
}

// NewEngine returns the value to embed.
func NewEngine(compile func(source string) (Condition, error)) Engine {
	return Engine{compile}
}

func (e Engine) engine() Engine { return e }

// EngineOf returns the engine that a value embeds, and reports whether it embeds one.
func EngineOf(holder any) (Engine, bool) {
	embeds, hasOne := holder.(interface{ engine() Engine })
	if !hasOne {
		return Engine{}, false
	}
	return embeds.engine(), true
}

// Compile returns the condition that a text stands for.
func Compile(e Engine, source string) (Condition, error) {
	return e.compile(source)
}
