package diag

const (
	reportIt  = "Report it to whoever publishes this API. Nothing else is affected."
	releaseIt = "Run the controller that owns each finalizer. If that controller will not come back, remove the finalizer, which skips its cleanup."
)

// Remedy returns the general advice for a code, or "" for a code that it does
// not know. The remedy of a warning may be more specific.
func (c Code) Remedy() string {
	return remedies[c]
}

var remedies = map[Code]string{
	MissingOperationID:      reportIt,
	DuplicateOperationID:    reportIt,
	InvalidPath:             reportIt,
	InvalidOperation:        reportIt,
	InvalidParameter:        reportIt,
	UndeclaredPathParameter: reportIt,
	InvalidResponse:         reportIt,
	InvalidSchema:           reportIt,
	InvalidField:            reportIt,
	DanglingReference:       reportIt,
	ReferenceLoop:           reportIt,
	InvalidDiscovery:        reportIt,
	ExternalReference:       "Bundle the document into one file; references never reach a file or the network.",
	DuplicateKey:            "Remove one of the two.",
	InvalidEncoding:         "Save the document as UTF-8.",
	InvalidSyntax:           "Correct the document at that place. What came before it is kept.",
	TruncatedDocument:       "Fetch or save the document again. What was complete is kept.",
	LimitExceeded:           "If the input is valid, raise that limit.",
	NotConvertible:          "Use the original document where this matters.",

	FetchFailed:       "Check what responds at that path: `kubectl get --raw` shows it.",
	ParseFailed:       "The download worked. Check what responds at that path, such as a proxy's sign-in page: `kubectl get --raw` shows it.",
	SpecMissing:       "If the API is new, wait a moment; otherwise ask its maintainers to publish /openapi/v2 and /openapi/v3.",
	DiscoveryFailed:   "Check that this user has the system:discovery role, and that no proxy blocks /api and /apis.",
	GroupUnavailable:  "Run `kubefluent doctor` to find out why.",
	GroupForbidden:    "Grant this user `get` on that path, as the system:discovery role does.",
	CacheUnusable:     "Nothing is lost. If it recurs, check the cache folder's permissions and free space.",
	ServerWarning:     "Change the request as the server advises.",
	WatchInterrupted:  "Nothing is lost; the watch resumes by itself. If this goes on, run `kubefluent doctor`.",
	UndecodableObject: "Correct the object, or use Go types that match the installed CRD.",

	ApplyFallback:     "The object is applied all the same. If the message names a fault of the manifest, correct it; otherwise upgrade the server or the add-on.",
	PruneSkipped:      "Apply again, when every object can be applied and is ready.",
	PruneHeldBack:     "Apply again when that kind can be listed; the set still records it.",
	PruneProtected:    "Delete it by hand when nothing needs its contents.",
	KindGone:          "Nothing to do: its objects went with it.",
	ObjectTerminating: "Let its finalizers finish, then apply again to create it anew.",
	FieldLeftBehind:   "Apply once with the option that the message names, or remove the field by hand.",
	ManagersMigrated:  "Nothing to do: each manager owns the same fields as before.",
	OwnersUnchecked:   "Grant the right that the message names, so that no deletion can take along what must stay.",
	SetMissing:        "Check the name and the namespace of the set.",
	PruneUnordered:    "Prune with Wait (--wait), which deletes in stages. If the object is stuck, install its controller again.",
	HookApplied:       "Render the chart with helm template --no-hooks, or leave the object out.",
	OverrideUnused:    "Write the kind as the manifests do, such as Job, and check the name.",

	CABundleMissing:        "Set caBundle to the CA that signed the backend's certificate, or repair the injector that should (cert-manager's cainjector, or a package manager such as Crossplane).",
	CABundlePlaceholder:    "Remove the placeholder, and repair the injector that should have replaced it (usually cert-manager's cainjector).",
	CABundleInvalid:        "Set caBundle to PEM certificates, base64-encoded exactly once.",
	CABundleExpired:        "Renew the CA, reissue the backend's certificate, and update caBundle.",
	CABundleExpiring:       "Renew the CA before then, reissue the backend's certificate, and update caBundle.",
	CABundleWrongCA:        "Set caBundle to the CA that signed the backend's certificate; after a rotation, restart the backend.",
	CertificateExpired:     "Renew the backend's serving certificate, and restart the backend.",
	CertificateWrongName:   "Reissue the backend's certificate for the name that the API server dials, NAME.NAMESPACE.svc.",
	ServiceNotNamed:        "Name the Service and its namespace, or install through the package manager that fills them in.",
	ServiceMissing:         "Reinstall the add-on, or remove what still points to it.",
	ServiceWrongPort:       "Point to a port that the Service has, or add this one to the Service.",
	ServiceNoEndpoints:     "Check that the Service's selector matches pods, and that they are ready.",
	BackendUnreachable:     "Check that the backend listens with TLS on that port, and that no firewall or network policy stands between it and the API server.",
	BackendTimeout:         "Read the backend's logs, and check that no firewall drops the API server's traffic to it.",
	BackendBadReply:        "Check that the path and port lead to the right program, and read its logs.",
	BackendFailing:         "Search the API server's log for the webhook's name, and check that the backend runs and that caBundle signed its certificate.",
	WebhookDeadlock:        "Exclude the webhook's own namespace or pods with its namespaceSelector or objectSelector. If it is down, its pods can then start.",
	PolicyParamKindMissing: "Install the CRD of the policy's paramKind, or delete the policy's bindings.",
	PolicyParamMissing:     "Create the parameter that the binding's paramRef names, or delete the binding.",
	PolicyFailing:          "Correct the policy. Guard an optional field with has(), and remember that oldObject is null in a create. Until then, deleting its binding turns it off.",
	CRDNotEstablished:      "Correct what the CRD's conditions name.",
	StoredVersionNotServed: "Migrate the stored objects to the storage version, then remove the old one from status.storedVersions.",
	NamespaceStuck:         releaseIt,
	CRDStuck:               releaseIt,
	ManagedFieldsStale:     "Change apiVersion in those entries of managedFields to a version that the CRD keeps.",
	CheckIncomplete:        "Run the doctor as a user who has the right to read these objects.",

	VersionRemoved:       "Move to a version that the new release serves, before the upgrade.",
	VersionRequested:     "Find the clients in the audit log, by the annotation k8s.io/deprecated, and update them before the upgrade.",
	VersionDeprecated:    "Move to another version before the CRD drops this one.",
	StoredVersionDropped: "Keep the version in the CRD until its objects are migrated to the storage version and it is out of status.storedVersions.",
	ObjectRefused:        "Correct the object first, or loosen the schema. From Kubernetes 1.30 an update passes while it leaves the refused value unchanged.",
}
