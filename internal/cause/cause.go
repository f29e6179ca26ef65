// Package cause is the one place that reads the API server's messages, where they carry no code of their own:
// why it could not use a webhook or an aggregated API, and why it refused a write.
package cause

import (
	"regexp"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
)

// signs are tried in order, since a message nests its cause within vaguer words.
var signs = []struct {
	code    diag.Code
	pattern *regexp.Regexp
}{
	{diag.CABundleInvalid, regexp.MustCompile(`unable to load root certificates|as PEM block`)},
	{diag.CertificateExpired, regexp.MustCompile(`certificate has expired or is not yet valid`)},
	{
		diag.CertificateWrongName,
		regexp.MustCompile(`certificate is valid for|not valid for any names|IP SANs|legacy Common Name`),
	},
	{diag.CABundleWrongCA, regexp.MustCompile(`signed by unknown authority|x509: `)},
	{diag.ServiceWrongPort, regexp.MustCompile(`no service port|is not listening on port`)},
	{diag.ServiceNoEndpoints, regexp.MustCompile(`no endpoints available|cannot find endpoint|have no addresses`)},
	{diag.ServiceMissing, regexp.MustCompile(`service "[^"]*" not found|service/\S+ in "[^"]*" is not present`)},
	{
		diag.BackendUnreachable,
		regexp.MustCompile(
			`dial tcp|connection refused|connection reset|no route to host|no such host|cannot route to service|tls: |HTTP response to HTTPS|: EOF`,
		),
	},
	{
		diag.BackendTimeout,
		regexp.MustCompile(`(?i)deadline exceeded|timeout exceeded|timed out|timeout: |handshake timeout`),
	},
}

// Of returns the cause in a message that is known to be about a backend. One
// with no sign of failing to connect means that the backend's response was wrong.
func Of(message string) diag.Code {
	for _, sign := range signs {
		if sign.pattern.MatchString(message) {
			return sign.code
		}
	}
	return diag.BackendBadReply
}

var noSAN = regexp.MustCompile(`not valid for any names|legacy Common Name`)

// LacksSAN reports whether a message is about a certificate that has no DNS name among its subject alternative names.
func LacksSAN(message string) bool {
	return noSAN.MatchString(message)
}

const conversionWebhook = "conversion webhook"

// MentionsConversion reports whether a text, which may be cut short, is about a conversion webhook.
func MentionsConversion(text string) bool {
	return strings.Contains(text, conversionWebhook)
}

// Dialed reports whether a message about a failed call quotes the URL of one backend.
func Dialed(message, host, path string) bool {
	return strings.Contains(message, "//"+host+path+"?")
}

var conversionFailure = regexp.MustCompile(conversionWebhook + ` for ([^/\s]+)/([^,\s]+), Kind=`)

// Conversion returns the group, and the version that was converted from, if a message is about a conversion webhook.
func Conversion(message string) (group, version string, ok bool) {
	match := conversionFailure.FindStringSubmatch(message)
	if match == nil {
		return "", "", false
	}
	return match[1], match[2], true
}

// A denial is matched too, since the webhook's own words may quote a failure.
var admission = regexp.MustCompile(
	`failed calling (?:admission )?webhook "([^"]+)"|admission webhook "([^"]+)" denied the request`,
)

// Admission returns the name of the admission webhook that the server failed to call, or "".
func Admission(message string) (webhook string) {
	if match := admission.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

// Denial returns the name of the admission webhook that was called and refused the request, or "".
func Denial(message string) (webhook string) {
	if match := admission.FindStringSubmatch(message); match != nil {
		return match[2]
	}
	return ""
}
