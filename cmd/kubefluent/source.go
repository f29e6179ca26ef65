package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/input"
	"github.com/kubefluent/kubefluent/openapi"
)

// source is the flags that say where the API comes from.
type source struct {
	kubeconfig, context, namespace string
	snapshot, spec                 string
	demo                           bool
	// overrides are the rest of kubectl's connection flags.
	overrides clientcmd.ConfigOverrides

	onDemand       bool
	cacheDir       string
	requestTimeout time.Duration
	limitFlags     map[string]int
	limits         diag.Limits
}

func (s *source) addSourceFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default $KUBECONFIG, then ~/.kube/config, then in-cluster)")
	flags.StringVar(&s.context, "context", "", "kubeconfig context to use")
	flags.StringVarP(&s.namespace, "namespace", "n", "", "namespace (default: the namespace of the kubeconfig context)")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{} // it is bound above
	clientcmd.BindAuthInfoFlags(&s.overrides.AuthInfo, flags, names.AuthOverrideFlags)
	clientcmd.BindClusterFlags(&s.overrides.ClusterInfo, flags, names.ClusterOverrideFlags)
	clientcmd.BindContextFlags(&s.overrides.Context, flags, names.ContextOverrideFlags)
	flags.StringVar(&s.snapshot, "snapshot", "", "read the API from a snapshot `folder`, not from a cluster")
	flags.StringVar(&s.spec, "spec", "", "read the API from an OpenAPI `file`, or - for standard input")
	flags.BoolVar(&s.demo, "demo", false, "read the API from a built-in recording of a faulty cluster")
	flags.BoolVar(&s.onDemand, "on-demand", false, "load only discovery at the start, and schemas when needed")
	flags.StringVar(&s.cacheDir, "cache-dir", "",
		"keep the cluster's documents in a `folder`, and download them again only if they have changed")
	flags.DurationVar(&s.requestTimeout, "request-timeout", 0, "longest time for one request, such as 10s")
	flags.StringToIntVar(&s.limitFlags, "limit", nil,
		"change a limit on input: bytes, depth, expansion, fanout, nodes or warnings, as `name=N`")
}

// namesCluster reports whether a flag chooses a cluster.
func (s *source) namesCluster() bool {
	return s.kubeconfig+s.context+s.overrides.ClusterInfo.Server+s.overrides.Context.Cluster != ""
}

func (s *source) checkSource() error {
	chosen := slices.DeleteFunc([]bool{s.namesCluster(), s.snapshot != "", s.spec != "", s.demo}, func(set bool) bool {
		return !set
	})
	if len(chosen) > 1 {
		return errors.New(
			"choose one source: a cluster (--kubeconfig, --context, --server), --snapshot, --spec or --demo",
		)
	}
	fields := map[string]*int{
		"bytes":     &s.limits.Bytes,
		"depth":     &s.limits.Depth,
		"expansion": &s.limits.Expansion,
		"fanout":    &s.limits.FanOut,
		"nodes":     &s.limits.Nodes,
		"warnings":  &s.limits.Warnings,
	}
	for name, value := range s.limitFlags {
		field := fields[strings.ToLower(name)]
		if field == nil || value <= 0 {
			return fmt.Errorf("--limit takes one of %q and a positive number, not %s=%d",
				slices.Sorted(maps.Keys(fields)), name, value)
		}
		*field = value
	}
	return nil
}

// How much of the description a command needs at the start.
const (
	needsSpec      = false
	needsDiscovery = true
)

// connect loads the API from the chosen source.
func (a *app) connect(ctx context.Context, onDemand bool) (*fluent.Client, error) {
	config, options, err := a.configure(onDemand)
	if err != nil {
		return nil, err
	}
	defer a.showProgress("loading the API")()
	return fluent.New(ctx, config, options...)
}

func (a *app) configure(onDemand bool) (config *rest.Config, options []discovery.Option, err error) {
	options = []discovery.Option{discovery.WithLimits(a.limits)}
	if onDemand || a.onDemand {
		options = append(options, discovery.OnDemand())
	}
	switch {
	case a.spec != "":
		var doc *openapi.Document
		doc, err = a.readSpec()
		options = append(options, discovery.FromDocument(doc))
	case a.demo:
		fmt.Fprintln(
			a.stderr,
			"This is a recording of a real API server with a few faulty add-ons. No cluster is contacted.",
		)
		config, err = discovery.OpenSnapshot(fluenttest.Sample())
	case a.snapshot != "":
		config, err = openSnapshot(a.snapshot)
	default:
		config, err = a.clusterConfig()
		options = append(options, discovery.WithCache(a.cacheDir, 0))
	}
	if a.namespace == "" {
		a.namespace = "default"
	}
	return config, options, err
}

func (a *app) readSpec() (*openapi.Document, error) {
	content := a.stdin
	if a.spec != "-" {
		file, err := os.Open(a.spec)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		content = file
	}
	data, err := input.ReadAll(content, a.limits.WithDefaults().Bytes)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", a.spec, err)
	}
	doc, err := openapi.Parse(data, openapi.WithSource(a.spec), openapi.WithLimits(a.limits))
	if err != nil {
		return nil, fmt.Errorf("%s was read, but the parse failed: %w", a.spec, err)
	}
	if doc.Info().Partial { // any result is of part of the file, whether or not the command shows warnings
		a.printWarnings(doc.Warnings().Only(diag.TruncatedDocument, diag.InvalidSyntax))
	}
	return doc, nil
}

func openSnapshot(dir string) (*rest.Config, error) {
	root, err := os.OpenRoot(dir) // no link within leads out of it; it stays open until the command ends
	if err != nil {
		return nil, err
	}
	config, err := discovery.OpenSnapshot(root.FS())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return config, nil
}

func (s *source) clusterConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	s.overrides.CurrentContext = s.context
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &s.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, or try --demo")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if s.namespace == "" {
		if s.namespace, _, err = loader.Namespace(); err != nil {
			return nil, fmt.Errorf("reading the kubeconfig: %w", err)
		}
	}
	config.Timeout = s.requestTimeout
	return config, nil
}
