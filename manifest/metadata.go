package manifest

import (
	"maps"
	"slices"
	"strings"
	"sync"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// objectMeta stands in where a schema, as a CRD's does, leaves metadata to the server.
var objectMeta = sync.OnceValue(func() *openapi.Schema {
	const str, strs, time, integer = `{"type":"string"}`, `{"type":"object","additionalProperties":{"type":"string"}}`, `{"type":"string","format":"date-time"}`, `{"type":"integer"}`
	return parseSchema([]byte(`{"type":"object","properties":{
		"name":` + str + `,"generateName":` + str + `,"namespace":` + str + `,"uid":` + str + `,"resourceVersion":` + str + `,"selfLink":` + str + `,
		"generation":` + integer + `,"deletionGracePeriodSeconds":` + integer + `,"creationTimestamp":` + time + `,"deletionTimestamp":` + time + `,
		"labels":` + strs + `,"annotations":` + strs + `,"finalizers":{"type":"array","items":` + str + `},
		"managedFields":{"type":"array","items":{"type":"object"}},
		"ownerReferences":{"type":"array","items":{"type":"object","required":["apiVersion","kind","name","uid"],"properties":{
			"apiVersion":` + str + `,"kind":` + str + `,"name":` + str + `,"uid":` + str + `,
			"controller":{"type":"boolean"},"blockOwnerDeletion":{"type":"boolean"}}}}}}`))
})

// checkMetadataShape checks metadata as the Go type that it is, even in a custom resource.
func (c *checker) checkMetadataShape(value any, declared *openapi.Schema, at *field) {
	s := declared.Target()
	if s == nil || typeName(s) != "ObjectMeta" {
		if fields, _ := value.(map[string]any); s != nil && jsonType(fields["name"]) == "string" {
			c.check(fields["name"], s.Properties["name"], at.child("name"), mode{}) // a CRD may restrict it
		}
		s = objectMeta()
	}
	own := c.kindInfo
	c.kindInfo = &kindInfo{}
	c.check(value, s, at, mode{})
	c.kindInfo = own
}

// checkMetadata checks what no schema says: names, labels and annotations.
func (c *checker) checkMetadata(content map[string]any) {
	at := (*field)(nil).child("metadata")
	if c.schema == nil {
		c.checkMetadataShape(content["metadata"], nil, at)
	}
	metadata, isObject := content["metadata"].(map[string]any)
	if !isObject && content["metadata"] != nil {
		return // its shape has its problem
	}
	name, _ := metadata["name"].(string)
	prefix, _ := metadata["generateName"].(string)
	switch {
	case c.nameless, name == "" && c.kind.Kind == "LimitRange": // which the server names itself
	case name != "":
		c.reportFirst(at.child("name"), c.nameRule()(name, false))
	case prefix != "":
		c.reportFirst(at.child("generateName"), c.nameRule()(prefix, true))
	case c.schema != nil && (metadata["name"] == nil || metadata["name"] == ""):
		c.report(at.child("name"), "required")
	}
	if d := c.definition; d != nil && name != "" && name != d.Spec.Names.Plural+"."+d.Spec.Group {
		c.report(at.child("name"), `must be spec.names.plural, a dot, and spec.group`)
	}
	if namespace, _ := metadata["namespace"].(string); namespace != "" && c.namespaced {
		c.reportFirst(at.child("namespace"), validation.IsDNS1123Label(namespace))
	}
	c.checkLabels(metadata["labels"], at.child("labels"))

	annotations, _ := metadata["annotations"].(map[string]any)
	size := 0
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		value, _ := annotations[key].(string)
		size += len(key) + len(value)
		c.reportFirst(at.child("annotations").child(key), validation.IsQualifiedName(strings.ToLower(key)))
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		c.report(at.child("annotations"), "must be at most %d bytes in all", apivalidation.TotalAnnotationSizeLimitB)
	}
}

func (c *checker) checkLabels(value any, at *field) {
	labels, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		content, _ := labels[key].(string)
		c.reportFirst(at.child(key), append(validation.IsQualifiedName(key), validation.IsValidLabelValue(content)...))
	}
}

// reportFirst reports one of apimachinery's complaints, less its examples and its regular expression.
func (c *checker) reportFirst(at *field, faults []string) {
	if len(faults) > 0 {
		message, _, _ := strings.Cut(faults[0], " (e.g.")
		c.report(at, "%s", message)
	}
}

// nameRule returns what the server asks of the kind's names or, where that is not known, what any server does.
func (c *checker) nameRule() apivalidation.ValidateNameFunc {
	switch kind := c.kind.Kind; {
	case c.custom:
		return apivalidation.NameIsDNSSubdomain
	case !skew.IsBuiltIn(c.kind.Group), c.kind.Group == "rbac.authorization.k8s.io", slices.Contains(looselyNamed, kind):
		return nameIsPathSegment
	case kind == "Service" && !c.release.mayHave(relaxedServiceNamesSince):
		return apivalidation.NameIsDNS1035Label
	case kind == "Namespace", kind == "Service":
		return apivalidation.NameIsDNSLabel
	}
	return apivalidation.NameIsDNSSubdomain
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
