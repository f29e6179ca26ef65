package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/test/lab"
)

func TestNamesAndTheFourAnswers(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		for _, name := range []string{"deployments", "deployment", "Deployment", "deploy", "deploy.apps", "deployments.v1.apps", "Deployment.v1.apps"} {
			resource, err := s.Cluster().Resolve(t.Context(), name)
			require.NoError(t, err)
			assert.Equal(t, "deployments.v1.apps", resource.String())
		}
		assert.Equal(t, "Pod", command[discovery.Resource](t, s.cluster.Config(lab.Nobody), 0, "resolve", "po").Kind)
		assert.Equal(t, "pods", s.Catalog().Category("all")[0].Name)

		_, err := s.Cluster().Resolve(t.Context(), "widgets")
		require.ErrorAs(t, err, new(*discovery.AmbiguousError))
		served, err := s.Resource("widgets.down.example.com").Served(t.Context())
		require.ErrorAs(t, err, new(*discovery.UnavailableError))
		assert.False(t, served || meta.IsNoMatchError(err))
		served, err = s.Resource("monitors.absent.example.com").Served(t.Context())
		require.NoError(t, err)
		assert.False(t, served)

		forbidding := connect(t, gateway(t, s.cluster.Config(lab.Admin), refusing("/apis/down.example.com", 403)),
			discovery.OnDemand())
		_, err = forbidding.Cluster().Resolve(t.Context(), "widgets.down.example.com")
		require.ErrorAs(t, err, new(*discovery.ForbiddenError))
	})
}

func TestVersionSkewIsExplained(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ release, apiVersion, advice string }{
		{"1.17", "networking.k8s.io/v1", "too old: it runs v1.17.5, and this version came in 1.19; Ingress is served as networking.k8s.io/v1beta1, extensions/v1beta1"},
		{"1.22", "networking.k8s.io/v1beta1", "removed in Kubernetes 1.22; Ingress is served as networking.k8s.io/v1, so change the apiVersion"},
		{newest(), "extensions/v1beta1", "removed in Kubernetes 1.22; Ingress is served as networking.k8s.io/v1, so change the apiVersion"},
	} {
		if !slices.Contains(releases(), tc.release) {
			continue
		}
		s := newSite(t, faulty(t, tc.release))
		_, err := s.Cluster().ResolveKind(t.Context(), schema.FromAPIVersionAndKind(tc.apiVersion, "Ingress"))
		require.ErrorContains(t, err, tc.advice)
		assert.True(t, meta.IsNoMatchError(err))

		_, err = s.in("ingresses").
			Create(t.Context(), object(t, `{apiVersion: `+tc.apiVersion+`, kind: Ingress, metadata: {name: web}}`))
		require.ErrorContains(t, err, tc.advice, "a body is never rewritten to the served version")
		assert.Empty(t, s.names(t, "ingresses"))
	}
}

func TestAKindThatIsOffByDefaultIsExplained(t *testing.T) {
	t.Parallel()
	kind := schema.FromAPIVersionAndKind("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy")
	_, err := newSite(t, faulty(t, newest())).Cluster().ResolveKind(t.Context(), kind)
	require.ErrorContains(t, err, "built in, but not enabled here")
}

func TestAGoTypeIsReadAtItsOwnVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	resource, err := fluent.As[autoscalingv1.HorizontalPodAutoscaler](s.Resource("hpa")).Resolve(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "v1", resource.Version)

	if slices.Contains(releases(), "1.17") {
		ingresses := fluent.As[networkingv1.Ingress](newSite(t, faulty(t, "1.17")).in("ingresses"))
		_, err = ingresses.Create(t.Context(), &networkingv1.Ingress{})
		require.ErrorAs(t, err, new(*discovery.NotServedError))
	}
}
