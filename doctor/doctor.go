package doctor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/manifest"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Options adjust an examination. The zero value is ready.
type Options struct {
	// Timeout is how long a backend has to respond to a probe. The default is 5 seconds.
	// An admission webhook also has its own timeoutSeconds.
	Timeout time.Duration
	// DryRunCreate probes a conversion webhook that has no object to convert by
	// creating one in a dry run. That needs the right to create.
	DryRunCreate bool
	// ReadOnly sends no dry run, so that admission webhooks are only inspected.
	ReadOnly bool
	// Namespace is where dry runs are made, unless a webhook selects another. The default is "default".
	Namespace string
	// Target is a later release of Kubernetes, such as "1.38". If it is set, the
	// doctor also finds what uses a version that this release does not serve.
	Target string
	// Rules runs a new CRD's CEL rules on the live objects, in [ExamineManifests]. Package manifest/cel makes them.
	Rules manifest.Rules

	_ struct{}
}

// Examine looks at a cluster's aggregated APIs, CRDs, webhooks, Namespaces and
// custom resources. It inspects each backend, and then probes it through the
// API server; one that works is not reported.
//
// It fails only if the options are wrong, or the context ends.
func Examine(ctx context.Context, c *fluent.Client, options Options) (*Report, error) {
	if c == nil {
		return nil, errors.New("there is no cluster to examine: the client is nil")
	}
	e, err := newExamination(c, options)
	if err != nil {
		return nil, err
	}
	var (
		deadAPIs    []string
		definitions []*definition
		namespaces  []*namespace
	)
	concurrently(
		func() { deadAPIs = e.examineAggregatedAPIs(ctx) },
		func() {
			concurrently(func() { definitions = e.listCRDs(ctx) }, func() { namespaces = e.listNamespaces(ctx) })
			concurrently(
				func() { e.examineCRDs(ctx, definitions) },
				func() { e.examineAdmission(ctx, definitions, namespaces) },
			)
		},
	)
	e.examineNamespaces(ctx, namespaces, deadAPIs)
	if e.target > 0 {
		e.examineUpgrade(ctx, definitions)
	}
	return e.report(ctx)
}

// Cluster returns only the findings of [Examine]. Like that, it stores nothing, and
// probes admission webhooks with dry runs unless [Options.ReadOnly] is set.
func Cluster(ctx context.Context, c *fluent.Client, options Options) (diag.Warnings, error) {
	report, err := Examine(ctx, c, options)
	if err != nil {
		return nil, err
	}
	return report.Findings, nil
}

type examination struct {
	Options
	client *fluent.Client // nil if there are only manifests
	target release

	mutex    sync.Mutex
	findings diag.Warnings
	counts   map[Category]int
	// listed holds how many objects each resource had, since one may be listed twice.
	listed map[schema.GroupResource]int
}

func newExamination(c *fluent.Client, options Options) (_ *examination, err error) {
	if options.ReadOnly && options.DryRunCreate {
		return nil, errors.New("a read-only examination cannot create in a dry run: choose one of the two")
	}
	options.Timeout, options.Namespace = cmp.Or(options.Timeout, 5*time.Second), cmp.Or(options.Namespace, "default")
	e := &examination{Options: options, client: c, counts: map[Category]int{}, listed: map[schema.GroupResource]int{}}
	if options.Target == "" {
		return e, nil
	}
	serverVersion := ""
	if c != nil {
		serverVersion = c.Catalog().ServerVersion()
	}
	if e.target, err = parseTarget(options.Target, serverVersion); err != nil {
		return nil, err
	}
	e.add(e.target.doubts()...)
	return e, nil
}

func (e *examination) add(findings ...diag.Warning) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.findings = append(e.findings, findings...)
}

func concurrently(parts ...func()) {
	parallel.Each(len(parts), func(i int) { parts[i]() })
}

// quiet keeps the deprecation warnings of the doctor's own reads out of the user's log.
func quiet() fluent.Option {
	return fluent.OnWarning(func(diag.Warning) {})
}

// kubectlIn starts a command in a namespace, which may be "".
func kubectlIn(namespace string) string {
	if namespace == "" {
		return "kubectl"
	}
	return "kubectl -n " + text.ShellWord(namespace)
}

// evidence returns the server's own words, without the advice that the client wraps them in.
func evidence(err error) string {
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
		err = status
	}
	return text.Clip(err.Error(), 600)
}
