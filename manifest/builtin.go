package manifest

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubefluent/kubefluent/internal/crd"
	"github.com/kubefluent/kubefluent/openapi"
)

// The published schemas of built-in types are made from Go structs, so they state some rules
// that the server does not enforce, and omit others that it does. This file has the differences.

// typeName returns the name of a schema of Kubernetes' own, such as "Container", or "".
func typeName(s *openapi.Schema) string {
	if !strings.HasPrefix(s.Name, "io.k8s.") {
		return ""
	}
	// A server that merges two differing definitions adds "_v2" to the name of one of them.
	name, _, _ := strings.Cut(s.Name[strings.LastIndexByte(s.Name, '.')+1:], "_v")
	return name
}

// checkSpecialType checks a value whose Go type has its own JSON decoder, and reports whether s is such a type.
func (c *checker) checkSpecialType(value any, s *openapi.Schema, at *field) bool {
	actual := jsonType(value)
	switch name := typeName(s); {
	case name == "Quantity":
		_, err := resource.ParseQuantity(strings.TrimSpace(fmt.Sprint(value)))
		if err != nil || actual == "array" || actual == "object" {
			c.report(at, "must be a quantity, such as 500m, 2 or 128Mi")
		}
	case name == "IntOrString" || s.Format == "int-or-string":
		if number, _ := value.(int64); actual != "string" &&
			(actual != "integer" || number < math.MinInt32 || number > math.MaxInt32) {
			c.report(at, "must be a 32-bit integer or a string")
		}
	case name == "RawExtension", name == "FieldsV1", name == "JSON":
	case name == "JSONSchemaProps":
		c.nestedSchema = s
		return false
	case strings.HasPrefix(name, "JSONSchemaPropsOr"):
		c.checkNestedSchema(value, name, at)
	case s.Format == "byte" && actual == "array" && !c.custom: // Go also reads bytes from a list of numbers
		items, _ := value.([]any)
		return !slices.ContainsFunc(items, func(item any) bool { return jsonType(item) != "integer" })
	default:
		return false
	}
	return true
}

// checkNestedSchema checks a field such as items or additionalProperties within a CRD's schema.
// The decoder of those fields refuses wrong types, and ignores unknown fields.
func (c *checker) checkNestedSchema(value any, name string, at *field) {
	switch actual := jsonType(value); {
	case actual == "object":
		own := c.kindInfo
		c.kindInfo = &kindInfo{keepsUnknown: true}
		c.check(value, c.nestedSchema, at, mode{})
		c.kindInfo = own
	case name == "JSONSchemaPropsOrBool" && actual != "boolean":
		c.report(at, "must be a schema, or true or false")
	case name == "JSONSchemaPropsOrArray":
		c.report(at, "must be one schema")
	}
}

// omissible lists the required fields whose zero value the server accepts or defaults.
var omissible = strings.Fields(`
	RoleRef.apiGroup StatefulSetSpec.serviceName NetworkPolicySpec.podSelector PriorityClass.value LimitRangeSpec.limits
	HTTPHeader.value Sysctl.value SleepAction.seconds ProjectedVolumeSource.sources ISCSIVolumeSource.lun ISCSIPersistentVolumeSource.lun
	PreferredSchedulingTerm.preference PodFailurePolicy.rules PodFailurePolicyRule.onPodConditions PodFailurePolicyOnPodConditionsPattern.status
	EndpointSlice.endpoints Event.involvedObject ControllerRevision.revision CSIDriver.spec CSINode.spec CSINodeSpec.drivers
	TokenRequest.spec TokenRequestSpec.audiences TokenRequest.audience DeviceClass.spec ResourcePool.generation
	ResourceClaim.spec ResourceClaimTemplate.spec ResourceClaimTemplateSpec.spec
`)

func mayBeOmitted(s *openapi.Schema, name string) bool {
	property := s.Properties[name].Target()
	return slices.Contains(omissible, typeName(s)+"."+name) ||
		typeName(s) != "" && property != nil && property.Type == "boolean"
}

// A fieldRule checks what the server enforces on a field of a built-in type and does not publish.
type fieldRule func(c *checker, value any, at *field)

var fieldRules = map[string]map[string]fieldRule{
	"ObjectMeta": {
		"labels":      inPodTemplate((*checker).checkLabels),
		"annotations": inPodTemplate((*checker).checkAnnotations),
	},
	"NamespaceSpec": {"finalizers": (*checker).checkFinalizers},
	"LabelSelector": {"matchLabels": (*checker).checkLabels},
	"ServiceSpec":   {"selector": (*checker).checkLabels},
	"ServicePort":   {"name": textRule(validation.IsDNS1123Label), "port": rangeRule(1, math.MaxUint16)},
	"PodSpec": {
		"nodeSelector":   (*checker).checkLabels,
		"containers":     checkUniqueNames,
		"initContainers": checkUniqueNames,
		"volumes":        checkUniqueNames,
	},
	"Container": {"name": textRule(validation.IsDNS1123Label), "ports": checkUniqueNames},
	"ContainerPort": {
		"name":          textRule(validation.IsValidPortName),
		"containerPort": rangeRule(1, math.MaxUint16),
	},
	"Volume":                       {"name": textRule(validation.IsDNS1123Label)},
	"DeploymentSpec":               {"replicas": rangeRule(0, math.MaxInt32)},
	"StatefulSetSpec":              {"replicas": rangeRule(0, math.MaxInt32)},
	"ReplicaSetSpec":               {"replicas": rangeRule(0, math.MaxInt32)},
	"ReplicationControllerSpec":    {"replicas": rangeRule(0, math.MaxInt32)},
	"CustomResourceDefinitionSpec": {"versions": checkOneStorageVersion},
	"ConfigMap":                    {"data": checkDataKeys, "binaryData": checkDataKeys},
	"Secret":                       {"data": checkDataKeys, "stringData": checkDataKeys},
}

func (c *checker) checkBuiltInRules(object map[string]any, s *openapi.Schema, at *field) {
	for name, rule := range fieldRules[typeName(s)] {
		if value := object[name]; value != nil {
			rule(c, value, at.child(name))
		}
	}
}

func textRule(faultsOf func(string) []string) fieldRule {
	return func(c *checker, value any, at *field) {
		if content, _ := value.(string); content != "" {
			c.reportFirst(at, faultsOf(content))
		}
	}
}

func rangeRule(least, most int64) fieldRule {
	return func(c *checker, value any, at *field) {
		if number, ok := value.(int64); ok && (number < least || number > most) &&
			number == int64(int32(number)) { //nolint:gosec // a number that does not fit has been reported
			c.report(at, "must be between %d and %d", least, most)
		}
	}
}

// inPodTemplate applies a rule only to a pod template's metadata. The server does not check the metadata of other templates.
func inPodTemplate(check fieldRule) fieldRule {
	return func(c *checker, value any, at *field) {
		if holder := at.parent.parent; holder != nil && holder.key == "template" {
			check(c, value, at)
		}
	}
}

func checkUniqueNames(c *checker, value any, at *field) {
	items, _ := value.([]any)
	first := map[string]int{}
	for i, item := range items {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		if earlier, seen := first[name]; seen && name != "" {
			c.report(at.item(i).child("name"), "duplicate: item %d has the same name", earlier)
		} else {
			first[name] = i
		}
	}
}

func checkDataKeys(c *checker, value any, at *field) {
	data, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		c.reportFirst(at.child(key), validation.IsConfigMapKey(key))
	}
}

func checkOneStorageVersion(c *checker, value any, at *field) {
	if _, isList := value.([]any); !isList || c.definition == nil {
		return
	}
	if len(slices.DeleteFunc(c.definition.Versions(), func(v crd.Version) bool { return !v.Storage })) != 1 {
		c.report(at, "exactly one version must have storage: true")
	}
}
