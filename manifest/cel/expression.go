package cel

import (
	"context"
	"fmt"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/kubefluent/kubefluent/internal/expression"
	"github.com/kubefluent/kubefluent/manifest"
)

// withExpressions lets package apply evaluate the expression that says when an object is ready.
func withExpressions(rules manifest.Rules) manifest.Rules {
	return &struct {
		manifest.Rules
		expression.Engine
	}{rules, expression.NewEngine(compileExpression)}
}

var expressionEnvironment = sync.OnceValues(func() (*celgo.Env, error) {
	return celgo.NewEnv(
		celgo.Variable("self", celgo.DynType),
		celgo.OptionalTypes(),
		celgo.CrossTypeNumericComparisons(true),
		ext.Strings(),
	)
})

func compileExpression(source string) (expression.Condition, error) {
	environment, err := expressionEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := environment.Compile(source)
	if issues.Err() != nil {
		reason, _, _ := strings.Cut(issues.Err().Error(), "\n") // the rest draws an arrow under the expression
		return nil, fmt.Errorf("it does not compile: %s", strings.TrimPrefix(reason, "ERROR: <input>:"))
	}
	if result := checked.OutputType(); !result.IsAssignableType(celgo.BoolType) {
		return nil, fmt.Errorf("it must give true or false, not a value of the type %s", result)
	}
	limit := celgo.CostLimit(celconfig.PerCallLimit)
	interruptible := celgo.InterruptCheckFrequency(celconfig.CheckFrequency)
	program, err := environment.Program(checked, limit, interruptible)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, self map[string]any) (bool, error) {
		result, _, err := program.ContextEval(ctx, map[string]any{"self": self})
		if err != nil {
			return false, err
		}
		holds, isBool := result.Value().(bool)
		if !isBool {
			return false, fmt.Errorf("it gives a value of the type %s", result.Type().TypeName())
		}
		return holds, nil
	}, nil
}
