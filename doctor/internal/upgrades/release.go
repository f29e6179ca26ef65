package upgrades

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
)

// notice is how many releases ahead Kubernetes announces the removal of a beta version.
const notice = 3

// Release is a minor release of Kubernetes 1.
type Release uint

func (r Release) String() string {
	return fmt.Sprintf("1.%d", uint(r))
}

var releaseName = regexp.MustCompile(`^v?1\.[1-9]\d*(\.\d+([-+].+)?)?$`)

// ParseTarget reads a release, which must be later than the current release. Pass 0 if that is unknown.
func ParseTarget(target string, current uint) (Release, error) {
	parsed, err := version.ParseGeneric(target)
	if err != nil || !releaseName.MatchString(target) {
		return 0, fmt.Errorf("the target %q is not a release of Kubernetes, such as %s", target, Release(skew.Newest+1))
	}
	if parsed.Minor() <= current {
		return 0, fmt.Errorf("the target %s is not a later release: the cluster runs %s, so name %s or later",
			Release(parsed.Minor()), Release(current), Release(current+1))
	}
	return Release(parsed.Minor()), nil
}

// Doubts returns a finding if the release is too far ahead for its removals to be announced.
func (r Release) Doubts() diag.Warnings {
	if r <= skew.Newest+notice {
		return nil
	}
	return diag.Warnings{
		{
			Code:     diag.CheckIncomplete,
			Action:   diag.NotChecked,
			Subject:  "Kubernetes " + r.String(),
			Message:  "that release may remove more than has been announced",
			Evidence: fmt.Sprintf("this build knows the releases up to %s, and their plans", Release(skew.Newest)),
			Remedy:   text.WithCommand("Use a newer build.", "kubefluent --version"),
		},
	}
}

// removal is a version of a built-in kind that the target release does not serve, or may not serve.
type removal struct {
	kind   schema.GroupVersionKind
	target Release
	// in is the release that removes it. It is 0 for an alpha version whose end is not known.
	in Release
}

// removalOf returns the removal of a kind's version. It is false if the release serves that version, or if the kind is not built in.
func (r Release) removalOf(kind schema.GroupVersionKind) (removal, bool) {
	fact := skew.Lookup(kind)
	if fact.Removed > 0 {
		return removal{kind, r, Release(fact.Removed)}, Release(fact.Removed) <= r
	}
	isAlpha := skew.IsBuiltIn(kind.Group) && skew.IsAlpha(kind.Version)
	isUnknown := fact.Kind == "" || r > skew.Newest
	return removal{kind, r, 0}, isAlpha && isUnknown
}

func (r removal) String() string {
	name := fmt.Sprintf("%s %s", r.kind.GroupVersion(), r.kind.Kind)
	switch {
	case r.in == 0:
		return fmt.Sprintf("%s is an alpha version, which Kubernetes %s may have removed without notice", name,
			r.target)
	case r.in > skew.Newest:
		return fmt.Sprintf("%s is to be removed in Kubernetes %s", name, r.in)
	}
	return fmt.Sprintf("%s is not served from Kubernetes %s", name, r.in)
}

// successor returns the version to move to. It is false if the kind itself is removed.
func (r removal) successor() (schema.GroupVersionKind, bool) {
	return skew.Successor(r.kind, uint(r.target))
}

// finding returns the parts of a finding that do not depend on who uses the version.
func (r removal) finding(user, command string) diag.Warning {
	w := diag.Warning{
		Code:     diag.VersionRemoved,
		Action:   diag.Broken,
		Versions: []string{r.kind.GroupVersion().String()},
		Message:  r.String(),
	}
	remedy := "The kind has no successor: stop using it before the upgrade"
	switch successor, ok := r.successor(); {
	case r.in == 0:
		w.Code, w.Action, remedy = diag.CheckIncomplete, diag.NotChecked, "Look for it in that release's notes"
	case ok:
		remedy = fmt.Sprintf("Move %s to %s", user, successor.GroupVersion())
		if added := Release(skew.Lookup(successor).Added); added > 0 {
			remedy += fmt.Sprintf(", which is served from %s", added)
		}
	}
	if change := skew.Lookup(r.kind).Change; change != "" {
		remedy += "; " + change
	}
	w.Remedy = text.WithCommand(remedy+".", command)
	return w
}
