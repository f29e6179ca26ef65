package discovery

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/snapshot"
)

// Record saves a cluster's discovery and OpenAPI documents in a folder, including their faults, and returns their
// catalog. The folder must be new or empty, or hold a snapshot, which is replaced.
//
// A snapshot holds no credentials, addresses or objects. For a failed request, it holds only the status and the
// content type. Only their owner can read its files.
//
// If [Strict] refuses the cluster, nothing is written. Record ignores [OnDemand], [WithCache] and [FromDocument],
// because a snapshot must hold the server's current responses.
func Record(ctx context.Context, config *rest.Config, dir string, options ...Option) (*Catalog, error) {
	if err := snapshot.CheckFolder(dir); err != nil {
		return nil, err
	}
	chosen := settle(options)
	chosen.onDemand, chosen.cacheDir, chosen.document = false, "", nil
	c, err := newCluster(config, chosen)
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
	if err := c.firstLoad(ctx); err != nil {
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
	var anyTime time.Time
	for _, path := range rootPaths {
		legacy := func(response snapshot.Response) (*listing, error) { return parseListing(response, nil, anyTime) }
		tasks = append(tasks, func() {
			_, _ = fetch(ctx, c.fetcher, c.wholeDocument(path), parsed[*listing]{}, legacy)
		})
	}
	for _, entry := range c.listed() {
		tasks = append(tasks, func() { _ = c.readGroupVersion(ctx, anyTime, entry) })
	}
	index, _ := c.readIndex(ctx, anyTime)
	for _, r := range index {
		tasks = append(tasks, func() { _, _ = c.readSpec(ctx, anyTime, r) })
	}
	parallel.Each(len(tasks), func(i int) { tasks[i]() })
}

// withoutAddresses removes the one field of discovery that tells where the server is. That field can be at the top of
// /api, and in each group of /apis.
func withoutAddresses(response snapshot.Response) snapshot.Response {
	const field = "serverAddressByClientCIDRs"
	if !slices.Contains(rootPaths[:], response.Path) || !bytes.Contains(response.Body, []byte(field)) {
		return response
	}
	root, err := parseObject(response.Body, "", field, "groups")
	if err != nil {
		return response
	}
	root.Get(field).Drop()
	for group := range root.Get("groups").All {
		group.Get(field).Drop()
	}
	response.Body = root.Append(nil)
	return response
}

// OpenSnapshot returns a configuration that reads from a snapshot, and does not use the network. Pass it to [Load] or
// fluent.New like any other configuration. Requests for objects fail, because a snapshot holds no objects.
func OpenSnapshot(files fs.FS) (*rest.Config, error) {
	opened, err := snapshot.Open(files)
	if err != nil {
		return nil, err
	}
	return &rest.Config{Host: "http://snapshot.invalid", Transport: opened}, nil
}
