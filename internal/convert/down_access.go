package convert

import (
	"net/url"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// servers writes the first server as the host and the base path. A server that differs only in its scheme adds that.
func (d downgrade) servers(output *jsontree.Node, servers *value) {
	var first *url.URL
	var schemes []string
	complete := true
	for server := range servers.children {
		address := addressOf(server)
		if first == nil {
			first = address
		}
		if address == nil || address.Host != first.Host || address.Path != first.Path {
			complete = false
			continue
		}
		if address.Scheme != "" {
			schemes = append(schemes, address.Scheme)
		}
		complete = complete && server.Len() == 1
	}
	if first != nil && first.Host != "" {
		output.Set("host", jsontree.NewString(first.Host))
	}
	if first != nil && first.Path != "" {
		output.Set("basePath", jsontree.NewString(first.Path))
	}
	setIfAny(output, "schemes", newStrings(distinct(schemes)))
	if !complete {
		name := addExtension(output, servers, *servers.Node)
		d.lose(servers, "Swagger 2.0 has one host and one base path, and no more; the servers are kept as %q", name)
	}
}

// addressOf returns a server's URL with each variable at its default, or nil if Swagger 2.0 cannot write that URL.
func addressOf(server *value) *url.URL {
	written := server.get("url").text()
	for variable := range server.get("variables").children {
		written = strings.ReplaceAll(written, "{"+variable.name+"}", variable.get("default").text())
	}
	address, err := url.Parse(written)
	if err != nil || address.User != nil || address.RawQuery != "" || strings.HasPrefix(address.Host, "[") ||
		address.Path != "" && !strings.HasPrefix(address.Path, "/") ||
		!slices.Contains([]string{"", "http", "https", "ws", "wss"}, address.Scheme) {
		return nil
	}
	return address
}

// flowOf returns the first flow of an OAuth scheme, or nil.
func flowOf(scheme *value) *value {
	for flow := range scheme.get("flows").children {
		if flowNames[flow.name] != "" {
			return flow
		}
	}
	return nil
}

// securityScheme keeps every scheme, so that an operation that needs credentials never looks as if it needed none.
func (d downgrade) securityScheme(written *value) jsontree.Node {
	from, scheme := d.follow(written), jsontree.NewObject()
	handled := []string{"type"}
	switch kind := from.get("type").text(); {
	case kind == "apiKey" && !isCookie(from):
		return *from.Node
	case kind == "http" && strings.EqualFold(from.get("scheme").text(), "basic"):
		scheme.Set("type", jsontree.NewString("basic"))
		handled = append(handled, "scheme")
	case flowOf(from) != nil:
		d.addFlow(&scheme, flowOf(from))
		if from.get("flows").Len() == 1 {
			handled = append(handled, "flows")
		}
	default:
		header := "Authorization"
		if isCookie(from) {
			header = "Cookie"
		}
		scheme = jsontree.NewObject(newString("type", "apiKey"), newString("in", "header"), newString("name", header))
		d.lose(from, "Swagger 2.0 has no security scheme of this kind; it is written as a key in the %s header", header)
	}
	for member := range from.children {
		if !slices.Contains(handled, member.name) {
			d.carry(&scheme, member, "description")
		}
	}
	return scheme
}

func (d downgrade) addFlow(scheme *jsontree.Node, flow *value) {
	scheme.Set("type", jsontree.NewString("oauth2"))
	scheme.Set("flow", jsontree.NewString(flowNames[flow.name]))
	for member := range flow.children {
		if member.isExtension() { // the scheme may have an extension of the same name
			d.lose(member, "Swagger 2.0 has no extensions on a flow; %q is left out", member.name)
			continue
		}
		d.carry(scheme, member, "authorizationUrl", "tokenUrl", "scopes")
	}
}

// security removes the scopes of the schemes that are not OAuth in Swagger 2.0.
func (d downgrade) security(requirements *value) jsontree.Node {
	schemes := d.root.get("components").get("securitySchemes")
	return convertEach(requirements, func(requirement *value) jsontree.Node {
		return convertEach(requirement, func(scopes *value) jsontree.Node {
			if scopes.Len() == 0 || flowOf(d.follow(d.child(schemes, scopes.name))) != nil {
				return *scopes.Node
			}
			d.lose(scopes, "in Swagger 2.0 only OAuth has scopes; %q are left out", scopes.texts())
			return jsontree.NewArray()
		})
	})
}
