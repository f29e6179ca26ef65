package doctor_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/doctor"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
	"github.com/kubefluent/kubefluent/manifest"
)

func ExampleManifests() {
	documents, err := manifest.Decode("objects.yaml", strings.NewReader(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: objects.example.com}
spec:
  conversion: {strategy: Webhook, webhook: {clientConfig: {service: {path: /convert}}}}`))
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range doctor.Manifests(documents) {
		fmt.Println(finding.Source, finding.Code)
	}
	// Output:
	// objects.yaml:2 ca-bundle-missing
	// objects.yaml:2 service-not-named
}

func ExampleExamine() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample()) // a recording, which holds few objects
	if err != nil {
		log.Fatal(err)
	}
	c, err := fluent.New(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	report, err := doctor.Examine(ctx, c, doctor.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range report.Findings[2:5] {
		fmt.Println(finding.Action, finding.Subject, finding.Code)
	}
	// Output:
	// not-checked mutatingwebhookconfigurations.admissionregistration.k8s.io check-incomplete
	// broken v1alpha1.badpath.example.com invalid-path
	// broken v1alpha1.dangling.example.com dangling-reference
}

func TestManifests(t *testing.T) {
	pem, _, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
	require.NoError(t, err)
	bundle := base64.StdEncoding.EncodeToString(pem)
	const service, injected = "service: {name: s, namespace: n1}", "cert-manager.io/inject-ca-from: n1/c"
	crd := func(annotations, config string) string {
		return fmt.Sprintf(
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: "a; rm", annotations: {%s}},
			spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {%s}}}}}`,
			annotations,
			config,
		)
	}
	apiService := func(spec string) string {
		return `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.a}, spec: {` + spec + `}}`
	}
	for input, want := range map[string]string{
		crd("", service+", caBundle: "+bundle):                                            "",
		crd(injected, service):                                                            "",
		crd(`service.beta.openshift.io/inject-cabundle: "true"`, service):                 "",
		crd(`service.beta.openshift.io/inject-cabundle: "false"`, service):                "broken ca-bundle-missing",
		crd("", "url: 'https://example.com'"):                                             "at-risk ca-bundle-missing",
		crd("", service+", caBundle: Cg=="):                                               "broken ca-bundle-placeholder",
		crd(injected, service+", caBundle: Cg=="):                                         "at-risk ca-bundle-placeholder",
		crd("", service+", caBundle: '${CA}'"):                                            "broken ca-bundle-invalid",
		crd("", service+", caBundle: "+base64.StdEncoding.EncodeToString([]byte(bundle))): "broken ca-bundle-invalid",
		crd(injected, ""): "broken service-not-named",
		`{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, spec: {conversion: {strategy: Webhook, webhookClientConfig: {` + service + `}}}}`: "broken ca-bundle-missing",
		apiService(service): "broken ca-bundle-missing",
		apiService(service + ", insecureSkipTLSVerify: true"): "",
		apiService(""): "",
		"{unclosed":    "not-checked check-incomplete",
	} {
		documents, err := manifest.Decode("in.yaml", strings.NewReader(input))
		require.NoError(t, err)
		var got []string
		for _, finding := range doctor.Manifests(documents) {
			got = append(got, fmt.Sprint(finding.Action, " ", finding.Code))
			assert.NotContains(t, finding.Remedy, " a; rm", "a name is quoted in a command")
		}
		assert.Equal(t, want, strings.Join(got, ", "), input)
	}
}

func TestWhatCannotBeReadIsNeverHealthy(t *testing.T) {
	server := small.Serve(t)
	c, err := fluent.New(t.Context(), server.Config())
	require.NoError(t, err)
	server.Inject("/api*", fluenttest.Status(http.StatusForbidden))
	findings, err := doctor.Cluster(t.Context(), c, doctor.Options{})
	require.NoError(t, err)
	assert.Contains(t, findings.String(), "these objects could not be listed, so none was checked")
}
