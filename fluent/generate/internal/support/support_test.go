package support

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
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
