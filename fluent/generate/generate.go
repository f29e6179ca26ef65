package generate

import (
	"cmp"
	"context"
	"fmt"
	"go/token"
	"maps"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/tree"
	"github.com/kubefluent/kubefluent/fluent/generate/internal/types"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/openapi"
)

// Options says what to generate.
type Options struct {
	// Package is the import path of the output folder, such as "example.com/shop/kube".
	Package string
	// Groups says what to generate, each as GROUP, GROUP/VERSION or GROUP/VERSION/Kind. The core group is "core".
	// If it is empty, everything is generated.
	Groups []string

	_ struct{}
}

var (
	importPath   = regexp.MustCompile(`^\w([\w.~+-]*[\w~+-])?(/[\w.~+-]*[\w~+-])*$`)
	majorVersion = regexp.MustCompile(`^v([2-9]|[1-9]\d+)$`)
)

// Validate checks the form of Package, so that a mistake is found before anything is loaded.
func (o Options) Validate() error {
	if !importPath.MatchString(o.Package) {
		return fmt.Errorf(
			"the package must be the import path of the output folder, such as example.com/shop/kube, not %q",
			o.Package,
		)
	}
	return nil
}

func (o Options) packageName() string {
	parent, name := path.Split(o.Package)
	if majorVersion.MatchString(name) && parent != "" {
		name = path.Base(parent)
	}
	if token.IsIdentifier(name) && name != "main" && !strings.HasSuffix(name, "_test") && name != "_" {
		return name
	}
	return gocode.PackageName(name)
}

// Output is generated code.
type Output struct {
	// Files holds each file's content, by its path within the output folder, with slashes.
	Files map[string][]byte
	// Warnings say what was broken or unavailable, and what was done about it.
	Warnings diag.Warnings

	// gaps holds, by a group's folder, a note for each version that could not be read in full. The notes are also
	// written into that group's file of the tree.
	gaps map[string][]string
	// incomplete is set if a part of the input could not be read. No generated file is then known to be stale.
	incomplete bool
}

// api is what is known of one group-version.
type api struct {
	gv        schema.GroupVersion
	resources []discovery.Resource
	// kinds are those to generate. The others have a type in k8s.io/api, or none.
	kinds []types.Kind
	// unlisted are the kinds that a document has a schema for, with or without a resource.
	unlisted   []string
	operations []*openapi.Operation
	warnings   diag.Warnings
	// unavailable is set if discovery failed for this group-version. unsure is set if any request about it failed.
	unavailable, unsure bool
	// onlyResources is set if the options name single kinds, so that the tree gets no other path of the group-version.
	onlyResources bool
}

// render writes the code for some group-versions, and for the operations that belong to none.
func render(ctx context.Context, o Options, apis []*api, operations []*openapi.Operation) (*Output, error) {
	byGroup := map[string][]*api{}
	for _, a := range apis {
		byGroup[a.gv.Group] = append(byGroup[a.gv.Group], a)
	}
	output, folders := &Output{Files: map[string][]byte{}, gaps: map[string][]string{}}, gocode.NewScope()
	var groups []tree.Group
	var writers []types.Writer
	for _, name := range slices.Sorted(maps.Keys(byGroup)) {
		folder, packages := folders.Claim(gocode.FileName(cmp.Or(name, coreGroup))), gocode.NewScope()
		group := tree.Group{Name: name, File: treeFile(folder)}
		for _, a := range slices.SortedFunc(slices.Values(byGroup[name]), func(a, b *api) int { return gocode.PlainFirst(a.gv.Version, b.gv.Version) }) {
			packageName := packages.Claim(gocode.PackageName(a.gv.Version))
			if a.unsure {
				group.Notes = append(group.Notes, "// The version "+packageName+" could not be read in full.")
				output.gaps[folder] = group.Notes
			}
			if !a.unavailable {
				version, own := a.layOut(o, folder, packageName)
				group.Versions, writers = append(group.Versions, version), append(writers, own...)
			}
		}
		groups = append(groups, group)
	}
	for _, f := range tree.Files(o.packageName(), groups, operations) {
		writers = append(writers, func() (string, []byte, error) {
			content, err := f.Format()
			return f.Name, content, err
		})
	}
	if err := output.fill(ctx, writers); err != nil {
		return nil, err
	}
	return output, nil
}

func treeFile(folder string) string {
	return folder + "_tree.go"
}

// layOut returns a group-version's part of the tree, and the writers of its types.
func (a *api) layOut(o Options, folder, packageName string) (tree.Version, []types.Writer) {
	version := tree.Version{Name: a.gv.Version, Resources: a.resources, Operations: a.operations, TypeOf: builtInType}
	if a.onlyResources {
		version.Operations = nil
	}
	if len(a.kinds) == 0 {
		return version, nil
	}
	p := types.NewPackage(folder+"/"+packageName, packageName, a.gv, a.kinds)
	version.Package = o.Package + "/" + p.Dir
	version.TypeOf = func(kind schema.GroupVersionKind) tree.Type {
		if name := p.TypeOf(kind.Kind); name != "" && kind.GroupVersion() == a.gv {
			return tree.Type{Package: o.Package + "/" + p.Dir, Name: name}
		}
		return builtInType(kind)
	}
	return version, p.Writers()
}

func (o *Output) fill(ctx context.Context, writers []types.Writer) error {
	var mutex sync.Mutex
	return parallel.AtMost(ctx, runtime.GOMAXPROCS(0), len(writers), func(i int) error {
		name, content, err := writers[i]()
		writers[i] = nil // its schemas can go
		mutex.Lock()
		defer mutex.Unlock()
		o.Files[name] = content
		return err
	})
}

func warning(code diag.Code, action diag.Action, gv schema.GroupVersion, subject, message string) diag.Warning {
	w := diag.Warning{Code: code, Action: action, Subject: subject, Message: message, Remedy: code.Remedy()}
	if !gv.Empty() {
		w.APIService = apiService(gv)
	}
	return w
}

func apiService(gv schema.GroupVersion) string {
	return gv.Version + "." + gv.Group
}
