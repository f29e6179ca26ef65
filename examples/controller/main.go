// Controller is an ordinary controller-runtime manager that adopts kubefluent in
// two lines, and starts an optional controller only where its API is served.
//
// It is a module of its own, so that controller-runtime stays out of kubefluent's.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/discovery/heal"
)

var certificate = schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}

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
	logger := slog.New(logr.ToSlogHandler(ctrl.Log.WithName("kubefluent"))) // kubefluent logs through slog

	config.Wrap(heal.Transport(heal.Options{Logger: logger})) // for any code that reads OpenAPI
	manager, err := ctrl.NewManager(config, ctrl.Options{
		MapperProvider: discovery.MapperProvider(discovery.WithLogger(logger)),
		Metrics:        metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	if err := addController(manager, &corev1.ConfigMap{}); err != nil {
		return err
	}

	// This mapper says "no match" only for real absence. An outage is another error.
	switch _, err := manager.GetRESTMapper().RESTMapping(certificate.GroupKind(), certificate.Version); {
	case meta.IsNoMatchError(err):
		ctrl.Log.Info("going on without the Certificate controller", "reason", err.Error())
	case err != nil:
		return err
	default:
		certificates := &unstructured.Unstructured{}
		certificates.SetGroupVersionKind(certificate)
		if err := addController(manager, certificates); err != nil {
			return err
		}
	}
	return manager.Start(ctx)
}

func addController(manager ctrl.Manager, kind client.Object) error {
	return ctrl.NewControllerManagedBy(manager).For(kind).Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
		ctrl.LoggerFrom(ctx).Info("reconciled")
		return ctrl.Result{}, nil
	}))
}
