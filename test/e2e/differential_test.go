package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/test/lab"
)

// history is the manifests of one object, one after the other. NAME stands for its name, SPACE for its namespace, and GROUP for historyCRD's.
type history []string

// varying fills the hole in a manifest with each text in turn.
func varying(manifest string, texts ...string) (h history) {
	for _, text := range texts {
		h = append(h, strings.Replace(manifest, "HOLE", text, 1))
	}
	return h
}

func workloadOf(kind, spec, pod, container string) string {
	return `{apiVersion: apps/v1, kind: ` + kind + `, metadata: {name: NAME}, spec: {selector: {matchLabels: {app: NAME}},
		template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: main, image: "app:1", ` + container + `}], ` + pod + `}}, ` + spec + `}}`
}

func kindOf(apiVersion, kind, rest string) string {
	return `{apiVersion: ` + apiVersion + `, kind: ` + kind + `, metadata: {name: NAME}, ` + rest + `}`
}

func clusterKindOf(apiVersion, kind, rest string) string {
	return strings.Replace(kindOf(apiVersion, kind, rest), "NAME", "SPACE-NAME", 1)
}

const historyCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: bulbs.GROUP}, spec: {
	group: GROUP, scope: Namespaced, names: {plural: bulbs, kind: Bulb}, versions: [
	{name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}},
	{name: v1, served: true, storage: true, subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}},
	schema: {openAPIV3Schema: {type: object, properties: {
		status: {type: object, properties: {phase: {type: string}}},
		spec: {type: object, properties: {size: {type: integer}, color: {type: string}, tags: {type: array, items: {type: string}},
			socket: {type: object, properties: {kind: {type: string}}}, extra: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}]}}`

func histories() map[string]history {
	inSpec, inPod, inContainer := workloadOf("Deployment", "HOLE", "", ""), workloadOf(
		"Deployment",
		"replicas: 0",
		"HOLE",
		"",
	), workloadOf("Deployment", "replicas: 0", "", "HOLE")
	service := kindOf("v1", "Service", `spec: {selector: {app: NAME}, HOLE}`)
	const (
		rbac   = "rbac.authorization.k8s.io/v1"
		rule   = `{apiGroups: [""], resources: [pods], verbs: [get]}`
		target = `scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}, maxReplicas: 5`
		claim  = `accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}`
		job    = `template: {spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}}`
	)
	metric := func(name string) string {
		return `{type: Resource, resource: {name: ` + name + `, target: {type: Utilization, averageUtilization: 60}}}`
	}
	return map[string]history{
		"strategy": varying(
			inSpec,
			"",
			"strategy: {type: Recreate}",
			"strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}",
		),
		"strategy-named": varying(
			inSpec,
			"strategy: {type: RollingUpdate}",
			"strategy: {type: Recreate, rollingUpdate: null}",
			"",
		),
		"strategy-partial": varying(inSpec, "strategy: {rollingUpdate: {maxSurge: 2}}", "strategy: {type: Recreate}"),
		"replicas":         varying(inSpec, "replicas: 2", "", "replicas: 0"),
		"nulls": varying(
			inContainer,
			"env: null, resources: null",
			"env: [{name: A, value: a}], securityContext: {runAsUser: 1}",
			"env: null, securityContext: null",
		),
		"probe": varying(
			inContainer,
			"livenessProbe: {httpGet: {port: 80}}",
			"livenessProbe: {exec: {command: [a]}}",
			"livenessProbe: {tcpSocket: {port: 80}}",
		),
		"probe-dropped": varying(
			inContainer,
			"readinessProbe: {httpGet: {port: 80}}",
			"",
			"lifecycle: {preStop: {exec: {command: [a]}}}",
		),
		"env-source": varying(
			inContainer,
			"env: [{name: A, value: a}]",
			"env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
			`env: [{name: A, value: ""}]`,
		),
		"env-order": varying(
			inContainer,
			"env: [{name: A, value: a}, {name: B, value: b}]",
			"env: [{name: B, value: b}, {name: A, value: a}]",
			"env: [{name: C}, {name: A, value: a}]",
		),
		"env-repeated": varying(
			inContainer,
			"env: [{name: A, value: a}, {name: A, value: b}], workingDir: /a",
			"env: [{name: A, value: a}, {name: A, value: b}], args: [a]",
			"args: [a]",
		),
		"port-repeated": varying(
			inContainer,
			"ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]",
			"args: [a], ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]",
		),
		"port": varying(
			inContainer,
			"ports: [{name: a, containerPort: 80}]",
			"ports: [{name: a, containerPort: 81}]",
			"ports: [{name: a, containerPort: 81, protocol: UDP}]",
		),
		"quantities": varying(
			inContainer,
			"resources: {limits: {cpu: 1, memory: 1024Mi}}",
			"resources: {limits: {cpu: 0.5}, requests: {cpu: 100m}}",
			"resources: {}",
		),
		"zero-values": varying(
			inPod,
			"hostNetwork: false, nodeSelector: {}, tolerations: []",
			"hostNetwork: true, nodeSelector: {a: b}",
			"hostNetwork: false",
		),
		"volume": varying(
			inPod,
			"volumes: [{name: v, configMap: {name: a}}]",
			"volumes: [{name: v, secret: {secretName: a}}]",
			"volumes: [{name: v, emptyDir: {}}]",
		),
		"volume-emptied": varying(
			inPod,
			"volumes: [{name: v, emptyDir: {medium: Memory}}]",
			"volumes: [{name: v, emptyDir: {}}]",
			"volumes: []",
		),
		"volume-defaulted": varying(
			inPod,
			"volumes: [{name: v}]",
			"volumes: [{name: v, hostPath: {path: /a}}]",
			"volumes: [{name: w}]",
		),
		"aliases-repeated": varying(
			inPod,
			"hostAliases: [{ip: 127.0.0.1, hostnames: [a]}, {ip: 127.0.0.1, hostnames: [b]}]",
		),
		"secrets-repeated": varying(inPod, "imagePullSecrets: [{name: a}, {name: a}]"),
		"secret-unnamed":   varying(inPod, `imagePullSecrets: [{name: ""}]`, "imagePullSecrets: [{name: a}]"),
		"account":          varying(inPod, "serviceAccountName: a", "serviceAccountName: b"),
		"init": varying(
			inPod,
			"initContainers: [{name: a, image: a}]",
			"initContainers: [{name: b, image: b}, {name: a, image: a}]",
			"",
		),
		"affinity": varying(
			inPod,
			"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}",
			"affinity: {}",
		),
		"tag": {
			strings.Replace(workloadOf("Deployment", "", "", ""), "app:1", "app", 1),
			workloadOf("Deployment", "", "", ""),
		},
		"daemons": varying(
			workloadOf("DaemonSet", "HOLE", "", ""),
			"",
			"updateStrategy: {type: OnDelete}",
			"updateStrategy: {type: RollingUpdate}",
		),
		"stateful": varying(
			workloadOf(
				"StatefulSet",
				"serviceName: a, volumeClaimTemplates: [{metadata: {name: a, creationTimestamp: null}, spec: {"+claim+"}}], HOLE",
				"",
				"",
			),
			"replicas: 0",
			"replicas: 0, updateStrategy: {type: OnDelete, rollingUpdate: null}",
		),
		"service-type": varying(
			service,
			"ports: [{port: 80}]",
			"type: NodePort, ports: [{port: 80}]",
			"type: ClusterIP, ports: [{port: 80}]",
		),
		"service-balancer": varying(
			service,
			"type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]",
			"type: NodePort, ports: [{port: 80}]",
			"ports: [{port: 80}]",
		),
		"service-external": varying(
			service,
			"ports: [{port: 80}]",
			"type: ExternalName, externalName: a.example.com",
			"ports: [{port: 80}]",
		),
		"service-port": varying(
			service,
			"ports: [{name: a, port: 80}]",
			"ports: [{name: a, port: 81}]",
			"ports: [{name: b, port: 81, targetPort: web}]",
		),
		"service-protocols": varying(service, "ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]"),
		"service-blanks": varying(
			service,
			`type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: 0}]`,
			`type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: 0, targetPort: 81}]`,
		),
		"service-affinity": varying(
			service,
			"sessionAffinity: ClientIP, ports: [{port: 80}]",
			"sessionAffinity: None, ports: [{port: 80}]",
		),
		"service-headless": varying(service, "clusterIP: None", "clusterIP: None, ports: [{port: 80}]"),
		"secret": varying(
			kindOf("v1", "Secret", "HOLE"),
			"data: {a: YQ==, b: Yg==}",
			"data: {a: YQ==}, stringData: {a: first, c: c}",
		),
		"secret-plain": varying(kindOf("v1", "Secret", "HOLE"), "stringData: {a: a}", "stringData: {a: b}"),
		"config": varying(
			kindOf("v1", "ConfigMap", "HOLE"),
			"data: {a: a, b: b, c: null}",
			"data: {a: a}, binaryData: {b: Yg==}",
			"data: null",
		),
		"metadata": varying(
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME, HOLE}}`,
			"labels: {a: a, b: b}, annotations: {a: null}, creationTimestamp: null",
			"labels: {a: b}, annotations: {b: b}",
			"labels: null, annotations: {}",
		),
		"exported": varying(
			`{apiVersion: v1, kind: Service, metadata: {name: NAME, HOLE}, spec: {ports: [{port: 80}]}, status: {loadBalancer: {}}}`,
			`uid: 0b0e9a3c-0000-4000-8000-000000000000, resourceVersion: "7", generation: 3, creationTimestamp: "2020-01-01T00:00:00Z"`,
		),
		"account-secrets": varying(
			kindOf("v1", "ServiceAccount", "HOLE"),
			"imagePullSecrets: [{name: a}]",
			"automountServiceAccountToken: false",
		),
		"claim": varying(
			kindOf("v1", "PersistentVolumeClaim", "spec: {"+claim+", HOLE}"),
			`storageClassName: "", volumeName: ""`,
			`storageClassName: ""`,
		),
		"pod": varying(kindOf("v1", "Pod", "spec: {containers: [{name: a, image: HOLE}]}"), `"a:1"`, `"a:2"`),
		"pod-tolerations": varying(
			kindOf(
				"v1",
				"Pod",
				"spec: {tolerations: [{key: a, operator: Exists}], containers: [{name: a, image: HOLE}]}",
			),
			`"a:1"`,
			`"a:2"`,
		),
		"quota": varying(
			kindOf("v1", "ResourceQuota", "spec: {hard: {HOLE}}"),
			"pods: 1000, services: 1000",
			"pods: 2000",
		),
		"job": varying(
			kindOf("batch/v1", "Job", "spec: {"+job+", HOLE}"),
			"parallelism: 0",
			"parallelism: 0, activeDeadlineSeconds: 1000",
		),
		"cron": {
			kindOf(
				"batch/v1",
				"CronJob",
				`spec: {schedule: "0 0 1 1 *", jobTemplate: {metadata: {creationTimestamp: null}, spec: {`+job+`}}}, status: {}`,
			),
			kindOf(
				"batch/v1",
				"CronJob",
				`spec: {schedule: "0 0 2 1 *", suspend: true, jobTemplate: {spec: {`+job+`}}}`,
			),
		},
		"budget": varying(
			kindOf("policy/v1", "PodDisruptionBudget", "spec: {selector: {matchLabels: {a: b}}, HOLE}"),
			"minAvailable: 1",
			"maxUnavailable: 10%",
		),
		"policy": varying(
			kindOf("networking.k8s.io/v1", "NetworkPolicy", "spec: {podSelector: {}, HOLE}"),
			"ingress: [{ports: [{port: 80}]}]",
			"egress: [{}]",
			"ingress: []",
		),
		"ingress": varying(
			kindOf("networking.k8s.io/v1", "Ingress", "spec: {defaultBackend: {service: {name: a, port: {HOLE}}}}"),
			"number: 80",
			"name: web",
		),
		"ingress-group": {
			kindOf(
				"extensions/v1beta1",
				"Ingress",
				"spec: {backend: {serviceName: a, servicePort: 80}, tls: [{secretName: a}]}",
			),
			kindOf("networking.k8s.io/v1beta1", "Ingress", "spec: {backend: {serviceName: a, servicePort: web}}"),
		},
		"autoscaler": {
			kindOf(
				"autoscaling/v1",
				"HorizontalPodAutoscaler",
				"spec: {"+target+", targetCPUUtilizationPercentage: 50}",
			),
			kindOf(
				"autoscaling/v2",
				"HorizontalPodAutoscaler",
				"spec: {"+target+", metrics: ["+metric("cpu")+", "+metric("memory")+"]}",
			),
			kindOf(
				"autoscaling/v2",
				"HorizontalPodAutoscaler",
				"spec: {"+target+", metrics: ["+metric("memory")+"], "+
					"behavior: {scaleDown: {stabilizationWindowSeconds: 1}}}",
			),
		},
		"role": varying(kindOf(rbac, "Role", "HOLE"), "rules: ["+rule+"]", "rules: []", "rules: null"),
		"binding": varying(
			kindOf(rbac, "RoleBinding", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}, HOLE"),
			"subjects: [{kind: User, name: a}]",
			"subjects: [{kind: Group, name: a}]",
			"",
		),
		"aggregate": varying(
			clusterKindOf(
				rbac,
				"ClusterRole",
				`aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-HOLE: "true"}}]}, rules: []`,
			),
			"view",
			"view",
			"admin",
		),
		"class": varying(
			clusterKindOf("storage.k8s.io/v1", "StorageClass", "provisioner: example.com/a, HOLE"),
			"",
			"allowVolumeExpansion: true",
		),
		"webhook": varying(
			clusterKindOf("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration",
				`webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], HOLE}]`),
			`clientConfig: {url: "https://127.0.0.1:1"}`,
			`clientConfig: {service: {name: a, namespace: a}}, namespaceSelector: {matchLabels: {a: b}}`,
		),
		"custom": varying(
			kindOf("GROUP/v1", "Bulb", "HOLE"),
			"spec: {size: 1, tags: [a, b], socket: {kind: a}}, status: {phase: a}",
			"spec: {tags: [b], extra: {a: [1]}}",
			"spec: {}",
		),
		"custom-nulls": varying(
			kindOf("GROUP/v1", "Bulb", "spec: {HOLE}"),
			"size: null, color: red, tags: null",
			"size: 1, color: null, socket: null",
		),
		"custom-version": {
			kindOf("GROUP/v1beta1", "Bulb", "spec: {size: 1}"),
			kindOf("GROUP/v1", "Bulb", "spec: {color: red}"),
		},
	}
}

// kubectl runs the real one in the site's namespace, and returns what it prints to stdout.
func (s site) kubectl(t *testing.T, input string, args ...string) (stdout string, _ error) {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, lab.WriteKubeconfig(s.cluster.Config(lab.Admin), kubeconfig))
	binary, err := lab.Kubectl(t.Context())
	requireStarted(t, err)
	cmd := exec.CommandContext(t.Context(), binary,
		append([]string{"--kubeconfig", kubeconfig, "--namespace", s.namespace}, args...)...)
	cmd.Env = []string{"HOME=" + filepath.Dir(kubeconfig)}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	said, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(said), err
}

// asStream keeps kubectl from taking YAML that starts with a brace for JSON.
func asStream(parts ...string) string {
	return "---\n" + strings.Join(parts, "\n---\n")
}

// allocated matches what differs between two objects that were made alike.
var allocated = regexp.MustCompile(`127\.77\.\d+\.\d+|\b3[0-2]\d{3}\b|[0-9a-f]{8}-[0-9a-f-]{27}|token-\w{5}|\bn\d+\b`)

func (s site) read(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	wanted := object(t, manifest)
	live, err := s.Kind(wanted.GroupVersionKind()).Namespace(s.namespace).Get(t.Context(), wanted.GetName())
	require.NoError(t, err)
	return live
}

// stored returns an object without what the server, the controllers or the tools note about it.
func (s site) stored(t *testing.T, manifest string) string {
	t.Helper()
	live := s.read(t, manifest)
	annotations := live.GetAnnotations()
	delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
	delete(annotations, "deployment.kubernetes.io/revision")
	delete(live.Object, "status")
	live.Object["metadata"] = map[string]any{
		"labels":      fmt.Sprint(live.GetLabels()),
		"annotations": fmt.Sprint(annotations),
		"finalizers":  live.GetFinalizers(),
	}
	page, err := yaml.Marshal(live.Object)
	require.NoError(t, err)
	return allocated.ReplaceAllString(string(page), "X")
}

// allocatedAddress matches the lines of a Service's own address, which old releases do not allocate in a dry run.
var allocatedAddress = regexp.MustCompile(`clusterIP: 127\.|clusterIPs:$|^.  - 127\.77\.`)

// foretold is the part of a result that a dry run must get right.
func foretold(change apply.Change) string {
	lines := slices.DeleteFunc(strings.Split(change.Diff, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "-") ||
			allocatedAddress.MatchString(line)
	})
	return allocated.ReplaceAllString(fmt.Sprintln(change.Action, change.Err)+strings.Join(lines, "\n"), "X")
}

// contest is two namespaces: one that kubectl manages, and one that we do.
type contest struct {
	theirs, ours site
	group        string
	histories    map[string]history
	versions     *versionLog
}

func (c contest) step(s site, names []string, step int) (manifests []string) {
	for _, name := range names {
		manifests = append(manifests,
			strings.NewReplacer("NAME", name, "SPACE", s.namespace, "GROUP", c.group).Replace(c.histories[name][step]))
	}
	return manifests
}

// byKubectl returns the histories whose step kubectl has applied. Against an old server it would validate by itself, and stop at a null.
func (c contest) byKubectl(t *testing.T, s site, names []string, step int, command ...string) []string {
	t.Helper()
	if command[0] == "apply" && !*exhaustive {
		command = append(slices.Clip(command), "--openapi-patch=false") // or it parses a whole document for each object
	}
	said, err := s.kubectl(t, asStream(c.step(s, names, step)...),
		append(command, "-f", "-", "-o", "name", "--validate=false")...)
	applied := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !strings.Contains(said, "/"+name+"\n") && !strings.Contains(said, "/"+s.namespace+"-"+name+"\n")
	})
	require.Greater(t, len(applied), len(names)/2, err)
	return applied
}

// follow applies a step, and holds the result against kubectl's.
func (c contest) follow(t *testing.T, names []string, step int, force bool) {
	t.Helper()
	input, reference := c.step(c.ours, names, step), c.step(c.theirs, names, step)
	dry, _ := c.ours.tryApply(t, apply.Options{Force: force, Diff: true, DryRun: true}, input...)
	first, _ := c.ours.tryApply(t, apply.Options{Force: force, Diff: true}, input...)
	assert.Empty(t, first.Warnings.Only(diag.FieldLeftBehind))
	for i, name := range names {
		require.NoError(t, first.Changes[i].Err, "%s, step %d", name, step)
		if name == "autoscaler" && c.ours.cluster.Version == "1.25" {
			continue // this server decodes a dry run's result over the old object, and so mixes their metrics
		}
		assert.Equal(t, foretold(first.Changes[i]), foretold(dry.Changes[i]), "%s, step %d: the dry run", name, step)
	}
	for i, name := range names {
		assert.EventuallyWithT(t, func(collected *assert.CollectT) { // controllers fill some in
			assert.Equal(collected, c.theirs.stored(t, reference[i]), c.ours.stored(t, input[i]))
		}, patience/4, tick, "%s, step %d", name, step)
	}
	c.versions.take()
	// With a diff each write names the version that it has read, so a controller's write is not taken for ours.
	second, err := c.ours.tryApply(t, apply.Options{Force: force, Diff: true}, input...)
	require.NoError(t, err, "step %d", step)
	assert.Empty(t, outcomes(second, apply.Configured), "step %d: the second run", step)
	assert.Empty(t, c.versions.take(), "step %d: the second run", step)
}

// versionLog notes the objects to which a client's own writes have given a new resourceVersion.
type versionLog struct {
	mutex   sync.Mutex
	lastGet map[string]string
	changed []string
}

func (l *versionLog) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil || response.StatusCode != http.StatusOK || r.URL.Query().Has("dryRun") ||
			strings.HasPrefix(r.URL.Path, "/openapi") {
			return response, err
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(body))
		var seen metav1.PartialObjectMetadata
		_ = json.Unmarshal(body, &seen) // not every response is an object
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if r.Method != http.MethodGet && l.lastGet[r.URL.Path] != seen.ResourceVersion {
			l.changed = append(l.changed, r.URL.Path)
		}
		l.lastGet[r.URL.Path] = seen.ResourceVersion
		return response, err
	})
}

func (l *versionLog) take() (changed []string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	changed, l.changed = l.changed, nil
	return changed
}

// run has kubectl make our objects with a command, unless that is empty, and then takes them over.
func (c contest) run(t *testing.T, maker ...string) {
	t.Helper()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.histories)), func(name string) bool {
		return slices.ContainsFunc(c.histories[name], func(manifest string) bool {
			_, err := c.ours.Catalog().
				ResolveKind(object(t, strings.ReplaceAll(manifest, "GROUP", c.group)).GroupVersionKind())
			return err != nil
		})
	})
	for step := 0; len(names) > 0; step++ {
		tried := names
		names = c.byKubectl(t, c.theirs, names, step, "apply")
		if step == 0 && len(maker) > 0 {
			names = c.byKubectl(t, c.ours, names, step, maker...)
		} else {
			c.follow(t, names, step, step == 1 && len(maker) > 0)
		}
		t.Logf("step %d: %d objects; kubectl refuses %v", step, len(names),
			sets.List(sets.New(tried...).Delete(names...)))
		names = slices.DeleteFunc(names, func(name string) bool { return len(c.histories[name]) == step+1 })
	}
}

func TestApplyStoresWhatKubectlDoes(t *testing.T) {
	t.Parallel()
	makers := [][]string{nil}
	if *exhaustive {
		makers = append(makers, []string{"apply"}, []string{"apply", "--server-side"}, []string{"create"},
			[]string{"create", "--save-config"}, []string{"apply", "--field-manager", "ci"})
	}
	onControlled(t, func(t *testing.T, s site) {
		group := unique("g") + ".example.com"
		s.apply(t, apply.Options{}, strings.ReplaceAll(historyCRD, "GROUP", group),
			`{apiVersion: `+group+`/v1, kind: Bulb, metadata: {name: first}}`)
		for _, maker := range makers {
			t.Run(strings.Join(append([]string{"made-by"}, maker...), " "), func(t *testing.T) {
				c := contest{
					newSite(t, s.cluster),
					newSite(t, s.cluster),
					group,
					histories(),
					&versionLog{lastGet: map[string]string{}},
				}
				// These releases drop that object's managedFields, so a field cannot be removed.
				if s.cluster.Version > "1.17" && s.cluster.Version < "1.29" {
					delete(c.histories, "env-repeated")
				}
				if slices.Equal(maker, []string{"create"}) {
					if s.cluster.Version == "1.17" {
						t.Skip("it keeps no record of what kubectl create set")
					}
					// Nothing tells that manifest from its defaults, so they are filled in again. In these, kubectl keeps the old ones.
					maps.DeleteFunc(c.histories, func(name string, _ history) bool {
						return name == "daemons" || name == "policy" || name == "tag"
					})
				}
				config := s.cluster.Config(lab.Admin)
				config.Wrap(c.versions.wrap)
				c.ours.Client = connect(t, config, discovery.OnDemand())
				c.run(t, maker...)
			})
		}
	})
}
