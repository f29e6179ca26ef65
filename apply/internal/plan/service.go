package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/kinds"
)

const headless = "None"

var (
	errHeadless   = errors.New("a headless Service cannot get a cluster IP")
	clusterIPPath = fieldpath.MakePathOrDie("spec", "clusterIP")
)

// stopsBeingHeadless reports whether our own "clusterIP: None" has left the manifest.
func (p *planner) stopsBeingHeadless() bool {
	if p.desired.ID.Kind != kinds.Service {
		return false
	}
	live, wanted := fields.MapAt(p.live.Object, "spec"), fields.MapAt(p.object.Object, "spec")
	isWantedAtAll := wanted["clusterIP"] != nil || wanted["clusterIPs"] != nil || wanted["type"] == "ExternalName"
	isOursAlone := p.managers.Ours.Fields.Has(clusterIPPath) && !p.managers.Theirs().Has(clusterIPPath)
	return live["clusterIP"] == headless && !isWantedAtAll && isOursAlone
}

// eachAddress visits the fields of a Service that hold a node port or an IP address, which no other Service can have.
func eachAddress(service *unstructured.Unstructured, visit func(parent map[string]any, field, address string)) {
	add := func(parent map[string]any, field, what string, values ...any) {
		for _, value := range values {
			if value != nil && value != headless {
				visit(parent, field, fmt.Sprintf("the %s %v", what, value))
			}
		}
	}
	spec := fields.MapAt(service.Object, "spec")
	clusterIPs, _ := spec["clusterIPs"].([]any)
	add(spec, "clusterIP", "IP address", spec["clusterIP"])
	add(spec, "clusterIPs", "IP address", slices.Clone(clusterIPs)...)
	add(spec, "healthCheckNodePort", "node port", spec["healthCheckNodePort"])
	for _, port := range fields.MapsIn(spec["ports"]) {
		add(port, "nodePort", "node port", port["nodePort"])
	}
}

// Addresses returns in words the node ports and the IP addresses that a Service holds or asks for.
func Addresses(service *unstructured.Unstructured) sets.Set[string] {
	addresses := sets.New[string]()
	eachAddress(service, func(_ map[string]any, _, address string) { addresses.Insert(address) })
	return addresses
}

// withoutAddressesOf returns a new object that does not ask for the addresses that the old one holds.
func withoutAddressesOf(old, replacement *unstructured.Unstructured) *unstructured.Unstructured {
	if kinds.IDOf(old).Kind != kinds.Service {
		return replacement
	}
	held, trial := Addresses(old), replacement.DeepCopy()
	eachAddress(trial, func(parent map[string]any, field, address string) {
		if held.Has(address) {
			delete(parent, field)
		}
	})
	return trial
}
