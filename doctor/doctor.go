package doctor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/parallel"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Options adjust [Cluster]. The zero value is ready.
type Options struct {
	// Timeout is how long a backend has to answer a probe. The default is 5 seconds.
	Timeout time.Duration
	// DryRunCreate probes a webhook that has no object to convert by creating
	// one in a dry run. That needs the right to create, and admission webhooks see it.
	DryRunCreate bool
	// Namespace is where that dry run is made. The default is "default".
	Namespace string

	_ struct{}
}

// Cluster examines every aggregated API and every CRD, side by side. It
// inspects each, and then probes it through the API server; a backend that
// works is not reported. The findings are in order of subject.
//
// The only error is the context's.
func Cluster(ctx context.Context, c *fluent.Client, options Options) (diag.Warnings, error) {
	options.Timeout, options.Namespace = cmp.Or(options.Timeout, 5*time.Second), cmp.Or(options.Namespace, "default")
	e := &examination{client: c, Options: options}
	parts := []func(context.Context){e.examineAggregatedAPIs, e.examineCRDs}
	parallel.Each(len(parts), func(i int) { parts[i](ctx) })
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(e.findings, func(a, b diag.Warning) int {
		return cmp.Or(strings.Compare(a.Subject, b.Subject), strings.Compare(string(a.Code), string(b.Code)), strings.Compare(a.Message, b.Message))
	})
	return e.findings, nil
}

type examination struct {
	Options
	client *fluent.Client

	mutex    sync.Mutex
	findings diag.Warnings
}

func (e *examination) add(findings ...diag.Warning) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.findings = append(e.findings, findings...)
}

// quiet keeps the deprecation warnings of the doctor's own reads out of the user's log.
func quiet() fluent.Option {
	return fluent.OnWarning(func(diag.Warning) {})
}

// listAll reads every object of a cluster-scoped kind, or reports that it could not.
func listAll[T any](ctx context.Context, e *examination, resource string, keep func(*T)) bool {
	for object, err := range fluent.As[T](e.client.Resource(resource)).List(ctx, fluent.Query("limit", "100"), quiet()) {
		if err != nil {
			e.add(diag.Warning{
				Code: diag.CheckIncomplete, Action: diag.NotChecked, Subject: resource, Message: "they could not be listed, so none was checked",
				Evidence: evidence(err), Remedy: withCommand(diag.CheckIncomplete.Remedy(), "kubectl auth can-i list "+resource),
			})
			return false
		}
		keep(object)
	}
	return true
}

func withCommand(remedy, command string) string {
	return fmt.Sprintf("%s Run: %s", remedy, command)
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9./_-]*$`)

// word makes a name safe to paste into a shell.
func word(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(text.Line(name), "'", `'\''`) + "'"
}
