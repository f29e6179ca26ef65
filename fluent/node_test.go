package fluent_test

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/openapi"
)

func TestEveryTemplateIsReachableInAnyOrder(t *testing.T) {
	paths := []string{
		`"/m/{resource}/{name}/{subresource}":{"get":{}}`,
		`"/m/namespaces/{namespace}/{resource}":{"get":{}}`,
		`"/m/namespaces/{name}/metrics/{metric}":{"get":{}}`,
		`"/m/{a}/{b}/{c}/{d}":{"put":{}}`,
		`"/vms/{name:[a-z]+}":{"get":{}}`,
		`"/files/{path:*}":{"get":{}}`,
		`"/report.{format}":{"get":{}}`,
		`"/{other}":{"post":{}}`,
		`"/pods":{"get":{}}`,
		`"/pods/":{"get":{},"put":{}}`,
	}
	server, random := small.Serve(t), rand.New(rand.NewPCG(1, 1))
	server.Inject("/*", small.Body(""))
	for range 10 {
		random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
		doc, err := openapi.Parse([]byte(`{"swagger":"2.0","paths":{` + strings.Join(paths, ",") + `}}`))
		require.NoError(t, err)
		c := connect(t, server.Config(), discovery.FromDocument(doc))
		for _, call := range []string{
			"GET /m/nodes/a/cpu", "GET /m/namespaces/ns/pods", "GET /m/namespaces/ns/metrics/cpu", "PUT /m/namespaces/ns/metrics/cpu",
			"GET /vms/one", "GET /files/a/b/c", "GET /report.csv", "POST /report.csv", "GET /pods", "PUT /pods/",
		} {
			method, path, _ := strings.Cut(call, " /")
			require.NoError(t,
				c.Path(strings.Split(strings.TrimSuffix(path, "/"), "/")...).Do(t.Context(), method, nil, nil))
			assert.Equal(t, []string{call}, server.Requests())
		}
		require.NoError(t, c.Path("pods").TrailingSlash().Get(t.Context(), nil))
		assert.Equal(t, []string{"GET /pods/"}, server.Requests())
		assert.Len(t, c.Path().Operations(), len(doc.Operations()))
	}
}

func TestAWrongChainExplainsItself(t *testing.T) {
	c := sample()
	for want, node := range map[string]fluent.Node{
		`there is no "aps" here (did you mean "apps"?)`: c.Path("apis", "aps"),
		`there is no "v2" here`:                         c.Apis("apps", "v2"),
		`(did you mean "deployments"?)`:                 c.Apis("apps", "v1").Path("namespaces", "a", "deploymnts"),
		`skipped while loading: v1alpha1.badpath`:       c.Apis("badpath.example.com", "v1alpha1").Path("gadgets", "a"),
		`down.example.com/v1alpha1 is unavailable`:      c.Apis("down.example.com", "v1alpha1").Path("widgets"),
		`removed in Kubernetes 1.22`:                    c.Apis("extensions", "v1beta1").Path("namespaces", "a", "ingresses"),
	} {
		require.ErrorContains(t, node.Err(), want)
		require.ErrorAs(t, node.Get(t.Context(), nil), new(*fluent.PathError))
		assert.Empty(t, node.Children())
	}
	assert.False(t, meta.IsNoMatchError(c.Apis("down.example.com", "v1alpha1").Err()))
	require.ErrorContains(t, c.Path("version").Post(t.Context(), nil, nil), "there is no POST here; valid: GET")
	require.ErrorContains(t, c.Apis("apps", "v1").Path("namespaces").Get(t.Context(), nil),
		"incomplete; valid: {namespace}")
}

func TestANameNeverLeadsToAnotherPath(t *testing.T) {
	c, server := smallCluster(t)
	ctx, pods := t.Context(), c.Resource("pods").Namespace("ns")
	for _, name := range []string{"", ".", "..", "a/b", "../secrets"} {
		_, getErr := pods.Get(ctx, name)
		_, namespaceErr := pods.Namespace(name).Get(ctx, "a")
		for _, err := range []error{
			getErr, namespaceErr, pods.Delete(ctx, name), pods.Namespace(name).DeleteCollection(ctx),
			c.Apis("", "v1").Path("namespaces", "ns", "pods", name).Delete(ctx, nil),
		} {
			require.ErrorContains(t, err, "cannot be a")
		}
	}
	assert.Empty(t, server.Requests())

	_, _ = pods.Get(ctx, "a%2Fb?c#d e")
	assert.Equal(t, []string{"GET " + podsPath + "/a%252Fb%3Fc%23d%20e"}, server.Requests())
}

func TestAnOddSubresourceIsKeptAndEscaped(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/api", small.Replace(`"log"`, `"shop.example.com|orders|rate"`))
	server.Inject(podsPath+"/*", small.Body("{}"))
	c := connect(t, server.Config())
	server.Requests()
	_, err := c.Resource("pods").Namespace("ns").Subresource("shop.example.com|orders|rate").Get(t.Context(), "a")
	require.NoError(t, err)
	require.NoError(t,
		c.Apis("", "v1").Path("namespaces", "ns", "pods", "a", "shop.example.com|orders|rate").Get(t.Context(), nil))
	want := "GET " + podsPath + "/a/shop.example.com%7Corders%7Crate"
	assert.Equal(t, []string{want, want}, server.Requests())
}

func TestAChainDoesNotShareItsSegments(t *testing.T) {
	parent := sample().Path("a", "b").Path("c")
	first, second := parent.Path("x"), parent.Path("y")
	assert.Equal(t, "/a/b/c/x /a/b/c/y", first.String()+" "+second.String())
}

func TestAClientOfADocumentAloneSaysThatItCannotCall(t *testing.T) {
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	require.NoError(t, err)
	c := connect(t, nil, discovery.FromDocument(connect(t, config).Catalog().Documents()[0]))
	resource, err := c.Resource("deployments").Resolve(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
		resource.Verbs)
	_, err = c.Resource("deployments").Namespace("a").Get(t.Context(), "b")
	require.ErrorContains(t, err, "no cluster to call")

	_, err = fluent.New(t.Context(), nil)
	require.ErrorContains(t, err, "rest.Config is nil")
}

func TestAResourceGoesByAnyOfItsNames(t *testing.T) {
	c := sample()
	const web = "/apis/apps/v1/namespaces/deploy/deployments/deploy"
	for _, resource := range []string{"deployments", "deploy", "deployment", "Deployment"} {
		for _, namespaces := range []string{"namespaces", "namespace", "ns"} {
			node := c.Apis("apps", "v1").Path(namespaces, "deploy", resource, "deploy") // only the resource is renamed
			assert.Equal(t, web, node.String())
			assert.Equal(t, []string{"DELETE", "GET", "PATCH", "PUT"}, node.Methods())
		}
	}
	assert.Equal(t, "/api/v1/nodes/no", c.Apis("", "v1").Path("no", "no").String())
	assert.Equal(t, "/api/v1/namespaces/ns/status", c.Apis("", "v1").Path("ns", "ns", "status").String())
	require.ErrorContains(t, c.Apis("apps", "v1").Path("ns", "a", "po").Err(), "/apis/apps/v1/namespaces/a/po",
		"a name of another group")
	require.ErrorContains(t, c.Apis("apps", "v1").Path("ns", "a", "deploy", "web", "scal").Err(),
		`did you mean "scale"`)
	require.ErrorContains(t, c.Apis("apps", "v1").Path("ns", "a", "deploy").Delete(t.Context(), nil),
		"whole collection")
}

func TestAPastedPath(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject(podsPath+"*", small.Body("{}"))
	for pasted, want := range map[string]string{
		podsPath + "/a":                    podsPath + "/a",
		"api/v1/ns/ns/po/a/":               podsPath + "/a",
		podsPath + "/a%20b":                podsPath + "/a%20b",
		podsPath + "?labelSelector=a%3Db":  podsPath + "?labelSelector=a%3Db",
		podsPath + "?limit=1&pretty=false": podsPath + "?limit=1&pretty=false",
	} {
		require.NoError(t, c.Path(pasted).Get(t.Context(), nil), pasted)
		assert.Equal(t, []string{"GET " + want}, server.Requests())
	}
	require.NoError(t, c.Path(podsPath+"/", "a").Get(t.Context(), nil))
	assert.Equal(t, []string{"GET " + podsPath + "/a"}, server.Requests())
	assert.Equal(t, c.Path().Children(), c.Path("/").Children())

	for want, err := range map[string]error{
		`"" cannot be a`:      c.Path("/api/v1/namespaces//pods").DeleteCollection(t.Context(), nil),
		`".." cannot be a`:    c.Path(podsPath+"/%2e%2e").Delete(t.Context(), nil),
		`"a/b" cannot be a`:   c.Path(podsPath+"/a%2Fb").Delete(t.Context(), nil),
		`"/a" cannot be a`:    c.Path(podsPath, "/a").Delete(t.Context(), nil),
		`"/api" cannot be a`:  c.Path().Path("/api").Get(t.Context(), nil),
		"not a valid path":    c.Path(podsPath+"/%zz").Delete(t.Context(), nil),
		"a selector is empty": c.Path(podsPath+"?labelSelector=").DeleteCollection(t.Context(), nil),
		"whole collection":    c.Path(podsPath+"/").Delete(t.Context(), nil),
	} {
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, server.Requests())
}

func TestPathsThatNoDocumentListsCostOneRequest(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/readyz*", small.Body("ok"))
	for _, options := range [][]discovery.Option{nil, {discovery.OnDemand()}} {
		c := connect(t, server.Config(), options...)
		server.Requests()
		for _, path := range []string{"/readyz", "/readyz?verbose=1", "/readyz/poststarthook/rbac/bootstrap-roles"} {
			var said string
			require.NoError(t, c.Path(path).Get(t.Context(), &said))
			assert.Equal(t, "ok", said)
			assert.Equal(t, []string{"GET " + path}, server.Requests())
		}
		require.NoError(t, c.Path("livez").Err())
	}
}

func TestAPathThatTheServerListsIsReachable(t *testing.T) {
	c, server := smallCluster(t)
	server.Inject("/", small.Body(`{"paths": ["/futurez", "/things/"]}`))
	for _, path := range []string{"/futurez", "/things/", "/statusz", "/flagz", "/debug/pprof/heap"} {
		server.Inject(path, small.Body(path))
		var said string
		require.NoError(t, c.Path(path).Get(t.Context(), &said))
		assert.Equal(t, path, said)
	}
	assert.ErrorContains(t, c.Path("/otherz").Get(t.Context(), nil), `there is no "otherz" here`)
	assert.ErrorAs(t, c.Path("/futurez").Delete(t.Context(), nil), new(*fluent.PathError))

	c, server = smallCluster(t)
	server.Inject("/", fluenttest.Status(http.StatusForbidden))
	assert.ErrorContains(t, c.Path("/futurez").Get(t.Context(), nil), "list of paths, at /, could not be read")
}

func TestOnDemandACallFetchesTheDocumentThatItNeeds(t *testing.T) {
	server, err := fluenttest.NewServer(fluenttest.Sample())
	require.NoError(t, err)
	defer server.Close()
	const tap = "/apis/noid.example.com/v1alpha1/watch/namespaces/shop/pods/web/tap"
	server.Inject(tap, small.Body("{}"))
	server.Inject("/openid/*", small.Body("{}"))
	c := connect(t, server.Config(), discovery.OnDemand())
	require.NoError(t, c.Path(tap).Post(t.Context(), nil, nil))
	assert.NotContains(t, server.Requests(), "GET /openapi/v2")
	require.NoError(t, c.Path(tap).Post(t.Context(), nil, nil))
	assert.Equal(t, []string{"POST " + tap}, server.Requests())

	require.NoError(t, c.Path("openid", "v1", "jwks").Get(t.Context(), nil))
	require.ErrorAs(t, c.Path("nothing").Get(t.Context(), nil), new(*fluent.PathError))
	assert.True(t, meta.IsNoMatchError(c.Apis("noid.example.com", "v1alpha1").Path("nothing").Get(t.Context(), nil)))

	server.Inject("/openapi/*", fluenttest.Status(http.StatusInternalServerError))
	err = connect(t, server.Config(), discovery.OnDemand()).Path(tap).Post(t.Context(), nil, nil)
	require.ErrorContains(t, err, "the document that may have it is unavailable")
	assert.False(t, meta.IsNoMatchError(err), "could not ask is not the same as not there")
}
