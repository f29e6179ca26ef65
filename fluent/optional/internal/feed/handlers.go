package feed

import (
	"maps"
	"slices"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
)

// Registration is client-go's, by a shorter name.
type Registration = toolscache.ResourceEventHandlerRegistration

// Handler is an event handler, as it was added.
type Handler struct {
	toolscache.ResourceEventHandler
	Options toolscache.HandlerOptions
}

// Handlers returns the event handlers that were added through this Informer, for an informer that replaces it.
func (i *Informer) Handlers() []Handler {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return slices.Collect(maps.Values(i.handlers))
}

// AddEventHandler is as in client-go.
func (i *Informer) AddEventHandler(handler toolscache.ResourceEventHandler) (Registration, error) {
	added, err := i.SharedIndexInformer.AddEventHandler(handler)
	return i.remember(added, Handler{ResourceEventHandler: handler}), err
}

// AddEventHandlerWithResyncPeriod is as in client-go.
func (i *Informer) AddEventHandlerWithResyncPeriod(
	handler toolscache.ResourceEventHandler,
	period time.Duration,
) (Registration, error) {
	added, err := i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(handler, period)
	return i.remember(added, Handler{handler, toolscache.HandlerOptions{ResyncPeriod: &period}}), err
}

// AddEventHandlerWithOptions is as in client-go.
func (i *Informer) AddEventHandlerWithOptions(
	handler toolscache.ResourceEventHandler,
	options toolscache.HandlerOptions,
) (Registration, error) {
	added, err := i.SharedIndexInformer.AddEventHandlerWithOptions(handler, options)
	return i.remember(added, Handler{handler, options}), err
}

// RemoveEventHandler is as in client-go.
func (i *Informer) RemoveEventHandler(added Registration) error {
	i.mutex.Lock()
	delete(i.handlers, added)
	i.mutex.Unlock()
	return i.SharedIndexInformer.RemoveEventHandler(added)
}

func (i *Informer) remember(added Registration, handler Handler) Registration {
	if added != nil {
		i.mutex.Lock()
		defer i.mutex.Unlock()
		i.handlers[added] = handler
	}
	return added
}
