package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/fluent/optional"
)

const hostnameAnnotation = "example.com/hostname"

// siteReconciler reconciles ConfigMaps, with or without cert-manager.
type siteReconciler struct {
	client.Client
	manager ctrl.Manager
}

// SetupWithManager is called again each time that the answer about Certificates changes.
func (r *siteReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	builder := ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{})
	if optional.Usable(ctx, mgr, newCertificate()) == nil {
		builder = builder.Owns(newCertificate())
	}
	return builder.Complete(r)
}

func (r *siteReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &corev1.ConfigMap{}
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	ctrl.LoggerFrom(ctx).Info("reconciled", "object", site.Name)

	// There is no need to try again: every ConfigMap is reconciled when Certificates become usable.
	if hasCertificates := optional.Usable(ctx, r.manager, newCertificate()) == nil; !hasCertificates {
		return ctrl.Result{}, nil
	}
	var err error
	if hostname := site.Annotations[hostnameAnnotation]; hostname != "" {
		err = r.writeCertificate(ctx, site, hostname)
	} else {
		err = r.deleteCertificate(ctx, site)
	}
	if meta.IsNoMatchError(err) { // cert-manager was removed just now, and its Certificates with it
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, err
}

func (r *siteReconciler) writeCertificate(ctx context.Context, site *corev1.ConfigMap, hostname string) error {
	certificate := newCertificate()
	certificate.SetNamespace(site.Namespace)
	certificate.SetName(site.Name)
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, certificate, func() error {
		spec := map[string]any{
			"dnsNames":   []any{hostname},
			"secretName": site.Name + "-tls",
			"issuerRef":  map[string]any{"name": "default"},
		}
		if err := unstructured.SetNestedMap(certificate.Object, spec, "spec"); err != nil {
			return err
		}
		return ctrl.SetControllerReference(site, certificate, r.Scheme())
	})
	return err
}

// deleteCertificate deletes a Certificate that is no longer wanted, if this site has made it.
func (r *siteReconciler) deleteCertificate(ctx context.Context, site *corev1.ConfigMap) error {
	certificate := newCertificate()
	err := r.Get(ctx, client.ObjectKeyFromObject(site), certificate)
	if err == nil && metav1.IsControlledBy(certificate, site) {
		err = r.Delete(ctx, certificate, client.Preconditions{UID: new(certificate.GetUID())})
	}
	return client.IgnoreNotFound(err)
}
