// Package generate writes Go types, and a tree that the compiler checks, for the APIs of a cluster or for some CRDs.
//
//	k := kube.New(c) // generated
//	certificate, err := k.CertManager().V1().Certificates("shop").Get(ctx, "web")
//
// [FromCluster] and [FromCRDs] make an [Output] in memory. [Output.Write] writes it to a folder, and [Output.Compare]
// reports whether a folder is up to date. Most users run `kubefluent generate`, which does the same.
//
// # What is generated
//
// The package in the output folder holds the tree. The method for a resource returns a [fluent.Resource], and the
// method for any other path returns a [fluent.Node]. So the verbs and the errors are those of package fluent.
//
// Each subfolder GROUP/VERSION holds the kinds that k8s.io/api lacks. Those packages import only apimachinery and the
// standard library, and their kinds work with controller-runtime. A field that is nil is not sent. If you decode an
// object from a server and encode it again, its values do not change.
//
// The types have kubebuilder's markers. So an operator can embed a type in its own CRD, and controller-gen gives the
// embedded type the rules of the original CRD.
//
// # Damage
//
// If the schema of a field is broken, the field holds any JSON, and a warning says
// so. If a group is unavailable, its code stays as it was last written.
package generate
