package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// soundApplySince is the first release known to apply ordinary manifests server-side.
const soundApplySince = 21

func (r *run) hasEarlyApply() bool {
	release := skew.Minor(r.client.Catalog().ServerVersion())
	return release > 0 && release < soundApplySince
}

// lacksApply says why server-side apply must not even be tried, or returns "".
func (r *run) lacksApply(it *item) string {
	if r.hasEarlyApply() && it.identity().kind.String() == "APIService.apiregistration.k8s.io" {
		return "this release panics on the server-side apply of an APIService"
	}
	return ""
}

// cannotApply says why a failure is the server's inability and not the object's fault, or returns "".
func (r *run) cannotApply(err error) string {
	switch {
	case apierrors.IsUnsupportedMediaType(err):
		return "this API has no server-side apply"
	case r.hasEarlyApply() && isUndecodable(err) && !strings.Contains(err.Error(), "field not declared in schema"):
		return "this release's server-side apply refuses sound manifests, such as one with a port that names no protocol"
	}
	return ""
}

// fallBack creates or patches. It validates first, because the servers that need it drop unknown fields without a word.
func (r *run) fallBack(ctx context.Context, it *item, exists bool, reason string, options []fluent.Option) (*unstructured.Unstructured, error) {
	if err := r.validate(ctx, it, r.defined[it.identity().kind]); err != nil {
		return nil, err
	}
	options = append(options, fluent.Query("fieldValidation", "Strict"))
	var applied *unstructured.Unstructured
	var err error
	how := "created"
	if exists {
		how = "patched"
		applied, err = r.patch(ctx, it, options)
	} else {
		applied, err = r.objectsOf(it).Create(ctx, it.object, options...)
	}
	if err == nil {
		r.warn(diag.Warning{
			Code: diag.ApplyFallback, Action: diag.FellBack, Subject: it.subject(), Source: r.client.Catalog().ServerVersion(), Remedy: diag.ApplyFallback.Remedy(),
			Message: fmt.Sprintf("%s, so the object was %s: fields that leave the manifest will stay, and conflicts with other managers go unnoticed", reason, how),
		})
	}
	return applied, err
}

// patch prefers a strategic merge, which keeps what the server filled into a list's items, such as a nodePort.
func (r *run) patch(ctx context.Context, it *item, options []fluent.Option) (*unstructured.Unstructured, error) {
	object := it.object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "metadata", "managedFields")
	patch, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	patched, err := r.objectsOf(it).Patch(ctx, it.Name, types.StrategicMergePatchType, patch, options...)
	if apierrors.IsUnsupportedMediaType(err) {
		return r.objectsOf(it).Patch(ctx, it.Name, types.MergePatchType, patch, options...)
	}
	return patched, err
}

// isUndecodable tells a server-side apply that could not fit the object to its schema.
func isUndecodable(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && strings.Contains(status.Error(), "failed to create typed patch object")
}
