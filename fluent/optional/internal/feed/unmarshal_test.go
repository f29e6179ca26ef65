package feed

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubefluent/kubefluent/internal/testkit"
)

// awkward has the field types and tags that operators use, and those on which JSON decoders disagree.
type awkward struct {
	metav1.TypeMeta `json:",inline"`
	*Embedded

	NotEmbedded Embedded             `json:",inline"`
	Any         any                  `json:"any"`
	Anys        map[string]any       `json:"anys"`
	Text        string               `json:"text"`
	Int         int32                `json:"int"`
	Quoted      int64                `json:"quoted,string"`
	Float       *float64             `json:"float"`
	Bytes       []byte               `json:"bytes"`
	Pair        [2]int               `json:"pair"`
	ByNumber    map[int]string       `json:"byNumber"`
	Duration    time.Duration        `json:"duration"`
	Time        time.Time            `json:"time"`
	Since       *metav1.Time         `json:"since"`
	Size        resource.Quantity    `json:"size"`
	Port        intstr.IntOrString   `json:"port"`
	Raw         runtime.RawExtension `json:"raw"`
	Message     json.RawMessage      `json:"message"`
	Number      json.Number          `json:"number"`
	Env         []corev1.EnvVar      `json:"env"`
	Next        *awkward             `json:"next"`
	Skipped     string               `json:"-"`
	Untagged    bool
}

type Embedded struct {
	Name string `json:"name"`
}

func (a *awkward) DeepCopyObject() runtime.Object { return a }

func seededObject(random *rand.Rand, depth int) string {
	names := strings.Fields(`kind name Name NotEmbedded any anys text TEXT int quoted float bytes pair byNumber duration
		time since size port raw message number env next Skipped - Untagged untagged 7 value`)
	members := make([]string, random.IntN(4))
	for i := range members {
		members[i] = fmt.Sprintf("%q:%s", names[random.IntN(len(names))], seededValue(random, depth))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func seededValue(random *rand.Rand, depth int) string {
	scalars := strings.Fields(`null true 0 -1 1.0 1.5 1e3 4294967296 9223372036854775808 "" "a" "12" "1Gi" "YQ==" "null"
		"\ud800" "2027-01-01T01:02:03Z" "2027-01-01T1:02:03,5+05:30" [] {}`)
	switch choice := random.IntN(6); {
	case depth > 0 && choice == 0:
		return seededObject(random, depth-1)
	case depth > 0 && choice == 1:
		return "[" + seededValue(random, depth-1) + "," + seededValue(random, depth-1) + "]"
	}
	return scalars[random.IntN(len(scalars))]
}

func TestAnObjectIsDecodedAsKubernetesDecodesIt(t *testing.T) {
	random, fitted := rand.New(rand.NewPCG(1, 0)), 0
	cases := testkit.Cases(100_000)
	for range cases {
		text := []byte(seededObject(random, 3))
		var want, got awkward
		err := kjson.Unmarshal(text, &want)
		require.Equal(t, fmt.Sprint(err), fmt.Sprint(unmarshal(text, &got)), "%s", text)
		require.Equal(t, want, got, "%s", text)
		if err == nil {
			fitted++
		}
	}
	require.Greater(t, fitted, cases/4)
}
