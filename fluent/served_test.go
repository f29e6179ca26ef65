package fluent_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

var cars = schema.GroupVersion{Group: "car.example.com", Version: "v1"}

func TestServedIsNeverMoreThanSecondsOld(t *testing.T) {
	for name, tc := range map[string]struct {
		path    string
		fault   fluenttest.Fault
		wantErr bool
	}{
		"its CRD is deleted":                         {"/apis", small.Replace("heel", "hale"), false},
		"its backend dies, and discovery is unaware": {"/apis/car.example.com/*", fluenttest.Status(http.StatusServiceUnavailable), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, server := smallCluster(t)
			wheels := c.Resource("wheels.car.example.com")
			is := func(want, wantErr bool) func() bool {
				return func() bool {
					served, err := wheels.Served(t.Context())
					return served == want && (err != nil) == wantErr
				}
			}
			require.True(t, is(true, false)())
			undo := server.Inject(tc.path, tc.fault)
			require.Eventually(t, is(false, tc.wantErr), 20*time.Second, 10*time.Millisecond)
			assert.Less(t, len(server.Requests()), 10)
			undo()
			require.Eventually(t, is(true, false), 20*time.Second, 10*time.Millisecond)
		})
	}
}

func TestA404Or503ThatAnyCallMeetsCorrectsTheCatalog(t *testing.T) {
	for name, call := range map[string]func(*fluent.Client) error{
		"Get": func(c *fluent.Client) error { return get[struct{}](t.Context(), c.Resource("wheels")) },
		"the tree": func(c *fluent.Client) error {
			return c.Apis(cars.Group, "v1").Path("namespaces", "ns", "wheels").Get(t.Context(), nil)
		},
		"a stream": func(c *fluent.Client) error {
			_, err := c.Apis(cars.Group, "v1").Path("namespaces", "ns", "wheels").Stream(t.Context())
			return err
		},
	} {
		c, server := smallCluster(t)
		server.Inject("/apis/car.example.com/*", fluenttest.Status(http.StatusServiceUnavailable))
		require.Error(t, call(c), name)
		assert.Len(t, c.Warnings().Only(diag.GroupUnavailable), 1, name)

		c, server = smallCluster(t)
		server.Inject("/apis", small.Replace("heel", "hale"))
		server.Inject("/apis/car.example.com/v1/*", fluenttest.Status(http.StatusNotFound))
		require.Error(t, call(c), name)
		_, err := c.Catalog().Resolve("wheels")
		assert.True(t, meta.IsNoMatchError(err), name)
	}
}
