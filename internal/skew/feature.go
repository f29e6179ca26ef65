package skew

// Feature is something that the API server does from one minor release on. Its value is that release.
type Feature uint

// What releases can do, in the order in which they learned it.
const (
	// ManagedFields are kept for every object, not only for those that were applied.
	ManagedFields Feature = 18
	// APIServiceApply is a server-side apply of an APIService that does not panic.
	APIServiceApply Feature = 21
	// DryRunConverts is a call of the conversion webhook for a dry-run create.
	DryRunConverts Feature = 21
	// PrefixedFinalizers is the demand that the finalizers of an Event or a CSIDriver have a domain.
	PrefixedFinalizers Feature = 22
	// CountsFailedOpen is the metric of the webhook calls that failed open.
	CountsFailedOpen Feature = 24
	// ExactListOfOne is a list of one name at an exact version that also returns that version. Release 1.22 returns
	// the old object with the newest version, so a watch from there misses the changes in between.
	ExactListOfOne Feature = 24
	// ValidationRules are the CEL rules in a CRD.
	ValidationRules Feature = 25
	// WatchList is a list that is streamed as the start of a watch. A feature gate can turn it off.
	WatchList Feature = 27
	// ReliableApply is a server-side apply that takes ordinary manifests, removes the fields that leave them, and
	// keeps the order of their lists. Up to 1.28, a new order alone counts as no change.
	ReliableApply Feature = 29
	// Ratcheting lets an update keep a value that its CRD no longer allows.
	Ratcheting Feature = 30
	// QuietApply stores nothing for an apply that changes nothing. Up to 1.30, an empty map counts as a change from none.
	QuietApply Feature = 31
	// NameFormats are the k8s-… formats. Release 1.34 has their code, but keeps to the formats of the one before it.
	NameFormats Feature = 35
	// NumberRanges are the limits of int32 and float in a CRD.
	NumberRanges Feature = 36
	// RelaxedServiceNames lets the name of a Service start with a digit.
	RelaxedServiceNames Feature = 36
)

// IsIn reports whether a release is known to have the feature. The release is 0 if it is unknown; see [Minor].
func (f Feature) IsIn(release uint) bool {
	return release >= uint(f)
}

// MayBeIn is like [Feature.IsIn], but also holds for an unknown release.
func (f Feature) MayBeIn(release uint) bool {
	return release == 0 || f.IsIn(release)
}
