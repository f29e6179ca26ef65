package apply

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestWhatCountsAsAMember(t *testing.T) {
	const id, manager = "applyset-a-v1", "ours"
	ingress, endpoints := schema.GroupKind{
		Group: "networking.k8s.io",
		Kind:  "Ingress",
	}, schema.GroupKind{
		Kind: "Endpoints",
	}
	web := identity{ingress, "shop", "web"}
	owns := func(manager, field, key string) metav1.ManagedFieldsEntry {
		entry := metav1.ManagedFieldsEntry{Manager: manager}
		require.NoError(
			t,
			json.Unmarshal(fmt.Appendf(nil, `{"f:metadata":{"f:%s":{"f:%s":{}}}}`, field, key), &entry.FieldsV1),
		)
		return entry
	}
	labelledBy := func(manager string) metav1.ManagedFieldsEntry { return owns(manager, "labels", memberLabel) }
	for name, tc := range map[string]struct {
		is      identity
		label   string
		mark    string
		manager metav1.ManagedFieldsEntry
		want    standing
	}{
		"marked":                          {web, id, markOf(id, web), labelledBy(manager), member},
		"marked, by another manager":      {web, id, markOf(id, web), labelledBy("earlier"), member},
		"marked, with no managers":        {web, id, markOf(id, web), metav1.ManagedFieldsEntry{}, member},
		"marked in its earlier group":     {web, id, markOf(id, identity{schema.GroupKind{Group: "extensions", Kind: "Ingress"}, "shop", "web"}), labelledBy("x"), member},
		"unmarked, and our label":         {web, id, "", labelledBy(manager), member},
		"unmarked, and another's label":   {web, id, "", labelledBy("earlier"), unproven},
		"unmarked, with no managers":      {web, id, "", metav1.ManagedFieldsEntry{}, unproven},
		"we own a label of a longer name": {web, id, "", owns(manager, "labels", memberLabel+"-too"), unproven},
		"we own such an annotation":       {web, id, "", owns(manager, "annotations", memberLabel), unproven},
		"a copy under another name":       {identity{ingress, "shop", "copy"}, id, markOf(id, web), labelledBy(manager), copied},
		"a copy in another namespace":     {identity{ingress, "backup", "web"}, id, markOf(id, web), labelledBy("kubectl-create"), copied},
		"a copy of another kind":          {identity{endpoints, "shop", "web"}, id, markOf(id, web), metav1.ManagedFieldsEntry{}, copied},
		"a copy in an add-on's group":     {identity{schema.GroupKind{Group: "a.io", Kind: "Ingress"}, "shop", "web"}, id, markOf(id, web), labelledBy("x"), copied},
		"another set's mark":              {web, id, markOf("applyset-b-v1", web), labelledBy(manager), copied},
		"a Service's Endpoints":           {identity{endpoints, "shop", "web"}, id, "", labelledBy("kube-controller-manager"), foreign},
		"adopted by another set":          {web, "applyset-b-v1", markOf(id, web), labelledBy(manager), foreign},
		"no label":                        {web, "", markOf(id, web), labelledBy(manager), foreign},
	} {
		object := &metav1.ObjectMeta{
			Namespace: tc.is.namespace,
			Name:      tc.is.name,
			Labels:    map[string]string{memberLabel: tc.label},
			ManagedFields: []metav1.ManagedFieldsEntry{
				tc.manager,
			},
			OwnerReferences: []metav1.OwnerReference{{UID: "an-owner"}},
		}
		if tc.mark != "" {
			object.Annotations = map[string]string{markAnnotation: tc.mark}
		}
		assert.Equal(t, tc.want, standingOf(object, tc.is.kind, id, manager), name)
	}
}

func TestTheMarkIsAStoredFormat(t *testing.T) {
	assert.Equal(
		t,
		"DbAxcdVoFEo4eqA73oAfhg",
		markOf("applyset-a-v1", identity{schema.GroupKind{Group: "apps", Kind: "Deployment"}, "shop", "web"}),
	)
}
