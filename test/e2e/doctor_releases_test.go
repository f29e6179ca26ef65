package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
	"github.com/kubefluent/kubefluent/test/lab"
)

// TestTheDoctorsForecastComesTrue holds what it says of each kind of each release against every later server.
func TestTheDoctorsForecastComesTrue(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it starts seven releases")
	var earlier []schema.GroupVersionKind
	outcomes := map[bool]int{}
	for _, release := range []string{"1.17", "1.21", "1.22", "1.25", "1.29", "1.34", "1.37"} {
		t.Run(release, func(t *testing.T) {
			cluster := private(t, release)
			requireStarted(t, cluster.RunControllers(t.Context()))
			s := newSite(t, cluster)
			var served []schema.GroupVersionKind
			for _, r := range s.Catalog().Resources() {
				served = append(served, r.GroupVersionKind())
			}
			for _, kind := range earlier {
				object := &unstructured.Unstructured{}
				object.SetGroupVersionKind(kind)
				report, err := doctor.ExamineManifests(t.Context(), nil, []manifest.Document{{Object: object}},
					doctor.Options{Target: release})
				require.NoError(t, err)
				isServed := slices.Contains(served, kind)
				assert.Equal(t, isServed, len(report.Findings.Only(diag.VersionRemoved)) == 0, kind)
				outcomes[isServed]++
			}
			earlier = append(earlier, slices.DeleteFunc(served, func(kind schema.GroupVersionKind) bool {
				return slices.Contains(earlier, kind)
			})...)

			// The controllers list, write and clear things at old versions, and that is not the user's to change.
			_, err := s.in("deployments.apps").Create(t.Context(), object(t, deployment))
			require.NoError(t, err)
			require.NoError(t, s.Resource("namespaces").Delete(t.Context(), s.namespace))
			require.Eventually(t,
				func() bool { _, err := s.Resource("namespaces").Get(t.Context(), s.namespace); return err != nil },
				patience, tick)
			findings := findingsOf(t, s.Client, doctor.Options{Target: "1.38"})
			if release == "1.17" {
				require.Len(t, findings.Only(diag.CheckIncomplete), 1, "it keeps no managedFields")
				findings = findings.Without(diag.CheckIncomplete)
			}
			assert.Empty(t, findings.String())
		})
	}
	t.Logf("%d times a kind stayed, and %d times it was gone", outcomes[true], outcomes[false])
}

// TestARemovedBuiltInVersionInManagedFieldsIsHarmless is why the doctor looks for stale entries only in custom resources.
func TestARemovedBuiltInVersionInManagedFieldsIsHarmless(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it upgrades a cluster")
	cluster := private(t, "1.22")
	s := newSite(t, cluster)
	const autoscaler = `{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: %d, scaleTargetRef: {kind: Deployment, name: a}}}`
	applyAs(t, s, "old", fmt.Sprintf(autoscaler, "v2beta1", 1))
	require.NoError(t, cluster.Restart(t.Context(), "1.34"))
	autoscalers := connect(t, cluster.Config(lab.Admin), discovery.OnDemand()).Resource("hpa").Namespace(s.namespace)
	stored, err := autoscalers.Get(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, "autoscaling/v2beta1", stored.GetManagedFields()[0].APIVersion)
	_, err = autoscalers.Apply(t.Context(), object(t, fmt.Sprintf(autoscaler, "v2", 2)), fluent.FieldManager("new"),
		fluent.Force())
	require.NoError(t, err)
}

func TestTheEmulatedReleaseDecidesForTheDoctorAndValidation(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "it needs a server of its own")
	cluster := private(t, "1.34")
	require.NoError(t, cluster.Emulate(t.Context(), "1.33"))
	s := newSite(t, cluster)
	assert.Empty(t, findingsOf(t, s.Client, doctor.Options{Target: "1.34"}))

	// The first function came with 1.33, and a new rule may use it only from the release after.
	var cases []definitionCase
	for _, rule := range []string{"isSemver('1.0.0')", "[1].all(i, v, v > i)"} {
		field := fmt.Sprintf("size: {type: integer, x-kubernetes-validations: [{rule: %q}]}", rule)
		definition := strings.Replace(thingCRD("emulated.example.com"), "size: {type: integer}", field, 1)
		cases = append(cases, definitionCase{rule, object(t, definition)})
	}
	counts := compareDefinitions(t, s, cases)
	assert.Equal(t, 1, counts["command: invalid, by the server invalid"])
	assert.Equal(t, 1, counts["command: valid, by the server valid"])
}
