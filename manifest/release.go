package manifest

// release is a minor release of Kubernetes 1, or 0 if the server's is not known.
type release uint

// The releases in which the server's validation changed.
const (
	rulesSince      release = 25
	ratchetingSince release = 30
	// namesFormatsSince is for the k8s-… formats. Release 1.34 has their code, but keeps to the formats of the one before it.
	namesFormatsSince        release = 35
	numberRangesSince        release = 36 // of int32 and float, in a CRD
	relaxedServiceNamesSince release = 36 // a Service's name may start with a digit
)

// mayHave gives an unknown release the benefit of the doubt.
func (r release) mayHave(since release) bool {
	return r == 0 || r >= since
}
