package discovery_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestResolveTakesWhatKubectlTakes(t *testing.T) {
	catalog := load(t, small.Serve(t).Config()).Catalog()
	for name, want := range map[string]string{
		"pods": "pods.v1.", "Pod": "pods.v1.", "PO": "pods.v1.", "pods.v1": "pods.v1.", "pods.v1.": "pods.v1.", // a built-in group wins
		"pods.house.example.com":     "pods.v1.house.example.com", // the preferred version lacks it
		"doors.house.example.com":    "doors.v2.house.example.com",
		"Door.v1.house.example.com":  "doors.v1.house.example.com",
		"dr.car":                     "doors.v1.car.example.com",
		"ing.v1.networking.k8s.io":   "ingresses.v1.networking.k8s.io",
		"wheel":                      "wheels.v1.car.example.com", // a full name beats a short one
		"wheel.v1.house.example.com": "rugs.v1.house.example.com",
	} {
		resource, err := catalog.Resolve(name)
		require.NoError(t, err, name)
		assert.Equal(t, want, resource.String(), name)
	}
	first, err := catalog.Resolve("doors.v9.car.example.com", "doors.v1.house.example.com", "pods")
	require.NoError(t, err)
	assert.Equal(t, "doors.v1.house.example.com", first.String())
	assert.Len(t, catalog.Category("all"), 2)

	for _, name := range []string{"doors", "dr"} {
		_, err = catalog.Resolve(name)
		require.EqualError(t, err, `"`+name+`" is ambiguous; use one of doors.house.example.com, doors.car.example.com`)
		assert.True(t, meta.IsAmbiguousError(err))
		assert.False(t, meta.IsNoMatchError(err))
	}
}

func TestAdviceGoesByTheReleaseThatAServerEmulates(t *testing.T) {
	server := small.Serve(t)
	server.Inject(
		"/version",
		small.Body(`{"gitVersion":"v1.34.3","major":"1","minor":"34","emulationMajor":"1","emulationMinor":"32"}`),
	)
	_, err := load(t, server.Config()).Catalog().Resolve("ipaddresses.v1.networking.k8s.io")
	require.ErrorContains(t, err, "too old: it runs v1.32, and this version came in 1.33")
}

func TestNotServedSaysWhyAndWhatToChange(t *testing.T) {
	catalog := load(t, small.Serve(t).Config()).Catalog()
	for name, want := range map[string]string{
		"ingresses.v1beta1.extensions":          "removed in Kubernetes 1.22; Ingress is served as networking.k8s.io/v1, so change the apiVersion to networking.k8s.io/v1; v1 also needs pathType",
		"podsecuritypolicies.v1beta1.policy":    "removed in Kubernetes 1.25; no other version of PodSecurityPolicy is served; use Pod Security Admission",
		"ipaddresses.v1.networking.k8s.io":      "too old: it runs v1.30.0, and this version came in 1.33",
		"doors.v3.house.example.com":            "the installed CRD or add-on is older than this version; Door is served as house.example.com/v2, house.example.com/v1",
		"psp":                                   "removed in Kubernetes 1.25; no other version of PodSecurityPolicy is served; use Pod Security Admission",
		"ingresses.extensions":                  "removed in Kubernetes 1.22; Ingress is served as networking.k8s.io/v1",
		"mutatingadmissionpolicies":             "too old: it runs v1.30.0, and MutatingAdmissionPolicy came in 1.32, as admissionregistration.k8s.io/v1alpha1",
		"deviceclasses.v1beta1.resource.k8s.io": "too old: it runs v1.30.0, and this version came in 1.32",
		"resourceclaims.resource.k8s.io":        "resource.k8s.io/v1alpha2 is built in, but not enabled here",
		"gadgets.resource.k8s.io":               `the built-in group "resource.k8s.io" is not served`,
		"podz":                                  `(did you mean "pod"?)`,
		"gates.hose.example.com":                `there is no group "hose.example.com" (did you mean "house.example.com"?)`,
		"pods,nodes":                            "a name is one RESOURCE",
		"all":                                   "a category",
		"":                                      "an empty name is not served: a name is one",
		"servicecidrs.v1beta1.networking.k8s":   "there is no group",
	} {
		_, err := catalog.Resolve(name)
		require.ErrorContains(t, err, want, name)
		require.ErrorAs(t, err, new(*discovery.NotServedError))
		assert.True(t, meta.IsNoMatchError(err))
	}
	_, err := catalog.ResolveKind(schema.FromAPIVersionAndKind("v1", "pod"))
	require.ErrorContains(t, err, `did you mean "Pod"?`)
	require.ErrorAs(t, err, new(*meta.NoKindMatchError))
}

func TestAKindOfTheSameNameInAnotherGroupIsNotAdvised(t *testing.T) {
	catalog := load(t, small.Serve(t).Config()).Catalog()
	for _, c := range []struct{ apiVersion, kind, want string }{
		{"serving.knative.dev/v1", "Pod", `there is no group "serving.knative.dev"; if it is a custom resource, install its CRD`},
		{"house.example.com/v1", "Wheel", "car.example.com/v1, but that may be a different kind; if it is a custom resource"},
		{"v1", "Wheel", "the name exists in car.example.com/v1"},
	} {
		_, err := catalog.ResolveKind(schema.FromAPIVersionAndKind(c.apiVersion, c.kind))
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "change the apiVersion")
	}
	_, err := catalog.ResolveKind(schema.FromAPIVersionAndKind("v1", "Ingress"))
	require.ErrorContains(t, err, "change the apiVersion to networking.k8s.io/v1", "built-in kinds do move")
}

func TestCouldNotAskNeverReadsAsAbsent(t *testing.T) {
	for status, want := range map[int]any{
		http.StatusForbidden: new(*discovery.ForbiddenError), http.StatusServiceUnavailable: new(*discovery.UnavailableError), http.StatusNotFound: new(*discovery.UnavailableError),
	} {
		server := small.Serve(t)
		server.TakeDown(cars)
		server.Inject("/apis/car.example.com/v1", fluenttest.Status(status))
		cluster := load(t, server.Config(), discovery.OnDemand())
		_, byName := cluster.Resolve(t.Context(), "wheels.v1.car.example.com", "pods")
		_, byMapper := cluster.RESTMapper().RESTMapping(schema.GroupKind{Group: cars.Group, Kind: "Wheel"})
		_, byResource := cluster.RESTMapper().KindFor(cars.WithResource("wheels"))
		for _, err := range []error{byName, byMapper, byResource} {
			require.ErrorAs(t, err, want)
			assert.False(t, meta.IsNoMatchError(err) || apierrors.IsNotFound(err), err)
		}
	}
}

func TestTheMapperProviderReloadsOnAMiss(t *testing.T) {
	server := small.Serve(t)
	undo := server.Inject("/apis", small.Replace("car.example.com", "van.example.com"))
	mapper, err := discovery.MapperProvider()(server.Config(), http.DefaultClient)
	require.NoError(t, err)
	wheel := schema.GroupKind{Group: cars.Group, Kind: "Wheel"}
	_, err = mapper.RESTMapping(wheel)
	assert.True(t, meta.IsNoMatchError(err))
	undo()
	mapping, err := mapper.RESTMapping(wheel, "v9", "v1")
	require.NoError(t, err)
	assert.Equal(t, cars.WithResource("wheels"), mapping.Resource)
	assert.NotContains(t, server.Requests(), "GET /openapi/v2")

	_, err = mapper.ResourceFor(schema.GroupVersionResource{Resource: "doors"})
	assert.True(t, meta.IsAmbiguousError(err))
}

func TestResolvingAllocatesNothing(t *testing.T) {
	cluster := load(t, small.Serve(t).Config())
	assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = cluster.Resolve(t.Context(), "doors.v1.car.example.com") }))
}

// carsServe makes the cars' group serve other resources.
func carsServe(t *testing.T, resources ...string) *discovery.Cluster {
	t.Helper()
	server := small.Serve(t)
	server.Inject("/apis", small.Legacy)
	server.Inject("/apis/car.example.com/v1", small.Body(`{"resources":[`+strings.Join(resources, ",")+`]}`))
	return load(t, server.Config(), discovery.OnDemand())
}

func TestOfTwoResourcesTheOneThatStoresAKindHasIt(t *testing.T) {
	const stores, takes = `{"name":"templates","kind":"Template","verbs":["create","get","list","patch"]}`, `{"name":"processedtemplates","kind":"Template","verbs":["create"]}`
	for _, cluster := range []*discovery.Cluster{carsServe(t, stores, takes), carsServe(t, takes, stores)} {
		byKind, kindErr := cluster.ResolveKind(t.Context(), cars.WithKind("Template"))
		byName, nameErr := cluster.Resolve(t.Context(), "template")
		other, otherErr := cluster.Resolve(t.Context(), "processedtemplates")
		mapping, mappingErr := cluster.RESTMapper().RESTMapping(cars.WithKind("Template").GroupKind())
		require.NoError(t, errors.Join(kindErr, nameErr, otherErr, mappingErr))
		assert.Equal(t, []string{"templates", "templates", "processedtemplates", "templates"},
			[]string{byKind.Name, byName.Name, other.Name, mapping.Resource.Resource})
	}
}

func TestAResourceWithNoKindAndNoVerbsIsReachableByName(t *testing.T) {
	catalog := carsServe(
		t,
		`{"name":"horns","kind":"","verbs":null}`,
		`{"name":"rugs/dust","kind":"Metric","verbs":["get"]}`,
	).Catalog()
	for name, want := range map[string]string{
		"horns": "horns.v1.car.example.com", "rugs.car.example.com": "rugs.v1.car.example.com",
		"rugs": "rugs.v1.house.example.com", // a metric's parent does not tie with the real thing
	} {
		resource, err := catalog.Resolve(name)
		require.NoError(t, err)
		assert.Equal(t, want, resource.String())
	}
	_, err := catalog.Resolve("horns.v1.car")
	require.ErrorAs(t, err, new(*discovery.NotServedError), "with a version, a group is never a prefix")
}
