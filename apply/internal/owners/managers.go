// Package owners reads and rewrites managedFields, so that an apply removes what has left the manifest.
package owners

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
)

// Manager is one entry of managedFields.
type Manager struct {
	metav1.ManagedFieldsEntry
	Fields *fieldpath.Set
}

// Managers is an object's managedFields. Its methods return new lists and sets, and change none.
type Managers struct {
	// Ours is the entry of this run's server-side apply. It has no fields if there is none.
	Ours   Manager
	Others []Manager
}

// Of returns an object's managers, as the named one sees them.
func Of(object *unstructured.Unstructured, name string) Managers {
	m := Managers{Ours: Manager{Fields: fieldpath.NewSet(), ManagedFieldsEntry: metav1.ManagedFieldsEntry{
		Manager:    name,
		Operation:  metav1.ManagedFieldsOperationApply,
		APIVersion: object.GetAPIVersion(),
		Time:       new(metav1.Now()),
	}}}
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == name && entry.Operation == metav1.ManagedFieldsOperationApply &&
			entry.Subresource == "" {
			m.Ours = Manager{entry, FieldsOf(entry)}
		} else {
			m.Others = append(m.Others, Manager{entry, FieldsOf(entry)})
		}
	}
	return m
}

// FieldsOf returns the fields that an entry owns, or none if it cannot be read.
func FieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	owned := &fieldpath.Set{}
	if data, err := json.Marshal(entry.FieldsV1); err != nil || owned.FromJSON(bytes.NewReader(data)) != nil {
		return &fieldpath.Set{}
	}
	return owned
}

// Theirs returns the fields of all the other managers.
func (m Managers) Theirs() *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, other := range m.Others {
		all = all.Union(other.Fields)
	}
	return all
}

// inherit removes the managers that match, and makes their fields ours.
func (m Managers) inherit(matches func(Manager) bool) Managers {
	for _, other := range m.Others {
		if matches(other) {
			m.Ours.Fields = m.Ours.Fields.Union(other.Fields)
		}
	}
	return m.without(matches)
}

func (m Managers) without(matches func(Manager) bool) Managers {
	m.Others = slices.DeleteFunc(slices.Clone(m.Others), matches)
	return m
}

// Migrate records at apiVersion the entries at some stale versions. A manager's updates at two versions become one entry.
func (m Managers) Migrate(apiVersion string, stale []string) Managers {
	if slices.Contains(stale, m.Ours.APIVersion) {
		m.Ours.APIVersion = apiVersion
	}
	migrated := Managers{Ours: m.Ours}
	for _, other := range m.Others {
		if slices.Contains(stale, other.APIVersion) {
			other.APIVersion = apiVersion
		}
		migrated = migrated.with(other)
	}
	return migrated
}

// with adds an entry, or adds its fields to the same entry.
func (m Managers) with(other Manager) Managers {
	m.Others = slices.Clone(m.Others)
	if i := slices.IndexFunc(m.Others, other.isSameEntry); i >= 0 {
		m.Others[i].Fields = m.Others[i].Fields.Union(other.Fields)
	} else {
		m.Others = append(m.Others, other)
	}
	return m
}

// inheritStringData makes ours the keys that we applied as stringData, which a server
// stores in data without an owner. That includes the keys that have left the manifest since.
func (m Managers) inheritStringData(secret *unstructured.Unstructured) Managers {
	stringData := fieldpath.MakePathOrDie("stringData")
	if m.Ours.Fields.WithPrefix(stringData[0]).Empty() {
		return m
	}
	theirs := m.Theirs()
	m.Ours.Fields = m.Ours.Fields.RecursiveDifference(fieldpath.NewSet(stringData)).Copy()
	for key := range fields.MapAt(secret.Object, "data") {
		path := fieldpath.MakePathOrDie("data", key)
		if !theirs.Has(path) && !theirs.Has(fieldpath.MakePathOrDie("stringData", key)) {
			m.Ours.Fields.Insert(path)
		}
	}
	return m
}

func (m Manager) isSameEntry(other Manager) bool {
	return m.Manager == other.Manager && m.Operation == other.Operation && m.Subresource == other.Subresource &&
		m.APIVersion == other.APIVersion
}

func (m Manager) equal(other Manager) bool {
	return m.isSameEntry(other) && m.Fields.Equals(other.Fields)
}

// Equal reports whether the same managers own the same fields.
func (m Managers) Equal(other Managers) bool {
	return m.Ours.equal(other.Ours) && slices.EqualFunc(m.Others, other.Others, Manager.equal)
}

// Encode returns the value of metadata.managedFields.
func (m Managers) Encode() (entries []metav1.ManagedFieldsEntry, _ error) {
	for _, owner := range append([]Manager{m.Ours}, m.Others...) {
		data, err := owner.Fields.ToJSON()
		if err != nil {
			return nil, err
		}
		owner.FieldsType, owner.FieldsV1 = "FieldsV1", &metav1.FieldsV1{}
		if err := json.Unmarshal(data, owner.FieldsV1); err != nil {
			return nil, err
		}
		entries = append(entries, owner.ManagedFieldsEntry)
	}
	return entries, nil
}
