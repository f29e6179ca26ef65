// Package backend inspects what an object says of a webhook or an aggregated API server, with no request.
//
// Apply does that to manifests before it sends them. The doctor also does it to a cluster's objects, and then probes.
package backend

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/cause"
	"github.com/kubefluent/kubefluent/internal/partial"
	"github.com/kubefluent/kubefluent/internal/text"
)

// expiryNotice is under the 30 days at which cert-manager renews by default, so that a working renewal stays quiet.
const expiryNotice = 28 * 24 * time.Hour

// Backend is a webhook or an aggregated API server, as the object that points to it describes it.
type Backend struct {
	partial.ClientConfig
	role     string // for messages
	resource string // of that object, for kubectl
	Name     string
	// pointer is where that object holds the configuration.
	pointer    string
	Source     string
	apiService string
	Versions   []string
	// unverified is an APIService's insecureSkipTLSVerify.
	unverified bool
}

func (b *Backend) String() string {
	switch {
	case b.Service != nil && b.Service.Name != "":
		return fmt.Sprintf("%s (Service %s/%s, port %d)", b.role, b.Service.Namespace, b.Service.Name, b.Port())
	case b.URL != "":
		return fmt.Sprintf("%s (%s)", b.role, b.URL)
	}
	return b.role
}

// Culprit names the backend so that all the objects that point to it give the same name. It is "" if there is no address.
func (b *Backend) Culprit() string {
	if b.Service != nil && b.Service.Name != "" {
		return "Service " + strings.TrimPrefix(b.Service.Namespace+"/"+b.Service.Name, "/")
	}
	if address, err := url.Parse(b.URL); err == nil && address.Host != "" {
		return "Host " + address.Host
	}
	return ""
}

// Port returns the port of the backend's Service.
func (b *Backend) Port() int {
	return cmp.Or(b.Service.Port, 443)
}

var symptoms = map[diag.Code]string{
	diag.CABundleMissing:      "has no caBundle, so the API server cannot trust it",
	diag.CABundlePlaceholder:  "has only a placeholder for its caBundle",
	diag.CABundleInvalid:      "has a caBundle that is not PEM certificates",
	diag.CABundleExpired:      "has a caBundle that has expired",
	diag.CABundleExpiring:     "has a caBundle that is about to expire",
	diag.CABundleWrongCA:      "serves a certificate that its caBundle did not sign",
	diag.CertificateExpired:   "serves a certificate that has expired, or is not yet valid",
	diag.CertificateWrongName: "serves a certificate for another name",
	diag.ServiceNotNamed:      "names no Service and no URL",
	diag.ServiceMissing:       "points to a Service that does not exist",
	diag.ServiceWrongPort:     "points to a port that its Service does not have",
	diag.ServiceNoEndpoints:   "has no ready endpoints",
	diag.BackendUnreachable:   "cannot be reached from the API server",
	diag.BackendTimeout:       "does not respond in time",
	diag.BackendBadReply:      "responds, but with an error or with something unexpected",
	diag.BackendFailing:       "fails when the API server calls it",
	diag.WebhookDeadlock:      "must admit the pods that serve it",
	diag.CheckIncomplete:      "could not be checked",
}

// Finding reports a fault of the backend, with the evidence that was seen.
func (b *Backend) Finding(code diag.Code, seen string) diag.Warning {
	action := diag.Broken
	switch code { //nolint:exhaustive // the rest are faults
	case diag.CABundleExpiring:
		action = diag.AtRisk
	case diag.CheckIncomplete:
		action = diag.NotChecked
	}
	symptom, remedy := symptoms[code], code.Remedy()
	if code == diag.CertificateWrongName && cause.LacksSAN(seen) {
		symptom = "serves a certificate with no SAN (subject alternative name), and the API server ignores the Common Name"
		remedy = "Reissue the backend's certificate with a DNS SAN for the name that the API server dials, NAME.NAMESPACE.svc."
	}
	return diag.Warning{
		Code:       code,
		Action:     action,
		Subject:    b.Name,
		Source:     b.Source,
		Pointer:    b.pointer,
		APIService: b.apiService,
		Versions:   b.Versions,
		Culprit:    b.Culprit(),
		Message:    b.String() + " " + symptom,
		Evidence:   seen,
		Remedy:     text.WithCommand(remedy, b.Command(code)),
	}
}

// Command returns a kubectl command that shows the cause to the user.
func (b *Backend) Command(code diag.Code) string {
	show := fmt.Sprintf("kubectl get %s %s -o yaml", b.resource, text.ShellWord(b.Name))
	if slices.Contains(bundleCodes, code) && code != diag.CABundleMissing && code != diag.CABundlePlaceholder {
		field := strings.ReplaceAll(listIndex.ReplaceAllString(b.pointer, "[$1]"), "/", ".")
		return fmt.Sprintf(
			"kubectl get %s %s -o jsonpath='{%s.caBundle}' | base64 -d | openssl x509 -noout -subject -dates",
			b.resource, text.ShellWord(b.Name), field,
		)
	}
	if b.Service == nil || slices.Contains(bundleCodes, code) || code == diag.CheckIncomplete ||
		code == diag.ServiceNotNamed || code == diag.WebhookDeadlock {
		return show
	}
	kubectl := "kubectl -n " + text.ShellWord(b.Service.Namespace)
	switch code { //nolint:exhaustive // the rest start from the Service
	case diag.ServiceMissing:
		return kubectl + " get services"
	case diag.BackendTimeout, diag.BackendBadReply, diag.BackendFailing:
		return kubectl + " logs service/" + text.ShellWord(b.Service.Name)
	}
	return kubectl + " describe service " + text.ShellWord(b.Service.Name)
}

var (
	listIndex = regexp.MustCompile(`/(\d+)`)

	bundleCodes = []diag.Code{
		diag.CABundleMissing,
		diag.CABundlePlaceholder,
		diag.CABundleInvalid,
		diag.CABundleExpired,
		diag.CABundleExpiring,
		diag.CABundleWrongCA,
	}
	serviceCodes = []diag.Code{diag.ServiceMissing, diag.ServiceWrongPort, diag.ServiceNoEndpoints}
)

// InspectBundle returns what is wrong with the caBundle itself, if anything.
func (b *Backend) InspectBundle(now time.Time) diag.Warnings {
	one := func(code diag.Code, format string, args ...any) diag.Warnings {
		return diag.Warnings{b.Finding(code, fmt.Sprintf(format, args...))}
	}
	bundle, err := base64.StdEncoding.DecodeString(b.CABundle)
	switch {
	case b.CABundle == "" && b.unverified:
		return nil
	case b.CABundle == "":
		missing := one(diag.CABundleMissing, "caBundle is empty")
		if b.URL != "" { // a public CA may have signed its certificate
			missing[0].Action = diag.AtRisk
		}
		return missing
	case err != nil:
		return one(diag.CABundleInvalid, "caBundle is not base64")
	case len(bytes.TrimSpace(bundle)) == 0:
		return one(diag.CABundlePlaceholder, "caBundle is %q, which is only white space", text.Clip(b.CABundle, 20))
	}
	certificates, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return one(diag.CABundleInvalid, "its %d bytes hold no certificate", len(bundle))
	}
	// During a rotation the bundle has both the old CA and the new CA, so the CA that expires last counts.
	last := slices.MaxFunc(certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	switch until := last.NotAfter.UTC().Format(time.RFC3339); {
	case now.After(last.NotAfter):
		return one(diag.CABundleExpired, "%q expired at %s", last.Subject, until)
	case now.Add(expiryNotice).After(last.NotAfter):
		return one(diag.CABundleExpiring, "%q expires at %s", last.Subject, until)
	}
	return nil
}

// Conclude joins what inspection found with a probe's failure, so that each cause is reported once.
func (b *Backend) Conclude(inspected diag.Warnings, observed diag.Code, seen string) diag.Warnings {
	if b.URL != "" && observed != diag.CABundleWrongCA { // it got past the missing bundle, or never to it
		inspected = inspected.Without(diag.CABundleMissing)
	}
	explains := []diag.Code{observed}
	switch observed { //nolint:exhaustive // the rest explain only themselves
	case diag.CABundleWrongCA, diag.CABundleInvalid:
		explains = []diag.Code{
			diag.CABundleMissing,
			diag.CABundlePlaceholder,
			diag.CABundleInvalid,
			diag.CABundleExpired,
		}
	case diag.CertificateExpired:
		explains = []diag.Code{diag.CABundleExpired}
	case diag.BackendUnreachable, diag.BackendTimeout, diag.ServiceNoEndpoints:
		explains = serviceCodes
	case diag.BackendFailing:
		explains = append(slices.Clone(serviceCodes), diag.CABundleMissing, diag.CABundlePlaceholder,
			diag.CABundleInvalid, diag.CABundleExpired)
	}
	explained := false
	for i, found := range inspected {
		inspected[i].Versions = b.Versions
		if slices.Contains(explains, found.Code) {
			explained, inspected[i].Action, inspected[i].Evidence = true, diag.Broken, found.Evidence+"; "+seen
		}
	}
	if explained {
		return inspected
	}
	return append(inspected, b.Finding(observed, seen))
}

// IsFault reports whether a finding is of something that does not work now.
func IsFault(w diag.Warning) bool {
	return w.Action == diag.Broken
}
