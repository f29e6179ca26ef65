package cause_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/internal/cause"
)

func TestAPolicysRefusalIsToldFromItsFailure(t *testing.T) {
	const bound = `pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: `
	for message, want := range map[string]cause.PolicyFault{
		bound + "failed expression: object.a == 1":                                                                    cause.Refused,
		bound + "ask the team: no params found, no such key: a":                                                       cause.Refused,
		bound + "expression 'object.a == 1' resulted in error: no such key: a":                                        cause.Erred,
		bound + "failed to configure binding: no params found for policy binding":                                     cause.ParamMissing,
		bound + "failed to configure binding: paramRef.namespace must not be provided":                                cause.Misconfigured,
		`policy "p" denied request: failed to configure policy: failed to find resource referenced by paramKind: 'a'`: cause.ParamKindMissing,
		`policy 'p' with binding 'b' denied request: error applying patch`:                                            cause.Erred,
	} {
		denial, ok := cause.Policy(message)
		assert.True(t, ok, message)
		assert.Equal(t, "p", denial.Policy, message)
		assert.Equal(t, want, denial.Fault, message)
		assert.Equal(t, denial.Expression != "", denial.MissingKey == "a", message)
	}
	_, ok := cause.Policy(`admission webhook "w" denied the request: policy 'p' denied request: no`)
	assert.False(t, ok)
}
