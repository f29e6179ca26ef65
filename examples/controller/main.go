// Controller is an ordinary controller-runtime manager that outlives its add-ons.
//
// It has the shape of most operators: one controller for a kind that is always there, and a
// boolean for a kind that may be missing. A ConfigMap with the annotation example.com/hostname gets a
// cert-manager Certificate while that kind is usable. A second controller runs only while Certificates do.
//
// Install or remove cert-manager, or break its webhook, while it runs. It needs
// the rights in rbac.yaml, and none to read CRDs.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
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

	sites := &siteReconciler{Client: mgr.GetClient(), manager: mgr}
	setUpSites := func(run ctrl.Manager) error { return sites.SetupWithManager(ctx, run) }
	if err := optional.Add(mgr, "configmaps", setUpSites, &corev1.ConfigMap{}); err != nil {
		return err
	}
	certificates := &certificateReconciler{Client: mgr.GetClient()}
	if err := optional.Add(mgr, "certificates", certificates.SetupWithManager, newCertificate()); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
