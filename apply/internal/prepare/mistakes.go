package prepare

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/internal/text"
)

// CheckIsRendered refuses the input of kustomize, which no cluster serves. The object may be nil, for that input needs no kind.
func CheckIsRendered(file string, object *unstructured.Unstructured) error {
	name := strings.ToLower(path.Base(filepath.ToSlash(file)))
	isItsFile := object == nil && strings.TrimSuffix(name, path.Ext(name)) == "kustomization"
	if !isItsFile && (object == nil || object.GroupVersionKind().Group != "kustomize.config.k8s.io") {
		return nil
	}
	const format = "it is a kustomization, which must be rendered first. Run: kubectl kustomize %s | kubefluent apply -f -"
	return fmt.Errorf(format, text.ShellWord(filepath.Dir(file)))
}

// untimelyHooks are the Helm hooks that are not meant to run at an install or an upgrade.
var untimelyHooks = sets.New(
	"pre-delete",
	"post-delete",
	"pre-rollback",
	"post-rollback",
	"test",
	"test-success",
	"test-failure",
)

// WhyUntimely returns a warning for an object that Helm would create only at another time, or "".
func WhyUntimely(object *unstructured.Unstructured) string {
	hooks := applyset.SplitList(object.GetAnnotations()["helm.sh/hook"])
	if len(hooks) == 0 || !untimelyHooks.IsSuperset(hooks) {
		return ""
	}
	return fmt.Sprintf("Helm would create it only as a %s hook, but it is applied now", text.And(sets.List(hooks)))
}
