package manifest

import (
	"maps"
	"slices"
	"strings"
	"sync"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/internal/skew"
	"github.com/kubefluent/kubefluent/openapi"
)

// objectMeta is the schema of metadata for a kind whose own schema does not describe it, such as a custom resource.
var objectMeta = sync.OnceValue(func() *openapi.Schema {
	const str, strs, time, integer = `{"type":"string"}`, `{"type":"object","additionalProperties":{"type":"string"}}`, `{"type":"string","format":"date-time"}`, `{"type":"integer"}`
	return crd.ParseSchema([]byte(`{"type":"object","properties":{
		"name":` + str + `,"generateName":` + str + `,"namespace":` + str + `,"uid":` + str + `,"resourceVersion":` + str + `,"selfLink":` + str + `,
		"generation":` + integer + `,"deletionGracePeriodSeconds":` + integer + `,"creationTimestamp":` + time + `,"deletionTimestamp":` + time + `,
		"labels":` + strs + `,"annotations":` + strs + `,"finalizers":{"type":"array","items":` + str + `},
		"managedFields":{"type":"array","items":{"type":"object"}},
		"ownerReferences":{"type":"array","items":{"type":"object","required":["apiVersion","kind","name","uid"],"properties":{
			"apiVersion":` + str + `,"kind":` + str + `,"name":` + str + `,"uid":` + str + `,
			"controller":{"type":"boolean"},"blockOwnerDeletion":{"type":"boolean"}}}}}}`))
})

// checkMetadataShape checks metadata against the type ObjectMeta, even in a custom resource.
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

// checkMetadata checks the rules for an object's own metadata that no schema states.
func (c *checker) checkMetadata(content map[string]any) {
	at := (*field)(nil).child("metadata")
	if c.schema == nil {
		c.checkMetadataShape(content["metadata"], nil, at)
	}
	metadata, isObject := content["metadata"].(map[string]any)
	if !isObject && content["metadata"] != nil {
		return // the check of its type has reported it
	}
	name, _ := metadata["name"].(string)
	prefix, _ := metadata["generateName"].(string)
	switch {
	case c.nameless, name == "" && c.kind.Kind == "LimitRange": // the server generates a name for a LimitRange
	case name != "", prefix != "":
		c.checkNames(metadata, at, c.nameRule(content))
	case c.schema != nil && (metadata["name"] == nil || metadata["name"] == ""):
		c.report(at.child("name"), "required")
	}
	if d := c.definition; d != nil && name != "" && name != d.Spec.Names.Plural+"."+d.Spec.Group {
		c.report(at.child("name"), `must be spec.names.plural, a dot, and spec.group`)
	}
	if c.namespaced {
		checkNamespace(c, metadata["namespace"], at.child("namespace"))
	}
	c.checkLabels(metadata["labels"], at.child("labels"))
	c.checkAnnotations(metadata["annotations"], at.child("annotations"))
	if !c.nameless {
		c.checkFinalizers(metadata["finalizers"], at.child("finalizers"))
		c.checkOwners(metadata["ownerReferences"], at.child("ownerReferences"))
	}
}

// checkEmbedded checks the type and metadata of a resource within a custom resource. It needs no name.
func (c *checker) checkEmbedded(object map[string]any, at *field) {
	if apiVersion, isText := object["apiVersion"].(string); isText {
		if _, err := schema.ParseGroupVersion(apiVersion); err != nil || apiVersion == "" {
			c.report(at.child("apiVersion"), "must be VERSION or GROUP/VERSION")
		}
	}
	if kind, isText := object["kind"].(string); isText && len(validation.IsDNS1035Label(strings.ToLower(kind))) > 0 {
		c.report(at.child("kind"), `must be 1 to 63 letters, digits or "-", start with a letter, and not end with "-"`)
	}
	metadata, _ := object["metadata"].(map[string]any)
	at = at.child("metadata")
	c.checkNames(metadata, at, nameIsPathSegment)
	checkNamespace(c, metadata["namespace"], at.child("namespace"))
	c.checkLabels(metadata["labels"], at.child("labels"))
	c.checkAnnotations(metadata["annotations"], at.child("annotations"))
	c.checkFinalizers(metadata["finalizers"], at.child("finalizers"))
	c.checkOwners(metadata["ownerReferences"], at.child("ownerReferences"))
	if generation, _ := metadata["generation"].(int64); generation < 0 {
		c.report(at.child("generation"), "must not be negative")
	}
}

var checkNamespace = textRule(validation.IsDNS1123Label)

func (c *checker) checkNames(metadata map[string]any, at *field, faultsOf apivalidation.ValidateNameFunc) {
	for _, key := range []string{"name", "generateName"} {
		if name, _ := metadata[key].(string); name != "" {
			c.reportFirst(at.child(key), faultsOf(name, key == "generateName"))
		}
	}
}

func (c *checker) checkAnnotations(value any, at *field) {
	annotations, _ := value.(map[string]any)
	size := 0
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		content, _ := annotations[key].(string)
		size += len(key) + len(content)
		c.reportFirst(at.child(key), validation.IsQualifiedName(strings.ToLower(key)))
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		c.report(at, "must be at most %d bytes in all", apivalidation.TotalAnnotationSizeLimitB)
	}
}

var standardFinalizers = []string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}

// prefixedFinalizerGroups refuse a finalizer that has no prefix. The other groups, and CRDs, at most give a warning.
var prefixedFinalizerGroups = []string{
	"",
	"apps",
	"autoscaling",
	"batch",
	"extensions",
	"certificates.k8s.io",
	"discovery.k8s.io",
	"events.k8s.io",
	"flowcontrol.apiserver.k8s.io",
	"networking.k8s.io",
	"rbac.authorization.k8s.io",
	"resource.k8s.io",
	"scheduling.k8s.io",
	"storage.k8s.io",
	"storagemigration.k8s.io",
}

func (k *kindInfo) needsPrefixedFinalizers() bool {
	switch k.kind.GroupKind().String() {
	case "Event":
		return false
	case "Event.events.k8s.io", "CSIDriver.storage.k8s.io":
		return k.kind.Version == "v1" && skew.PrefixedFinalizers.MayBeIn(k.release) // older servers are lenient
	case "PodSecurityPolicy.policy":
		return true
	}
	return !k.custom && slices.Contains(prefixedFinalizerGroups, k.kind.Group)
}

func (c *checker) checkFinalizers(value any, at *field) {
	items, _ := value.([]any)
	for i, item := range items {
		name, isText := item.(string)
		switch faults := validation.IsQualifiedName(name); {
		case !isText && item != nil: // the check of its type has reported it
		case len(faults) > 0:
			c.reportFirst(at.item(i), faults)
		case c.needsPrefixedFinalizers() && !strings.Contains(name, "/") && !slices.Contains(standardFinalizers, name):
			c.report(at.item(i), "must have a domain as its prefix, as in example.com/cleanup")
		}
	}
	if slices.Contains(items, any(metav1.FinalizerOrphanDependents)) &&
		slices.Contains(items, any(metav1.FinalizerDeleteDependents)) {
		c.report(at, "must not have both %s and %s", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents)
	}
}

func (c *checker) checkOwners(value any, at *field) {
	items, _ := value.([]any)
	controllers := map[string]bool{} // the server drops an exact repeat
	for i, item := range items {
		owner, _ := item.(map[string]any)
		if item == nil {
			c.report(at.item(i), "must not be null")
		}
		for _, key := range []string{"kind", "name", "uid"} {
			if owner[key] == "" {
				c.report(at.item(i).child(key), "must not be empty")
			}
		}
		if apiVersion, isText := owner["apiVersion"].(string); isText {
			kind, _ := owner["kind"].(string)
			gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
			if gvk.Version == "" {
				c.report(at.item(i).child("apiVersion"), "must be VERSION or GROUP/VERSION")
			} else if _, banned := apivalidation.BannedOwners[gvk]; banned {
				c.report(at.item(i).child("kind"), "this kind cannot be an owner")
			}
		}
		if owner["controller"] == true {
			if controllers[spell(owner)] = true; len(controllers) > 1 {
				c.report(at.item(i).child("controller"), "only one owner can be the controller")
			}
		}
	}
}

func (c *checker) checkLabels(value any, at *field) {
	labels, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		content, _ := labels[key].(string)
		c.reportFirst(at.child(key), append(validation.IsQualifiedName(key), validation.IsValidLabelValue(content)...))
	}
}

// reportFirst reports the first of apimachinery's messages, without its examples and its regular expression.
func (c *checker) reportFirst(at *field, faults []string) {
	if len(faults) > 0 {
		message, _, _ := strings.Cut(faults[0], " (e.g.")
		c.report(at, "%s", message)
	}
}
