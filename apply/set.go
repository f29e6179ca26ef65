package apply

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

// These are a stored format; docs/formats.md specifies it.
const (
	idLabel              = "applyset.kubernetes.io/id"
	memberLabel          = "applyset.kubernetes.io/part-of"
	toolingAnnotation    = "applyset.kubernetes.io/tooling"
	kindsAnnotation      = "applyset.kubernetes.io/contains-group-kinds"
	namespacesAnnotation = "applyset.kubernetes.io/additional-namespaces"
	tooling              = "kubefluent/v1"
	parentManager        = "kubefluent-applyset"
)

var parentKind = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}

// set is an ApplySet, as its parent records it.
type set struct {
	name, namespace, id string
	recorded            extent
	// uid and resourceVersion are the parent's, or "" if there is none yet.
	uid             types.UID
	resourceVersion string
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
		return nil, fmt.Errorf("the ConfigMap %s/%s exists, and is not the parent of a set; choose another name", s.namespace, s.name)
	case tool != tooling && strings.HasPrefix(tool, "kubefluent/"):
		return nil, fmt.Errorf("%s has the format %q, and this release reads %s: upgrade kubefluent", s, tool, tooling)
	case tool != tooling:
		return nil, fmt.Errorf("%s is managed by %q; prune it with that tool, or choose another name", s, tool)
	case parent.GetLabels()[idLabel] != s.id:
		return nil, fmt.Errorf("%s must have the label %s=%s; was it copied from another set?", s, idLabel, s.id)
	case !hasKinds:
		return nil, fmt.Errorf("%s has lost its annotation %s; restore it, or delete the ConfigMap to start the set anew", s, kindsAnnotation)
	}
	s.uid, s.resourceVersion = parent.GetUID(), parent.GetResourceVersion()
	s.recorded = extent{splitList(kinds), splitList(annotations[namespacesAnnotation]).Insert(s.namespace)}
	return s, nil
}

func splitList(list string) sets.Set[string] {
	return sets.New(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
}

func (s *set) String() string {
	return fmt.Sprintf("the set's parent, ConfigMap %s/%s", s.namespace, s.name)
}

func (s *set) warning(code diag.Code, action diag.Action, subject, message string) diag.Warning {
	return diag.Warning{Code: code, Action: action, Subject: subject, Source: "set " + s.namespace + "/" + s.name, Message: message, Remedy: code.Remedy()}
}

// enroll labels an object as a member.
func (s *set) enroll(object *unstructured.Unstructured, member identity) error {
	if member == (identity{parentKind.GroupKind(), s.namespace, s.name}) {
		return errors.New("this ConfigMap would be the set's own parent; give the set another name")
	}
	if label, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "labels", memberLabel); label != nil {
		return fmt.Errorf("the label %s is set by apply; remove it from the manifest", memberLabel)
	}
	return labelAsMember(object, s.id)
}

func labelAsMember(object *unstructured.Unstructured, id string) error {
	metadata, _ := object.Object["metadata"].(map[string]any) // it has a name, so it is a map
	labels, isMap := metadata["labels"].(map[string]any)
	if !isMap && metadata["labels"] != nil {
		return errors.New("metadata.labels must be a mapping")
	}
	if labels == nil {
		labels = map[string]any{}
	}
	labels[memberLabel], metadata["labels"] = id, labels
	return nil
}

// wanted returns where the input has members.
func (r *run) wanted() extent {
	wanted := newExtent()
	wanted.namespaces.Insert(r.set.namespace)
	for _, it := range r.items {
		if it.object != nil {
			wanted.include(it.identity())
		}
	}
	return wanted
}

// growSet records the new members' kinds and namespaces beside the old, before any member exists.
func (r *run) growSet(ctx context.Context) error {
	wanted := r.wanted()
	all := extent{wanted.kinds.Union(r.set.recorded.kinds), wanted.namespaces.Union(r.set.recorded.namespaces)}
	if r.set.uid == "" && !r.DryRun {
		if err := r.createHome(ctx); err != nil {
			return err
		}
	}
	return r.record(ctx, all)
}

// createHome makes the parent's namespace if the input has it. It is bare and
// has no set's label, so that there is never a member that the parent does not know of.
func (r *run) createHome(ctx context.Context) error {
	for _, it := range r.items {
		if it.object == nil || it.identity() != (identity{kind: namespaceKind, name: r.set.namespace}) {
			continue
		}
		live, err := r.live(ctx, it, r.objectsOf(it))
		if live == nil && err == nil {
			bare := &unstructured.Unstructured{}
			bare.SetName(it.Name)
			_, err = r.objectsOf(it).Create(ctx, bare, fluent.FieldManager(r.FieldManager))
			it.premade = err == nil
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating the namespace of %s: %w", r.set, err)
		}
	}
	return nil
}

// record writes the parent, if that changes it. It fails if another run has written it meanwhile.
func (r *run) record(ctx context.Context, e extent) error {
	s := r.set
	unchanged := s.uid != "" && e.kinds.Equal(s.recorded.kinds) && e.namespaces.Equal(s.recorded.namespaces)
	if s.recorded = e; unchanged || r.DryRun {
		return nil
	}
	parent := &unstructured.Unstructured{}
	parent.SetName(s.name)
	parent.SetResourceVersion(s.resourceVersion)
	parent.SetLabels(map[string]string{idLabel: s.id})
	parent.SetAnnotations(map[string]string{
		toolingAnnotation:    tooling,
		kindsAnnotation:      strings.Join(sets.List(e.kinds), ","),
		namespacesAnnotation: strings.Join(sets.List(e.namespaces.Clone().Delete(s.namespace)), ","),
	})
	parents := r.client.Kind(parentKind).Namespace(s.namespace)
	var err error
	if s.uid == "" {
		parent, err = parents.Create(ctx, parent, fluent.FieldManager(parentManager))
	} else {
		patch, _ := parent.MarshalJSON() // strings only
		parent, err = parents.Patch(ctx, s.name, types.MergePatchType, patch, fluent.FieldManager(parentManager))
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%s was changed by another run; apply again: %w", s, err)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", s, err)
	}
	s.uid, s.resourceVersion = parent.GetUID(), parent.GetResourceVersion()
	return nil
}
