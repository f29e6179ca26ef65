package merge

import (
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/convert"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// addPaths adds the operations of one document, and the security schemes that they name.
func (m *merger) addPaths(c converter, root string) {
	output, losses, err := convert.OperationsToV2(c.root, c.schema, m.limits)
	if err != nil {
		m.lose(root, "", "its paths are left out: "+err.Error())
		return
	}
	for _, loss := range losses {
		m.lose(root, loss.Pointer, loss.Message)
	}
	for scheme := range output.Get("securityDefinitions").All {
		scheme.Fold() // a copy, which lets the document go
		m.schemes.Ensure(string(scheme.Name), *scheme)
	}
	for item := range output.Get("paths").All {
		path := string(item.Name)
		// An add-on without v3 has its whole v2 document listed for each of its group-versions.
		owner := pathtemplate.APIService(path)
		if !strings.HasPrefix(path, "/") || m.hasPath[path] || owner != "" && owner != pathtemplate.APIService(root) {
			continue
		}
		inheritSecurity(item, output.Get("security"))
		item.Fold()
		m.paths.Children, m.hasPath[path] = append(m.paths.Children, item.Named(path)), true
	}
}

// inheritSecurity moves a document's requirements to its operations, because the merged documents do not share them.
func inheritSecurity(item, requirements *jsontree.Node) {
	for member := range item.All {
		if requirements != nil && member.Get("responses") != nil {
			member.Ensure("security", *requirements)
		}
	}
}

func (m *merger) lose(root, pointer, message string) {
	if len(m.losses) < m.limits.WithDefaults().Warnings {
		m.losses = append(m.losses, diag.Warning{
			Code:       diag.NotConvertible,
			Action:     diag.Skipped,
			Subject:    root,
			Source:     "/openapi/v3" + root,
			Pointer:    pointer,
			APIService: pathtemplate.APIService(root),
			Message:    message,
			Remedy:     diag.NotConvertible.Remedy(),
		})
	}
}
