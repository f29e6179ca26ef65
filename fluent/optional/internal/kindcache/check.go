package kindcache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/internal/track"
	"github.com/kubefluent/kubefluent/fluent/optional/internal/feed"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/transport"
)

const (
	// probeTimeout is how long the probe of one namespace may take. A webhook that hangs would take 30 seconds.
	probeTimeout = 5 * time.Second
	// otherVersionTimeout is how long the other versions of a kind may take to show that only conversion hangs.
	otherVersionTimeout = 3 * time.Second
)

// faults is where a kind fails. It never changes.
type faults struct {
	// everywhere is set if no namespace works, or if the namespaces are hidden and one fails.
	everywhere error
	// byNamespace has "" for the informer of all namespaces, or of all others.
	byNamespace map[string]error
}

// at returns the fault in a scope. An unknown scope has only a fault that is everywhere.
func (f *faults) at(scope *feed.Scope) error {
	if scope == nil {
		return f.everywhere
	}
	return cmp.Or(f.byNamespace[scope.Namespace], f.everywhere)
}

// outcome is the result of a probe or of an informer, in its scope.
type outcome struct {
	scope *feed.Scope
	err   error
}

func faultsOf(outcomes []outcome) *faults {
	f, namespaces := &faults{byNamespace: map[string]error{}}, map[string]bool{}
	for _, o := range outcomes {
		if o.scope == nil || meta.IsNoMatchError(o.err) {
			f.everywhere = cmp.Or(f.everywhere, o.err)
			continue
		}
		if namespaces[o.scope.Namespace] = true; o.err != nil {
			f.byNamespace[o.scope.Namespace] = cmp.Or(f.byNamespace[o.scope.Namespace], o.err)
		}
	}
	if len(f.byNamespace) > 0 && len(f.byNamespace) == len(namespaces) {
		f.everywhere = cmp.Or(f.everywhere, f.byNamespace[slices.Min(slices.Collect(maps.Keys(f.byNamespace)))])
	}
	return f
}

// check probes wherever the informers would list. An informer that fails counts too, because its store is stale.
func (k *Kind) check(ctx context.Context) track.Check {
	resource, outcomes := k.probe(ctx)
	if ctx.Err() != nil {
		return track.Check{}
	}
	probed := faultsOf(outcomes)
	k.faults.Store(probed)
	for _, informer := range k.informers.all() {
		if err := informer.Health().Err; err != nil && probed.at(informer.Source.Scope()) == nil {
			informer.Retry()
			// The informer's error may be old, so it never says that the kind is absent. Only discovery does.
			outcomes = append(outcomes, outcome{informer.Source.Scope(), k.classify(err)})
		}
	}
	all := faultsOf(outcomes)
	failing := slices.Sorted(maps.Keys(all.byNamespace))
	switch {
	case all.everywhere != nil:
		return track.Check{Resource: resource, Err: k.unusable(all.everywhere)}
	case len(failing) > 0:
		return track.Check{Resource: resource, Err: k.unusable(all.byNamespace[failing[0]], failing...), Partial: true}
	}
	return track.Check{Resource: resource}
}

func (k *Kind) probe(ctx context.Context) (discovery.Resource, []outcome) {
	resource, err := k.resolve(ctx)
	if err == nil && len(resource.Verbs) > 0 && !slices.Contains(resource.Verbs, "list") {
		_, err = k.confirm(ctx)
		return resource, []outcome{{err: err}}
	}
	if err == nil && k.resource.Load() != nil {
		k.mutex.Lock()
		err = k.followResource(ctx)
		k.mutex.Unlock()
	}
	var sources []*feed.Source
	if err == nil {
		sources, err = k.sourcesToProbe(ctx, resource)
	}
	if err != nil {
		return resource, []outcome{{err: err}}
	}
	outcomes := make([]outcome, len(sources))
	parallel.Each(len(sources), func(i int) {
		err := k.probeSource(ctx, resource, sources[i])
		if err != nil {
			err = k.explainProbe(ctx, resource, sources[i].Scope(), err)
		}
		outcomes[i] = outcome{sources[i].Scope(), err}
	})
	return resource, outcomes
}

// probeSources are the sources that an optional kind's informers would have.
type probeSources struct {
	resource discovery.Resource
	sources  []*feed.Source
}

// sourcesToProbe returns those of an ordinary kind's informers. An optional kind may have no informer yet,
// so its sources come from a cache that never starts. That asks the server nothing.
func (k *Kind) sourcesToProbe(ctx context.Context, resource discovery.Resource) (sources []*feed.Source, _ error) {
	if !k.isOptional.Load() {
		for _, informer := range k.informers.all() {
			sources = append(sources, informer.Source)
		}
		return sources, nil
	}
	if isSameResource(k.probed.resource, resource) {
		return k.probed.sources, nil
	}
	trial, err := k.cache.buildFor(k, resource, func(
		stock toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		sources = append(sources, feed.NewSource(stock, k.GVK, example))
		return toolscache.NewSharedIndexInformer(stock, example, resync, indexers)
	})
	if err != nil {
		return nil, err
	}
	example, _ := k.newObject(metadataForm) // only a typed object can fail
	// This makes the informer of each namespace. GetInformer would also start a goroutine that waits for them.
	if err := trial.IndexField(ctx, example, "probe", func(client.Object) []string { return nil }); err != nil {
		return nil, err
	}
	k.probed = probeSources{resource, sources}
	return sources, nil
}

func (k *Kind) probeSource(ctx context.Context, resource discovery.Resource, source *feed.Source) error {
	ctx, cancel := transport.WithDeadline(ctx, probeTimeout)
	defer cancel()
	sample, err := source.Probe(ctx, canWatch(resource))
	if err != nil || sample == nil || skew.IsBuiltIn(resource.Group) || !slices.Contains(resource.Verbs, "get") {
		return err
	}
	// The list may be from the server's cache, which was filled while a conversion webhook still worked.
	objects := fluent.As[metav1.PartialObjectMetadata](k.cache.client.Kind(k.GVK).Namespace(sample.GetNamespace()))
	_, err = objects.Get(ctx, sample.GetName(), fluent.OnWarning(func(diag.Warning) {}))
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) { // a controller needs no get
		return nil
	}
	return err
}

// explainProbe tells whose failure it is: the kind's, its API's, or the server's.
func (k *Kind) explainProbe(ctx context.Context, resource discovery.Resource, scope *feed.Scope, failure error) error {
	classified := k.classify(failure)
	if errors.As(classified, new(*fluent.ConversionError)) {
		return classified
	}
	if _, err := k.confirm(ctx); err != nil {
		return err
	}
	if !isTimeout(failure) {
		return classified
	}
	// A webhook that hangs says nothing. But if another version responds, it is the conversion that does not.
	ctx, cancel := transport.WithDeadline(ctx, otherVersionTimeout)
	defer cancel()
	for _, other := range track.OtherVersions(k.cache.options.Cluster.Catalog(), resource) {
		objects := k.cache.client.Kind(other.GroupVersionKind())
		if scope != nil && scope.Namespace != "" {
			objects = objects.Namespace(scope.Namespace)
		}
		if objects.Usable(ctx) == nil {
			return &fluent.ConversionError{Cause: diag.BackendTimeout, StoredVersion: other.Version, Err: failure}
		}
	}
	return classified
}
