package apply

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/diag"
)

// These are a stored format; docs/formats.md specifies it.
const (
	idLabel              = "applyset.kubernetes.io/id"
	memberLabel          = "applyset.kubernetes.io/part-of"
	toolingAnnotation    = "applyset.kubernetes.io/tooling"
	kindsAnnotation      = "applyset.kubernetes.io/contains-group-kinds"
	namespacesAnnotation = "applyset.kubernetes.io/additional-namespaces"
	markAnnotation       = "kubefluent/member"
	revisionAnnotation   = "kubefluent/revision"
	tooling              = "kubefluent/v1"
	parentManager        = "kubefluent-applyset"
)

var parentKind = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}

// set is an ApplySet, as its parent records it.
type set struct {
	name, namespace, id string
	// opened is what the parent recorded before this run.
	opened extent

	mutex    sync.Mutex
	recorded extent
	// parent is as this run last saw it, or nil if there is none yet.
	parent *unstructured.Unstructured
	// claimed is set once this run has written the parent, and enrolled once it may have added a member.
	claimed, enrolled bool
}

// extent is where a set may have members.
type extent struct {
	kinds, namespaces sets.Set[string]
}

func newExtent() extent {
	return extent{sets.New[string](), sets.New[string]()}
}

func (e extent) include(member identity) {
	e.kinds.Insert(member.kind.String())
	if member.namespace != "" {
		e.namespaces.Insert(member.namespace)
	}
}

func (e extent) union(other extent) extent {
	return extent{e.kinds.Union(other.kinds), e.namespaces.Union(other.namespaces)}
}

func (e extent) equal(other extent) bool {
	return e.kinds.Equal(other.kinds) && e.namespaces.Equal(other.namespaces)
}

func setID(name, namespace string) string {
	digest := sha256.Sum256([]byte(strings.Join([]string{name, namespace, parentKind.Kind, parentKind.Group}, ".")))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(digest[:]) + "-v1"
}

// openSet reads the parent, and refuses one that is not certainly ours.
func (r *run) openSet(ctx context.Context) (*set, error) {
	if faults := validation.IsDNS1123Subdomain(r.Set); len(faults) > 0 {
		return nil, fmt.Errorf("%q cannot name a set, for it must name a ConfigMap: %s", r.Set, faults[0])
	}
	s := &set{name: r.Set, namespace: r.Namespace, id: setID(r.Set, r.Namespace), recorded: newExtent()}
	s.opened = s.recorded
	parent, err := r.client.Kind(parentKind).Namespace(s.namespace).Get(ctx, s.name)
	if apierrors.IsNotFound(err) {
		return s, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", s, err)
	}
	annotations := parent.GetAnnotations()
	kinds, hasKinds := annotations[kindsAnnotation]
	switch tool := annotations[toolingAnnotation]; {
	case tool == "":
		return nil, fmt.Errorf(
			"the ConfigMap %s/%s exists, and is not the parent of a set; choose another name",
			s.namespace,
			s.name,
		)
	case tool != tooling && strings.HasPrefix(tool, "kubefluent/"):
		return nil, fmt.Errorf("%s has the format %q, and this release reads %s: upgrade kubefluent", s, tool, tooling)
	case tool != tooling:
		return nil, fmt.Errorf("%s is managed by %q; prune it with that tool, or choose another name", s, tool)
	case parent.GetLabels()[idLabel] != s.id:
		return nil, fmt.Errorf("%s must have the label %s=%s; was it copied from another set?", s, idLabel, s.id)
	case !hasKinds:
		return nil, fmt.Errorf(
			"%s has lost its annotation %s; restore it, or delete the ConfigMap to start the set anew",
			s,
			kindsAnnotation,
		)
	}
	if other := r.otherOwnerOf(parent); other != nil && !r.Adopt {
		return nil, fmt.Errorf(
			"%s belongs to %s %s, whose objects a prune would delete; give each owner a set of its own, or adopt it",
			s,
			other.Kind,
			other.Name,
		)
	}
	s.recorded = extent{splitList(kinds), splitList(annotations[namespacesAnnotation]).Insert(s.namespace)}
	s.parent, s.opened = parent, s.recorded
	return s, nil
}

func splitList(list string) sets.Set[string] {
	return sets.New(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
}

func (s *set) String() string {
	return fmt.Sprintf("the set's parent, ConfigMap %s/%s", s.namespace, s.name)
}

func (s *set) warning(code diag.Code, action diag.Action, subject, message string) diag.Warning {
	return diag.Warning{
		Code:    code,
		Action:  action,
		Subject: subject,
		Source:  "set " + s.namespace + "/" + s.name,
		Message: message,
		Remedy:  code.Remedy(),
	}
}

// admit makes an object of the input a member.
func (s *set) admit(object *unstructured.Unstructured, member identity) error {
	if member == (identity{parentKind.GroupKind(), s.namespace, s.name}) {
		return errors.New("this ConfigMap would be the set's own parent; give the set another name")
	}
	if label, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "labels", memberLabel); label != nil {
		return fmt.Errorf("the label %s is set by apply; remove it from the manifest", memberLabel)
	}
	return enroll(object, s.id, member)
}
