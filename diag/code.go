package diag

// Code names the cause of a warning. Codes are stable, and docs/codes.md describes each.
type Code string

// Faults in an OpenAPI document.
const (
	MissingOperationID      Code = "missing-operation-id"
	DuplicateOperationID    Code = "duplicate-operation-id"
	InvalidPath             Code = "invalid-path"
	InvalidOperation        Code = "invalid-operation"
	InvalidParameter        Code = "invalid-parameter"
	UndeclaredPathParameter Code = "undeclared-path-parameter"
	InvalidResponse         Code = "invalid-response"
	InvalidSchema           Code = "invalid-schema"
	InvalidField            Code = "invalid-field"
	DanglingReference       Code = "dangling-reference"
	ExternalReference       Code = "external-reference"
	ReferenceLoop           Code = "reference-loop"
	DuplicateKey            Code = "duplicate-key"
	InvalidEncoding         Code = "invalid-encoding"
	InvalidSyntax           Code = "invalid-syntax"
	TruncatedDocument       Code = "truncated-document"
	LimitExceeded           Code = "limit-exceeded"
	NotConvertible          Code = "not-convertible"
)

// Faults that occur while loading from a cluster, or while calling it.
const (
	FetchFailed       Code = "fetch-failed"
	ParseFailed       Code = "parse-failed"
	SpecMissing       Code = "spec-missing"
	DiscoveryFailed   Code = "discovery-failed"
	InvalidDiscovery  Code = "invalid-discovery"
	GroupUnavailable  Code = "group-unavailable"
	GroupForbidden    Code = "group-forbidden"
	CacheUnusable     Code = "cache-unusable"
	ServerWarning     Code = "server-warning"
	WatchInterrupted  Code = "watch-interrupted"
	UndecodableObject Code = "undecodable-object"
)

// What apply and prune did differently, or left undone.
const (
	ApplyFallback     Code = "apply-fallback"
	PruneSkipped      Code = "prune-skipped"
	PruneHeldBack     Code = "prune-held-back"
	PruneProtected    Code = "prune-protected"
	KindGone          Code = "kind-gone"
	ObjectTerminating Code = "object-terminating"
	FieldLeftBehind   Code = "field-left-behind"
	ManagersMigrated  Code = "managers-migrated"
	OwnersUnchecked   Code = "owners-unchecked"
	SetMissing        Code = "set-missing"
	PruneUnordered    Code = "prune-unordered"
	HookApplied       Code = "hook-applied"
	OverrideUnused    Code = "override-unused"
)

// The doctor's findings. A backend is a conversion webhook, an admission webhook or an aggregated API server.
const (
	CABundleMissing        Code = "ca-bundle-missing"
	CABundlePlaceholder    Code = "ca-bundle-placeholder"
	CABundleInvalid        Code = "ca-bundle-invalid"
	CABundleExpired        Code = "ca-bundle-expired"
	CABundleExpiring       Code = "ca-bundle-expiring"
	CABundleWrongCA        Code = "ca-bundle-wrong-ca"
	CertificateExpired     Code = "certificate-expired"
	CertificateWrongName   Code = "certificate-wrong-name"
	ServiceNotNamed        Code = "service-not-named"
	ServiceMissing         Code = "service-missing"
	ServiceWrongPort       Code = "service-wrong-port"
	ServiceNoEndpoints     Code = "service-no-endpoints"
	BackendUnreachable     Code = "backend-unreachable"
	BackendTimeout         Code = "backend-timeout"
	BackendBadReply        Code = "backend-bad-reply"
	BackendFailing         Code = "backend-failing"
	WebhookDeadlock        Code = "webhook-deadlock"
	PolicyParamKindMissing Code = "policy-param-kind-missing"
	PolicyParamMissing     Code = "policy-param-missing"
	PolicyFailing          Code = "policy-failing"
	CRDNotEstablished      Code = "crd-not-established"
	StoredVersionNotServed Code = "stored-version-not-served"
	NamespaceStuck         Code = "namespace-stuck"
	CRDStuck               Code = "crd-stuck"
	ManagedFieldsStale     Code = "managed-fields-stale"
	CheckIncomplete        Code = "check-incomplete"
)

// The doctor's findings before an upgrade of Kubernetes, or of a CRD.
const (
	VersionRemoved       Code = "version-removed"
	VersionRequested     Code = "version-requested"
	VersionDeprecated    Code = "version-deprecated"
	StoredVersionDropped Code = "stored-version-dropped"
	ObjectRefused        Code = "object-refused"
)
