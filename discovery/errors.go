package discovery

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// NotServedError means that the cluster was asked, and does not have the resource. It is the only error of this
// package that satisfies [meta.IsNoMatchError].
type NotServedError struct {
	// Name is what was asked for.
	Name string
	// Alternatives are the served resources that have a kind of the same name, the likeliest first.
	Alternatives []Resource
	// RemovedIn is the release that removed this version of the kind, such as "1.22", or "".
	RemovedIn string
	// Advice says why the resource is missing, and what to change.
	Advice string

	noMatch error
}

func (e *NotServedError) Error() string {
	return text.Line(fmt.Sprintf("%s is not served: %s", e.Name, e.Advice))
}

// Unwrap returns a [*meta.NoKindMatchError] or a [*meta.NoResourceMatchError].
func (e *NotServedError) Unwrap() error {
	return cmp.Or[error](e.noMatch, &meta.NoResourceMatchError{})
}

// UnavailableError means that an API did not respond. The requested resource may exist.
type UnavailableError struct {
	// Name is what was asked for.
	Name string
	// GroupVersion is the API that did not respond. It is zero if discovery as a whole did not respond.
	GroupVersion schema.GroupVersion
	Err          error

	_ struct{}
}

func (e *UnavailableError) Error() string {
	return text.Line(
		fmt.Sprintf("%s: %s is unavailable: %v. %s", e.Name, describeAPI(e.GroupVersion), e.Err,
			diag.GroupUnavailable.Remedy()),
	)
}

func (e *UnavailableError) Unwrap() error {
	return e.Err
}

// ForbiddenError means that this user may not read the discovery of an API. The requested resource may exist.
type ForbiddenError struct {
	// Name is what was asked for.
	Name string
	// GroupVersion is the API that refused the request. It is zero if discovery as a whole was refused.
	GroupVersion schema.GroupVersion
	Err          error

	_ struct{}
}

func (e *ForbiddenError) Error() string {
	return text.Line(
		fmt.Sprintf("%s: this user may not read %s: %v. %s", e.Name, describeAPI(e.GroupVersion), e.Err,
			diag.GroupForbidden.Remedy()),
	)
}

func (e *ForbiddenError) Unwrap() error {
	return e.Err
}

func describeAPI(gv schema.GroupVersion) string {
	if gv.Empty() {
		return "discovery"
	}
	return "the API " + gv.String()
}

// couldNotAsk returns the right one of the two errors that do not rule a name out.
func couldNotAsk(name string, gv schema.GroupVersion, err error) error {
	if isRefusal(err) {
		return &ForbiddenError{Name: name, GroupVersion: gv, Err: err}
	}
	return &UnavailableError{Name: name, GroupVersion: gv, Err: err}
}

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}

// AmbiguousError means that a name fits several resources equally well.
type AmbiguousError struct {
	Name    string
	Matches []Resource

	_ struct{}
}

func (e *AmbiguousError) Error() string {
	names := make([]string, len(e.Matches))
	for i, match := range e.Matches {
		names[i] = match.GroupVersionResource().GroupResource().String()
	}
	return text.Line(fmt.Sprintf("%q is ambiguous; use one of %s", e.Name, text.List(names, 20)))
}

// Unwrap returns a [*meta.AmbiguousResourceError].
func (e *AmbiguousError) Unwrap() error {
	tie := &meta.AmbiguousResourceError{PartialResource: schema.GroupVersionResource{Resource: e.Name}}
	for _, match := range e.Matches {
		tie.MatchingResources = append(tie.MatchingResources, match.GroupVersionResource())
	}
	return tie
}

// Attempt is one request for a description that gave nothing usable.
type Attempt struct {
	URL string
	// Status is 0 if no response came.
	Status      int
	ContentType string
	// Fetched is set if the download worked, and it was the parse that failed.
	Fetched bool
	Err     error

	path string
	// detail is what a response with a failing status said.
	detail string
}

func (a *Attempt) Error() string {
	return text.Line(fmt.Sprintf("GET %s: %s", a.URL, a.outcome()))
}

// Unwrap returns Err, unless Err is a 404. Callers would mistake a 404 for a missing object.
func (a *Attempt) Unwrap() error {
	if apierrors.IsNotFound(a.Err) {
		return nil
	}
	return a.Err
}

func (a *Attempt) rootWarning(path string) diag.Warning {
	w := warningAbout(schema.GroupVersion{}, diag.DiscoveryFailed, diag.FellBack, path, a.outcome())
	if a.Status != http.StatusForbidden {
		w.Remedy = a.advice()
	}
	return w
}

const checkAddress = "Check the server's address, and that it is reachable from here."

func (a *Attempt) advice() string {
	switch {
	case a.Status == http.StatusUnauthorized:
		return "The credentials were refused: sign in again, or check the kubeconfig's user."
	case a.Status == http.StatusForbidden:
		return diag.DiscoveryFailed.Remedy()
	case a.Fetched:
		return "Check that the address is an API server's, and that no proxy wants a sign-in."
	case a.Err != nil && strings.HasPrefix(a.Err.Error(), "getting credentials:"): // client-go's words; its error has no type
		return "The kubeconfig's credential plugin failed: run it by hand to see why."
	}
	return checkAddress
}

func (a *Attempt) outcome() string {
	response := ""
	if a.Status != 0 {
		response = fmt.Sprintf(" (%d, %s)", a.Status, cmp.Or(text.Clip(a.ContentType, 100), "no content type"))
	}
	if a.Fetched {
		return fmt.Sprintf("fetched%s, but the parse failed: %v", response, a.Err)
	}
	return fmt.Sprintf("the fetch failed%s: %s", response, cmp.Or(a.detail, fmt.Sprint(a.Err)))
}

// LoadError means that no source gave anything usable.
type LoadError struct {
	Attempts []*Attempt

	_ struct{}
}

func (e *LoadError) Error() string {
	lines := []string{"nothing could be loaded from the API server:"}
	advice := checkAddress
	for i, attempt := range e.Attempts {
		if i < 20 {
			lines = append(lines, "  "+attempt.Error())
		}
		if own := attempt.advice(); own != checkAddress {
			advice = own
		}
	}
	if hidden := len(e.Attempts) + 1 - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", hidden))
	}
	return strings.Join(append(lines, advice), "\n")
}

// Unwrap returns the attempts.
func (e *LoadError) Unwrap() []error {
	errs := make([]error, len(e.Attempts))
	for i, attempt := range e.Attempts {
		errs[i] = attempt
	}
	return errs
}
