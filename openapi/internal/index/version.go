package index

import (
	"bytes"
	"errors"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func (d *Document) readVersion(root *jsontree.Node) error {
	swagger, openAPI := root.Get("swagger"), root.Get("openapi")
	switch {
	case strings.HasPrefix(scalarText(openAPI), "3"):
		d.Version = scalarText(openAPI)
	case strings.HasPrefix(scalarText(swagger), "2"):
		d.Version = "2.0"
	case root.Get("swaggerVersion") != nil:
		return errors.New("it is Swagger 1; only Swagger 2.0 and OpenAPI 3 can be read")
	case !hasAPIContent(root) && len(d.Faults) > 0:
		return errors.New(d.Faults[len(d.Faults)-1].Message)
	case !hasAPIContent(root):
		return errors.New(`it has no "swagger" or "openapi" version, and no paths or schemas`)
	default:
		d.Version = d.guessVersion(root, swagger != nil, openAPI != nil)
		d.Note(
			diag.InvalidField,
			diag.Repaired,
			"",
			`there is no usable "swagger" or "openapi" version; it is read as %s`,
			d.Version,
		)
	}
	switch {
	case d.Version == "2.0":
		d.Release = V20
	case !strings.HasPrefix(d.Version, "3.") || strings.HasPrefix(d.Version, "3.0"):
		d.Release = V30
	case strings.HasPrefix(d.Version, "3.1"):
		d.Release = V31
	default:
		d.Release = V32
	}
	return nil
}

func scalarText(n *jsontree.Node) string {
	if n.Is(jsontree.Number) {
		return string(n.Raw)
	}
	return strings.TrimSpace(n.Text())
}

func hasAPIContent(root *jsontree.Node) bool {
	for item := range root.Get("paths").All {
		if bytes.HasPrefix(item.Name, []byte("/")) {
			return true
		}
	}
	return root.Get("definitions").Len() > 0 || root.Get("components").Get("schemas").Len() > 0
}

func (d *Document) guessVersion(root *jsontree.Node, saysSwagger, saysOpenAPI bool) string {
	switch {
	case root.Get("components") != nil:
		return "3.0.0"
	case root.Get("definitions") != nil || saysSwagger:
		return "2.0"
	case saysOpenAPI || bytes.Contains(d.JSON, []byte(`"content"`)):
		return "3.0.0"
	}
	return "2.0"
}
