package heal

import (
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/readable"
	"github.com/kubefluent/kubefluent/openapi"
)

func unreadableParts(info openapi.Info, data []byte) diag.Warnings {
	return readable.Faults(info.Source, info.IsV2(), data)
}

func makeReadable(root *jsontree.Node) {
	readable.Repair(root)
}
