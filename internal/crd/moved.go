package crd

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/partial"
)

// These stand here until their callers use package partial.
type (
	ClientConfig = partial.ClientConfig
	Service      = partial.Service
	Condition    = partial.Condition
	Conditions   = partial.Conditions
)

// Decode is [partial.Decode].
func Decode[T any](object *unstructured.Unstructured) *T { return partial.Decode[T](object) }

// IsInjected is [partial.IsInjected].
func (m Metadata) IsInjected() bool { return partial.IsInjected(m.Annotations) }
