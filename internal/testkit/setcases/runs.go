package setcases

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/manifest"
)

// runner is one run of apply. It stands between that run and the cluster, and sees each request for objects.
type runner struct {
	*trial
	next    http.RoundTripper
	options apply.Options
	input   []*object
	// left is how many requests it may send. The response to the last is lost. It is negative if there is no limit.
	left int
	kill context.CancelFunc
	// waiting and turn are nil unless the run takes turns with another.
	waiting, turn chan struct{}
	writes        []string

	result *apply.Result
	err    error
}

func (tr *trial) newRunner(set string, input []*object) *runner {
	return &runner{trial: tr, input: input, left: -1, options: apply.Options{
		Namespace:        tr.home,
		Set:              set,
		Prune:            true,
		PruneDefinitions: tr.pruneDefinitions,
		AllowEmpty:       true,
		Wait:             tr.waits,
		Parallelism:      1,
	}}
}

func (tr *trial) documents(objects []*object, isNext bool) []manifest.Document {
	var stream strings.Builder
	for _, o := range objects {
		stream.WriteString("---\n" + o.manifest(isNext) + "\n")
	}
	documents, err := manifest.Decode("input.yaml", strings.NewReader(stream.String()))
	require.NoError(tr.t, err)
	return documents
}

// prepare connects, and returns what runs the apply.
func (r *runner) prepare() func() {
	config := rest.CopyConfig(r.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { r.next = next; return r })
	c, err := fluent.New(r.t.Context(), config, discovery.OnDemand())
	require.NoError(r.t, err)
	documents := r.documents(r.input, true)
	ctx, kill := context.WithCancel(r.t.Context())
	r.kill = kill
	return func() {
		defer kill()
		r.result, r.err = apply.Apply(ctx, c, documents, r.options)
	}
}

func (r *runner) run() *runner {
	r.prepare()()
	return r
}

var errKilled = errors.New("killed")

func (r *runner) RoundTrip(request *http.Request) (*http.Response, error) {
	if _, _, below := pathtemplate.GroupVersion(request.URL.Path); below == "" {
		return r.next.RoundTrip(request)
	}
	if r.left == 0 {
		return nil, errKilled
	}
	if r.turn != nil {
		r.waiting <- struct{}{}
		<-r.turn
	}
	r.left--
	isWrite := request.Method != http.MethodGet && !request.URL.Query().Has("dryRun")
	var misdeed string
	if isWrite {
		r.writes = append(r.writes, request.Method+" "+request.URL.Path)
	}
	if isWrite && request.Method == http.MethodDelete {
		misdeed = r.whyNotItsToDelete(path.Base(request.URL.Path))
	}
	response, err := r.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		assert.Empty(r.t, misdeed, "set %s deleted %s", r.options.Set, request.URL.Path)
	}
	if r.left == 0 {
		r.kill()
		return nil, errors.Join(errKilled, response.Body.Close())
	}
	return response, nil
}

// whyNotItsToDelete holds the promise that only members are deleted directly.
func (r *runner) whyNotItsToDelete(name string) string {
	i := slices.IndexFunc(r.objects, func(o *object) bool { return o.name == name })
	if i < 0 {
		return "it is no object of the case"
	}
	switch o := r.objects[i]; {
	case o.role == copied, r.setOf(o) != r.options.Set:
		return "it is no member"
	case o.marker != "":
		return "it is marked to keep"
	case slices.Contains(r.input, o) && !o.isRecreated:
		return "it is in the input"
	case o.kind == "Namespace" && !r.pruneDefinitions:
		return "it is a Namespace"
	}
	return ""
}

// interleave runs some applies at once, and lets the seed choose whose request goes next.
func (tr *trial) interleave(runners ...*runner) {
	done := map[*runner]chan struct{}{}
	running := slices.Clone(runners)
	advance := func(r *runner) {
		select {
		case <-r.waiting:
		case <-done[r]:
			running = slices.DeleteFunc(running, func(other *runner) bool { return other == r })
		}
	}
	for _, r := range runners {
		run, ended := r.prepare(), make(chan struct{})
		r.waiting, r.turn, done[r] = make(chan struct{}), make(chan struct{}), ended
		go func() { defer close(ended); run() }()
		advance(r)
	}
	for len(running) > 0 {
		r := pick(tr.random, running...)
		for burst := pick(tr.random, 1, 2, 3, 6, 12, 40); burst > 0 && slices.Contains(running, r); burst-- {
			r.turn <- struct{}{}
			advance(r)
		}
	}
}
