// Controller is an ordinary controller-runtime manager that outlives its add-ons.
//
// It reconciles ConfigMaps always, and cert-manager's Certificates while they are usable.
// Install or remove cert-manager, or break its webhook, while it runs. It needs
// the rights in rbac.yaml, and none to read CRDs.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubefluent/kubefluent/fluent/optional"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stdout, nil)))
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		ctrl.Log.Error(err, "stopping")
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := optional.NewManager(config, ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}
	configMaps := &reconciler{Client: mgr.GetClient(), kind: &corev1.ConfigMap{}}
	if err := configMaps.SetupWithManager(mgr); err != nil {
		return err
	}

	// A typed &certv1.Certificate{} works alike. This way the example imports nothing of cert-manager's.
	certificate := &unstructured.Unstructured{}
	certificate.SetGroupVersionKind(
		schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"},
	)
	certificates := &reconciler{Client: mgr.GetClient(), kind: certificate}
	if err := optional.Add(mgr, "certificates", certificates.SetupWithManager, certificate); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// reconciler knows nothing of kubefluent.
type reconciler struct {
	client.Client
	kind client.Object
}

func (r *reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(r.kind).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object, _ := r.kind.DeepCopyObject().(client.Object)
	if err := r.Get(ctx, request.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	ctrl.LoggerFrom(ctx).Info("reconciled", "object", object.GetName())
	return ctrl.Result{}, nil
}
