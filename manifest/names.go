package manifest

import (
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/internal/skew"
)

// nameRule returns the server's rule for the names of the kind.
// If that rule is unknown, it returns the rule that holds for every kind.
func (c *checker) nameRule(content map[string]any) apivalidation.ValidateNameFunc {
	switch kind := c.kind.Kind; {
	case c.custom, c.kind.GroupVersion().String() == "events.k8s.io/v1":
		return apivalidation.NameIsDNSSubdomain
	case !skew.IsBuiltIn(c.kind.Group),
		c.kind.Group == "rbac.authorization.k8s.io",
		slices.Contains(looselyNamed, kind):
		return nameIsPathSegment
	case kind == "Service" && !skew.RelaxedServiceNames.MayBeIn(c.release):
		return apivalidation.NameIsDNS1035Label
	case kind == "Namespace", kind == "Service", kind == "StatefulSet" && skew.StatefulSetLabelNames.MayBeIn(c.release):
		return apivalidation.NameIsDNSLabel
	case kind == "CronJob":
		return nameIsSubdomainOfAtMost(longestCronJobName)
	case kind == "Job" && !hasManualSelector(content): // the server puts the name in a label
		return nameIsSubdomainOfAtMost(validation.LabelValueMaxLength)
	}
	return apivalidation.NameIsDNSSubdomain
}

// longestCronJobName leaves room for the suffix in the names of its Jobs.
const longestCronJobName = 52

func hasManualSelector(job map[string]any) bool {
	isManual, _, _ := unstructured.NestedBool(job, "spec", "manualSelector")
	return isManual
}

func nameIsSubdomainOfAtMost(longest int) apivalidation.ValidateNameFunc {
	return func(name string, isPrefix bool) []string {
		if !isPrefix && len(name) > longest {
			return []string{validation.MaxLenError(longest)}
		}
		return apivalidation.NameIsDNSSubdomain(name, isPrefix)
	}
}

var looselyNamed = []string{
	"APIService", "CertificateSigningRequest", "ClusterTrustBundle", "CSIDriver", "Event", "IPAddress",
	"LeaseCandidate", "PodDisruptionBudget", "StorageVersion",
}

func nameIsPathSegment(name string, isPrefix bool) []string {
	if strings.ContainsAny(name, "/%") || !isPrefix && (name == "." || name == "..") {
		return []string{`must not be "." or "..", or hold "/" or "%"`}
	}
	return nil
}
