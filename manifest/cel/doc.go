// Package cel gives a [manifest.Validator] the API server's own code for CRDs.
// It runs the CEL rules (x-kubernetes-validations) on custom resources, and it
// validates each CRD itself: its structure, defaults, list keys and rules.
//
// A rule has the same meaning and the same cost limits here as in the server.
// The server's code is large, which is why this is a package of its own: a
// program links that code only if it calls [NewRules].
//
// The functions that a rule may call are those of the k8s.io/apiserver that the
// program is built with. If the server is newer than that library, and a rule
// does not compile, the CRD and its custom resources are [manifest.Unchecked].
package cel
