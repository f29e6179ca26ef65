package support

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

type sample struct {
	Name        *string                    `json:"name,omitempty"`
	Size        *resource.Quantity         `json:"size,omitempty"  keep:"value"`
	Port        *intstr.IntOrString        `json:"port,omitempty"  keep:"value"`
	Ratio       *float64                   `json:"ratio,omitempty" keep:"spelling"`
	OtherFields map[string]json.RawMessage `json:"-"`
}

func TestWhatIsKeptCountsUntilTheFieldChanges(t *testing.T) {
	const stored = `{"name":null,"size":"0.5","port":1099511627776,"Name":1}`
	for want, change := range map[string]func(*sample){
		stored: func(s *sample) { _ = s.Size.String() }, // which caches the text
		`{"name":"","size":"1500m","port":80,"Name":1}`: func(s *sample) {
			s.Name, s.Port = new(""), new(intstr.FromInt32(80))
			s.Size.Add(resource.MustParse("1"))
		},
		`{"name":null,"port":1099511627776,"Name":1}`: func(s *sample) { s.Size = nil },
		`{"size":"500m"}`: func(s *sample) { s.OtherFields = nil },
	} {
		var s sample
		require.NoError(t, decodeFields([]byte(stored), &s, &s.OtherFields))
		change(&s)
		got, err := encodeFields(&s, s.OtherFields)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got))
	}
}

func TestAnOrdinaryObjectKeepsNothingAside(t *testing.T) {
	s := sample{OtherFields: map[string]json.RawMessage{"stale": nil}}
	require.NoError(t, decodeFields([]byte(`{"name":"","size":"1Gi","port":"http","ratio":0.1}`), &s, &s.OtherFields))
	assert.Nil(t, s.OtherFields)
	require.ErrorContains(t, decodeFields([]byte(`{"ratio":"a"}`), &s, &s.OtherFields), "ratio: ")
}

func TestCopiesAreApartAndKeepNilFromEmpty(t *testing.T) {
	in := map[string][]json.RawMessage{"nil": nil, "empty": {}, "full": {[]byte("1")}}
	out := copyPointer(&in, func(in, out *map[string][]json.RawMessage) {
		*out = copyMap(*in, func(in, out *[]json.RawMessage) { *out = copySlice(*in, copyJSON) })
	})
	assert.Equal(t, in, *out)
	in["full"][0][0] = '2'
	assert.Equal(t, "1", string((*out)["full"][0]))
	assert.NotSame(t, out, copyValue(out))
}

type collections struct {
	Times       []metav1.Time                `json:"times,omitzero"      keep:"value"`
	Since       *metav1.Time                 `json:"since,omitempty"     keep:"value"`
	Limits      map[string]resource.Quantity `json:"limits,omitzero"     keep:"value"`
	Conditions  []metav1.Condition           `json:"conditions,omitzero" keep:"value"`
	Spec        *counts                      `json:"spec,omitempty"`
	OtherFields map[string]json.RawMessage   `json:"-"`
}

type counts struct {
	Name  *string  `json:"name,omitempty"`
	Count *int64   `json:"count,omitempty"`
	Inner []counts `json:"inner,omitzero"`
}

func changed(t *testing.T, stored string, change func(*collections)) string {
	t.Helper()
	var c collections
	require.NoError(t, decodeFields([]byte(stored), &c, &c.OtherFields))
	change(&c)
	got, err := encodeFields(&c, c.OtherFields)
	require.NoError(t, err)
	return string(got)
}

func TestOnlyThePartThatChangedIsWrittenAnew(t *testing.T) {
	const ready = `"type":"Ready","reason":"","message":"","lastTransitionTime":"2024-05-06t07:08:09.5z"`
	for _, c := range []struct {
		stored string
		change func(*collections)
		want   string
	}{
		{`{}`, func(c *collections) { c.Since, c.Times = &metav1.Time{}, []metav1.Time{{}} },
			`{"since":"0001-01-01T00:00:00Z","times":["0001-01-01T00:00:00Z"]}`},
		{`{"since":"2024-05-06t07:08:09z"}`, func(c *collections) { c.Since.Time = c.Since.Add(time.Hour) },
			`{"since":"2024-05-06T08:08:09Z"}`},
		{`{"times":["2024-05-06T07:08:09x5Z"]}`, func(c *collections) { c.Times = nil }, `{}`},
		{`{"limits":{"a":"0.5","b":"1e1.5","c":"1"}}`,
			func(c *collections) { delete(c.Limits, "c"); c.Limits["d"] = resource.MustParse("2") },
			`{"limits":{"a":"0.5","b":"1e1.5","d":"2"}}`},
		{`{"conditions":[{"status":"False",` + ready + `}]}`, func(c *collections) { c.Conditions[0].Status = "True" },
			`{"conditions":[{"status":"True",` + ready + `}]}`},
		{`{"spec":{"name":"a","count":1000000000.5}}`, func(c *collections) { *c.Spec.Name += "b" },
			`{"spec":{"name":"ab","count":1000000000.5}}`},
		{`{"spec":{"name":"a","count":1e19}}`, func(c *collections) { c.Spec.Name, c.Spec.Count = nil, new(int64(0)) },
			`{"spec":{"count":0}}`},
		{`{"spec":{"inner":[{"name":"a","count":0.5}]}}`, func(c *collections) { c.Spec.Inner[0].Name = new("b") },
			`{"spec":{"inner":[{"name":"b","count":0.5}]}}`},
		{`{"spec":{"inner":[{"name":"a","count":0.5}]}}`,
			func(c *collections) { c.Spec.Inner = slices.Insert(c.Spec.Inner, 0, counts{}) },
			`{"spec":{"inner":[{},{"name":"a","count":0.5}]}}`},
	} {
		assert.JSONEq(t, c.want, changed(t, c.stored, c.change))
		assert.JSONEq(t, c.stored, changed(t, c.stored, func(*collections) {}))
	}
}

func TestAnyEditOfAListKeepsTheSpellingOfItsOtherItems(t *testing.T) {
	const unreadable, added = "2024-05-06T07:08:09x5Z", "2030-01-01T00:00:00Z"
	spellings := []string{
		"2024-05-06T07:08:07.123456+05:30", "2024-05-06T07:08:07.654321+05:30", "2024-05-06t00:00:00z",
		"0001-01-01T00:00:00Z", "2024-05-06T07:08:09Z",
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var want []string
		for range random.IntN(5) {
			want = append(want, spellings[random.IntN(len(spellings))])
		}
		stored, err := json.Marshal(
			object{"times": slices.Insert(slices.Clone(want), random.IntN(len(want)+1), unreadable)},
		)
		require.NoError(t, err)
		written := changed(t, string(stored), func(c *collections) {
			require.Len(t, c.Times, len(want))
			for range random.IntN(4) {
				if i := random.IntN(len(want) + 1); i < len(want) && random.IntN(2) == 0 {
					c.Times, want = slices.Delete(c.Times, i, i+1), slices.Delete(want, i, i+1)
				} else {
					c.Times = slices.Insert(c.Times, i, metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
					want = slices.Insert(want, i, added)
				}
			}
		})
		var got object
		require.NoError(t, json.Unmarshal([]byte(written), &got))
		at := slices.Index(got["times"], unreadable)
		require.NotEqual(t, -1, at, "%s became %s", stored, written)
		assert.True(t, slices.Equal(want, slices.Delete(got["times"], at, at+1)), "%s became %s", stored, written)
	}
}

type object = map[string][]string

func TestOnlyAnUnfitNumberIsForgivenInAPlainField(t *testing.T) {
	var c collections
	require.NoError(t, decodePlain([]byte(`{"spec":{"name":"a","count":0.5}}`), &c, &c.OtherFields))
	assert.Equal(t, &counts{Name: new("a")}, c.Spec)
	written, err := encodePlain(&c, c.OtherFields)
	require.NoError(t, err)
	assert.JSONEq(t, `{"spec":{"name":"a","count":0.5}}`, string(written))
	require.Error(t, decodePlain([]byte(`{"spec":{"count":0.5,"name":1}}`), &c, &c.OtherFields))
}

func TestAnApplyHasItsTypeAndNoManagedFields(t *testing.T) {
	const read = `{"metadata":{"name":"a","managedFields":[{}]},"size":9007199254740993}`
	written, err := encodeForApply(json.RawMessage(read), "a/v1", "A")
	require.NoError(t, err)
	assert.Contains(t, string(written),
		`"apiVersion":"a/v1","kind":"A","metadata":{"name":"a"},"size":9007199254740993`)
}
