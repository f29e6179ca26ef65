package ready

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestWhatKstatusCallsReadyTooSoon(t *testing.T) {
	const job, apiService = "apiVersion: batch/v1, kind: Job, ", "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
	for _, tc := range []struct {
		object          string
		ready, hopeless bool
	}{
		{job + `status: {startTime: "2020-01-01T00:00:00Z", active: 1}`, false, false},
		{job + `status: {conditions: [{type: Complete, status: "True"}]}`, true, false},
		{job + `status: {conditions: [{type: Failed, status: "True"}]}`, false, true},
		{job + `spec: {suspend: true}`, true, false},
		{apiService + `status: {conditions: [{type: Available, status: "False"}]}`, false, false},
		{apiService + `status: {conditions: [{type: Available, status: "True"}]}`, true, false},
		{`apiVersion: v1, kind: Pod, status: {phase: Failed}`, false, true},
		{`apiVersion: v1, kind: Pod, status: {phase: Succeeded}`, true, false},
	} {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{"+tc.object+"}"), object))
		reason := WhyNot(object, nil)
		assert.Equal(t, tc.ready, reason == nil, tc.object)
		assert.Equal(t, tc.hopeless, IsHopeless(reason), tc.object)
	}
}
