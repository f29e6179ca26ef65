package optional_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/fluent/optional"
)

const certificateCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: cert-manager.io, scope: Namespaced,
	names: {plural: certificates, kind: Certificate}, versions: [{name: v1, served: true}]}}`

func newCertificate() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "cert-manager.io/v1", "kind": "Certificate"}}
}

func setUpCertificates(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(newCertificate()).
		Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil }))
}

func ExampleAdd() {
	server, err := fluenttest.NewServer(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	mgr, err := optional.NewManager(server.Config(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}
	if err := optional.Add(mgr, "certificates", setUpCertificates, newCertificate()); err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		printWhen := func(done func(optional.Status) bool) {
			for !done(optional.Statuses(mgr)[0]) {
				time.Sleep(10 * time.Millisecond)
			}
			fmt.Println(optional.Statuses(mgr)[0])
		}
		printWhen(func(s optional.Status) bool { return s.Err != nil })
		_, _ = server.AddCRD([]byte(certificateCRD))
		printWhen(func(s optional.Status) bool { return s.State == optional.Running })
	}()
	fmt.Println(mgr.Start(ctx))
	// Output:
	// certificates is waiting: cert-manager.io/v1 Certificate is not served: there is no group "cert-manager.io"; if it is a custom resource, install its CRD first
	// certificates is running
	// <nil>
}

// Only "no match" means that the kind is not installed. After another error, its objects may still exist.
func ExampleUsable() {
	server, err := fluenttest.NewServer(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	server.Inject("/api/v1/secrets", fluenttest.Status(http.StatusForbidden))
	mgr, err := optional.NewManager(server.Config(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}

	for _, object := range []client.Object{newCertificate(), &corev1.Secret{}} {
		switch err := optional.Usable(context.Background(), mgr, object); {
		case err == nil:
			fmt.Println("usable")
		case meta.IsNoMatchError(err):
			fmt.Println("not installed")
		default:
			fmt.Println("installed, but it cannot be read")
		}
	}
	// Output:
	// not installed
	// installed, but it cannot be read
}

// A snapshot's mapper gives controller-runtime's fake client the kinds and scopes of a real cluster.
func Example_fakeClient() {
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := discovery.Load(context.Background(), config, discovery.OnDemand())
	if err != nil {
		log.Fatal(err)
	}
	c := fake.NewClientBuilder().WithRESTMapper(cluster.RESTMapper()).Build()
	fmt.Println(c.IsObjectNamespaced(&corev1.ConfigMap{}))
	_, err = c.IsObjectNamespaced(newCertificate())
	fmt.Println(meta.IsNoMatchError(err))
	// Output:
	// true <nil>
	// true
}
