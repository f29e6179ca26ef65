package fluent_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
)

// modify runs Modify on a stored object, and returns what it wrote, or "".
func modify[T any](
	t *testing.T,
	c *fluent.Client,
	server *fluenttest.Server,
	stored string,
	change func(*T),
) (written string, _ error) {
	t.Helper()
	sent := make(chan string, 1)
	defer server.Inject(
		podsPath+"/a",
		script(
			say(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":%s}`, stored),
			func(w http.ResponseWriter, r *http.Request) {
				var body struct{ Spec json.RawMessage }
				assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
				sent <- string(body.Spec)
				fmt.Fprint(w, "{}")
			},
		),
	)()
	type object struct {
		Spec *T `json:"spec"`
	}
	pods := fluent.As[object](c.Resource("pods").Namespace("ns"))
	_, err := pods.Modify(t.Context(), "a", func(o *object) error { change(o.Spec); return nil })
	close(sent)
	return <-sent, err
}

func TestModifyStartsAgainOnAConflictAndWritesOnlyAChange(t *testing.T) {
	const stored = `{"metadata":{"name":"a","resourceVersion":"%d"},"note":"n","secret":1}`
	c, server := smallCluster(t)
	server.Inject(
		podsPath+"/a",
		script(say(stored, 1), refuse(409), say(stored, 2), func(w http.ResponseWriter, r *http.Request) {
			sent, _ := io.ReadAll(r.Body)
			assert.JSONEq(t,
				`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","resourceVersion":"2"},"secret":1}`,
				string(sent))
			_, _ = w.Write(sent)
		}, say(stored, 3), say(stored, 3)),
	)
	type partial struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Note     string            `json:"note,omitempty"`
		Zero     int               `json:"zero"`
	}
	pods := fluent.As[partial](c.Resource("pods").Namespace("ns"))
	_, err := pods.Modify(t.Context(), "a",
		func(p *partial) error { *p = partial{Metadata: metav1.ObjectMeta{Name: "a"}}; return nil })
	require.NoError(t, err)

	server.Requests()
	_, err = pods.Modify(t.Context(), "a", func(*partial) error { return nil })
	require.NoError(t, err)
	_, err = pods.Modify(t.Context(), "a", func(p *partial) error { p.Zero++; return errors.ErrUnsupported })
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Equal(t, []string{"GET " + podsPath + "/a", "GET " + podsPath + "/a"}, server.Requests())
}

type (
	rule struct {
		Host string `json:"host,omitempty"`
	}
	route struct {
		Weight int `json:"weight"`
	}
	state struct {
		Phase string `json:"phase,omitempty"`
		Count int    `json:"count"`
	}
	view struct {
		Rules   []rule           `json:"rules,omitempty"`
		Routes  []route          `json:"routes,omitempty"`
		Status  state            `json:"status,omitzero"`
		Source  *state           `json:"source,omitempty"`
		ByName  map[string]state `json:"byName,omitempty"`
		TopOnly [1]route         `json:"top,omitzero"`
	}
)

func TestModifyNeverLosesOrMovesAFieldThatItsTypeLacks(t *testing.T) {
	const (
		shop, admin = `{"host":"shop","http":"shop"}`, `{"host":"admin","http":"admin"}`
		rules       = `{"rules":[` + shop + `,` + admin + `]}`
		routes      = `{"routes":[{"weight":100,"to":"old"},{"weight":0,"to":"new"}]}`
		uncertain   = "does not encode (http)"
	)
	c, server := smallCluster(t)
	for name, tc := range map[string]struct {
		stored        string
		change        func(*view)
		want, refusal string
	}{
		"append":                   {rules, func(v *view) { v.Rules = append(v.Rules, rule{"new"}) }, `{"rules":[` + shop + `,` + admin + `,{"host":"new"}]}`, ""},
		"remove":                   {rules, func(v *view) { v.Rules = v.Rules[1:] }, `{"rules":[` + admin + `]}`, ""},
		"reorder by a key":         {rules, func(v *view) { slices.Reverse(v.Rules) }, `{"rules":[` + admin + `,` + shop + `]}`, ""},
		"rename and append":        {rules, func(v *view) { v.Rules = []rule{{"store"}, {"admin"}, {"new"}} }, "", uncertain},
		"replace":                  {rules, func(v *view) { v.Rules[1].Host = "public" }, "", uncertain},
		"repeat":                   {rules, func(v *view) { v.Rules = append(v.Rules, rule{"shop"}) }, "", uncertain},
		"exchange values":          {routes, func(v *view) { slices.Reverse(v.Routes) }, "", "does not encode (to)"},
		"edit with nothing hidden": {`{"routes":[{"weight":1},{"weight":2}]}`, func(v *view) { v.Routes = []route{{2}, {3}} }, `{"routes":[{"weight":2},{"weight":3}]}`, ""},
		"clear a struct's last field": {
			`{"status":{"phase":"on","count":0,"ip":"x"}}`, func(v *view) { v.Status.Phase = "" }, `{"status":{"count":0,"ip":"x"}}`, "",
		},
		"clear a pointer":      {`{"source":{"phase":"on","ip":"x"},"other":1}`, func(v *view) { v.Source = nil }, `{"other":1}`, ""},
		"delete a map's entry": {`{"byName":{"a":{"ip":"x"},"b":{"ip":"y"}}}`, func(v *view) { delete(v.ByName, "a") }, `{"byName":{"b":{"ip":"y"}}}`, ""},
		"an array too short":   {`{"top":[{"weight":1},{"weight":2}]}`, func(v *view) { v.TopOnly[0].Weight = 3 }, "", "spec.top has 2 items"},
	} {
		written, err := modify(t, c, server, tc.stored, tc.change)
		if tc.refusal != "" {
			assert.ErrorContains(t, err, tc.refusal, name)
			assert.Empty(t, written, name)
		} else if assert.NoError(t, err, name) {
			assert.JSONEq(t, tc.want, written, name)
		}
	}
}

// hide makes a field of a tree invisible to JSON, as if the struct lacked it.
type hide[T any] struct{}

func (hide[T]) IsZero() bool                { return true }
func (*hide[T]) UnmarshalJSON([]byte) error { return nil }

type show[T any] struct{ value T }

func (s show[T]) MarshalJSON() ([]byte, error)     { return json.Marshal(s.value) }
func (s *show[T]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.value) }

type setter interface{ set(string) }

func (s *show[T]) set(value string) { s.value, _ = any(value).(T) }
func (*hide[T]) set(string)         {}

// tree is an object of which a view may lack the name, the value or the extra.
type tree[Name, Value, Extra any] struct {
	Name  Name  `json:"name,omitzero"`
	Value Value `json:"value,omitzero"`
	Extra Extra `json:"extra,omitzero"`
	Inner struct {
		Value Value `json:"value,omitzero"`
		Extra Extra `json:"extra,omitzero"`
	} `json:"inner,omitzero"`
	Items []tree[Name, Value, Extra] `json:"items,omitempty"`
}

type (
	shown     = show[string]
	hidden    = hide[string]
	wholeTree = tree[shown, shown, shown]
)

func growTree(random *rand.Rand, depth int) (n wholeTree) {
	for _, field := range []*shown{&n.Name, &n.Value, &n.Extra, &n.Inner.Value, &n.Inner.Extra} {
		if field == &n.Name || field == &n.Value || random.IntN(3) > 0 {
			field.value = strconv.Itoa(random.Int())
		}
	}
	for range random.IntN(2*depth + 1) {
		n.Items = append(n.Items, growTree(random, depth-1))
	}
	return n
}

// edit makes seeded edits through the fields that a view shows. It does the same to a view and to the whole.
func (n *tree[Name, Value, Extra]) edit(random *rand.Rand, showsName, showsValue bool) {
	set := func(field any, shows bool, value string) {
		if shows {
			field.(setter).set(value)
		}
	}
	switch fresh, i := "new"+strconv.Itoa(random.Int()), random.IntN(max(len(n.Items), 1)); random.IntN(9) {
	case 0:
		set(&n.Name, showsName, fresh)
	case 1:
		set(&n.Value, showsValue, fresh)
	case 2:
		set(&n.Inner.Value, showsValue, "")
	case 3:
		n.Items = slices.Insert(n.Items, i, tree[Name, Value, Extra]{})
		set(&n.Items[i].Name, showsName, fresh)
		set(&n.Items[i].Value, showsValue, fresh)
	case 4:
		n.Items = slices.Delete(n.Items, i, min(i+1, len(n.Items)))
	case 5:
		random.Shuffle(len(n.Items), func(a, b int) { n.Items[a], n.Items[b] = n.Items[b], n.Items[a] })
	default:
		if len(n.Items) > 0 {
			n.Items[i].edit(random, showsName, showsValue)
		}
	}
}

func checkModify[Name, Value, Extra any](t *testing.T, showsName, showsValue bool, leastWritten int) {
	c, server := smallCluster(t)
	written := 0
	for seed := range uint64(400) {
		whole := growTree(rand.New(rand.NewPCG(seed, 0)), 2)
		stored, err := json.Marshal(whole)
		require.NoError(t, err)
		edits := func(edit func(*rand.Rand, bool, bool)) {
			random := rand.New(rand.NewPCG(seed, 1))
			for range 1 + seed%4 {
				edit(random, showsName, showsValue)
			}
		}
		edits(whole.edit)
		intended, err := json.Marshal(whole)
		require.NoError(t, err)

		got, err := modify(t, c, server, string(stored), func(v *tree[Name, Value, Extra]) { edits(v.edit) })
		if err != nil {
			require.ErrorContains(t, err, "nothing was written", "seed %d", seed)
			require.Empty(t, got, "seed %d", seed)
			continue
		}
		written++
		require.JSONEq(t, string(intended), cmp.Or(got, string(stored)), "seed %d", seed)
	}
	assert.GreaterOrEqual(t, written, leastWritten, "refusing is always safe, and of no use")
}

func TestModifyWritesWhatWasIntendedOrNothing(t *testing.T) {
	t.Run("all shown", func(t *testing.T) { checkModify[shown, shown, shown](t, true, true, 400) })
	t.Run("names and values", func(t *testing.T) { checkModify[shown, shown, hidden](t, true, true, 340) })
	t.Run("names", func(t *testing.T) { checkModify[shown, hidden, hidden](t, true, false, 340) })
	t.Run("values", func(t *testing.T) { checkModify[hidden, shown, hidden](t, false, true, 240) })
}
