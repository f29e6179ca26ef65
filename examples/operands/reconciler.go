package main

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/manifest"
)

var shopKind = schema.GroupVersionKind{Group: "operands.example.com", Version: "v1", Kind: "Shop"}

func newShop() *unstructured.Unstructured {
	shop := &unstructured.Unstructured{}
	shop.SetGroupVersionKind(shopKind)
	return shop
}

type reconciler struct {
	client.Client
	cache   client.Reader
	applier *fluent.Client
}

// SetupWithManager watches only the operands' metadata, which is what cached reads. So a change is in the cache before it is reconciled.
func (r *reconciler) SetupWithManager(mgr ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).For(newShop())
	for _, operand := range operandsOf("any", "any") {
		b = b.Owns(operand.(client.Object), builder.OnlyMetadata)
	}
	return b.Complete(r)
}

func (r *reconciler) cached(
	ctx context.Context,
	kind schema.GroupVersionKind,
	key types.NamespacedName,
) (metav1.Object, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object, r.cache.Get(ctx, key, object)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	shop := newShop()
	if err := r.Get(ctx, request.NamespacedName, shop); err != nil || shop.GetDeletionTimestamp() != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // the garbage collector deletes its operands
	}
	image, _, _ := unstructured.NestedString(shop.Object, "spec", "image")
	documents, err := manifest.FromObjects(r.Scheme(), operandsOf(shop.GetName(), image)...)
	if err != nil {
		return ctrl.Result{}, err
	}
	_, err = apply.Apply(ctx, r.applier, documents, apply.Options{
		FieldManager: "shop-operator",
		Force:        true, // so that a change by hand is undone
		Namespace:    shop.GetNamespace(),
		Owner:        metav1.NewControllerRef(shop, shopKind),
		Set:          shop.GetName() + "-operands",
		Prune:        true,
		Wait:         true,
		WaitTimeout:  time.Second, // a wait holds a worker, and an operand's next change starts another reconcile
		Cache:        r.cached,
	})
	state := "Ready"
	if err != nil {
		state = err.Error()
	}
	if errors.As(err, new(*apply.WaitError)) && !errors.As(err, new(*apply.FailedError)) {
		err = nil // only a failure needs a retry
	}
	return ctrl.Result{}, errors.Join(err, r.report(ctx, shop, state))
}

// report writes the status only if that changes it.
func (r *reconciler) report(ctx context.Context, shop *unstructured.Unstructured, state string) error {
	if current, _, _ := unstructured.NestedString(shop.Object, "status", "state"); current == state {
		return nil
	}
	before := client.MergeFrom(shop.DeepCopy())
	shop.Object["status"] = map[string]any{"state": state}
	return r.Status().Patch(ctx, shop, before)
}
