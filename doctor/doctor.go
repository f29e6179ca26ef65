package doctor

import (
	"context"
	"errors"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
)

// Options adjust an examination. The zero value gives the defaults.
type Options struct {
	// Timeout is how long a backend has to respond to a probe. The default is 5 seconds.
	// An admission webhook gets its own timeoutSeconds in addition.
	Timeout time.Duration
	// DryRunCreate probes a conversion webhook that has no object to convert by
	// creating one in a dry run. That needs the right to create.
	DryRunCreate bool
	// ReadOnly sends no dry run, so that admission webhooks and policies are only inspected.
	ReadOnly bool
	// Namespace is where dry runs are made, unless a webhook or a policy selects another namespace. The default is "default".
	Namespace string
	// Target is a later release of Kubernetes, such as "1.38". If it is set, the
	// doctor also finds what uses a version that the target release does not serve.
	Target string
	// Rules runs a new CRD's CEL rules on the live objects, in [ExamineManifests]. It comes from cel.NewRules.
	Rules manifest.Rules

	_ struct{}
}

// Examine looks at a cluster's aggregated APIs, CRDs, webhooks, admission policies,
// Namespaces and custom resources. It inspects each backend, and then probes it
// through the API server. A backend that works is not reported.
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
	e.examineCluster(ctx)
	return e.report(ctx)
}

// Cluster returns only the findings of [Examine]. Like Examine, it stores nothing, and
// probes admission webhooks with dry runs unless [Options.ReadOnly] is set.
//
// Deprecated: Use [Examine], whose report also says what was examined.
func Cluster(ctx context.Context, c *fluent.Client, options Options) (diag.Warnings, error) {
	report, err := Examine(ctx, c, options)
	if err != nil {
		return nil, err
	}
	return report.Findings, nil
}
