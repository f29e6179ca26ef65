package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubefluent/kubefluent/apply/internal/applyset"
	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/fluent"
)

// ErrNoSuchSet is in the error of [ShowSet] and [DeleteSet] if the set has no parent.
var ErrNoSuchSet = errors.New("there is no such set")

// Set is what a set's parent records.
type Set struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Kinds and Namespaces are where the set may have members, sorted. A kind is written as "Deployment.apps".
	Kinds      []string `json:"kinds"`
	Namespaces []string `json:"namespaces"`

	_ struct{}
}

// Member is one object of a set.
type Member struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	// KeptBy is the annotation or the label that marks it to keep, or "".
	KeptBy string `json:"keptBy"`

	_ struct{}
}

// Contents is a set and its members.
type Contents struct {
	Set
	Members []Member `json:"members"`
	// Warnings name the kinds that could not be listed, whose members are missing.
	Warnings diag.Warnings `json:"warnings"`

	_ struct{}
}

func setOf(ledger *applyset.Ledger) Set {
	searched := ledger.Searched()
	return Set{
		Name:       ledger.Name,
		Namespace:  ledger.Namespace,
		Kinds:      sets.List(searched.Kinds),
		Namespaces: sets.List(searched.Namespaces),
	}
}

// ListSets returns the sets of a namespace, or with "" of all namespaces. It leaves out
// the ConfigMaps that [Apply] would refuse as a parent, such as another tool's and a copy.
func ListSets(ctx context.Context, c *fluent.Client, namespace string) ([]Set, error) {
	parents := metadataOf(c.Kind(applyset.ParentKind)).AllNamespaces()
	if namespace != "" {
		parents = parents.Namespace(namespace)
	}
	found := []Set{}
	for parent, err := range parents.List(ctx, fluent.Labels(applyset.IDLabel)) {
		if err != nil {
			return nil, fmt.Errorf("listing the parents of sets: %w", err)
		}
		named, _ := applyset.Named(parent.Name, parent.Namespace) // it names a ConfigMap
		if ledger, err := applyset.Open(named, parent, nil, time.Now()); err == nil {
			found = append(found, setOf(ledger))
		}
	}
	return found, nil
}

// ShowSet returns the members of [Options.Set] in [Options.Namespace], sorted by kind, namespace and name. It writes nothing.
func ShowSet(ctx context.Context, c *fluent.Client, options Options) (*Contents, error) {
	r := &run{Options: options.withDefaults(), client: c}
	if err := r.openExistingSet(ctx); err != nil {
		return nil, err
	}
	listed := r.listSet(ctx)
	for _, u := range listed.unlisted {
		message := fmt.Sprintf("its members could not be listed: %v", u.Err)
		r.warnOfSet(diag.CheckIncomplete, diag.NotChecked, u.Kind.String(), message)
	}
	members := []Member{}
	for _, o := range applyset.NewSweep(r.survey(listed)).Members() {
		members = append(members, Member{
			APIVersion: o.Kind().GroupVersion().String(),
			Kind:       o.ID.Kind.Kind,
			Namespace:  o.ID.Namespace,
			Name:       o.ID.Name,
			KeptBy:     applyset.KeepMarker(o),
		})
	}
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	contents := &Contents{Set: setOf(r.ledger), Members: members, Warnings: append(diag.Warnings{}, r.warnings...)}
	return contents, context.Cause(ctx)
}

// DeleteSet prunes every member of [Options.Set], under the rules of [Options.Prune], and then deletes the set's parent.
// A Namespace that holds the parent goes last. If a member is kept, the parent stays too, with a warning.
// With [Options.Owner], it refuses the set of another owner, as Apply does.
//
// The result and the error are as those of [Apply]. The parent is the last of the changes.
func DeleteSet(ctx context.Context, c *fluent.Client, options Options) (*Result, error) {
	r := &run{Options: options.withDefaults(), client: c, removesSet: true}
	err := r.openExistingSet(ctx)
	if err == nil {
		err = r.prune(ctx)
	}
	return r.result(err)
}

// openExistingSet reads the parent live, and leaves the parent's owner as it is.
func (r *run) openExistingSet(ctx context.Context) (err error) {
	if r.set, err = applyset.Named(r.Set, r.Namespace); err != nil {
		return err
	}
	switch parent, err := r.readParent(ctx); {
	case err != nil:
		return err
	case parent == nil:
		return fmt.Errorf("%w: %s, in the namespace %s", ErrNoSuchSet, r.Set, r.Namespace)
	default:
		return r.openLedger(parent, nil)
	}
}
