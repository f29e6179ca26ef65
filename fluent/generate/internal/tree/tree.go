// Package tree writes the typed tree: the package whose methods lead from a client to each resource and path.
//
// Each group has one file, which needs no other group's. So the file of a group that is unavailable can stay as it is.
package tree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

const (
	fluentPath = "github.com/kubefluent/kubefluent/fluent"
	rootNode   = "c.client"
)

// Group is an API group.
type Group struct {
	Name string
	// File is the name of the group's file. A group with no versions gets no file, but its method's name stays
	// reserved.
	File     string
	Versions []Version
	// Notes go below the file's header.
	Notes []string
}

// Version is one version of a group.
type Version struct {
	Name      string
	Resources []discovery.Resource
	// Operations are those that its document has, whether or not they belong to a resource.
	Operations []*openapi.Operation
	// Package is the import path of its generated types, or "" if there are none.
	Package string
	// TypeOf returns the Go type of a kind, or the zero Type if there is none.
	TypeOf func(schema.GroupVersionKind) Type
}

// Type is a Go type in another package.
type Type struct {
	Package, Name string
}

// Files returns the files of the package. The operations are those outside of any group.
func Files(packageName string, groups []Group, operations []*openapi.Operation) []*gocode.File {
	root := gocode.NewFile("tree.go", packageName)
	root.DescribePackage(
		"Package " + packageName + ` is a typed tree of a Kubernetes API: a method for each group, version, resource and path.

It is resolved at each call. If the cluster lacks something, the error says why.`,
	)
	root.Import("fluent", fluentPath)
	root.Import("runtime", "k8s.io/apimachinery/pkg/runtime")
	root.Printf("%s", rootCode)

	types, methods := gocode.NewScope("Client", "New", "AddToScheme"), gocode.NewScope()
	files := []*gocode.File{root}
	for i, name := range groupNames(groups) {
		if name = methods.Claim(name); len(groups[i].Versions) > 0 {
			w := &writer{
				File:    gocode.NewFile(groups[i].File, packageName),
				types:   types,
				aliases: map[string]string{},
				imports: gocode.NewScope(),
			}
			w.writeGroup(name, groups[i])
			files = append(files, w.File)
		}
	}
	w := &writer{File: root, types: types}
	w.writeBranches(
		receiver{name: "c", goType: "Client", methods: methods, node: rootNode},
		"",
		newBranch(operations, 0),
	)
	return files
}

const rootCode = `
// Client is the root of the tree.
type Client struct{ client *fluent.Client }

// New returns the tree of a client. It makes no request.
func New(client *fluent.Client) Client {
	return Client{client}
}

var schemeBuilder runtime.SchemeBuilder

// AddToScheme registers every generated kind. Those of k8s.io/api are not among them.
func AddToScheme(scheme *runtime.Scheme) error {
	return schemeBuilder.AddToScheme(scheme)
}`

// groupNames names each group by its first label: cert-manager.io is CertManager.
// Of those that would share a name, all but a built-in one take more labels until they differ.
func groupNames(groups []Group) []string {
	names := make([]string, len(groups))
	labels := func(i int) []string { return strings.Split(cmp.Or(groups[i].Name, "core"), ".") }
	for i := range groups {
		names[i] = gocode.Exported(labels(i)[0])
	}
	for count, grown := 2, true; grown; count++ {
		users := map[string]int{}
		for _, name := range names {
			users[name]++
		}
		grown = false
		for i, group := range groups {
			if users[names[i]] > 1 && !skew.IsBuiltIn(group.Name) && count <= len(labels(i)) {
				names[i], grown = gocode.Exported(strings.Join(labels(i)[:count], ".")), true
			}
		}
	}
	return names
}

// writer writes one file of the tree.
type writer struct {
	*gocode.File
	types   gocode.Scope
	imports gocode.Scope
	aliases map[string]string // by import path
}

// receiver is a type that methods are being added to.
type receiver struct {
	name, goType string
	methods      gocode.Scope
	// node is an expression for its place in the untyped tree.
	node string
}

func (w *writer) writeGroup(name string, group Group) {
	w.Notes = group.Notes
	w.Import("fluent", fluentPath)
	groupType, title := w.types.Claim(name+"Group"), "the group "+group.Name
	if group.Name == "" {
		title = "the core group"
	}
	w.Comment(fmt.Sprintf("%s is %s.", name, title))
	w.Printf("func (c Client) %s() %s {\nreturn %[2]s(c)\n}", name, groupType)
	w.Comment(fmt.Sprintf("%s holds the versions of %s.", groupType, title))
	w.Printf("type %s struct{ client *fluent.Client }", groupType)

	methods := gocode.NewScope()
	var registrations []string
	for _, v := range group.Versions {
		gv := schema.GroupVersion{Group: group.Name, Version: v.Name}
		method := methods.Claim(gocode.Exported(v.Name))
		r := receiver{
			name:    "v",
			goType:  w.types.Claim(name + method),
			methods: gocode.NewScope(),
			node:    fmt.Sprintf("v.client.Apis(%q, %q)", gv.Group, gv.Version),
		}
		w.Comment(fmt.Sprintf("%s is %s.", method, gv))
		w.Printf("func (g %s) %s() %s {\nreturn %[3]s(g)\n}", groupType, method, r.goType)
		w.Comment(fmt.Sprintf("%s holds the resources and paths of %s.", r.goType, gv))
		w.Printf("type %s struct{ client *fluent.Client }", r.goType)
		if v.Package != "" {
			registrations = append(registrations, w.alias(v.Package)+".AddToScheme")
		}
		w.writeResources(r, v)
		w.writeBranches(
			r,
			r.goType,
			newBranch(slices.DeleteFunc(slices.Clone(v.Operations), belongsTo(v.Resources)), rootLength(gv)),
		)
	}
	if len(registrations) > 0 {
		w.Printf("\nfunc init() {\nschemeBuilder.Register(%s)\n}", strings.Join(registrations, ", "))
	}
}

// rootLength is the number of segments in /api/v1 or /apis/GROUP/VERSION.
func rootLength(gv schema.GroupVersion) int {
	if gv.Group == "" {
		return 2
	}
	return 3
}

// alias imports a package whose path ends in GROUP/VERSION, under a name such as appsv1.
func (w *writer) alias(importPath string) string {
	if w.aliases[importPath] == "" {
		elements := strings.Split(importPath, "/")
		group, _, _ := strings.Cut(elements[len(elements)-2], ".")
		name := gocode.PackageName(group + elements[len(elements)-1])
		if !strings.ContainsAny(name, "0123456789") { // so that it hides no other name
			name += "types"
		}
		w.aliases[importPath] = w.Import(w.imports.Claim(name), importPath)
	}
	return w.aliases[importPath]
}
