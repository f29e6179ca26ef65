package fluent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/transport"
)

// ConversionError means that a call needed a CRD's conversion webhook, and that failed. Other kinds are unaffected.
type ConversionError struct {
	// Cause is the likeliest cause, according to the server's message.
	Cause diag.Code
	// StoredVersion is the version at which the object is stored, so a read at that version may still work. It is ""
	// if the server's message does not name the version.
	StoredVersion string
	// Err is the server's status.
	Err error

	_ struct{}
}

func (e *ConversionError) Error() string {
	way := "Calls at the CRD's storage version may still work."
	if e.StoredVersion != "" {
		way = fmt.Sprintf("The object is stored as %s, and may still be readable at that version.", e.StoredVersion)
	}
	return text.Line(
		fmt.Sprintf("the CRD's conversion webhook is broken (%s): %v. %s %s `kubefluent doctor` tells more.", e.Cause,
			e.Err, way, e.Cause.Remedy()),
	)
}

func (e *ConversionError) Unwrap() error {
	return e.Err
}

// AdmissionError means that the server could not call an admission webhook that fails closed, so a write failed. A
// webhook that denies a request does not cause an AdmissionError.
type AdmissionError struct {
	// Webhook is the webhook's name within its configuration.
	Webhook string
	// Cause is the likeliest cause, according to the server's message.
	Cause diag.Code
	// Err is the server's status.
	Err error

	_ struct{}
}

func (e *AdmissionError) Error() string {
	return text.Line(
		fmt.Sprintf(
			"the admission webhook %q is broken (%s), and blocks this write: %v. %s `kubefluent doctor` tells more.",
			e.Webhook, e.Cause, e.Err, e.Cause.Remedy(),
		),
	)
}

func (e *AdmissionError) Unwrap() error {
	return e.Err
}

// DecodeError means that one object of a list or a watch cannot be decoded into the Go type. The list or the watch
// continues with the next object.
type DecodeError struct {
	Namespace, Name string
	Err             error

	_ struct{}
}

func (e *DecodeError) Error() string {
	return text.Line(fmt.Sprintf("%s: %v", strings.TrimPrefix(e.Namespace+"/"+e.Name, "/"), e.Err))
}

func (e *DecodeError) Unwrap() error {
	return e.Err
}

// PathError means that the tree does not have a path, or does not have a method at that path.
type PathError struct {
	// Path is the requested path, up to the segment that was not found.
	Path string
	// Valid are the segments, or the methods, that are possible at that place.
	Valid []string
	// Err is the error from package discovery that explains the failure, if there is one.
	Err error

	problem string
}

func (e *PathError) Error() string {
	if e.Err != nil {
		return text.Line(fmt.Sprintf("%s: %v", e.Path, e.Err))
	}
	return text.Line(fmt.Sprintf("%s: %s", e.Path, e.problem))
}

func (e *PathError) Unwrap() error {
	return e.Err
}

// explainStatus adds the likely cause to a failure whose message names none. If the failure shows that the catalog is
// out of date, it also refreshes the catalog.
func (c *Client) explainStatus(ctx context.Context, r call, status *apierrors.StatusError) error {
	group, version, _ := pathtemplate.GroupVersion(r.path)
	if webhook := cause.Admission(status.Error()); webhook != "" && apierrors.IsInternalError(status) {
		return &AdmissionError{Webhook: webhook, Cause: cause.Of(status.Error()), Err: status}
	}
	if _, from, ok := cause.Conversion(status.Error()); ok {
		failure := &ConversionError{Cause: cause.Of(status.Error()), Err: status}
		if from != version { // on a write it is the request that is converted
			failure.StoredVersion = from
		}
		return failure
	}
	gv := schema.GroupVersion{Group: group, Version: version}
	isDown := status.Status().Code == http.StatusServiceUnavailable && version != "" && !skew.IsBuiltIn(group)
	if isDown && !c.isStale(gv) || version != "" && isMissingPath(status) {
		_ = c.confirm(ctx, gv, 0) // if the context has ended, the status is still the better error
	}
	if isDown {
		return unavailable(r, status)
	}
	return status
}

func (c *Client) isStale(gv schema.GroupVersion) bool {
	return slices.ContainsFunc(c.Catalog().Resources(), func(r discovery.Resource) bool {
		return r.Stale && r.Group == gv.Group && r.Version == gv.Version
	})
}

func unavailable(r call, err error) error {
	group, version, _ := pathtemplate.GroupVersion(r.path)
	return &discovery.UnavailableError{
		Name:         r.method + " " + r.path,
		GroupVersion: schema.GroupVersion{Group: group, Version: version},
		Err:          err,
	}
}

// explainBreak adds the method and the address to the error of a call that got no complete response.
func (c *Client) explainBreak(r call, err error) error {
	group, version, _ := pathtemplate.GroupVersion(r.path)
	if r.method != http.MethodGet && !r.query.Has("dryRun") && !isUnsent(err) {
		err = fmt.Errorf("%w (the server may or may not have acted on it)", err)
	}
	if errors.As(err, new(*transport.TimeoutError)) && c.isStale(schema.GroupVersion{Group: group, Version: version}) {
		return unavailable(r, err)
	}
	return fmt.Errorf("%s %s: %w", r.method, c.conn.Address(r.path), err)
}

// isUnsent reports whether a call failed before it had a connection.
func isUnsent(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op == "dial" || failure.Op == "proxyconnect"
	}
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) ||
		errors.Is(err, http.ErrSchemeMismatch)
}

// isMissingPath reports whether a 404 refers to the whole resource, not to one object.
func isMissingPath(err error) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsNotFound(status) {
		return false
	}
	return status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == ""
}

func staleError(resource discovery.Resource) error {
	return &discovery.UnavailableError{
		Name:         resource.Name,
		GroupVersion: resource.GroupVersionKind().GroupVersion(),
		Err:          errors.New("it did not say what it serves"),
	}
}
