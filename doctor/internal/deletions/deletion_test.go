package deletions

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/partial"
)

func TestADeletionIsGivenItsTime(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		age time.Duration
		// pod is when a pod in it is due to go, from now.
		pod       time.Duration
		finalizer string
		deadAPI   string
		complaint string

		want diag.Action
		says string
	}{
		"young":                     {age: time.Second},
		"old, with nothing in it":   {age: time.Hour, want: diag.Broken, says: "after 60m: unexplained"},
		"a pod in its grace period": {age: time.Hour, pod: time.Minute, finalizer: "kubernetes.io/pvc-protection"},
		"a pod that has just ended": {age: time.Hour, pod: -time.Second},
		"a pod on a lost node":      {age: time.Hour, pod: -time.Hour, want: diag.Broken, says: "pods shop/web, which have not been confirmed to have stopped"},
		"young, with a finalizer":   {age: time.Second, finalizer: "example.com/a", want: diag.AtRisk, says: "the finalizer example.com/a on claims shop/data"},
		"old, with a finalizer":     {age: time.Minute, finalizer: "kubernetes.io/pvc-protection", want: diag.Broken, says: "pvc-protection on claims shop/data"},
		"a dead API":                {age: time.Second, deadAPI: "v1.a.io", want: diag.Broken, says: "the dead API v1.a.io"},
		"a passing complaint":       {age: time.Second, complaint: "unexpected items still remain"},
		"a policy that refuses the deletion": {
			age: time.Minute, complaint: `ValidatingAdmissionPolicy 'keep' with binding 'b' denied request: no`,
			want: diag.Broken, says: `the ValidatingAdmissionPolicy "keep", which refuses the deletion of its objects`,
		},
		"a dead conversion webhook": {
			age: time.Second, complaint: `conversion webhook for a.io/v1, Kind=A failed: service "a" not found`,
			want: diag.Broken, says: "the conversion webhook of a.io, which cannot be called (service-missing)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := deletion{
				code:        diag.NamespaceStuck,
				kind:        "Namespace",
				name:        "shop",
				since:       now.Add(-tc.age),
				contents:    &holds{},
				known:       &Known{},
				unexplained: "unexplained",
			}
			note := func(resource string, object metav1.ObjectMeta) {
				object.Namespace = "shop"
				d.contents.note(
					schema.GroupResource{Resource: resource},
					&metav1.PartialObjectMetadata{ObjectMeta: object},
				)
			}
			if tc.pod != 0 {
				note("pods", metav1.ObjectMeta{Name: "web", DeletionTimestamp: &metav1.Time{Time: now.Add(tc.pod)}})
			}
			if tc.finalizer != "" {
				note("claims", metav1.ObjectMeta{Name: "data", Finalizers: []string{tc.finalizer}})
			}
			if tc.deadAPI != "" {
				d.deadAPIs = []string{tc.deadAPI}
			}
			if tc.complaint != "" {
				d.conditions = partial.Conditions{
					{Type: "NamespaceDeletionContentFailure", Status: "True", Message: tc.complaint},
				}
			}
			findings := d.findings(now)
			if tc.want == "" {
				assert.Empty(t, findings)
				return
			}
			require.Len(t, findings, 1)
			assert.Equal(t, tc.want, findings[0].Action)
			assert.Contains(t, findings[0].Message, tc.says)
		})
	}
}
