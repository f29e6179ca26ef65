package exam

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/internal/text"
)

// Metadata is the part of an object's metadata that the doctor reads.
type Metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	Labels            map[string]string `json:"labels"`
	Annotations       map[string]string `json:"annotations"`
	Finalizers        []string          `json:"finalizers"`
	DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
}

// ObjectName names an object within its resource.
type ObjectName struct {
	Namespace, Name string
}

// NameOf returns the name and the namespace of an object.
func NameOf(object metav1.Object) ObjectName {
	return ObjectName{object.GetNamespace(), object.GetName()}
}

func (n ObjectName) String() string {
	if n.Namespace == "" {
		return n.Name
	}
	return n.Namespace + "/" + n.Name
}

// ObjectSet counts objects, and keeps the names of the first few.
type ObjectSet struct {
	Count int
	First []ObjectName
}

// With returns the set with one more object.
func (s ObjectSet) With(object metav1.Object) ObjectSet {
	if s.Count++; len(s.First) < NamedObjects {
		s.First = append(s.First, NameOf(object))
	}
	return s
}

func (s ObjectSet) String() string {
	names := make([]string, len(s.First))
	for i, name := range s.First {
		names[i] = name.String()
	}
	if hidden := s.Count - len(names); hidden > 0 {
		names = append(names, fmt.Sprintf("%d more", hidden))
	}
	return text.And(names)
}

// SortedKeys returns a map's keys in the order of their text.
func SortedKeys[K comparable, V any](m map[K]V) []K {
	return slices.SortedFunc(maps.Keys(m), func(a, b K) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

// KeepOnlyIdentity drops the metadata that the server set, and the annotations, which may hold a copy of the object.
func KeepOnlyIdentity(object *unstructured.Unstructured) {
	if fields, ok := object.Object["metadata"].(map[string]any); ok {
		maps.DeleteFunc(fields, func(key string, _ any) bool {
			return key != "name" && key != "namespace" && key != "labels"
		})
	}
}
