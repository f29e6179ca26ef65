package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/examples/generated/kube"
	shopv1 "github.com/kubefluent/kubefluent/examples/generated/kube/shop.example.com/v1"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/fluent/generate"
	"github.com/kubefluent/kubefluent/fluent/optional"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/test/lab"
)

const (
	kubefluentModule = "github.com/kubefluent/kubefluent"
	generatedExample = "../../examples/generated"
)

func generateAll(ctx context.Context, cluster *lab.Cluster) (*generate.Output, error) {
	loaded, err := discovery.Load(ctx, cluster.Config(lab.Admin))
	if err != nil {
		return nil, err
	}
	return generate.FromCluster(ctx, loaded, generate.Options{Package: "example.com/m/kube"})
}

// moduleWith returns the folder of a module that has some generated code, and the newest libraries that are supported.
func moduleWith(t *testing.T, output *generate.Output) string {
	t.Helper()
	dir := t.TempDir()
	goMod := strings.NewReplacer(
		"module "+kubefluentModule+"/test",
		"module example.com/m",
		"=> ../",
		fmt.Sprintf("=> %q", filepath.Dir(testkit.Path(""))),
	)
	require.NoError(t, os.WriteFile(dir+"/go.mod", []byte(goMod.Replace(string(testkit.Read(t, "../go.mod")))), 0o600))
	require.NoError(t, os.WriteFile(dir+"/go.sum", testkit.Read(t, "../go.sum"), 0o600))
	_, err := output.Write(dir + "/kube")
	require.NoError(t, err)
	return dir
}

func vetGenerated(t *testing.T, output *generate.Output) {
	t.Helper()
	said, err := exec.CommandContext(t.Context(), "go", "vet", "-C", moduleWith(t, output), "./...").CombinedOutput()
	require.NoError(t, err, string(said))
	t.Logf("%d files, %d warnings", len(output.Files), len(output.Warnings))
}

func TestGeneratedCodeOfAFaultyClusterPassesVet(t *testing.T) {
	t.Parallel()
	for _, release := range releases() {
		cluster, output := faulty(t, release), &generate.Output{}
		require.EventuallyWithT(t, func(c *assert.CollectT) { // on a busy machine any add-on can be late
			var err error
			output, err = generateAll(t.Context(), cluster)
			require.NoError(c, err)
			for _, addOn := range lab.AddOns {
				assert.Equal(c, addOn != "down", output.Files[addOn+".example.com_tree.go"] != nil, addOn)
			}
			assert.Contains(c, string(output.Files["noid.example.com_tree.go"]), "Tap() fluent.Node")
			assert.Contains(c, string(output.Files["hang.example.com/v1alpha1/widget_types.go"]), "Size *int64")
			assert.Contains(c, string(output.Files["dangling.example.com/v1alpha1/widget_types.go"]),
				"Spec json.RawMessage")
			assert.NotEmpty(c, output.Warnings.Only(diag.DanglingReference))
			for _, w := range output.Warnings {
				assert.Contains(c, w.APIService, ".example.com", "Kubernetes' own groups have no warning: %s", w)
			}
		}, 2*patience, time.Second)
		if *exhaustive { // it takes a minute, and the unit tests vet the code of faulty documents too
			vetGenerated(t, output)
		}
		if release == "1.17" { // k8s.io/api has dropped it
			assert.Contains(t, output.Files, "policy/v1beta1/podsecuritypolicy_types.go")
		}
	}
}

func TestGeneratedCodeOfAStockClusterPassesVet(t *testing.T) {
	t.Parallel()
	onlyIfExhaustive(t, "a faulty cluster has all that a stock one has")
	for _, release := range releases() {
		output, err := generateAll(t.Context(), private(t, release))
		require.NoError(t, err)
		vetGenerated(t, output)
		assert.Empty(t, output.Warnings, release)
	}
}

func TestTheNewestKubernetesHasEveryTypeThatGeneratedCodeUses(t *testing.T) {
	t.Parallel()
	for _, row := range strings.Split(strings.TrimSpace(string(testkit.Read(t, "../../fluent/generate/builtin.txt"))), "\n")[1:] {
		words := strings.Fields(row)
		for _, kind := range words[2:] {
			assert.True(t, clientgoscheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(words[0], kind)), "%s %s",
				words[0], kind)
		}
	}
}

// markOpen is a controller that works with generated types as with any others.
func markOpen(m manager.Manager) error {
	return ctrl.NewControllerManagedBy(m).Named(unique("shop")).For(&shopv1.Storefront{}).Complete(
		reconcile.Func(func(ctx context.Context, r ctrl.Request) (ctrl.Result, error) {
			var all shopv1.StorefrontList
			storefront := &shopv1.Storefront{}
			if err := m.GetClient().Get(ctx, r.NamespacedName, storefront); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			if err := m.GetClient().List(ctx, &all); err != nil {
				return ctrl.Result{}, err
			}
			storefront.Status = &shopv1.StorefrontStatus{
				Replicas:   new(int64(len(all.Items))),
				Conditions: storefront.GetStatus().GetConditions(),
			}
			meta.SetStatusCondition(
				&storefront.Status.Conditions,
				metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Open"},
			)
			return ctrl.Result{}, m.GetClient().Status().Update(ctx, storefront)
		}))
}

func TestGeneratedCodeOnARealServer(t *testing.T) {
	t.Parallel()
	onControlled(t, func(t *testing.T, s site) {
		config, shop := s.cluster.Config(lab.Admin), kube.New(s.Client).Shop().V1()
		storefronts := shop.Storefronts(s.namespace)
		_, err := storefronts.Get(t.Context(), "web")
		require.ErrorAs(t, err, new(*discovery.NotServedError), "code from elsewhere explains itself")

		scheme := runtime.NewScheme()
		require.NoError(t, kube.AddToScheme(scheme))
		o := s.newOperator(t, config, func(options *manager.Options) { options.Scheme = scheme })
		require.NoError(t, optional.Add(o, "shop", markOpen, &shopv1.Storefront{}))
		o.run(t)
		o.awaitState(t, "shop", optional.Waiting, "not-served")
		s.apply(t, apply.Options{}, string(testkit.Read(t, generatedExample+"/crds/shop.yaml")))
		eventually(t, func() error {
			return s.cluster.Create(t.Context(),
				`{apiVersion: shop.example.com/v1, kind: Storefront, metadata: {name: web, namespace: %s},
				spec: {host: "", replicas: 3, cacheSize: 0.5Gi, theme: {a: [null, {}, 9007199254740993]}}}`,
				s.namespace)
		})
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			web, _ := storefronts.Get(t.Context(), "web")
			assert.True(c, meta.IsStatusConditionTrue(web.GetStatus().GetConditions(), "Ready"))
		}, patience, tick)

		var stored []byte
		require.NoError(t,
			s.Path("/apis/shop.example.com/v1/ns", s.namespace, "storefront", "web").Get(t.Context(), &stored))
		var web shopv1.Storefront
		require.NoError(t, json.Unmarshal(stored, &web))
		encoded, err := json.Marshal(web)
		require.NoError(t, err)
		assert.Equal(t, object(t, string(stored)), object(t, string(encoded)))

		_, err = storefronts.Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"replicas":2}}`))
		require.NoError(t, err)
		scale, err := shop.StorefrontsScale(s.namespace).Get(t.Context(), "web")
		require.NoError(t, err)
		assert.EqualValues(t, 2, scale.Spec.Replicas)
		var ready string
		require.NoError(t, s.Path("/readyz/ping").Get(t.Context(), &ready))
		assert.Equal(t, "ok", ready)
		checkGivesTheExample(t, config)
		if s.cluster.Version == "1.17" { // it has no /openapi/v3, and refuses a server-side apply of what has the scale subresource
			return
		}
		checkApplyOwnsOnlyWhatIsSet(t, storefronts)
		checkControllerRuntimeApplies(t, client.NewNamespacedClient(o.GetClient(), s.namespace))
		assert.Equal(t, "shop.example.com has 0 servers\nit wants 1\n", s.runExample(t, "generated"))
		if s.cluster.Version == "1.22" { // it has no /openapi/v3 to take the place of the CRDs
			return
		}
		checkGivesTheExample(t, gateway(t, config,
			refusing("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", http.StatusForbidden)))
	})
}

func checkApplyOwnsOnlyWhatIsSet(t *testing.T, storefronts fluent.Resource[shopv1.Storefront]) {
	t.Helper()
	applied, err := storefronts.Apply(t.Context(), &shopv1.Storefront{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: &shopv1.StorefrontSpec{Replicas: new(int64(0))},
	}, fluent.FieldManager("closer"), fluent.Force())
	require.NoError(t, err)
	owned := map[string]string{}
	for _, entry := range applied.ManagedFields {
		fields, err := json.Marshal(entry.FieldsV1)
		require.NoError(t, err)
		owned[entry.Manager] = string(fields)
	}
	assert.JSONEq(t, `{"f:spec":{"f:replicas":{}}}`, owned["closer"])
	assert.Equal(t, new(int64(0)), applied.Spec.Replicas)
	assert.Equal(t, "512Mi", applied.Spec.CacheSize.String())
}

func checkControllerRuntimeApplies(t *testing.T, c client.Client) {
	t.Helper()
	storefront := &shopv1.Storefront{Spec: &shopv1.StorefrontSpec{Host: new("applied.example.com")}}
	storefront.Name = "applied"
	require.NoError(t, c.Apply(t.Context(), storefront.ApplyConfiguration(), client.FieldOwner("shop")))
	assert.NotEmpty(t, storefront.ResourceVersion, "the object holds the response")
	assert.Equal(t, "applied.example.com", storefront.GetSpec().GetHost())

	status := &shopv1.Storefront{Status: &shopv1.StorefrontStatus{Replicas: new(int64(7))}}
	status.Name, status.Namespace = storefront.Name, storefront.Namespace
	owner := client.FieldOwner("shop")
	require.NoError(t, c.Status().Apply(t.Context(), status.ApplyConfiguration(), owner, client.ForceOwnership))
	assert.EqualValues(t, 7, status.GetStatus().GetReplicas())
	assert.Equal(t, "applied.example.com", status.GetSpec().GetHost())
}

func TestControllerRuntimesFakeClientAppliesAGeneratedType(t *testing.T) {
	t.Parallel()
	scheme := runtime.NewScheme()
	require.NoError(t, kube.AddToScheme(scheme))
	checkControllerRuntimeApplies(t,
		fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&shopv1.Storefront{}).Build())
}

// checkGivesTheExample holds that a cluster gives the same code as the CRDs' files.
func checkGivesTheExample(t *testing.T, config *rest.Config) {
	t.Helper()
	result := command[map[string][]any](t, config, 0, "generate", "--check", "--strict", "shop.example.com",
		"--out", generatedExample+"/kube", "--package", kubefluentModule+"/examples/generated/kube")
	assert.Len(t, result["files"], 8)
}

const crowdCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: persons.crowd.example.com},
	spec: {group: crowd.example.com, scope: Namespaced, names: {plural: persons, kind: Person, listKind: Crowd},
	versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
	spec: {type: object, properties: {age: {type: integer}, city: {type: string}}}}}}}]}}`

// crowdProgram lists twice into one list, directly and then through a cache.
const crowdProgram = `package main
import ("context"; "fmt"; "os"; "k8s.io/apimachinery/pkg/runtime"; ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"; "sigs.k8s.io/controller-runtime/pkg/client"; v1 "example.com/m/kube/crowd.example.com/v1")
func must[T any](value T, err error) T { if err != nil { panic(err) }; return value }
func main() {
	ctx, scheme, config := context.Background(), runtime.NewScheme(), ctrl.GetConfigOrDie()
	must(0, v1.AddToScheme(scheme))
	cached := must(cache.New(config, cache.Options{Scheme: scheme}))
	go cached.Start(ctx)
	cached.WaitForCacheSync(ctx)
	direct := must(client.New(config, client.Options{Scheme: scheme}))
	var crowd v1.Crowd
	for _, reader := range []client.Reader{direct, direct, cached, cached} {
		must(0, reader.List(ctx, &crowd, client.InNamespace(os.Args[1])))
		fmt.Println(len(crowd.Items), crowd.Items[0].Spec.GetCity())
	}
}`

func TestControllerRuntimeListsAKindWhoseListHasAnotherName(t *testing.T) {
	onlyIfExhaustive(t, "it links a program with controller-runtime")
	t.Parallel()
	s := newSite(t, controlled(t, newest()))
	require.NoError(t, s.cluster.Create(t.Context(), crowdCRD))
	eventually(t, func() error {
		const person = `{apiVersion: crowd.example.com/v1, kind: Person, metadata: {name: a, namespace: %s}, spec: {city: Oslo}}`
		return s.cluster.Create(t.Context(), person, s.namespace)
	})
	options := generate.Options{Package: "example.com/m/kube", Groups: []string{"crowd.example.com/v1/Person"}}
	output, err := generate.FromCluster(t.Context(), connect(t, s.cluster.Config(lab.Admin)).Cluster(), options)
	require.NoError(t, err)
	dir := moduleWith(t, output)
	require.NoError(t, os.WriteFile(dir+"/main.go", []byte(crowdProgram), 0o600))
	require.NoError(t, lab.WriteKubeconfig(s.cluster.Config(lab.Admin), dir+"/kubeconfig"))
	for _, streams := range []string{"true", "false"} { // a cache that streams its first list never decodes one
		cmd := exec.CommandContext(t.Context(), "go", "run", "-C", dir, ".", s.namespace)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+dir+"/kubeconfig", "KUBE_FEATURE_WatchListClient="+streams)
		printed, _ := runToEnd(t, cmd, "", 0)
		assert.Equal(t, strings.Repeat("1 Oslo\n", 4), printed)
	}
}
