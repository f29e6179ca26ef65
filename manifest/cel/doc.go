// Package cel runs the CEL rules of CRDs (x-kubernetes-validations) for a [manifest.Validator].
//
// It uses the API server's own code and cost limits, so a rule means here what
// it means there. That code is large, which is why it is a package of its own:
// a program links it only if it calls [NewRules].
//
// The functions that a rule may call are those of the k8s.io/apiserver that
// the program is built with. If a rule does not compile with them, its CRD and
// its custom resources are [manifest.Unchecked], never [manifest.Valid].
package cel
