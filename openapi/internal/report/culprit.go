package report

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/pathtemplate"
)

// culprit returns the endpoint or component that the walk is in, and its owner.
func (l *Log) culprit() (subject, owner string) {
	if len(l.position) > 1 && l.StepIs(0, "paths") {
		path := string(l.position[1].name)
		if methods := l.methodsOf(path); methods != "" {
			return methods + " " + path, pathtemplate.APIService(path)
		}
		return path, pathtemplate.APIService(path)
	}
	if depth := strings.Count(l.Doc.SchemaSection(), "/"); len(l.position) >= depth {
		if c := l.Doc.Component(placeOf(l.position[:depth])); c != nil {
			return c.Name + fieldPath(l.position[depth:]), l.Doc.Owner(c)
		}
	}
	return "", ""
}

// methodsOf names the operation that the walk is in, or all those of a path that is itself at fault.
func (l *Log) methodsOf(path string) string {
	switch {
	case len(l.position) > 3 && l.StepIs(2, "additionalOperations"):
		return string(l.position[3].name)
	case len(l.position) > 2:
		return l.Doc.Method(l.position[2].name)
	case l.lastPath.path != path:
		var methods []string
		for member := range new(new(jsontree.Parser).Shallow(l.Doc.PathItem(path))).All {
			if method := l.Doc.Method(member.Name); method != "" && !slices.Contains(methods, method) {
				methods = append(methods, method)
			}
		}
		l.lastPath.path, l.lastPath.methods = path, strings.Join(methods, ",")
	}
	return l.lastPath.methods
}

// fieldPath spells a position within a schema as its users would: .spec.ports.
func fieldPath(position []step) (path string) {
	for i := 0; i+1 < len(position); i++ {
		if string(position[i].name) == "properties" {
			i++
			path += "." + string(position[i].name)
		}
	}
	return path
}
