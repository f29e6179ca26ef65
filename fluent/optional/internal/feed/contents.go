package feed

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

type key = toolscache.ObjectName

// contents is what an informer has been given. Its store may be behind, so this is kept apart.
type contents map[key]types.UID

// change is one event for the informer. A deletion with no object is one whose last state is unknown.
type change struct {
	eventType watch.EventType
	key       key
	object    runtime.Object
}

// record notes an event from the server, and returns the change for the informer, if any.
//
// An object that does not fit never looks deleted: the informer keeps its last version that did fit.
func (c contents) record(eventType watch.EventType, k key, uid types.UID, object runtime.Object) (_ change, ok bool) {
	last, isKnown := c[k]
	_, isMisfit := object.(*Misfit)
	switch {
	case isMisfit && isKnown && (eventType == watch.Deleted || last != uid):
		delete(c, k)
		return change{eventType: watch.Deleted, key: k}, true
	case isMisfit:
		return change{}, false
	case eventType == watch.Deleted:
		delete(c, k)
		return change{watch.Deleted, k, object}, true
	case !isKnown:
		eventType = watch.Added
	default:
		eventType = watch.Modified
	}
	c[k] = uid
	return change{eventType, k, object}, true
}

// listing compares a list, one object at a time, with what the informer has.
//
// As in client-go, an object that has not changed gets an update too. Controllers rely on that: a write that
// met the outage may have looked like a success, as a deletion does that got a 404 from a CRD that was not served.
type listing struct {
	before, now contents
	changes     []change
	misfits     map[key]*Misfit
}

func newListing(before contents) *listing {
	return &listing{before: before, now: contents{}, misfits: map[key]*Misfit{}}
}

func (l *listing) add(object runtime.Object) error {
	m, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	k, uid := toolscache.MetaObjectToName(m), m.GetUID()
	last, isKnown := l.before[k]
	if misfit, ok := object.(*Misfit); ok {
		l.misfits[k] = misfit
		if isKnown && last == uid {
			l.now[k] = last
		}
		return nil
	}
	eventType := watch.Added
	if isKnown {
		eventType = watch.Modified
	}
	l.now[k] = uid
	l.changes = append(l.changes, change{eventType, k, object})
	return nil
}

// deletions returns a change for each object that the informer has and the list lacks.
func (l *listing) deletions() (changes []change) {
	for k := range l.before {
		if _, listed := l.now[k]; !listed {
			changes = append(changes, change{eventType: watch.Deleted, key: k})
		}
	}
	return changes
}
