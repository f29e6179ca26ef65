package optional

import (
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Add makes a controller optional: it runs while all the kinds of the objects are usable, each in any of its namespaces.
//
// Setup is usually a reconciler's SetupWithManager, unchanged. It is called anew
// for each run, on every replica, and what it adds to the manager that it is
// given stops with that run. If it fails or panics, that is logged, and it is
// called again after a pause. Health checks, webhooks and metrics handlers
// belong to the whole process, so add them outside of it.
//
// Name each kind that the controller cannot do without. For a kind that it can do without, ask [Usable]
// in the set-up function. If it watches any other kind that is not usable, it waits for that kind too,
// and calls the set-up function now and then to see whether the kind is still wanted.
func Add(m manager.Manager, name string, setup func(manager.Manager) error, objects ...client.Object) error {
	return AddFirst(m, name, Version{Setup: setup, Objects: objects})
}

// Version is one way to run a controller, for [AddFirst].
type Version struct {
	Setup func(manager.Manager) error
	// Objects are of the kinds that it needs.
	Objects []client.Object

	_ struct{}
}

// AddFirst is [Add] for the first of several versions whose kinds are served. When
// that becomes another, as in an upgrade of the cluster, the controller starts again with it.
//
// A version that is served and fails is waited for: an outage never changes the choice.
func AddFirst(m manager.Manager, name string, versions ...Version) error {
	added, err := newController(m, "controller", name, versions)
	if err != nil {
		return fmt.Errorf("the optional controller %q: %w", name, err)
	}
	c := added.cache
	c.mutex.Lock()
	taken := slices.ContainsFunc(c.controllers, func(other *controller) bool { return other.name == name })
	if !taken {
		c.controllers = append(c.controllers, added)
	}
	c.mutex.Unlock()
	if taken {
		return fmt.Errorf("there is an optional controller %q already", name)
	}
	return m.Add(added)
}
