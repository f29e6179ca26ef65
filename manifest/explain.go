package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/openapi"
)

// Explain returns the schema of a field, named as for kubectl explain:
// "deploy.spec.replicas". The resource may have its version and group, as in
// "gateways.v1.networking.istio.io.spec". The name of a list or a map is followed
// directly by a field of its items.
func Explain(
	ctx context.Context,
	cluster *discovery.Cluster,
	name string,
) (discovery.Resource, *openapi.Schema, error) {
	resourceName, fields := splitFieldName(cluster.Catalog(), name)
	resource, err := cluster.Resolve(ctx, resourceName)
	if err != nil {
		return discovery.Resource{}, nil, err
	}
	doc, err := cluster.Document(ctx, resource.GroupVersionKind().GroupVersion())
	if err != nil {
		return discovery.Resource{}, nil, err
	}
	s := doc.SchemaFor(openapi.GroupVersionKind(resource.GroupVersionKind()))
	if s == nil {
		return discovery.Resource{}, nil, fmt.Errorf("the server publishes no schema for %s",
			text.Line(resource.String()))
	}
	for i, name := range fields {
		holder := fieldHolder(s)
		if s = holder.Properties[name]; s == nil {
			return discovery.Resource{}, nil, unknownField(
				strings.Join(append([]string{resource.Kind}, fields[:i]...), "."),
				name,
				holder,
			)
		}
	}
	explained := *s.Target()
	// The field's description is more specific than its type's.
	explained.Description = cmp.Or(s.Description, explained.Description)
	return resource, &explained, nil
}

// maxNesting limits how many nested lists fieldHolder enters, because a schema may be a list of itself.
const maxNesting = 16

func fieldHolder(s *openapi.Schema) *openapi.Schema {
	s = s.Target()
	for range maxNesting {
		if inner := cmp.Or(s.Items, s.AdditionalProperties); inner != nil && s.Properties == nil {
			s = inner.Target()
		}
	}
	return s
}

// splitFieldName separates the resource from the fields. Both use dots, so it takes the longest prefix that names a group.
func splitFieldName(catalog *discovery.Catalog, name string) (resource string, fields []string) {
	parts := strings.Split(name, ".")
	for end := len(parts); end > 1; end-- {
		qualifier := strings.Join(parts[1:end], ".")
		_, group, _ := strings.Cut(qualifier, ".")
		if slices.ContainsFunc(catalog.GroupVersions(), func(gv schema.GroupVersion) bool {
			return qualifier == gv.Group || qualifier == gv.Version && gv.Group == "" ||
				group == gv.Group && group != "" && strings.HasPrefix(qualifier, "v")
		}) {
			return strings.Join(parts[:end], "."), parts[end:]
		}
	}
	return parts[0], parts[1:]
}

func unknownField(owner, name string, holder *openapi.Schema) error {
	message := fmt.Sprintf("%s has no field %q", owner, name)
	if near := text.Nearest(name, maps.Keys(holder.Properties)); near != "" {
		message += fmt.Sprintf(" (did you mean %q?)", near)
	} else if len(holder.Properties) > 0 {
		message += "; it has " + text.List(slices.Sorted(maps.Keys(holder.Properties)), 30)
	}
	return fmt.Errorf("%s", text.Line(message))
}
