package apply_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/manifest"
)

// What apply does to a cluster is tested against real API servers, in the test module.

// emptyCluster has no objects, and accepts any write.
func emptyCluster(onWrite func(*http.Request)) (*fluent.Client, *fluenttest.Server) {
	server, err := fluenttest.NewServer(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	c, err := fluent.New(context.Background(), server.Config(), discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range []string{"/api/v1/*", "/apis/apps/v1/*", "/apis/admissionregistration.k8s.io/v1/*"} {
		server.Inject(path, fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				http.Error(w, `{"kind":"Status","reason":"NotFound","details":{"name":"it"}}`, http.StatusNotFound)
				return
			}
			onWrite(r)
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}))
	}
	return c, server
}

func documents(parts ...string) []manifest.Document {
	read, err := manifest.Decode("shop.yaml", strings.NewReader(strings.Join(parts, "\n---\n")))
	if err != nil {
		log.Fatal(err)
	}
	return read
}

func ExampleApply() {
	c, server := emptyCluster(func(*http.Request) {})
	defer server.Close()

	result, err := apply.Apply(context.Background(), c, documents(
		`{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: web}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: prices}}`,
	), apply.Options{Namespace: "shop", Set: "shop", Prune: true})
	for _, change := range result.Changes {
		fmt.Println(change.Action, change.Kind)
	}
	fmt.Println(result.Warnings[0].Message)
	fmt.Println(strings.Split(err.Error(), ";")[0])
	// Output:
	// failed PodDisruptionBudget
	// created ConfigMap
	// nothing was pruned, because not every document was applied
	// 1 object failed:
	//   PodDisruptionBudget web failed: shop.yaml:1: policy/v1beta1 PodDisruptionBudget is not served: it was removed in Kubernetes 1.25
}

func TestWhatOthersDependOnGoesFirst(t *testing.T) {
	var order []string
	c, server := emptyCluster(func(r *http.Request) {
		order = append(order, r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:])
	})
	defer server.Close()
	_, err := apply.Apply(t.Context(), c, documents(
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: account}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: space}}`,
	), apply.Options{Set: "set"})
	require.NoError(t, err)
	assert.Equal(t, []string{"configmaps", "space", "account", "web", "hook", "set"}, order)
}

func TestParallelismIsBounded(t *testing.T) {
	// The first three writes wait for each other, so fewer at once would never end.
	var running, arrived, excess atomic.Int64
	full := make(chan struct{})
	c, server := emptyCluster(func(r *http.Request) {
		if running.Add(1) > 3 {
			excess.Add(1)
		}
		defer running.Add(-1)
		if arrived.Add(1) == 3 {
			time.Sleep(50 * time.Millisecond) // for a fourth, if any is allowed
			close(full)
		}
		select {
		case <-full:
		case <-time.After(20 * time.Second):
			assert.Fail(t, "fewer than three objects are applied at once", r.URL.Path)
			close(full)
		}
	})
	defer server.Close()
	parts, reported := make([]string, 50), 0
	for i := range parts {
		parts[i] = fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: s%d}}`, i)
	}
	_, err := apply.Apply(t.Context(), c, documents(parts...),
		apply.Options{Parallelism: 3, OnChange: func(apply.Change) { reported++ }})
	require.NoError(t, err)
	assert.Zero(t, excess.Load())
	assert.Equal(t, 50, reported)
}

func TestADocumentThatCannotBeMeantFailsBeforeItIsSent(t *testing.T) {
	const first = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`
	for metadata, want := range map[string]string{
		`{generateName: b-}`:                                          "cannot use generateName",
		`{name: b, namespace: 123}`:                                   "put it in quotes",
		`{name: a, labels: {a: b}}`:                                   "defined differently at shop.yaml:1",
		`{name: b, annotations: {kubefluent/kep: "true"}}`:            "use kubefluent/keep",
		`{name: b, annotations: {kubefluent/keep: "yes"}}`:            `must be "true" or "false"`,
		`{name: b, annotations: {kubefluent/ignore-fields: "data["}}`: "is not a path",
		`{name: b, labels: [a]}`:                                      "must be a mapping",
		`{name: b, namespace: "../x"}`:                                "cannot be a namespace",
		`{name: b, labels: {applyset.kubernetes.io/part-of: x}}`:      "remove it from the manifest",
	} {
		var writes atomic.Int64
		c, server := emptyCluster(func(*http.Request) { writes.Add(1) })
		input := documents(first, `{apiVersion: v1, kind: ConfigMap, metadata: `+metadata+`}`)
		result, err := apply.Apply(t.Context(), c, input, apply.Options{Set: "set"})
		server.Close()
		require.ErrorContains(t, err, want)
		assert.Equal(t, apply.Created, result.Changes[0].Action)
		assert.EqualValues(t, 3, writes.Load(), "the first document, and the parent before and after it")
		assert.Equal(t, documents(first)[0], input[0], "the input is not changed")
	}
}

func TestASecretsValuesAreKeptOutOfTheServersComplaints(t *testing.T) {
	c, server := emptyCluster(nil)
	defer server.Close()
	server.Inject("/api/v1/*", fluenttest.Handler(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Warning", `299 - "weak: admin-S3cret"`)
		http.Error(
			w,
			`{"kind":"Status","message":"bad: admin-S3cret","details":{"causes":[{"message":"admin-S3cret YWRtaW4tUzNjcmV0"}]}}`,
			http.StatusBadRequest,
		)
	}))
	result, err := apply.Apply(t.Context(), c, documents(
		`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {user: admin, password: admin-S3cret}}`,
	), apply.Options{})
	var status *apierrors.StatusError
	require.ErrorAs(t, err, &status)
	assert.Equal(t, "bad: [redacted]", status.Error())
	assert.NotRegexp(t, "S3cret|YWRtaW4", fmt.Sprint(err, status.ErrStatus.Details, result.Warnings))
}

// addOn serves ConfigMaps as an add-on without server-side apply might, and returns the one that it stores.
func addOn(t *testing.T, status int, message string) (*fluent.Client, *unstructured.Unstructured) {
	t.Helper()
	c, server := emptyCluster(nil)
	t.Cleanup(server.Close)
	stored := &unstructured.Unstructured{}
	server.Inject("/api/v1/*", fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Method == http.MethodGet && stored.Object == nil:
			http.Error(w, `{"kind":"Status","reason":"NotFound","details":{"name":"it"}}`, http.StatusNotFound)
			return
		case strings.Contains(r.Header.Get("Content-Type"), "apply-patch"):
			http.Error(w, `{"kind":"Status","message":"`+message+`"}`, status)
			return
		case r.Method == http.MethodPost:
			assert.NoError(t, stored.UnmarshalJSON(body))
		case r.Method == http.MethodPatch:
			var patch struct{ Data map[string]any }
			assert.NoError(t, json.Unmarshal(body, &patch))
			maps.Copy(stored.Object["data"].(map[string]any), patch.Data)
		}
		assert.NoError(t, json.NewEncoder(w).Encode(stored))
	}))
	return c, stored
}

func TestAnAddOnWithoutServerSideApplyGetsTheObjectAllTheSame(t *testing.T) {
	for status, message := range map[int]string{http.StatusUnsupportedMediaType: "unknown format", http.StatusInternalServerError: "no serializer defined"} {
		c, stored := addOn(t, status, message)
		for i, want := range []apply.Action{apply.Created, apply.Unchanged, apply.Configured} {
			result, err := apply.Apply(t.Context(), c,
				documents(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "%d"}}`, i/2)),
				apply.Options{})
			require.NoError(t, err)
			assert.Equal(t, want, result.Changes[0].Action)
			assert.Len(t, result.Warnings.Only(diag.ApplyFallback), 1)
		}
		assert.Equal(t, map[string]any{"a": "1"}, stored.Object["data"])
	}
}

func TestValidationCanBeTurnedOff(t *testing.T) {
	c, stored := addOn(t, http.StatusUnsupportedMediaType, "unknown format")
	input := documents(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, undeclared: true}`)
	_, err := apply.Apply(t.Context(), c, input, apply.Options{})
	require.ErrorContains(t, err, "undeclared: unknown field")
	_, err = apply.Apply(t.Context(), c, input, apply.Options{SkipValidation: true})
	require.NoError(t, err)
	assert.Contains(t, stored.Object, "undeclared")
}

func ExampleApply_diff() {
	c, server := emptyCluster(func(*http.Request) {})
	defer server.Close()

	result, err := apply.Apply(context.Background(), c, documents(
		`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}`,
	), apply.Options{Namespace: "shop", DryRun: true, Diff: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Changes[0].Diff)
	// Output:
	// --- /dev/null
	// +++ applied/Secret/shop/db
	// @@ -0,0 +1,7 @@
	// +apiVersion: v1
	// +data:
	// +  password: '[redacted]'
	// +kind: Secret
	// +metadata:
	// +  name: db
	// +  namespace: shop
}

func TestAMissingKindIsNeverTakenForOneThatIsNotServed(t *testing.T) {
	c, server := emptyCluster(func(*http.Request) {})
	defer server.Close()
	untyped := []manifest.Document{
		{Object: &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "a"}}}},
	}
	for _, options := range []apply.Options{{}, {Owner: &metav1.OwnerReference{Name: "a"}}} {
		_, err := apply.Apply(t.Context(), c, untyped, options)
		require.ErrorContains(t, err, "has no apiVersion or kind")
		assert.False(t, meta.IsNoMatchError(err))
	}
}

func TestAControllersChangeAfterTheReadIsNotTakenForOurs(t *testing.T) {
	const stored = `{"apiVersion":"v1","kind":"ConfigMap","data":{"a":%q},"metadata":{"name":"a",%s"managedFields":[
		{"manager":"controller","operation":"Update","fieldsV1":{"f:metadata":{"f:annotations":{".":{},"f:revision":{}}}}},
		{"manager":"kubefluent","operation":"Apply","apiVersion":"v1","fieldsV1":{"f:data":{"f:a":{}}}}]}}`
	for value, want := range map[string]apply.Action{"1": apply.Unchanged, "2": apply.Configured} {
		c, server := emptyCluster(nil)
		t.Cleanup(server.Close)
		server.Inject("/api/v1/*", fluenttest.Handler(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				fmt.Fprintf(w, stored, "1", "")
			} else {
				fmt.Fprintf(w, stored, value, `"annotations":{"revision":"1"},`)
			}
		}))
		// The empty map makes it uncertain whether the object is unchanged, so it is sent.
		result, err := apply.Apply(t.Context(), c,
			documents(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, binaryData: {}, data: {a: "`+value+`"}}`),
			apply.Options{})
		require.NoError(t, err)
		assert.Equal(t, want, result.Changes[0].Action)
	}
}
