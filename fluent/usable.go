package fluent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// probeTimeout is how long each request of a probe may take. A webhook that hangs would take 30 seconds.
const probeTimeout = 5 * time.Second

// Usable checks now whether a controller could list and watch the resource. It returns nil, or one of these errors:
//
//   - a [*discovery.NotServedError] if the resource is absent;
//   - a [*discovery.UnavailableError] if its API is down or hangs. If the API server itself is unreachable, the
//     error's GroupVersion is zero;
//   - an error for which apierrors.IsForbidden is true, if this user may not list and watch the resource;
//   - a [*ConversionError] if its objects cannot be read at this version.
//
// Usable lists one object, gets that object if the kind is not built in, and opens a watch. It skips a step if the
// resource does not have that verb, and it ignores a forbidden get. It uses the handle's namespace, or all namespaces
// if the handle has none. So it needs no permission that a controller lacks. If there is no object, it cannot detect a
// broken conversion webhook.
func (r Resource[T]) Usable(ctx context.Context, options ...Option) error {
	_, err := r.usable(ctx, options)
	return err
}

func (h handle) usable(ctx context.Context, options []Option) (discovery.Resource, error) {
	s, err := settle("Usable", selects, options)
	if err != nil {
		return discovery.Resource{}, err
	}
	t, err := h.resolve(ctx, nil)
	if err == nil && (t.Stale || !slices.Contains(t.Verbs, "list")) {
		t, err = h.confirm(ctx, 0)
	}
	if err != nil || !slices.Contains(t.Verbs, "list") {
		return t.Resource, err
	}
	failure := h.probe(ctx, s, t.Resource)
	if failure == nil || ctx.Err() != nil || errors.As(failure, new(*ConversionError)) {
		return t.Resource, failure
	}
	// Discovery tells whose failure it is: the resource's, its API's, or the server's.
	switch now, err := h.confirm(ctx, 0); {
	case err != nil:
		return t.Resource, err
	case now.String() != t.String():
		return now.Resource, h.probe(ctx, s, now.Resource)
	}
	return t.Resource, h.explainProbe(ctx, s, t.Resource, failure)
}

func (h handle) probe(ctx context.Context, s settings, resource discovery.Resource) error {
	exact := handle{
		client:        h.client,
		names:         []string{resource.String()},
		namespace:     h.namespace,
		allNamespaces: h.namespace == nil,
	}
	if s.metadataOnly, s.once = true, true; s.onWarning == nil {
		s.onWarning = func(diag.Warning) {} // the controller's own calls log them
	}
	s.query = maps.Clone(s.query)
	s.query.Set("limit", "1")
	s.query.Set("timeout", probeTimeout.String())
	within := func(request func(context.Context) error) error {
		ctx, cancel := transport.WithDeadline(ctx, probeTimeout)
		defer cancel()
		return request(ctx)
	}

	var page document
	var items []document
	err := within(func(ctx context.Context) (err error) { page, items, err = exact.page(ctx, s); return err })
	if err == nil && len(items) > 0 && !skew.IsBuiltIn(resource.Group) && slices.Contains(resource.Verbs, "get") {
		// The list may be from the server's cache, which was filled while a webhook still worked.
		err = within(func(ctx context.Context) error {
			one, get := exact, s
			one.namespace, get.query = new(items[0].meta("namespace")), url.Values{"timeout": s.query["timeout"]}
			_, err := one.get(ctx, items[0].meta("name"), get)
			return err
		})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) { // a controller needs no get
			err = nil
		}
	}
	if err != nil || !slices.Contains(resource.Verbs, "watch") {
		return err
	}
	s.query.Del("timeout")
	s.query.Set("resourceVersion", page.meta("resourceVersion"))
	return within(func(ctx context.Context) error {
		events, err := exact.openStream(ctx, s, target{resource, resource.GroupVersionKind()})
		if err == nil {
			events.close()
		}
		return err
	})
}

// explainProbe names the failure of a resource whose discovery works.
func (h handle) explainProbe(ctx context.Context, s settings, resource discovery.Resource, failure error) error {
	if apierrors.IsForbidden(failure) || errors.As(failure, new(*discovery.UnavailableError)) {
		return failure
	}
	if errors.Is(failure, context.DeadlineExceeded) || apierrors.IsTimeout(failure) {
		// A webhook that hangs says nothing. But if another version responds, it is the conversion that does not.
		for _, other := range track.OtherVersions(h.client.Catalog(), resource) {
			if h.probe(ctx, s, other) == nil {
				return &ConversionError{Cause: diag.BackendTimeout, StoredVersion: other.Version, Err: failure}
			}
		}
	}
	if apierrors.IsNotFound(failure) { // callers take a 404 for the absence of an object
		failure = errors.New(failure.Error())
	}
	return &discovery.UnavailableError{
		Name:         resource.Name,
		GroupVersion: resource.GroupVersionKind().GroupVersion(),
		Err:          failure,
	}
}

// While calls run each time that the resource becomes [Resource.Usable], and cancels run's context when the resource
// stops being usable. [context.Cause] then returns the reason. While blocks until its own context ends, or until run
// returns nil without being cancelled.
//
//	If the resource                                Then
//	is not usable                                  While waits, and logs the reason once
//	is removed                                     run is cancelled within seconds
//	becomes served under an earlier of its names   run is cancelled, and called again
//	fails                                          run continues for 30 seconds, in case the failure ends
//	is on an API server that is unreachable        run continues
//
// If run returns an error, While logs it, and calls run again after a pause. Two calls of run never overlap. While it
// waits, While sends the same requests as [discovery.Cluster.Changes].
func (r Resource[T]) While(ctx context.Context, run func(context.Context) error, options ...Option) error {
	if r.client == nil {
		return errNoClient
	}
	if _, err := settle("While", selects, options); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()
	var checked track.Signal
	tracker := track.New(r.client.trackers, track.Subject{
		Groups: r.groups(),
		Find:   r.find,
		Check: func(ctx context.Context) track.Check {
			resource, err := r.usable(ctx, options)
			return track.Check{Resource: resource, Err: err}
		},
		Checked: func(track.State) { checked.Fire() },
	})
	tasks.Go(func() { tracker.Run(ctx) })

	log := r.client.logger.With("resource", r.label())
	pauses := track.Backoff(track.LongestPause)
	for said := ""; ctx.Err() == nil; {
		next, state := checked.Next(), tracker.State()
		if !state.Usable {
			if reason := track.ReasonOf(state.Err); reason != said && state.Err != nil {
				said = reason
				log.InfoContext(ctx, "waiting for the API", "reason", state.Err)
			}
			track.Await(ctx, next)
			continue
		}
		said = ""
		running, end := context.WithCancelCause(ctx)
		tasks.Go(func() { end(awaitNextEpoch(running, tracker, &checked, state.Epoch)) })
		began := time.Now()
		err := run(running)
		if running.Err() == nil && err == nil {
			end(nil)
			return nil
		}
		if running.Err() == nil {
			tracker.Wake()
			log.WarnContext(ctx, "the function failed, and will be called again", "error", err)
			if time.Since(began) > 2*track.LongestPause {
				pauses = track.Backoff(track.LongestPause)
			}
			_ = transport.Sleep(running, track.Jitter(pauses.Step())) // the loop looks at the context
		}
		end(nil)
	}
	return context.Cause(ctx)
}

// awaitNextEpoch returns why a resource is no longer usable or no longer the same, or nil if the context ends first.
func awaitNextEpoch(ctx context.Context, tracker *track.Tracker, checked *track.Signal, epoch int) error {
	for ctx.Err() == nil {
		next, state := checked.Next(), tracker.State()
		if state.Epoch != epoch {
			return cmp.Or(state.Err, fmt.Errorf("%s has taken over", state.Resource))
		}
		track.Await(ctx, next)
	}
	return nil
}

// find is [handle.lookUp] in a catalog, with no request.
func (h handle) find(catalog *discovery.Catalog) (discovery.Resource, error) {
	if h.kinds != nil {
		return catalog.ResolveKind(h.kinds...)
	}
	return catalog.Resolve(h.names...)
}

// groups returns those that the handle can lead to, or none if it could be any.
func (h handle) groups() (groups []string) {
	for _, kind := range h.kinds {
		groups = append(groups, kind.Group)
	}
	for _, name := range h.names {
		_, group, _ := strings.Cut(strings.ToLower(name), ".")
		if version, rest, _ := strings.Cut(group, "."); skew.IsVersion(version) {
			group = rest
		}
		if !strings.Contains(group, ".") && !skew.IsBuiltIn(group) || group == "" { // none, or only the start of one
			return nil
		}
		groups = append(groups, group)
	}
	return groups
}

func (h handle) label() string {
	names := slices.Clone(h.names)
	for _, kind := range h.kinds {
		names = append(names, kind.GroupKind().String())
	}
	return text.Line(strings.Join(slices.Compact(names), " or "))
}
