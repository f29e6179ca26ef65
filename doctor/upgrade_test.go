package doctor_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/manifest"
)

func ExampleExamineManifests() {
	documents, err := manifest.Decode(
		"backup.yaml",
		strings.NewReader(`{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: backup}}`),
	)
	if err != nil {
		log.Fatal(err)
	}
	report, err := doctor.ExamineManifests(context.Background(), nil, documents, doctor.Options{Target: "1.25"})
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range report.Findings {
		fmt.Println(finding.Source, finding.Message)
	}
	// Output:
	// backup.yaml:1 batch/v1beta1 CronJob is not served from Kubernetes 1.25
}

func TestWhatATargetDoesNotServe(t *testing.T) {
	for input, want := range map[string]string{
		"1.24 batch/v1beta1 CronJob":                                         "^$",
		"v1.25.3 batch/v1beta1 CronJob":                                      "^broken version-removed: .* Move the manifest to batch/v1,",
		"1.38 extensions/v1beta1 Ingress":                                    "^broken .* from Kubernetes 1.22 .* networking.k8s.io/v1, .* pathType",
		"1.22 apiregistration.k8s.io/v1beta1 APIService":                     "^broken .* to apiregistration.k8s.io/v1,",
		"1.25 events.k8s.io/v1beta1 Event":                                   "^broken .* to events.k8s.io/v1,",
		"1.26 flowcontrol.apiserver.k8s.io/v1beta1 FlowSchema":               "^broken .* to flowcontrol.apiserver.k8s.io/v1beta3,",
		"1.25 policy/v1beta1 PodSecurityPolicy":                              "^broken .* no successor.* Pod Security Admission",
		"1.21 batch/v2alpha1 CronJob":                                        "^broken .* to batch/v1,",
		"1.38 resource.k8s.io/v1beta1 ResourceClaim":                         "^broken .* is to be removed in Kubernetes 1.38",
		"1.38 resource.k8s.io/v1beta2 ResourceClaim":                         "^$",
		"1.37 admissionregistration.k8s.io/v1alpha1 MutatingAdmissionPolicy": "^$",
		"1.38 admissionregistration.k8s.io/v1alpha1 MutatingAdmissionPolicy": "^not-checked .* is an alpha version",
		"1.30 rbac.authorization.k8s.io/v1alpha1 Role":                       "^not-checked .* is an alpha version",
		"1.38 example.com/v1alpha1 Ingress":                                  "^$",
		"1.38 apps/v1 Deployment":                                            "^$",
		"1.99 apps/v1 Deployment":                                            "^not-checked .* more than has been announced",
	} {
		words := strings.Fields(input)
		documents, err := manifest.Decode(
			"in.yaml",
			strings.NewReader(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}}", words[1], words[2])),
		)
		require.NoError(t, err)
		report, err := doctor.ExamineManifests(t.Context(), nil, documents, doctor.Options{Target: words[0]})
		require.NoError(t, err)
		var got []string
		for _, finding := range report.Findings {
			got = append(got,
				fmt.Sprintf("%s %s: %s %s", finding.Action, finding.Code, finding.Message, finding.Remedy))
		}
		assert.Regexp(t, want, strings.Join(got, "\n"), input)
	}
}

func TestATargetMustBeARelease(t *testing.T) {
	for _, target := range []string{"latest", "38", "1", "1.x", "2.1", "0.38", "1.0", "1.38abc", "1.3 8", "1.38.1.2"} {
		_, err := doctor.ExamineManifests(t.Context(), nil, nil, doctor.Options{Target: target})
		assert.ErrorContains(t, err, "is not a release of Kubernetes", target)
	}
}

func TestTheEmulatedReleaseIsTheCurrentOne(t *testing.T) {
	server := small.Serve(t)
	server.Inject("/version", fluenttest.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"gitVersion": "v1.34.3", "emulationMajor": "1", "emulationMinor": "33"}`)
	})))
	c, err := fluent.New(t.Context(), server.Config())
	require.NoError(t, err)
	_, err = doctor.Examine(t.Context(), c, doctor.Options{Target: "1.34"})
	require.NoError(t, err)
	_, err = doctor.Examine(t.Context(), c, doctor.Options{Target: "1.33"})
	require.ErrorContains(t, err, "the cluster runs 1.33")
}
