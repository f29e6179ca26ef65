package exam

import (
	"context"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/partial"
)

// Namespace is the part of a Namespace that the doctor reads.
type Namespace struct {
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		Finalizers []string `json:"finalizers"`
	} `json:"spec"`
	Status struct {
		Conditions partial.Conditions `json:"conditions"`
	} `json:"status"`
}

// ListNamespaces returns the Namespaces, or the finding that they could not be listed.
func (e *Exam) ListNamespaces(ctx context.Context) (namespaces []*Namespace, unlisted diag.Warnings) {
	unlisted = ListAll(ctx, e, "namespaces", func(n *Namespace) {
		n.Metadata.Annotations = nil
		namespaces = append(namespaces, n)
	})
	return namespaces, unlisted
}
