package cause

import (
	"regexp"
	"strings"
)

// PolicyFault is why an admission policy stopped a request.
type PolicyFault int

// The reasons.
const (
	// Refused means that the policy works, and does not allow the request.
	Refused PolicyFault = iota
	// ParamKindMissing means that the server does not know the policy's paramKind.
	ParamKindMissing
	// ParamMissing means that the binding's paramRef finds nothing.
	ParamMissing
	// Misconfigured is any other fault that does not depend on the object, such as an expression that does not compile.
	Misconfigured
	// Erred means that an expression or a mutation failed on the object.
	Erred
)

// PolicyDenial is the message with which an admission policy stopped a request.
type PolicyDenial struct {
	// Binding is "" if the fault is in the policy alone.
	Policy, Binding string
	IsMutating      bool
	Fault           PolicyFault

	// Expression is the one that erred, if the server quotes it.
	Expression string
	// LacksValue is set if the error is that a field, a key or an item is absent. MissingKey names it, if the server does.
	LacksValue bool
	MissingKey string
	// IsMistake is set if the error is one that a valid value hardly ever causes, such as a mismatch of types.
	IsMistake bool
}

var (
	policyDenial = regexp.MustCompile(
		`(?s)(ValidatingAdmissionPolicy|policy) ['"]([^'"]+)['"](?: with binding '([^']+)')? denied request: (.*)`,
	)
	expressionError = regexp.MustCompile(`(?s)^\[?expression '(.*?)' resulted in error: `)
	mistake         = regexp.MustCompile(`no such overload|(division|modulus) by zero|not declared in schema`)
	absentValue     = regexp.MustCompile(`no such key: (\w*)|index out of (?:bounds|range)|missing (?:path|key|value)`)
)

// Policy reads the denial in a message. It is false if no admission policy stopped the request.
func Policy(message string) (PolicyDenial, bool) {
	match := policyDenial.FindStringSubmatch(message)
	if match == nil || admission.MatchString(message) { // a webhook may use the same words
		return PolicyDenial{}, false
	}
	denial, reason := PolicyDenial{Policy: match[2], Binding: match[3], IsMutating: match[1] == "policy"}, match[4]
	isOfConfiguration := strings.HasPrefix(reason, "failed to configure ")
	quoted := expressionError.FindStringSubmatch(reason)
	switch {
	case isOfConfiguration && strings.Contains(reason, "resource referenced by paramKind"):
		denial.Fault = ParamKindMissing
	case isOfConfiguration && strings.Contains(reason, "no params found"):
		denial.Fault = ParamMissing
	case isOfConfiguration, strings.HasPrefix(reason, "compilation error"):
		denial.Fault = Misconfigured
	case quoted != nil:
		denial.Fault, denial.Expression, reason = Erred, quoted[1], reason[len(quoted[0]):]
	case denial.IsMutating, strings.HasPrefix(reason, "validation failed due to running out of cost budget"):
		denial.Fault = Erred // a mutating policy has no other way to stop a request
	}
	if absent := absentValue.FindStringSubmatch(reason); absent != nil && denial.Fault == Erred {
		denial.LacksValue, denial.MissingKey = true, absent[1]
	}
	denial.IsMistake = denial.Fault == Erred && mistake.MatchString(reason)
	return denial, true
}
