package generate

import (
	_ "embed"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/tree"
)

// builtInTable stands in for k8s.io/api, which is too large to link. It has only the kinds that every supported release
// of that module has, so that the output builds with each. Tests compare it with the oldest and the newest of those
// releases.
//
//go:embed builtin.txt
var builtInTable string

var builtInTypes = sync.OnceValue(func() map[schema.GroupVersionKind]tree.Type {
	byKind := map[schema.GroupVersionKind]tree.Type{}
	for line := range strings.Lines(builtInTable) {
		words := strings.Fields(line)
		if words[0] == "#" {
			continue
		}
		for _, name := range words[2:] {
			kind := schema.FromAPIVersionAndKind(words[0], name)
			byKind[kind] = tree.Type{Package: "k8s.io/api/" + words[1] + "/" + kind.Version, Name: name}
		}
	}
	return byKind
})

// builtInType returns a kind's type in k8s.io/api, or the zero Type.
func builtInType(kind schema.GroupVersionKind) tree.Type {
	return builtInTypes()[kind]
}
