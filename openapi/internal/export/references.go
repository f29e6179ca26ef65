package export

import (
	"strings"

	"github.com/kubefluent/kubefluent/internal/convert"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func holdsReference(n *jsontree.Node) bool {
	for child := range n.All {
		if string(child.Name) == "$ref" || holdsReference(child) {
			return true
		}
	}
	return false
}

// settleReferences makes the references within extensions resolve. The export may have renamed their targets, or
// turned them into extensions. Most documents have no such reference, and are not read again.
func (e *exporter) settleReferences(output []byte) []byte {
	if !e.hasFreeReferences {
		return output
	}
	output, losses := convert.SettleReferences(output, func(written, pointer string) []string {
		ref, _ := e.Canonical(written, "#"+pointer, e.Doc.SchemaSection())
		return []string{e.afterRenaming(ref)}
	})
	for _, loss := range losses {
		e.MoveTo("#" + loss.Pointer)
		e.Lose("%s", loss.Message)
	}
	return output
}

// afterRenaming returns a canonical reference with the new name of the component that it leads into.
func (e *exporter) afterRenaming(ref string) string {
	for _, section := range e.Doc.Sections() {
		within, ok := strings.CutPrefix(ref, section)
		name, _, _ := strings.Cut(within, "/")
		if component := e.Doc.Component(section + name); ok && component != nil {
			return section + e.components.of(component) + within[len(name):]
		}
	}
	return ref
}
