package types

import (
	"slices"

	"github.com/kubefluent/kubefluent/fluent/generate/internal/gocode"
)

// This file writes what controller-runtime needs of a kind, beyond runtime.Object.

// applyConfiguration has the methods that controller-runtime's clients look for. It is the object itself under another
// type, not a wrapper, because the fake client sets it to zero before it decodes the response into it.
const applyConfiguration = `
// %[2]s returns the object for controller-runtime's client.Apply, which sends the fields that are set.
// After that call, the object holds the server's response.
func (in *%[1]s) %[2]s() %[3]s.ApplyConfiguration {
	return (*applyConfigurationOf%[1]s)(in)
}

type applyConfigurationOf%[1]s %[1]s

func (*applyConfigurationOf%[1]s) IsApplyConfiguration() {}

func (*applyConfigurationOf%[1]s) GetAPIVersion() *string {
	apiVersion := SchemeGroupVersion.String()
	return &apiVersion
}

func (*applyConfigurationOf%[1]s) GetKind() *string {
	kind := %[4]q
	return &kind
}

func (in *applyConfigurationOf%[1]s) GetName() *string {
	return &in.Name
}

func (in *applyConfigurationOf%[1]s) GetNamespace() *string {
	return &in.Namespace
}

func (in *applyConfigurationOf%[1]s) WithNamespace(namespace string) {
	in.Namespace = namespace
}

func (in *applyConfigurationOf%[1]s) MarshalJSON() ([]byte, error) {
	return encodeForApply((*%[1]s)(in), *in.GetAPIVersion(), *in.GetKind())
}

func (in *applyConfigurationOf%[1]s) UnmarshalJSON(data []byte) error {
	*in = applyConfigurationOf%[1]s{}
	return (*%[1]s)(in).UnmarshalJSON(data)
}`

func (p *Package) writeApplyConfiguration(f *gocode.File, k *kind) {
	f.Printf(applyConfiguration, k.goName, k.structs[0].applyMethod, runtimeLibrary.in(f), k.Name)
}

// listKind is for a list that is registered under two kinds: the one that the server sends, and the one that
// controller-runtime derives from the kind of its items. controller-runtime asks the list which of them it is.
const listKind = `
// GetObjectKind reports the kind by which controller-runtime knows this list, whatever its CRD calls it.
func (in *%[1]s) GetObjectKind() %[2]s.ObjectKind {
	return kindOf%[1]s{&in.TypeMeta}
}

type kindOf%[1]s struct{ %[2]s.ObjectKind }

func (kindOf%[1]s) GroupVersionKind() %[2]s.GroupVersionKind {
	return SchemeGroupVersion.WithKind(%[3]q)
}`

func (p *Package) writeListKind(f *gocode.File, k *kind) {
	if usual := p.secondListName(k); usual != "" {
		f.Printf(listKind, k.goListName, schemaLibrary.in(f), usual)
	}
}

// secondListName returns the usual name for a kind's list, if its CRD gives it another and the usual one is free.
func (p *Package) secondListName(k *kind) string {
	usual := k.Name + "List"
	if slices.ContainsFunc(p.kinds, func(other *kind) bool { return other.Name == usual || other.ListName == usual }) {
		return ""
	}
	return usual
}
