package fluent_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestAWriteIsRepeatedAfterA429OnlyWithRetryAfter(t *testing.T) {
	c, server := smallCluster(t)
	pods := c.Resource("pods").Namespace("ns")
	refuseForNow := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	refuseForGood := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }
	server.Inject(podsPath+"/a", script(refuseForNow, refuseForGood, say("{}")))

	err := pods.Delete(t.Context(), "a")
	assert.True(t, apierrors.IsTooManyRequests(err), err)
	assert.Len(t, server.Requests(), 2)
}

func TestEachWriteCanBeADryRun(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath+"*", small.Body(pod("a", 1)))
	ctx, pods := t.Context(), c.Resource("pods").Namespace("ns")
	object := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "a"}}}
	label := func(read *unstructured.Unstructured) error {
		read.SetLabels(map[string]string{"a": "b"})
		return nil
	}

	_, createErr := pods.Create(ctx, object, fluent.DryRun())
	_, updateErr := pods.Update(ctx, object, fluent.DryRun())
	_, applyErr := pods.Apply(ctx, object, fluent.DryRun(), fluent.FieldManager("test"))
	_, patchErr := pods.Patch(ctx, "a", types.MergePatchType, []byte("{}"), fluent.DryRun())
	_, modifyErr := pods.Modify(ctx, "a", label, fluent.DryRun())
	require.NoError(t, errors.Join(createErr, updateErr, applyErr, patchErr, modifyErr))
	require.NoError(t, pods.Delete(ctx, "a", fluent.DryRun()))
	require.NoError(t, pods.DeleteCollection(ctx, fluent.DryRun()))

	isRead := func(request string) bool { return strings.HasPrefix(request, http.MethodGet) }
	writes := slices.DeleteFunc(server.Requests(), isRead)
	assert.Len(t, writes, 7)
	for _, write := range writes {
		assert.Contains(t, write, "dryRun=All")
	}
}

func TestTheAnswerOfServedIsAtMostTwoSecondsOld(t *testing.T) {
	for path, fault := range map[string]fluenttest.Fault{
		"/apis":                   small.Replace("heel", "hale"),
		"/apis/car.example.com/*": fluenttest.Status(http.StatusServiceUnavailable),
	} {
		synctest.Test(t, func(t *testing.T) {
			server := small.NewInProcess(t)
			wheels := connect(t, server.Config(), discovery.OnDemand()).Resource("wheels.car.example.com")
			served, err := wheels.Served(t.Context())
			require.NoError(t, err)
			require.True(t, served)

			server.Set(path, fault)
			time.Sleep(2*time.Second + time.Millisecond)
			served, _ = wheels.Served(t.Context()) // an API that is down also gives an error
			assert.False(t, served, path)
		})
	}
}
