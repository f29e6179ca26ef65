package optional

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/internal/text"
)

// UnusableError means that a kind cannot be read now. It says nothing about any object.
type UnusableError struct {
	Kind schema.GroupVersionKind
	// Err is the cause, as [fluent.Resource.Usable] gives it. So meta.IsNoMatchError tells a kind that is not installed.
	Err error

	// namespaces names those that fail, if the kind may work in others. It is text, so that the struct stays comparable.
	namespaces string
}

func newUnusableError(kind schema.GroupVersionKind, namespaces []string, err error) error {
	var names []string
	for _, namespace := range namespaces {
		names = append(names, cmp.Or(namespace, "all other namespaces"))
	}
	return &UnusableError{Kind: kind, Err: err, namespaces: text.List(names, 20)}
}

func (e *UnusableError) Error() string {
	switch {
	case meta.IsNoMatchError(e.Err): // that error names the kind
		return e.Err.Error()
	case e.namespaces != "":
		return fmt.Sprintf("%s is not usable in %s: %v", nameOf(e.Kind), e.namespaces, e.Err)
	}
	return fmt.Sprintf("%s is not usable: %v", nameOf(e.Kind), e.Err)
}

func (e *UnusableError) Unwrap() error {
	return e.Err
}

func nameOf(kind schema.GroupVersionKind) string {
	return kind.GroupVersion().String() + " " + kind.Kind
}
