package discovery

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/setup"
	"github.com/kubefluent/kubefluent/internal/snapshot"
)

// Record saves all that a cluster says about its API in a folder, faults
// included, and returns the catalog of it. The folder must be new, empty, or
// hold a snapshot, which is replaced.
//
// A snapshot holds no credentials, addresses or objects, and of a failure only
// the status and content type. Its files are private to their owner.
func Record(ctx context.Context, config *rest.Config, dir string, options ...Option) (*Catalog, error) {
	if err := snapshot.CheckFolder(dir); err != nil {
		return nil, err
	}
	c, err := newCluster(config, append(slices.Clip(options), func(o *setup.Options) { o.OnDemand, o.CacheDir, o.Document = false, "", nil }))
	if err != nil {
		return nil, err
	}
	type variant struct {
		path       string
		aggregated bool
	}
	var mutex sync.Mutex
	responses := map[variant]snapshot.Response{}
	c.fetcher.record = func(response snapshot.Response) {
		mutex.Lock()
		defer mutex.Unlock()
		key := variant{response.Path, snapshot.IsAggregated(response.ContentType)}
		if _, seen := responses[key]; !seen {
			responses[key] = withoutAddresses(response)
		}
	}
	if err := c.load(ctx, scope{everything: true}); err != nil {
		return nil, err
	}
	c.fetchTheRest(ctx)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if err := snapshot.Write(dir, slices.Collect(maps.Values(responses))); err != nil {
		return nil, err
	}
	return c.Catalog(), nil
}

// fetchTheRest asks for what a load did not need but that other clients, or validation, will.
func (c *Cluster) fetchTheRest(ctx context.Context) {
	var tasks []func()
	for _, root := range roots {
		r := request{path: root, accept: acceptJSON, silence: c.options.ClusterTimeout}
		tasks = append(tasks, func() { _, _ = new(memo[*listing]).fetch(ctx, c.fetcher, r, parseListing) })
	}
	for _, a := range c.Catalog().apis {
		if a.failure == nil {
			tasks = append(tasks, func() { c.readGroup(ctx, a.gv, nil, c.options.GroupTimeout) })
		}
	}
	index, _ := c.fetchIndex(ctx)
	for _, r := range index {
		tasks = append(tasks, func() { _, _ = c.fetchSpec(ctx, r) })
	}
	parallel.Each(len(tasks), func(i int) { tasks[i]() })
}

// withoutAddresses removes the one field of discovery that tells where the server is.
func withoutAddresses(response snapshot.Response) snapshot.Response {
	const field = "serverAddressByClientCIDRs"
	if response.Path != roots[0] {
		return response
	}
	if root, err := parseObject(response.Body, "", field); err == nil {
		root.Get(field).Drop()
		response.Body = root.Append(nil)
	}
	return response
}

// OpenSnapshot returns a configuration that answers from a snapshot, with no
// network. Pass it to [Load] or fluent.New like any other. Calls for objects
// fail, for a snapshot holds none.
func OpenSnapshot(files fs.FS) (*rest.Config, error) {
	opened, err := snapshot.Open(files)
	if err != nil {
		return nil, err
	}
	return &rest.Config{Host: "http://snapshot.invalid", Transport: opened}, nil
}
