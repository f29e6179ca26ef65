// Package generate writes Go types, and a tree that the compiler checks, for the APIs of a cluster or for some CRDs.
//
//	k := kube.New(c) // generated
//	certificate, err := k.CertManager().V1().Certificates("shop").Get(ctx, "web")
//
// [FromCluster] and [FromCRDs] make an [Output] in memory. [Output.Write] puts it
// in a folder, and [Output.Compare] tells whether a folder is up to date.
// `kubefluent generate` does the same, and is the usual way in.
//
// # What is generated
//
// The folder itself holds the tree. A resource's method returns a [fluent.Resource],
// and any other path's a [fluent.Node], so the verbs and errors are package fluent's.
//
// GROUP/VERSION below it holds the kinds that k8s.io/api lacks. Those packages
// import only apimachinery, and their kinds work with controller-runtime.
// Every field can be nil, and is then not sent. An object that a server returns
// is encoded again as it came.
//
// The types carry kubebuilder's markers. So an operator can embed one in its own
// CRD, and controller-gen gives it the rules of the original.
//
// # Damage
//
// If the schema of a field is broken, the field holds any JSON, and a warning says
// so. If a group is unavailable, its code stays as it was last written.
package generate
