package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/manifest"
)

// validate checks an item on the client, against the CRD in the input if there is one.
// With a live object, it overlooks what the server would: a value that is no longer allowed, but unchanged.
func (r *run) validate(ctx context.Context, it *item, live *unstructured.Unstructured) error {
	if r.SkipValidation {
		return nil
	}
	documents := []manifest.Document{it.document}
	documents[0].Object, documents[0].Problems = it.object, nil // duplicate keys have their warning
	if definer := r.defined[it.identity().kind]; definer != nil {
		documents = append(documents, definer.document)
	}
	results, err := manifest.Validator{
		Rules:     r.Rules,
		Live:      live != nil,
		Namespace: it.Namespace,
	}.Validate(
		ctx,
		r.client.Cluster(),
		documents,
	)
	if err == nil && results[0].Status == manifest.Invalid {
		return problemsError(results[0].Problems, it.Line)
	}
	return err
}
