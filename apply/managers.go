package apply

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// manager is one entry of managedFields.
type manager struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

// managers is an object's managedFields. Its methods return new lists and sets, and change none.
type managers struct {
	// ours is the entry of this run's server-side apply. It has no fields if there is none.
	ours   manager
	others []manager
}

func (r *run) managersOf(object *unstructured.Unstructured) managers {
	m := managers{ours: manager{fields: fieldpath.NewSet(), ManagedFieldsEntry: metav1.ManagedFieldsEntry{
		Manager:    r.FieldManager,
		Operation:  metav1.ManagedFieldsOperationApply,
		APIVersion: object.GetAPIVersion(),
		Time:       new(metav1.Now()),
	}}}
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == r.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply &&
			entry.Subresource == "" {
			m.ours = manager{entry, fieldsOf(entry)}
		} else {
			m.others = append(m.others, manager{entry, fieldsOf(entry)})
		}
	}
	return m
}

// fieldsOf returns the fields that an entry owns, or none if it cannot be read.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if data, err := json.Marshal(entry.FieldsV1); err != nil || fields.FromJSON(bytes.NewReader(data)) != nil {
		return &fieldpath.Set{}
	}
	return fields
}

// theirs returns the fields of all the other managers.
func (m managers) theirs() *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, other := range m.others {
		all = all.Union(other.fields)
	}
	return all
}

// inherit removes the managers that match, and makes their fields ours.
func (m managers) inherit(matches func(manager) bool) managers {
	for _, other := range m.others {
		if matches(other) {
			m.ours.fields = m.ours.fields.Union(other.fields)
		}
	}
	return m.without(matches)
}

func (m managers) without(matches func(manager) bool) managers {
	m.others = slices.DeleteFunc(slices.Clone(m.others), matches)
	return m
}

// migrate records at apiVersion the entries whose version is stale. A manager's updates at two versions become one entry.
func (m managers) migrate(apiVersion string, isStale func(apiVersion string) bool) managers {
	if isStale(m.ours.APIVersion) {
		m.ours.APIVersion = apiVersion
	}
	migrated := managers{ours: m.ours}
	for _, other := range m.others {
		if isStale(other.APIVersion) {
			other.APIVersion = apiVersion
		}
		migrated = migrated.with(other)
	}
	return migrated
}

// with adds an entry, or adds its fields to the same entry.
func (m managers) with(other manager) managers {
	m.others = slices.Clone(m.others)
	if i := slices.IndexFunc(m.others, other.isSameEntry); i >= 0 {
		m.others[i].fields = m.others[i].fields.Union(other.fields)
	} else {
		m.others = append(m.others, other)
	}
	return m
}

// inheritStringData makes ours the keys that we applied as stringData, which a server
// stores in data without an owner. That includes the keys that have left the manifest since.
func (m managers) inheritStringData(secret *unstructured.Unstructured) managers {
	stringData := fieldpath.MakePathOrDie("stringData")
	if m.ours.fields.WithPrefix(stringData[0]).Empty() {
		return m
	}
	theirs := m.theirs()
	m.ours.fields = m.ours.fields.RecursiveDifference(fieldpath.NewSet(stringData)).Copy()
	for key := range mapAt(secret.Object, "data") {
		if path := fieldpath.MakePathOrDie(
			"data",
			key,
		); !theirs.Has(path) &&
			!theirs.Has(fieldpath.MakePathOrDie("stringData", key)) {
			m.ours.fields.Insert(path)
		}
	}
	return m
}

func (m manager) isSameEntry(other manager) bool {
	return m.Manager == other.Manager && m.Operation == other.Operation && m.Subresource == other.Subresource &&
		m.APIVersion == other.APIVersion
}

func (m manager) equal(other manager) bool {
	return m.isSameEntry(other) && m.fields.Equals(other.fields)
}

func (m managers) equal(other managers) bool {
	return m.ours.equal(other.ours) && slices.EqualFunc(m.others, other.others, manager.equal)
}

// encode returns the value of metadata.managedFields.
func (m managers) encode() (entries []metav1.ManagedFieldsEntry, _ error) {
	for _, owner := range append([]manager{m.ours}, m.others...) {
		data, err := owner.fields.ToJSON()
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
