package documents

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/text"
)

// unexplainable returns the names of the resources that kubectl explain cannot find in their v3 document.
// It finds a resource's kind in the x-kubernetes-group-version-kind of an operation at one of its paths.
func unexplainable(document []byte, resources []discovery.Resource) (names []string) {
	root := new(jsontree.Parser).Levels(document, 4)
	namesKind := func(path string) bool {
		for operation := range root.Get("paths").Get(path).All {
			if operation.Get("x-kubernetes-group-version-kind") != nil {
				return true
			}
		}
		return false
	}
	for _, r := range resources {
		if strings.Contains(r.Name, "/") || !exam.Can(r, "list") { // such as a metric, which nobody asks to explain
			continue
		}
		prefix := "/apis/" + r.GroupVersionResource().GroupVersion().String()
		everywhere, inNamespace := prefix+"/"+r.Name, prefix+"/namespaces/{namespace}/"+r.Name
		ownPaths := []string{everywhere, everywhere + "/{name}", inNamespace, inNamespace + "/{name}"}
		if !slices.ContainsFunc(ownPaths, namesKind) {
			names = append(names, r.Name)
		}
	}
	return names
}

// unexplainableFinding is only at risk, because many add-ons that work well publish no paths for their resources.
func unexplainableFinding(gv schema.GroupVersion, names []string) diag.Warning {
	source := v3Path + "/apis/" + gv.String()
	stopped := clients{explain: true}.sentence(0)
	paths := text.List(names, exam.NamedObjects)
	return diag.Warning{
		Code:       diag.SpecMissing,
		Action:     diag.AtRisk,
		Subject:    apiServiceOf(gv),
		APIService: apiServiceOf(gv),
		Source:     source,
		Versions:   []string{gv.String()},
		Message:    "its OpenAPI document does not say which kind each resource has" + stopped,
		Evidence:   "no operation has x-kubernetes-group-version-kind at the paths of " + paths,
		Remedy: text.WithCommand(
			"Report it to whoever publishes this API.",
			"kubectl get --raw "+text.ShellWord(source),
		),
	}
}
