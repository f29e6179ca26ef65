package documents

import (
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/doctor/internal/exam"
	"github.com/kubefluent/kubefluent/internal/skew"
)

// clients says which clients a fault stops. The release checks compare these with
// the real clients, except for the generators.
type clients struct {
	// v2Readers read the whole of /openapi/v2 as protobuf, and build client-go's models from it.
	v2Readers bool
	// typeConverter reads every document under /openapi/v3.
	typeConverter bool
	// explain needs the schema of one of the API's own kinds.
	explain bool
	// strictLoaders refuse any document that breaks the specification.
	strictLoaders bool
	// generators name each method after an operationId.
	generators bool
	discovery  bool
}

// stoppedBy returns the clients that a fault stops wherever in a document the fault is.
// Whether it stops the other clients depends on its place.
func stoppedBy(code diag.Code) clients {
	switch code { //nolint:exhaustive // the rest break the specification
	case diag.SpecMissing:
		return clients{explain: true}
	case diag.GroupUnavailable, diag.DiscoveryFailed, diag.InvalidDiscovery:
		return clients{discovery: true}
	case diag.MissingOperationID:
		return clients{generators: true}
	case diag.InvalidPath,
		diag.NotConvertible,
		diag.GroupForbidden,
		diag.FetchFailed,
		diag.ParseFailed,
		diag.LimitExceeded:
		return clients{}
	}
	return clients{strictLoaders: true}
}

// sentence returns the clients in words, or "" if there is none. The release is the server's.
func (c clients) sentence(release uint) string {
	var names []string
	add := func(isStopped bool, name string) {
		if isStopped {
			names = append(names, name)
		}
	}
	// From 1.29, kubectl reads /openapi/v2 only for what the server cannot validate. Helm has that code from 3.14.
	validates := skew.FieldValidation.MayBeIn(release)
	add(c.v2Readers && validates, "kubectl up to 1.28 and Helm up to 3.13 from applying any object")
	add(c.v2Readers && validates, "later releases of both from applying a list such as a ConfigMapList")
	add(c.v2Readers && !validates, "every release of kubectl and Helm from applying any object")
	add(c.v2Readers, "client-go's OpenAPI models of the whole cluster")
	add(c.typeConverter, "client-go's type converter for the whole cluster")
	add(c.explain, "kubectl explain for this API's kinds")
	add(c.strictLoaders, "strict loaders such as kin-openapi, and the generators that are built on them")
	add(c.generators, "generators that name each method after its operationId")
	add(c.discovery, exam.DiscoveryClients)
	if len(names) == 0 {
		return ""
	}
	return ". This stops: " + strings.Join(names, "; ")
}
