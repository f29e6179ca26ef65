package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

func newConfigMap(name string, labels map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Data:       map[string]string{"count": "0"},
	}
}

func TestWritesAndPatches(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		ctx, maps := t.Context(), fluent.As[corev1.ConfigMap](s.in("cm"))
		_, err := maps.Create(ctx, newConfigMap("a", nil), fluent.DryRun())
		require.NoError(t, err)
		_, err = maps.Get(ctx, "a")
		require.True(t, apierrors.IsNotFound(err), "a dry run stores nothing: %v", err)

		created, err := maps.Create(ctx, newConfigMap("a", nil))
		require.NoError(t, err)
		created.Data["count"] = "1"
		_, err = maps.Update(ctx, created)
		require.NoError(t, err)
		_, err = maps.Update(ctx, created)
		assert.True(t, apierrors.IsConflict(err))

		for patchType, patch := range map[types.PatchType]string{
			types.JSONPatchType:           `[{"op":"add","path":"/data/json","value":"x"}]`,
			types.MergePatchType:          `{"data":{"merge":"x"}}`,
			types.StrategicMergePatchType: `{"data":{"strategic":"x"}}`,
			types.ApplyYAMLPatchType:      "apiVersion: v1\nkind: ConfigMap\ndata: {apply: x}",
		} {
			_, err = maps.Patch(ctx, "a", patchType, []byte(patch), fluent.FieldManager("test"))
			require.NoError(t, err, patchType)
		}
		got, err := maps.Get(ctx, "a")
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"count": "1", "json": "x", "merge": "x", "strategic": "x", "apply": "x"},
			got.Data)

		wanted := newConfigMap("b", nil)
		_, err = maps.Apply(ctx, wanted, fluent.FieldManager("one"))
		require.NoError(t, err)
		wanted.Data["count"] = "2"
		_, err = maps.Apply(ctx, wanted, fluent.FieldManager("two"))
		assert.True(t, apierrors.IsConflict(err))
		got, err = maps.Apply(ctx, wanted, fluent.FieldManager("two"), fluent.Force())
		require.NoError(t, err)
		assert.Equal(t, "2", got.Data["count"])
	})
}

func TestListPagesAndDeletes(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		ctx, maps := t.Context(), fluent.As[corev1.ConfigMap](s.in("configmaps"))
		for i := range 5 {
			_, err := maps.Create(ctx, newConfigMap(fmt.Sprint("m", i), map[string]string{"odd": strconv.Itoa(i % 2)}))
			require.NoError(t, err)
		}
		assert.Equal(t, []string{"m0", "m1", "m2", "m3", "m4"}, s.names(t, "cm", fluent.Query("limit", "2")))
		assert.Equal(t, []string{"m3"}, s.names(t, "cm", fluent.Labels("odd=1"), fluent.Fields("metadata.name!=m1")))
		everywhere := collect(t, maps.AllNamespaces().List(ctx, fluent.Fields("metadata.namespace="+s.namespace)))
		require.Len(t, everywhere, 5)
		assert.Equal(t, "ConfigMap", everywhere[0].Kind)

		err := maps.Delete(ctx, "m0", fluent.Deletion(*metav1.NewPreconditionDeleteOptions("another")))
		assert.True(t, apierrors.IsConflict(err))
		require.NoError(t, maps.Delete(ctx, "m0", fluent.DryRun(), fluent.Deletion(*metav1.NewDeleteOptions(0))))
		require.NoError(t, maps.DeleteCollection(ctx, fluent.DryRun(), fluent.Deletion(*metav1.NewDeleteOptions(0))))
		assert.Len(t, s.names(t, "cm"), 5, "a dry run with a body must stay a dry run")
		group := unique("g") + ".example.com"
		s.apply(t, apply.Options{}, thingCRD(group))
		for _, resource := range []string{"deployments", "things." + group} {
			require.NoError(
				t,
				s.in(resource).DeleteCollection(ctx, fluent.Deletion(*metav1.NewDeleteOptions(0))),
				resource,
			)
		}

		require.NoError(t, maps.Delete(ctx, "m0"))
		require.NoError(t, maps.DeleteCollection(ctx, fluent.Labels("odd=1")))
		assert.Equal(t, []string{"m2", "m4"}, s.names(t, "cm"))
	})
}

func TestModifyLosesNoUpdateAndNoField(t *testing.T) {
	t.Parallel()
	type counter struct {
		Data struct {
			Count int `json:"count,string"`
		} `json:"data"`
	}
	onEachRelease(t, func(t *testing.T, s site) {
		maps := fluent.As[corev1.ConfigMap](s.in("configmaps"))
		_, err := maps.Create(t.Context(), newConfigMap("a", map[string]string{"kept": "yes"}))
		require.NoError(t, err)
		var writers sync.WaitGroup
		for range 8 {
			writers.Go(func() {
				increment := func(c *counter) error { c.Data.Count++; return nil }
				_, err := fluent.As[counter](maps).Modify(t.Context(), "a", increment)
				assert.NoError(t, err)
			})
		}
		writers.Wait()
		got, err := maps.Get(t.Context(), "a")
		require.NoError(t, err)
		assert.Equal(t, "8", got.Data["count"])
		assert.Equal(t, "yes", got.Labels["kept"])
	})
}

func TestSubresourcesAndWaiting(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		ctx, deployments := t.Context(), s.in("deploy")
		_, err := deployments.Create(ctx, object(t, deployment))
		require.NoError(t, err)
		scales := fluent.As[autoscalingv1.Scale](deployments.Subresource("scale"))
		_, err = scales.Modify(ctx, "web", func(scale *autoscalingv1.Scale) error {
			scale.Spec.Replicas = 3
			return nil
		})
		require.NoError(t, err)
		var scale autoscalingv1.Scale
		require.NoError(t,
			s.Apis("apps", "v1").Path("namespaces", s.namespace, "deployments", "web", "scale").Get(ctx, &scale))
		assert.EqualValues(t, 3, scale.Spec.Replicas)

		asDeployment := fluent.As[appsv1.Deployment](deployments).Subresource("scale")
		_, err = asDeployment.Get(ctx, "web")
		require.ErrorContains(t, err, `the subresource "scale" of deployments is a Scale`)
		_, err = asDeployment.Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"replicas":4}}`))
		require.NoError(t, err)
		modified, err := asDeployment.Modify(ctx, "web",
			func(d *appsv1.Deployment) error { *d.Spec.Replicas++; return nil })
		require.NoError(t, err)
		assert.EqualValues(t, 5, *modified.Spec.Replicas)

		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err = deployments.WaitForCondition(short, "web", "Available")
		require.ErrorIs(t, err, context.DeadlineExceeded)

		var controller sync.WaitGroup
		controller.Go(func() {
			_, err := deployments.Subresource("status").
				Patch(ctx, "web", types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Available","status":"True"}]}}`))
			assert.NoError(t, err)
		})
		ready, err := deployments.WaitForCondition(ctx, "web", "Available")
		controller.Wait()
		require.NoError(t, err)
		assert.Equal(t, "web", ready.GetName())

		pods := s.in("pods")
		_, err = pods.Create(ctx,
			object(t, `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}`))
		require.NoError(t, err)
		require.NoError(t, pods.Evict(ctx, "p", fluent.DryRun(), fluent.Deletion(*metav1.NewDeleteOptions(0))))
		assert.Len(t, s.names(t, "pods"), 1)
		require.NoError(t, pods.Evict(ctx, "p"))
		gone, err := pods.WaitFor(ctx, "p", func(pod *unstructured.Unstructured) bool { return pod == nil })
		require.NoError(t, err)
		assert.Nil(t, gone)
	})
}

func TestTheTreeCallsAnyMethod(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		ctx, c := t.Context(), connect(t, s.cluster.Config(lab.Admin))
		var version struct {
			GitVersion string `json:"gitVersion"`
		}
		require.NoError(t, c.Path("version").Get(ctx, &version))
		assert.Contains(t, version.GitVersion, s.cluster.Version)

		maps := c.Apis("", "v1").Path("namespaces", s.namespace, "configmaps")
		var got corev1.ConfigMap
		require.NoError(t, maps.Post(ctx, newConfigMap("a", nil), &got))
		require.NoError(t, maps.Path("a").Put(ctx, got, &got))
		require.NoError(t, maps.Path("a").Patch(ctx, types.MergePatchType, []byte(`{"data":{"b":"c"}}`), &got))
		assert.Equal(t, "c", got.Data["b"])
		require.NoError(t,
			maps.Path("a").Do(ctx, http.MethodDelete, metav1.NewDeleteOptions(0), nil, fluent.Query("dryRun", "All")))
		require.ErrorContains(t, maps.Delete(ctx, nil), "DeleteCollection")
		assert.Equal(t, []string{"a"}, s.names(t, "cm"))
		require.NoError(t, maps.DeleteCollection(ctx, nil))
		assert.True(t, apierrors.IsNotFound(maps.Path("a").Get(ctx, &got)))
	})
}

func TestEveryPathThatTheServerListsIsInTheTree(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		body, _ := downloadDocument(t, s.cluster.Config(lab.Admin), "/", "application/json")
		var root metav1.RootPaths
		require.NoError(t, json.Unmarshal(body, &root))
		paths := slices.DeleteFunc(root.Paths, func(path string) bool { return strings.HasPrefix(path, "/api") })
		require.Contains(t, paths, "/metrics")
		if s.cluster.Version >= "1.37" {
			require.Subset(t, paths, []string{"/statusz", "/flagz"})
		}
		for _, path := range append(paths, "/debug/pprof/heap") {
			err := s.Path(path).Get(t.Context(), nil)
			if err != nil { // a health check may fail, and /logs may be off, but the server must have been asked
				assert.ErrorAs(t, err, new(*apierrors.StatusError), path)
				assert.NotErrorAs(t, err, new(*fluent.PathError), path)
				assert.NotContains(t, []string{"/statusz", "/flagz", "/debug/pprof/heap"}, path, err)
			}
		}
	})
}

func TestWarningHeadersReachTheCaller(t *testing.T) {
	t.Parallel()
	for _, release := range releases() {
		if release == "1.17" { // it sends no warnings
			continue
		}
		// The built-in kinds that are deprecated differ from release to release, so the test brings its own.
		s, group := newSite(t, controlled(t, release)), unique("g")+".example.com"
		definition := strings.Replace(thingCRD(group), "served: true", "served: true, deprecated: true", 1)
		require.NoError(t, s.cluster.Create(t.Context(), "%s", definition))
		eventually(t, func() error { _, err := s.Resource("things." + group).Resolve(t.Context()); return err })
		var heard diag.Warnings
		listen := fluent.OnWarning(func(w diag.Warning) { heard = append(heard, w) })
		collect(t, s.in("things."+group).List(t.Context(), listen))
		require.Len(t, heard, 1)
		assert.Contains(t, heard[0].Message, "deprecated")
	}
}

func TestApplyStoresAnyTextIntact(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		sent := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "a"},
			Data:       map[string]string{"text": "a\u0085b\x7f\u009f\u2028\ufeff\uffff😀"},
		}
		stored, err := fluent.As[corev1.ConfigMap](s.in("cm")).Apply(t.Context(), sent, fluent.FieldManager("test"))
		require.NoError(t, err)
		assert.Equal(t, sent.Data, stored.Data)
	})
}
