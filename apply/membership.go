package apply

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/internal/skew"
)

// markOf returns the mark that only one object of one set has. A copy has another kind, namespace or name.
func markOf(setID string, member identity) string {
	group := member.kind.Group
	if skew.IsBuiltIn(group) { // an Ingress stays the same object when it moves between two of those
		group = ""
	}
	digest := sha256.Sum256(
		[]byte(strings.Join([]string{setID, group, member.kind.Kind, member.namespace, member.name}, "/")),
	)
	return base64.RawURLEncoding.EncodeToString(digest[:16])
}

// enroll gives an object a set's label, and its mark.
func enroll(object *unstructured.Unstructured, setID string, member identity) error {
	return cmp.Or(
		setMetadata(object, "labels", memberLabel, setID),
		setMetadata(object, "annotations", markAnnotation, markOf(setID, member)),
	)
}

// setMetadata sets a label or an annotation. Unlike the object's own setters, it leaves the others as they are, even if invalid.
func setMetadata(object *unstructured.Unstructured, field, key, value string) error {
	metadata, _ := object.Object["metadata"].(map[string]any) // it has a name, so it is a map
	entries, isMap := metadata[field].(map[string]any)
	if !isMap && metadata[field] != nil {
		return fmt.Errorf("metadata.%s must be a mapping", field)
	}
	if entries == nil {
		entries = map[string]any{}
	}
	entries[key], metadata[field] = value, entries
	return nil
}

// standing is what an object is to a set.
type standing int

const (
	foreign standing = iota
	member
	// copied has the set's label, and the mark of another object.
	copied
	// unproven has the set's label, and nothing that shows who gave it that.
	unproven
)

// standingOf needs positive evidence for a member. The label is none:
// controllers copy labels to what they make, and people copy whole objects.
func standingOf(object metav1.Object, kind schema.GroupKind, setID, fieldManager string) standing {
	mark, isMarked := object.GetAnnotations()[markAnnotation]
	switch {
	case setID == "" || object.GetLabels()[memberLabel] != setID: // an add-on may ignore the selector
		return foreign
	case mark == markOf(setID, identity{kind, object.GetNamespace(), object.GetName()}):
		return member
	case ownsMemberLabel(object, fieldManager) && !isMarked: // from before there were marks
		return member
	case ownsMemberLabel(object, "kube-controller-manager"): // as on a Service's Endpoints
		return foreign
	case isMarked:
		return copied
	}
	return unproven
}

func ownsMemberLabel(object metav1.Object, manager string) bool {
	label := fieldpath.MakePathOrDie("metadata", "labels", memberLabel)
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && fieldsOf(entry).Has(label)
	})
}
