package applyset

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

func named(kind schema.GroupKind, namespace, name string) kinds.ID {
	return kinds.ID{Kind: kind, Namespace: namespace, Name: name}
}

func TestWhatCountsAsAMember(t *testing.T) {
	const id, manager = "applyset-a-v1", "ours"
	ingress, endpoints := schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}, kinds.Endpoints
	web := named(ingress, "shop", "web")
	owns := func(manager, field, key string) metav1.ManagedFieldsEntry {
		entry := metav1.ManagedFieldsEntry{Manager: manager}
		require.NoError(t,
			json.Unmarshal(fmt.Appendf(nil, `{"f:metadata":{"f:%s":{"f:%s":{}}}}`, field, key), &entry.FieldsV1))
		return entry
	}
	labelledBy := func(manager string) metav1.ManagedFieldsEntry { return owns(manager, "labels", MemberLabel) }
	for name, tc := range map[string]struct {
		is      kinds.ID
		label   string
		mark    string
		manager metav1.ManagedFieldsEntry
		want    Standing
	}{
		"marked":                          {web, id, MarkOf(id, web), labelledBy(manager), Member},
		"marked, by another manager":      {web, id, MarkOf(id, web), labelledBy("earlier"), Member},
		"marked, with no managers":        {web, id, MarkOf(id, web), metav1.ManagedFieldsEntry{}, Member},
		"marked in its earlier group":     {web, id, MarkOf(id, named(schema.GroupKind{Group: "extensions", Kind: "Ingress"}, "shop", "web")), labelledBy("x"), Member},
		"unmarked, and our label":         {web, id, "", labelledBy(manager), Member},
		"unmarked, and another's label":   {web, id, "", labelledBy("earlier"), Unproven},
		"unmarked, with no managers":      {web, id, "", metav1.ManagedFieldsEntry{}, Unproven},
		"we own a label of a longer name": {web, id, "", owns(manager, "labels", MemberLabel+"-too"), Unproven},
		"we own such an annotation":       {web, id, "", owns(manager, "annotations", MemberLabel), Unproven},
		"a copy under another name":       {named(ingress, "shop", "copy"), id, MarkOf(id, web), labelledBy(manager), Copied},
		"a copy in another namespace":     {named(ingress, "backup", "web"), id, MarkOf(id, web), labelledBy("kubectl-create"), Copied},
		"a copy of another kind":          {named(endpoints, "shop", "web"), id, MarkOf(id, web), metav1.ManagedFieldsEntry{}, Copied},
		"a copy in an add-on's group":     {named(schema.GroupKind{Group: "a.io", Kind: "Ingress"}, "shop", "web"), id, MarkOf(id, web), labelledBy("x"), Copied},
		"another set's mark":              {web, id, MarkOf("applyset-b-v1", web), labelledBy(manager), Copied},
		"a Service's Endpoints":           {named(endpoints, "shop", "web"), id, "", labelledBy("kube-controller-manager"), Foreign},
		"adopted by another set":          {web, "applyset-b-v1", MarkOf(id, web), labelledBy(manager), Foreign},
		"no label":                        {web, "", MarkOf(id, web), labelledBy(manager), Foreign},
	} {
		object := &metav1.ObjectMeta{
			Namespace: tc.is.Namespace,
			Name:      tc.is.Name,
			Labels:    map[string]string{MemberLabel: tc.label},
			ManagedFields: []metav1.ManagedFieldsEntry{
				tc.manager,
			},
			OwnerReferences: []metav1.OwnerReference{{UID: "an-owner"}},
		}
		if tc.mark != "" {
			object.Annotations = map[string]string{MarkAnnotation: tc.mark}
		}
		assert.Equal(t, tc.want, StandingOf(object, tc.is.Kind, id, manager), name)
	}
}

func TestTheMarkIsAStoredFormat(t *testing.T) {
	assert.Equal(t, "DbAxcdVoFEo4eqA73oAfhg",
		MarkOf("applyset-a-v1", named(schema.GroupKind{Group: "apps", Kind: "Deployment"}, "shop", "web")))
}
