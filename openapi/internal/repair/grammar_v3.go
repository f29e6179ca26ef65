package repair

import (
	"mime"
	"regexp"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

const componentsAt = "#/components/"

func newOpenAPI3() *Grammar {
	const at = componentsAt
	g := &Grammar{PathItem: &Shape{}}
	g.defineSchema(at + "schemas/")
	g.Schema.fields["discriminator"] = object(
		"discriminator",
		fields{"propertyName": str, "mapping": mapOf(str.then(checkMapping).as(Mapping))},
		"propertyName",
	)

	variable := object(
		"server variable",
		fields{"default": str, "enum": strs.then(dropIfEmpty), "description": str},
	).with("default")
	server := object("server", fields{"url": str, "description": str, "variables": mapOf(variable)}).with("url").
		then(checkServer).
		as(Server)
	servers := arrayOf(server)
	g.Example = object("example", fields{"summary": str, "description": str, "value": anything, "externalValue": str}).
		then(atMostOneOf("value", "externalValue")).in(at + "examples/").as(Example)
	link := object("link", fields{
		"operationRef": str,
		"operationId":  str,
		"parameters":   mapOf(anything),
		"requestBody":  anything,
		"description":  str,
		"server":       server,
	}).then(finishLink).in(at + "links/")

	header := object("header", nil).then(finishValueV3).in(at + "headers/").as(Header)
	encoding := object("encoding", fields{
		"contentType":   str.then(checkMediaTypes),
		"headers":       mapOf(header),
		"style":         oneOf(styles["query"]...),
		"explode":       boolean,
		"allowReserved": boolean,
	}).as(Encoding)
	described := fields{
		"schema":   g.Schema,
		"example":  anything,
		"examples": mapOf(g.Example),
	}
	g.MediaType = object("media type", described.and(fields{"encoding": mapOf(encoding)})).then(finishExamples).
		as(MediaType)
	content := mapOf(g.MediaType)
	header.fields = described.and(fields{
		"description": str, "required": boolean, "deprecated": boolean, "allowEmptyValue": boolean,
		"style": str, "explode": boolean, "allowReserved": boolean, "content": content,
	})
	g.Parameter = object("parameter", header.fields.and(fields{"name": str, "in": str}), "name", "in").
		then(finishParameterV3).reportedAs(diag.InvalidParameter).in(at + "parameters/").as(Parameter)

	g.RequestBody = object("request body", fields{"description": str, "required": boolean, "content": content}).
		then(finishRequestBody).reportedAs(diag.InvalidParameter).in(at + "requestBodies/").repeated()
	g.Response = responseShape(
		at+"responses/",
		fields{"headers": mapOf(header), "content": content, "links": mapOf(link)},
	)
	callbacks := mapOf(
		&Shape{Noun: "callback", kind: jsontree.Object, Each: g.PathItem, extensible: true, Section: at + "callbacks/"},
	)
	g.definePaths(fields{"requestBody": g.RequestBody, "callbacks": callbacks, "servers": servers}, fields{
		"summary":     str,
		"description": str,
		"servers":     servers,
	})

	g.SecurityScheme = securitySchemeV3().in(at + "securitySchemes/").as(SecurityScheme)
	g.defineRoot(fields{
		"openapi":           anything,
		"servers":           servers,
		"webhooks":          anything.since(index.V31),
		"jsonSchemaDialect": anything.since(index.V31),
		"components": object("components", fields{
			"schemas":         namedSchemas,
			"responses":       mapOf(g.Response),
			"parameters":      mapOf(g.Parameter),
			"examples":        mapOf(g.Example),
			"requestBodies":   mapOf(g.RequestBody),
			"headers":         mapOf(header),
			"securitySchemes": mapOf(g.SecurityScheme),
			"links":           mapOf(link),
			"callbacks":       callbacks,
			"pathItems":       anything.since(index.V31),
		}),
	})
	return g
}

// newOpenAPI32 adds the fields of 3.2. Their names are common words, so in an earlier document they count as unknown
// fields.
func newOpenAPI32() *Grammar {
	g := newOpenAPI3()
	operation, encoding := g.PathItem.fields["get"], g.MediaType.fields["encoding"].Each
	encodings := fields{"prefixEncoding": anything, "itemEncoding": anything}
	g.MediaType.Section = componentsAt + "mediaTypes/"
	for shape, added := range map[*Shape]fields{
		g.Root:                           {"$self": str},
		g.Root.fields["servers"].Each:    {"name": str},
		g.Root.fields["tags"].Each:       {"summary": str, "parent": str, "kind": str},
		g.Root.fields["components"]:      {"mediaTypes": mapOf(g.MediaType)},
		g.PathItem:                       {"query": operation, "additionalOperations": mapOf(operation).then(checkMethods)},
		g.MediaType:                      encodings.and(fields{"description": str, "itemSchema": g.Schema}),
		encoding:                         encodings.and(fields{"encoding": anything}),
		g.Response:                       {"summary": str},
		g.Example:                        {"dataValue": anything, "serializedValue": str},
		g.Schema.fields["discriminator"]: {"defaultMapping": str},
		g.Schema.fields["xml"]:           {"nodeType": str},
		g.SecurityScheme:                 {"deprecated": boolean, "oauth2MetadataUrl": str},
		g.SecurityScheme.fields["flows"]: {"deviceAuthorization": anything},
	} {
		for name, field := range added {
			shape.fields[name] = field.since(index.V32)
		}
	}
	return g
}

// styles lists how a value may be written in each location.
var styles = map[string][]string{
	"path":   {"simple", "label", "matrix"},
	"query":  {"form", "spaceDelimited", "pipeDelimited", "deepObject"},
	"header": {"simple"},
	"cookie": {"form"},
}

func finishParameterV3(w *Walker, n *jsontree.Node) bool {
	isQueryString := w.Doc.Release >= index.V32 && string(n.Get("in").Bytes()) == "querystring"
	return (isQueryString || w.checkLocation(n, "path", "query", "header", "cookie")) && finishValueV3(w, n)
}

// finishValueV3 repairs a parameter or a header, which has either a schema or one media type.
func finishValueV3(w *Walker, n *jsontree.Node) bool {
	in := "header"
	if location := n.Get("in"); location != nil {
		in = location.Text()
	}
	style := n.Get("style")
	isCookie := w.Doc.Release >= index.V32 && in == "cookie" && style.Text() == "cookie"
	if style != nil && !isCookie && !slices.Contains(styles[in], style.Text()) {
		w.Skipped("a %s value cannot have the style %q", in, style.Text())
		style.Drop()
	}
	if content := n.Get("content"); content != nil && (content.Len() != 1 || n.Get("schema") != nil) {
		w.Skipped(`"content" must have one media type, and no "schema" beside it`)
		Demote(n, content)
	}
	if n.Get("content") == nil && n.Get("schema") == nil {
		w.Repaired("it has no schema, so it accepts anything")
		n.Set("schema", emptyObject())
	}
	return finishExamples(w, n)
}

func finishExamples(w *Walker, n *jsontree.Node) bool {
	if example := n.Get("example"); example != nil && n.Get("examples") != nil {
		w.Skipped(`"example" cannot stand beside "examples"`)
		Demote(n, example)
	}
	return true
}

func finishLink(w *Walker, n *jsontree.Node) bool {
	if n.Get("operationId").Text() == "" && n.Get("operationRef").Text() == "" {
		return w.Skipped(`it has neither "operationId" nor "operationRef"`)
	}
	return atMostOneOf("operationId", "operationRef")(w, n)
}

func finishRequestBody(w *Walker, n *jsontree.Node) bool {
	if n.Get("content") == nil {
		w.Repaired("the request body has no content, so it accepts anything")
		n.Set("content", literal(`{"*/*":{}}`))
	}
	return true
}

func checkMediaTypes(w *Walker, n *jsontree.Node) bool {
	for mediaType := range strings.SplitSeq(n.Text(), ",") {
		if parsed, _, err := mime.ParseMediaType(mediaType); err != nil || !strings.Contains(parsed, "/") {
			return w.Skipped("%q is not a media type", mediaType)
		}
	}
	return true
}

var serverVariable = regexp.MustCompile(`\{[^{}]*\}`)

// ExpandServer replaces each variable in a server's URL.
func ExpandServer(server *jsontree.Node, value func(placeholder string, variable *jsontree.Node) string) string {
	variables := map[string]*jsontree.Node{}
	for variable := range server.Get("variables").All {
		variables["{"+string(variable.Name)+"}"] = variable
	}
	return serverVariable.ReplaceAllStringFunc(server.Get("url").Text(), func(placeholder string) string {
		if variables[placeholder] == nil {
			return placeholder
		}
		return value(placeholder, variables[placeholder])
	})
}

func checkServer(w *Walker, n *jsontree.Node) bool {
	rest := ExpandServer(n, func(string, *jsontree.Node) string { return "" })
	return !strings.ContainsAny(rest, "{}") || w.Skipped("the server's URL has a variable that is not declared")
}

func securitySchemeV3() *Shape {
	flows := fields{}
	for _, name := range []string{"implicit", "password", "clientCredentials", "authorizationCode"} {
		flow := object("flow", fields{"refreshUrl": str.then(checkURL), "scopes": mapOf(str)}, flowURLs[name]...)
		for _, url := range flowURLs[name] {
			flow.fields[url] = str.then(checkURL)
		}
		flows[name] = flow.then(func(_ *Walker, n *jsontree.Node) bool {
			return n.Ensure("scopes", emptyObject()) != nil
		})
	}
	return object("security scheme", fields{
		"type": oneOf("apiKey", "http", "oauth2", "openIdConnect", "mutualTLS"), "description": str,
		"name": str, "in": oneOf("query", "header", "cookie"), "scheme": str.then(checkToken), "bearerFormat": str,
		"flows": object("flows", flows), "openIdConnectUrl": str.then(checkURL),
	}, "type").then(finishSecuritySchemeV3)
}

func finishSecuritySchemeV3(w *Walker, n *jsontree.Node) bool {
	needs := map[string][]string{
		"apiKey": {"name", "in"}, "http": {"scheme"}, "oauth2": {"flows"}, "openIdConnect": {"openIdConnectUrl"},
	}[n.Get("type").Text()]
	allowed := append([]string{"type", "description", "deprecated", "oauth2MetadataUrl"}, needs...)
	if strings.EqualFold(n.Get("scheme").Text(), "bearer") {
		allowed = append(allowed, "bearerFormat")
	}
	w.keepOnly(n, "this kind of security scheme", allowed...)
	return w.requireFields(n, "security scheme", needs...)
}
