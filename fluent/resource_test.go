package fluent_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func page(token string, resourceVersion int, items ...string) http.HandlerFunc {
	return say(
		`{"metadata":{"continue":%q,"resourceVersion":"%d"},"items":[%s]}`,
		token,
		resourceVersion,
		strings.Join(items, ","),
	)
}

func names(objects iter.Seq2[*unstructured.Unstructured, error]) (all []string, _ error) {
	for object, err := range objects {
		if err != nil {
			return all, err
		}
		all = append(all, object.GetKind()+"/"+object.GetName())
	}
	return all, nil
}

func TestListPagesToTheEnd(t *testing.T) {
	for name, tc := range map[string]struct {
		pages   []http.HandlerFunc
		want    []string
		wantErr string
	}{
		"past an empty page": {[]http.HandlerFunc{page("1", 1, pod("a", 1)), page("2", 1), page("", 1, pod("b", 1))}, []string{"Pod/a", "Pod/b"}, ""},
		"starting over when the token expires": {
			[]http.HandlerFunc{page("1", 1, pod("a", 1)), refuse(410), page("", 2, pod("a", 1), pod("b", 2))}, []string{"Pod/a", "Pod/b"}, "",
		},
		"null items":     {[]http.HandlerFunc{say(`{"items":null}`)}, nil, ""},
		"a looping page": {[]http.HandlerFunc{page("1", 1), page("1", 1)}, nil, "repeated a continue token"},
		"not a list":     {[]http.HandlerFunc{say(`{"kind":"Status","metadata":{}}`)}, nil, "not a list of pods"},
		"a late failure": {[]http.HandlerFunc{page("1", 1, pod("a", 1)), refuse(403)}, []string{"Pod/a"}, "Forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			c, server := smallCluster(t)
			server.Inject(podsPath, script(tc.pages...))
			got, err := names(c.Resource("po").Namespace("ns").List(t.Context()))
			assert.Equal(t, tc.want, got)
			assert.Equal(t, tc.wantErr != "", err != nil)
			assert.Contains(t, fmt.Sprint(err), tc.wantErr)
		})
	}
}

func TestAWideOrMeaninglessCallIsRefusedBeforeItIsSent(t *testing.T) {
	c, server := smallCluster(t)
	ctx, pods := t.Context(), c.Resource("pods")
	failure := func(_ any, err error) error { return err }
	object := func(apiVersion, kind, namespace string) *unstructured.Unstructured {
		return &unstructured.Unstructured{
			Object: map[string]any{
				"apiVersion": apiVersion,
				"kind":       kind,
				"metadata":   map[string]any{"name": "a", "namespace": namespace},
			},
		}
	}
	for want, err := range map[string]error{
		"call Namespace or AllNamespaces":       failure(names(pods.List(ctx))),
		"pods is namespaced: call Namespace":    pods.AllNamespaces().DeleteCollection(ctx),
		"delete whole nodes across the cluster": c.Resource("nodes").Namespace("ns").DeleteCollection(ctx),
		"Labels does not apply to Delete":       pods.Namespace("ns").Delete(ctx, "a", fluent.Labels("a=b")),
		"Force does not apply":                  failure(pods.Create(ctx, object("v1", "Pod", "ns"), fluent.Force())),
		"needs the option FieldManager":         failure(pods.Apply(ctx, object("v1", "Pod", "ns"))),
		`the handle is for "other"`:             failure(pods.Namespace("other").Create(ctx, object("v1", "Pod", "ns"))),
		`kind is "Node", but pods holds Pod`:    failure(pods.Create(ctx, object("v1", "Node", "ns"))),
		"never rewritten":                       failure(c.Resource("doors.v2.house.example.com").Create(ctx, object("house.example.com/v1", "Door", "ns"))),
		"is car.example.com/v1, but the handle": failure(c.Resource("doors.house.example.com").Create(ctx, object("car.example.com/v1", "Door", "ns"))),
		"selector is empty":                     pods.Namespace("ns").DeleteCollection(ctx, fluent.Labels("")),
		`kind is "Secret", but pods holds Pod`:  failure(fluent.As[corev1.Secret](pods).Namespace("ns").Create(ctx, &corev1.Secret{})),
		"came from no Client":                   fluent.Node{}.Get(ctx, nil),
		"the object is nil":                     failure(pods.Create(ctx, nil)),
	} {
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, server.Requests())

	_, err := pods.Namespace("ns").Subresource("scale").Get(ctx, "a")
	require.ErrorContains(t, err, "it has log, status")
}

func TestAnObjectGoesToTheVersionThatItNames(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject("/apis/house.example.com/*", fluenttest.Handler(echo))
	doors := c.Resource("doors.house.example.com").Namespace("ns")
	for apiVersion, want := range map[string]string{"house.example.com/v1": "v1", "": "v2"} {
		sent := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "big": int64(1<<53 + 1)}}
		got, err := doors.Create(t.Context(), sent)
		require.NoError(t, err)
		assert.Equal(t,
			map[string]any{"apiVersion": "house.example.com/" + want, "kind": "Door", "big": int64(1<<53 + 1)},
			got.Object)
		assert.Equal(t, []string{"POST /apis/house.example.com/" + want + "/namespaces/ns/doors"}, server.Requests())
		assert.Len(t, sent.Object, 2, "the caller's object is not changed")
	}
}

func TestACallFollowsAResourceToItsNewVersion(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject("/apis", small.Replace(`"v2"`, `"v3"`))
	server.Inject("/apis/house.example.com/v2/*", fluenttest.Status(http.StatusNotFound))
	server.Inject("/apis/house.example.com/v3/*", small.Body(`{"kind":"Door"}`))
	door, err := c.Resource("doors.house.example.com").Namespace("ns").Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, "Door", door.GetKind())
}

func TestAWriteThatMayHaveHappenedIsNotRepeated(t *testing.T) {
	for name, fault := range testkit.NetworkFaults(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := small.Serve(t)
			config := server.Config()
			config.BearerToken, config.Timeout = testkit.Token, time.Second
			pods := connect(t, config, discovery.OnDemand()).Resource("pods").Namespace("ns")
			server.Inject(podsPath+"*", fluenttest.Handler(fault))
			server.Requests()

			_, createErr := pods.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{}})
			deleteErr := pods.Delete(t.Context(), "a")
			if sent := len(server.Requests()); name != "429" { // which says that nothing was done
				assert.Equal(t, 2, sent)
			}
			_, getErr := pods.Get(t.Context(), "a")
			for _, err := range []error{createErr, deleteErr, getErr} {
				require.Error(t, err)
				testkit.AssertPrintable(t, err.Error())
			}
			assert.Equal(t, name == "403", apierrors.IsForbidden(getErr))
			assert.Equal(t, slices.Contains([]string{"reset", "hang", "trickle", "cut"}, name),
				strings.Contains(createErr.Error(), "may or may not have acted"), createErr)
		})
	}
}

func TestWarningsGoToTheConfigsHandler(t *testing.T) {
	server := small.Serve(t)
	server.Inject(podsPath+"/a", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Warning", `299 - "pods are so last year"`)
		fmt.Fprint(w, "{}")
	}))
	var heard bytes.Buffer
	config := server.Config()
	config.WarningHandler = rest.NewWarningWriter(&heard, rest.WarningWriterOptions{})
	_, err := connect(t, config).Resource("pods").Namespace("ns").Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, "Warning: pods are so last year\n", heard.String())
}

func TestAnObjectThatDoesNotFitEndsNoLoop(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath, fluenttest.Handler(page("", 1, `{"metadata":{"name":"odd"},"size":"half"}`, `{"size":2}`)))
	var seen []string
	for object, err := range fluent.As[struct {
		Size int `json:"size"`
	}](c.Resource("pods").Namespace("ns")).List(t.Context()) {
		if unfit := (*fluent.DecodeError)(nil); errors.As(err, &unfit) {
			seen = append(seen, unfit.Name)
		} else {
			seen = append(seen, fmt.Sprint(object.Size))
		}
	}
	assert.Equal(t, []string{"odd", "2"}, seen)
}

func TestAGroupThatReturns404ToEverythingIsNotAbsence(t *testing.T) {
	c, server := smallCluster(t)
	server.TakeDown(schema.GroupVersion{Group: "car.example.com", Version: "v1"})
	server.Inject("/apis/car.example.com/*", fluenttest.Status(http.StatusNotFound))
	wheels := c.Resource("wheels").Namespace("ns")
	deleteErr := wheels.Delete(t.Context(), "a")
	_, servedErr := wheels.Served(t.Context())
	_, subresourceErr := wheels.Subresource("status").Served(t.Context())
	for _, err := range []error{deleteErr, servedErr, subresourceErr} {
		require.ErrorAs(t, err, new(*discovery.UnavailableError))
		assert.False(t, apierrors.IsNotFound(err))
	}
}

func TestAnApplyPatchMeansTheSameAsYAML(t *testing.T) {
	var characters strings.Builder
	for r := range rune(0x11000) {
		if utf8.ValidRune(r) {
			characters.WriteString(string(r) + " ")
		}
	}
	c, server := smallCluster(t)
	server.Inject(podsPath+"/a", fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		converted, err := yaml.YAMLToJSON(body)
		assert.NoError(t, err)
		_, _ = w.Write(converted)
	}))
	pods, manager := c.Resource("pods").Namespace("ns"), fluent.FieldManager("test")
	got, err := pods.Apply(t.Context(), &unstructured.Unstructured{
		Object: map[string]any{"metadata": map[string]any{"name": "a"}, "text": characters.String()},
	}, manager)
	require.NoError(t, err)
	assert.Equal(t, characters.String(), got.Object["text"])

	got, err = pods.Patch(t.Context(), "a", types.ApplyYAMLPatchType,
		[]byte(`{"text":"\uD83D\uDE00 \\ud83d\\ude00 `+"\u0085\x7f"+`"}`), manager)
	require.NoError(t, err)
	assert.Equal(t, "😀 \\ud83d\\ude00 \u0085\x7f", got.Object["text"])
}

func TestTheMetadataTypeAsksForMetadataAloneAndKeepsTheKind(t *testing.T) {
	const item = `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"name":"a","resourceVersion":"1"}}`
	c, server := smallCluster(t)
	asking := func(as string, next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "application/json;as="+as+";g=meta.k8s.io;v=v1,application/json", r.Header.Get("Accept"))
			next(w, r)
		}
	}
	server.Inject(
		podsPath+"*",
		script(asking("PartialObjectMetadata", say(item)), asking("PartialObjectMetadataList", page("", 1, item)),
			asking("PartialObjectMetadata", thenSilence(frame("DELETED", item)))),
	)
	pods, want := fluent.As[metav1.PartialObjectMetadata](c.Resource("pods").Namespace("ns")), metav1.TypeMeta{
		APIVersion: "v1",
		Kind:       "Pod",
	}
	got, err := pods.Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, want, got.TypeMeta)
	for event, err := range pods.Watch(t.Context()) {
		require.NoError(t, err)
		if event.Object != nil {
			assert.Equal(t, want, event.Object.TypeMeta)
		}
		if event.Type == fluent.Deleted {
			break
		}
	}
}
