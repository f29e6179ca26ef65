package kube

import (
	"regexp"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

var statusRange = regexp.MustCompile(`^[1-5]XX$`)

// fitToSpec3 rewrites the two parts of OpenAPI 3.0 that kube-openapi's types
// refuse: a discriminator that is an object, and a range of status codes.
func fitToSpec3(repaired []byte, source string) ([]byte, diag.Warnings) {
	var losses diag.Warnings
	lose := func(subject, what string) {
		losses = append(losses, diag.Warning{
			Code: diag.NotConvertible, Action: diag.Skipped, Source: source, Subject: subject,
			Message: "kube-openapi cannot hold " + what, Remedy: diag.NotConvertible.Remedy(),
		})
	}
	var fit func(*jsontree.Node)
	fit = func(n *jsontree.Node) {
		if property := n.Get("propertyName"); string(n.Name) == "discriminator" && property.Is(jsontree.String) {
			if n.Get("mapping") != nil {
				lose(property.Text(), "a discriminator's mapping")
			}
			n.Replace(*property)
		}
		for child := range n.All {
			if string(n.Name) == "responses" && statusRange.Match(child.Name) {
				lose(string(child.Name), "a range of status codes; it is kept as an extension")
				child.Name = append([]byte("x-"), child.Name...)
			}
			fit(child)
		}
	}
	root := new(jsontree.Parser).Parse(repaired)
	fit(&root)
	return root.Append(nil), losses
}
