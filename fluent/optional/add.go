package optional

import (
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Add makes a controller optional: it runs while all the kinds of the objects are usable.
//
// Setup is usually a reconciler's SetupWithManager, unchanged. It is called anew
// for each run, on every replica, and what it adds to the manager that it is
// given stops with that run. If it fails or panics, that is logged, and it is
// called again after a pause. Health checks, webhooks and metrics handlers
// belong to the whole process, so add them outside of it.
//
// The controller also waits for any other kind that it watches and that is not
// usable, but it finds that out only by trying, so name them here.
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
	f, err := newFollower(m, "controller", name, versions)
	if err != nil {
		return fmt.Errorf("the optional controller %q: %w", name, err)
	}
	c := f.cache
	c.mutex.Lock()
	taken := slices.ContainsFunc(c.controllers, func(other *follower) bool { return other.name == name })
	if !taken {
		c.controllers = append(c.controllers, f)
	}
	c.mutex.Unlock()
	if taken {
		return fmt.Errorf("there is an optional controller %q already", name)
	}
	return m.Add(f)
}
