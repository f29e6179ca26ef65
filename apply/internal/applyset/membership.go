package applyset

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

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// MarkOf returns the mark that only one object of one set has. A copy has another kind, namespace or name.
func MarkOf(setID string, member kinds.ID) string {
	group := member.Kind.Group
	if skew.IsBuiltIn(group) { // an Ingress stays the same object when it moves between two of those
		group = ""
	}
	digest := sha256.Sum256(
		[]byte(strings.Join([]string{setID, group, member.Kind.Kind, member.Namespace, member.Name}, "/")),
	)
	return base64.RawURLEncoding.EncodeToString(digest[:16])
}

// Enroll gives an object a set's label, and its mark.
func Enroll(object *unstructured.Unstructured, setID string, member kinds.ID) error {
	return cmp.Or(
		SetMetadata(object, "labels", MemberLabel, setID),
		SetMetadata(object, "annotations", MarkAnnotation, MarkOf(setID, member)),
	)
}

// SetMetadata sets a label or an annotation. Unlike the object's own setters, it leaves the others as they are, even if invalid.
func SetMetadata(object *unstructured.Unstructured, field, key, value string) error {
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

// Standing is what an object is to a set.
type Standing int

// The standings.
const (
	Foreign Standing = iota
	Member
	// Copied has the set's label, and the mark of another object.
	Copied
	// Unproven has the set's label, and nothing that shows who gave it that.
	Unproven
)

// StandingOf returns what an object is to a set. The set's label alone does not make it a member:
// controllers copy labels to what they make, and people copy whole objects.
func StandingOf(object metav1.Object, kind schema.GroupKind, setID, fieldManager string) Standing {
	mark, isMarked := object.GetAnnotations()[MarkAnnotation]
	switch {
	case setID == "" || object.GetLabels()[MemberLabel] != setID: // an add-on may ignore the selector
		return Foreign
	case mark == MarkOf(setID, kinds.ID{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}):
		return Member
	case ownsMemberLabel(object, fieldManager) && !isMarked: // from before there were marks
		return Member
	case ownsMemberLabel(object, "kube-controller-manager"): // as on a Service's Endpoints
		return Foreign
	case isMarked:
		return Copied
	}
	return Unproven
}

func ownsMemberLabel(object metav1.Object, manager string) bool {
	label := fieldpath.MakePathOrDie("metadata", "labels", MemberLabel)
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && owners.FieldsOf(entry).Has(label)
	})
}
