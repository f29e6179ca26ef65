package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/test/lab"
)

// field returns a field of the live object that a manifest names, or nil.
func (s site) field(t *testing.T, manifest string, path ...string) any {
	t.Helper()
	value, _, err := unstructured.NestedFieldNoCopy(s.read(t, manifest).Object, path...)
	require.NoError(t, err)
	return value
}

// patchAs changes the live object that a manifest names, as another manager.
func (s site) patchAs(t *testing.T, manager, manifest, patch string, subresource ...string) {
	t.Helper()
	wanted := object(t, manifest)
	objects := s.Kind(wanted.GroupVersionKind()).Namespace(s.namespace)
	if len(subresource) > 0 {
		objects = objects.Subresource(subresource[0])
	}
	require.NoError(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error { // as on 1.17, for a scale
		_, err := objects.Patch(t.Context(), wanted.GetName(), types.MergePatchType, []byte(patch),
			fluent.FieldManager(manager))
		return err
	}))
}

// foretellAndApply applies after a dry run that must say the same.
func (s site) foretellAndApply(t *testing.T, options apply.Options, parts ...string) *apply.Result {
	t.Helper()
	options.Diff, options.DryRun = true, true
	dry := s.apply(t, options, parts...)
	options.DryRun = false
	result := s.apply(t, options, parts...)
	require.Len(t, dry.Changes, len(result.Changes))
	for i, change := range result.Changes {
		assert.Equal(t, foretold(change), foretold(dry.Changes[i]), "the dry run")
	}
	return result
}

// TestMovingFromKubectl follows the guide, for each way in which kubectl can make an object.
func TestMovingFromKubectl(t *testing.T) {
	t.Parallel()
	manifest := func(keys string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {` + keys + `}}, stringData: {` + keys + `}}`
	}
	const all, most, least = "a: a, b: b, c: c", "a: a, b: b", "a: a"
	onControlled(t, func(t *testing.T, s site) {
		for _, commands := range []string{
			"apply", "apply --field-manager ci", "apply --server-side", "apply; apply --server-side",
			"create", "create --save-config", "create; apply", "create; replace",
		} {
			t.Run(commands, func(t *testing.T) {
				s := newSite(t, s.cluster)
				for command := range strings.SplitSeq(commands, "; ") {
					_, err := s.kubectl(t, asStream(manifest(all)), append(strings.Fields(command), "-f", "-")...)
					require.NoError(t, err)
				}
				s.patchAs(t, "kubectl-label", secret, `{"metadata":{"labels":{"by-hand":"x"}}}`)
				// Before 1.18 a server does not record who creates an object.
				isRecorded := s.cluster.Version != "1.17" || strings.Contains(commands, "apply") ||
					strings.Contains(commands, "save-config")
				if isRecorded {
					unforced := s.apply(t, apply.Options{}, manifest(most)).Warnings.Only(diag.FieldLeftBehind)
					require.Len(t, unforced, 1)
					assert.Contains(t, unforced[0].Message, "stays: data.c, metadata.labels.c")
				}

				s.foretellAndApply(t, apply.Options{Set: "set", Force: true}, manifest(most))
				assert.Equal(t, isRecorded, s.field(t, secret, "data", "c") == nil)
				assert.Empty(t, s.foretellAndApply(t, pruning, manifest(least)).Warnings)
				assert.Nil(t, s.field(t, secret, "data", "b"))
				assert.Nil(t, s.field(t, secret, "metadata", "labels", "b"))
				assert.Equal(t, "x", s.field(t, secret, "metadata", "labels", "by-hand"))
			})
		}
	})
}

func TestMovingFromKubectlsGenerators(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	for _, command := range []string{"create deployment web --image web --replicas 5", "expose deployment web --port 80 --labels old=label", "run web --image web"} {
		_, err := s.kubectl(t, "", strings.Fields(command)...)
		require.NoError(t, err)
	}
	input := []string{
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {app: web}}, spec: {selector: {matchLabels: {app: web}},
			template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {run: web}}, spec: {containers: [{name: web, image: web}]}}`,
	}
	left := s.apply(t, apply.Options{}, input...).Warnings.Only(diag.FieldLeftBehind)
	assert.Len(t, left, 2, "defaults are no leftovers")
	assert.Regexp(t, `(?s)stays: spec.replicas[^,]`, left.String())

	result := s.foretellAndApply(t, apply.Options{Force: true}, input...)
	assert.Equal(t, []string{"configured", "configured", "unchanged"}, actions(result))
	assert.Contains(t, result.Changes[0].Diff, "-  replicas: 5\n+  replicas: 1\n")
	assert.Empty(t, s.apply(t, apply.Options{}, input...).Warnings)
}

func TestATakeoverRetriesOnAConflict(t *testing.T) {
	t.Parallel()
	s := newSite(t, faulty(t, newest()))
	_, err := s.in("cm").Create(t.Context(), object(t, configMap("a")), fluent.FieldManager("kubectl-create"))
	require.NoError(t, err)
	var patches atomic.Int64
	raced := s
	raced.Client = connect(t,
		gateway(t, s.cluster.Config(lab.Admin), func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPatch && patches.Add(1) == 1 {
				s.patchAs(t, "rival", configMap("a"), `{"data":{"b":"2"}}`)
			}
			return false
		}), discovery.OnDemand())
	raced.apply(t, apply.Options{Force: true}, kindNamed("ConfigMap", "a", ""))
	assert.Equal(t, map[string]any{"b": "2"}, s.field(t, configMap("a"), "data"))
}

func kindNamed(kind, name, rest string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: %s}, %s}`, kind, name, rest)
}

func TestAKeyThatLeavesStringDataIsRemoved(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		plain := func(keys string) string { return kindNamed("Secret", "s", "stringData: {"+keys+"}") }
		for _, keys := range []string{"a: a, b: b, c: c, d: d", "a: a, b: b, c: c"} { // as an earlier release sent them
			_, err := s.in("secrets").Apply(t.Context(), object(t, plain(keys)), fluent.FieldManager("kubefluent"))
			require.NoError(t, err)
		}
		s.patchAs(t, "generator", secret, `{"data":{"theirs":"eA=="}}`)
		for keys, want := range []map[string]any{{"a": "YQ==", "b": "Yg==", "theirs": "eA=="}, {"a": "YQ==", "theirs": "eA=="}} {
			assert.Equal(t, []string{"configured"},
				actions(s.foretellAndApply(t, apply.Options{}, plain([]string{"a: a, b: b", "a: a"}[keys]))))
			assert.Equal(t, want, s.field(t, secret, "data"))
		}
	})
}

func TestAFallbackKeepsTheRulesOfServerSideApply(t *testing.T) {
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	repeating := func(spec, container string) string {
		return strings.ReplaceAll(
			workloadOf("Deployment", spec, "", "env: [{name: A, value: a}, {name: A, value: b}], "+container),
			"NAME",
			"web",
		)
	}
	created := s.apply(t, apply.Options{}, repeating("replicas: 0", "args: [a]"))
	assert.Contains(t, created.Warnings.Only(diag.ApplyFallback).String(), "repeats a key")
	s.patchAs(t, "rival", deployment, `{"spec":{"minReadySeconds":5}}`)

	for _, dryRun := range []bool{true, false} {
		_, err := s.tryApply(t, apply.Options{DryRun: dryRun}, repeating("replicas: 0, minReadySeconds: 6", ""))
		assert.True(t, apierrors.IsConflict(err), err)
		require.ErrorContains(t, err, `leave them to "rival"`)
	}
	assert.Contains(t, s.foretellAndApply(t, apply.Options{}, repeating("replicas: 0", "")).Changes[0].Diff, "args:")
	assert.NotContains(t, s.stored(t, deployment), "args:")
	assert.EqualValues(t, 5, s.field(t, deployment, "spec", "minReadySeconds"))
	s.apply(t, apply.Options{Force: true}, repeating("replicas: 0, minReadySeconds: 6", ""))
	assert.EqualValues(t, 6, s.field(t, deployment, "spec", "minReadySeconds"))

	_, err := s.tryApply(t, apply.Options{}, repeating("replikas: 0", ""))
	require.ErrorContains(t, err, "replikas: unknown field")
}

func TestWhatAControllerFillsInIsLeftToIt(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + s.namespace + `}, rules: [],
			aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`
		token := `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, data: {token: ""},
			metadata: {name: token, annotations: {kubernetes.io/service-account.name: a}}}`
		input := []string{
			role,
			token,
			kindNamed("ServiceAccount", "a", "secrets: []"),
			kindNamed("Endpoints", "a", "subsets: []"),
		}
		s.apply(t, apply.Options{}, input...)
		require.Eventually(t,
			func() bool { return s.field(t, role, "rules") != nil && s.field(t, token, "data", "token") != nil },
			patience, tick)
		s.patchAs(t, "kube-controller-manager", input[3], `{"subsets":[{"addresses":[{"ip":"10.0.0.1"}]}]}`)
		for _, force := range []bool{false, true} {
			assert.Len(t, outcomes(s.foretellAndApply(t, apply.Options{Force: force}, input...), apply.Unchanged),
				len(input))
		}
	})
}

func bellCRD(group, conversion string, versions ...string) string {
	for i, version := range versions {
		versions[i] = fmt.Sprintf(
			`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {
			port: {type: integer}, watts: {type: integer}}}}}`,
			version,
			i == len(versions)-1,
		)
	}
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: bells.%[1]s},
		spec: {group: %[1]s, scope: Namespaced, names: {plural: bells, kind: Bell}, versions: [%s], %s}}`, group,
		strings.Join(versions, ", "), conversion,
	)
}

func bell(apiVersion, fields string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: Bell, metadata: {name: one}, %s}`, apiVersion, fields)
}

func TestARemovedVersionIsMigratedInManagedFields(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		group := unique("g") + ".example.com"
		old, current := group+"/v1alpha1", group+"/v1"
		s.apply(t, apply.Options{}, bellCRD(group, "", "v1alpha1"), bell(old, "port: 1"))
		s.patchAs(t, "rival", bell(old, ""), `{"watts":5}`)
		s.apply(t, apply.Options{}, bellCRD(group, "", "v1alpha1", "v1"))
		eventually(t, func() error { // until the server stores at v1
			_, err := s.tryApply(t, apply.Options{}, bell(current, "port: "+unique("")))
			return err
		})
		time.Sleep(time.Second)
		s.apply(t, apply.Options{}, bell(current, "port: 0"))
		s.patchAs(t, "admin", bellCRD(group, ""), `{"status":{"storedVersions":["v1"]}}`, "status")

		s.foretellAndApply(t, apply.Options{}, bellCRD(group, "", "v1"), bell(current, "port: 0"))
		assert.NotContains(t, fmt.Sprint(s.field(t, bell(current, ""), "metadata", "managedFields")), "v1alpha1")
		s.foretellAndApply(t, apply.Options{}, bell(current, "port: 3"))
		_, err := s.tryApply(t, apply.Options{}, bell(current, "port: 3, watts: 6"))
		require.ErrorContains(t, err, `leave them to "rival"`)
	})
}

func TestAFieldInTheWayIsNamedWithItsManager(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		group := unique("g") + ".example.com"
		const webhook = `conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/convert"}}}`
		without := bellCRD(group, "", "v2", "v1")
		s.apply(t, apply.Options{}, bellCRD(group, webhook, "v2", "v1"))
		bundle := base64.StdEncoding.EncodeToString(s.cluster.Config(lab.Admin).CAData)
		s.patchAs(t, "injector", without,
			`{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"`+bundle+`"}}}}}`)
		_, err := s.tryApply(t, apply.Options{}, without)
		require.ErrorContains(t, err, `spec.conversion.webhook.clientConfig.caBundle, owned by "injector"`)

		s.foretellAndApply(t, apply.Options{Force: true}, without)
		assert.Equal(t, map[string]any{"strategy": "None"}, s.field(t, without, "spec", "conversion"))
	})
}

func TestTheHolderOfANodePortIsNamed(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		const exposed = `spec: {type: NodePort, ports: [{port: 80, protocol: TCP, nodePort: %v}]}`
		old := kindNamed("Service", "old", fmt.Sprintf(exposed, 0))
		s.apply(t, pruning, old)
		port := s.field(t, old, "spec", "ports").([]any)[0].(map[string]any)["nodePort"]
		_, err := s.tryApply(t, pruning, kindNamed("Service", "new", fmt.Sprintf(exposed, port)))
		require.ErrorContains(t, err,
			fmt.Sprintf("The Service %s/old holds the node port %d. It has left the set", s.namespace, port))
	})
}

func TestADryRunRatchetsAsTheServerDoes(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		group := unique("g") + ".example.com"
		loose := bellCRD(group, "", "v1")
		tight := strings.Replace(loose, "port: {type: integer", "port: {maximum: 5, type: integer", 1)
		s.apply(t, apply.Options{}, loose, bell(group+"/v1", "port: 9"))
		ratchets := skew.Minor(s.Catalog().ServerVersion()) >= 30
		for fields, passes := range map[string]bool{"port: 9": true, "port: 9, watts: 1": ratchets, "port: 8": false} {
			_, err := s.tryApply(t, apply.Options{DryRun: true}, tight, bell(group+"/v1", fields))
			assert.Equal(t, passes, err == nil, "%s: %v", fields, err)
		}
		assert.Equal(t, []string{"configured", "unchanged"},
			actions(s.foretellAndApply(t, apply.Options{}, tight, bell(group+"/v1", "port: 9"))))
	})
}

func TestAnObjectIsAppliedAgainWhileTheServerHasItsOldSchema(t *testing.T) {
	t.Parallel()
	s, group := newSite(t, faulty(t, newest())), unique("g")+".example.com"
	s.apply(t, apply.Options{}, thingCRD(group))
	var tries atomic.Int64
	s.Client = connect(t, gateway(t, s.cluster.Config(lab.Admin), func(w http.ResponseWriter, r *http.Request) bool {
		lags := r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/things/a") && tries.Add(1) == 1
		if lags {
			http.Error(
				w,
				`{"kind":"Status","message":"failed to create typed patch object: .color: field not declared in schema"}`,
				http.StatusInternalServerError,
			)
		}
		return lags
	}), discovery.OnDemand())
	widened := strings.Replace(thingCRD(group), "size: {", "color: {type: string}, size: {", 1)
	assert.Equal(t, []string{"configured", "created"},
		actions(s.apply(t, apply.Options{}, widened, strings.Replace(thing(group, "a"), "size: 1", "color: red", 1))))
}

func TestUnchangedObjectsAreOnlyRead(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		input := []string{configMap("a"), kindNamed("Secret", "s", "stringData: {a: b}"), service, deployment}
		s.apply(t, pruning, input...)
		s.Client = connect(t,
			gateway(t, s.cluster.Config(lab.Admin), func(_ http.ResponseWriter, r *http.Request) bool {
				assert.Equal(t, http.MethodGet, r.Method, r.URL.Path)
				return false
			}), discovery.OnDemand())
		assert.Len(t, outcomes(
			s.apply(t, apply.Options{Set: "set", Prune: true, Force: true, Diff: true}, input...),
			apply.Unchanged,
		), len(input))
	})
}

func TestAMergeOnTheClientLosesNothingWithoutASchema(t *testing.T) {
	t.Parallel()
	if !slices.Contains(releases(), "1.17") {
		t.Skip("it needs the oldest release, on which every update is merged on the client")
	}
	s := newSite(t, controlled(t, "1.17"))
	s.Client = connect(t, gateway(t, s.cluster.Config(lab.Admin), refusing("/openapi", http.StatusNotFound)),
		discovery.OnDemand())
	exposed := func(rest string) string {
		return kindNamed("Service", "web", "spec: {type: NodePort, ports: [{name: a, port: 80, "+rest+"}]}")
	}
	s.apply(t, apply.Options{}, exposed("targetPort: 81"))
	_, err := s.in("services").
		Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(`{"spec":{"ports":[{"name":"b","port":90}]}}`), fluent.FieldManager("rival"))
	require.NoError(t, err)
	before := fmt.Sprint(s.field(t, service, "spec", "ports"))
	s.apply(t, apply.Options{}, exposed(""))
	assert.Equal(t, strings.Replace(before, "targetPort:81", "targetPort:80", 1),
		fmt.Sprint(s.field(t, service, "spec", "ports")))
}
