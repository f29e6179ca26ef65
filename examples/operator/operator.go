package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/kubefluent/kubefluent/fluent"
)

const (
	name      = "password-operator"
	managedBy = "app.kubernetes.io/managed-by"
)

type password struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Key string `json:"key,omitempty"`
	} `json:"spec"`
	Status struct {
		SecretName         string `json:"secretName,omitempty"`
		ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	} `json:"status"`
}

type secret struct {
	metav1.ObjectMeta `json:"metadata"`

	Data map[string][]byte `json:"data"`
}

type operator struct {
	passwords fluent.Resource[password]
	secrets   fluent.Resource[secret]
	queue     workqueue.TypedRateLimitingInterface[types.NamespacedName]
}

func newOperator(c *fluent.Client) *operator {
	return &operator{
		passwords: fluent.As[password](c.Resource("passwords.secrets.example.com")),
		secrets:   fluent.As[secret](c.Resource("secrets")),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName](),
		),
	}
}

// enqueue adds the name of each object that changes to the queue. With this Go type the server sends only metadata, so no Secret's data.
func enqueue[T any](ctx context.Context, o *operator, objects fluent.Resource[T], options ...fluent.Option) error {
	for event, err := range fluent.As[metav1.PartialObjectMetadata](objects).AllNamespaces().Watch(ctx, options...) {
		if err != nil {
			return err
		}
		if event.Object != nil {
			o.queue.Add(types.NamespacedName{Namespace: event.Object.Namespace, Name: event.Object.Name})
		}
	}
	return nil
}

func (o *operator) work(ctx context.Context) error {
	context.AfterFunc(ctx, o.queue.ShutDown)
	for {
		key, stopped := o.queue.Get()
		if stopped {
			return context.Cause(ctx)
		}
		if err := o.reconcile(ctx, key); err != nil {
			slog.Error("will try again", "password", key, "error", err)
			o.queue.AddRateLimited(key)
		} else {
			o.queue.Forget(key)
		}
		o.queue.Done(key)
	}
}

func (o *operator) reconcile(ctx context.Context, key types.NamespacedName) error {
	passwords, secrets := o.passwords.Namespace(key.Namespace), o.secrets.Namespace(key.Namespace)
	p, err := passwords.Get(ctx, key.Name)
	if apierrors.IsNotFound(err) {
		return nil // the garbage collector deletes its Secret
	}
	if err != nil {
		return err
	}

	field := cmp.Or(p.Spec.Key, "password")
	value := []byte(rand.Text())
	switch current, err := secrets.Get(ctx, p.Name); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case current.Labels[managedBy] != name:
		return fmt.Errorf("the Secret %s is someone else's", key)
	case len(current.Data[field]) > 0:
		value = current.Data[field]
	}
	wanted := &secret{Data: map[string][]byte{field: value}, ObjectMeta: metav1.ObjectMeta{
		Name: p.Name, Labels: map[string]string{managedBy: name},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: p.APIVersion, Kind: p.Kind, Name: p.Name, UID: p.UID}},
	}}
	if _, err := secrets.Apply(ctx, wanted, fluent.FieldManager(name), fluent.Force()); err != nil {
		return err
	}

	_, err = passwords.Subresource("status").Modify(ctx, p.Name, func(latest *password) error {
		latest.Status.SecretName, latest.Status.ObservedGeneration = p.Name, p.Generation
		return nil
	})
	return err
}
