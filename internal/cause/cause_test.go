package cause_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/internal/cause"
)

func TestAFailedCallIsToldFromADenial(t *testing.T) {
	for message, want := range map[string][2]string{
		`Internal error occurred: failed calling webhook "a.example.com": failed to call webhook: EOF`:      {"a.example.com", ""},
		`Internal error occurred: failed calling admission webhook "a.example.com": Post https://a: EOF`:    {"a.example.com", ""},
		`admission webhook "a.example.com" denied the request: no`:                                          {"", "a.example.com"},
		`admission webhook "a.example.com" denied the request: failed calling webhook "b.example.com": EOF`: {"", "a.example.com"},
		`admission webhook "a.example.com" does not support dry run`:                                        {},
	} {
		assert.Equal(t, want, [2]string{cause.Admission(message), cause.Denial(message)}, message)
	}
}
