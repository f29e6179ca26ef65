package repair

import (
	"mime"
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func newOpenAPI3() *grammar {
	const at = "#/components/"
	g := &grammar{v3: true, pathItem: &shape{}}
	g.defineSchema(at + "schemas/")
	g.schema.fields["discriminator"] = object("discriminator", fields{"propertyName": str, "mapping": mapOf(str.then(checkMapping))}, "propertyName").newInV3()

	variable := object("server variable", fields{"default": str, "enum": strs.then(dropIfEmpty), "description": str}, "default")
	server := object("server", fields{"url": str, "description": str, "variables": mapOf(variable)}, "url").then(checkServer)
	servers := arrayOf(server)
	example := object("example", fields{"summary": str, "description": str, "value": anything, "externalValue": str}).
		then(exactlyOneOf("value", "externalValue")).in(at + "examples/")
	link := object("link", fields{
		"operationRef": str, "operationId": str, "parameters": mapOf(anything), "requestBody": anything, "description": str, "server": server,
	}).then(exactlyOneOf("operationId", "operationRef")).in(at + "links/")

	header := object("header", nil).then(finishValueV3).in(at + "headers/")
	encoding := object("encoding", fields{
		"contentType": str.then(checkMediaTypes), "headers": mapOf(header), "style": oneOf(styles["query"]...), "explode": boolean, "allowReserved": boolean,
	}).then(dropImpossibleExplode)
	described := fields{"schema": g.schema, "example": anything.newInV3(), "examples": mapOf(example).newInV3()}
	content := mapOf(object("media type", described.and(fields{"encoding": mapOf(encoding).newInV3()})).then(finishMediaType))
	header.fields = described.and(fields{
		"description": str, "required": boolean, "deprecated": boolean, "allowEmptyValue": boolean,
		"style": str, "explode": boolean, "allowReserved": boolean, "content": content,
	})
	g.parameter = object("parameter", header.fields.and(fields{"name": str, "in": str}), "name", "in").
		then(finishParameterV3).reportedAs(diag.InvalidParameter).in(at + "parameters/")

	body := object("request body", fields{"description": str, "required": boolean, "content": content}).
		then(finishRequestBody).reportedAs(diag.InvalidParameter).in(at + "requestBodies/").repeated()
	response := responseShape(at+"responses/", fields{"headers": mapOf(header), "content": content, "links": mapOf(link).newInV3()})
	callback := &shape{noun: "callback", kind: jsontree.Object, each: g.pathItem, extensible: true, section: at + "callbacks/"}
	g.definePaths(response,
		fields{"requestBody": body, "callbacks": mapOf(callback).newInV3(), "servers": servers.newInV3()},
		fields{"summary": str.newInV3(), "description": str.newInV3(), "servers": servers.newInV3()})

	g.securityScheme = securitySchemeV3().in(at + "securitySchemes/")
	components := fields{
		"schemas": g.namedSchemas(), "responses": mapOf(response), "parameters": mapOf(g.parameter), "examples": mapOf(example).newInV3(),
		"requestBodies": mapOf(body), "headers": mapOf(header), "securitySchemes": mapOf(g.securityScheme), "links": mapOf(link).newInV3(),
		"callbacks": mapOf(callback).newInV3(), "pathItems": anything.fromElsewhere(),
	}
	for name := range components {
		g.sections = append(g.sections, at+name+"/")
	}
	slices.Sort(g.sections)
	g.defineRoot(fields{
		"openapi": anything, "servers": servers.then(noteSpareServers), "components": object("components", components),
		"webhooks": anything.fromElsewhere(), "jsonSchemaDialect": anything.fromElsewhere(),
	})
	return g
}

// styles lists how a value may be written in each location.
var styles = map[string][]string{
	"path":   {"simple", "label", "matrix"},
	"query":  {"form", "spaceDelimited", "pipeDelimited", "deepObject"},
	"header": {"simple"},
	"cookie": {"form"},
}

func finishParameterV3(w *walker, n *jsontree.Node) bool {
	if w.converting && n.Get("in").Text() == "cookie" {
		w.lose("Swagger 2.0 has no cookie parameters")
		return false
	}
	return w.checkLocation(n, "path", "query", "header", "cookie") && finishValueV3(w, n)
}

// finishValueV3 mends a parameter or a header, which has either a schema or one media type.
func finishValueV3(w *walker, n *jsontree.Node) bool {
	in := "header"
	if location := n.Get("in"); location != nil {
		in = location.Text()
	}
	if style := n.Get("style"); style != nil && !slices.Contains(styles[in], style.Text()) {
		w.skipped("a %s value cannot have the style %q", in, style.Text())
		style.Drop()
	}
	if content := w.parser.Unfold(n.Get("content")); content != nil && (content.Len() != 1 || n.Get("schema") != nil) {
		w.skipped(`"content" must have one media type, and no "schema" beside it`)
		w.demote(n, content)
	}
	if n.Get("content") == nil && n.Get("schema") == nil {
		w.repaired("it has no schema, so it accepts anything")
		n.Set("schema", emptyObject())
	}
	return dropImpossibleExplode(w, n) && finishExamples(w, n)
}

func dropImpossibleExplode(_ *walker, n *jsontree.Node) bool {
	if n.Get("style").Text() == "deepObject" {
		n.Set("explode", jsontree.NewBool(true)) // the only form that is defined
	}
	return true
}

func finishRequestBody(w *walker, n *jsontree.Node) bool {
	if n.Get("content") == nil {
		w.repaired("the request body has no content, so it accepts anything")
		n.Set("content", jsontree.NewObject(emptyObject().Named("*/*")))
	}
	return true
}

func finishMediaType(w *walker, n *jsontree.Node) bool {
	if w.converting {
		n.Ensure("schema", emptyObject()) // the converter counts on one
	}
	return finishExamples(w, n)
}

func checkMediaTypes(w *walker, n *jsontree.Node) bool {
	for mediaType := range strings.SplitSeq(n.Text(), ",") {
		if parsed, _, err := mime.ParseMediaType(mediaType); err != nil || !strings.Contains(parsed, "/") {
			return w.skipped("%q is not a media type", mediaType)
		}
	}
	return true
}

func noteSpareServers(w *walker, n *jsontree.Node) bool {
	if w.converting && n.Len() > 1 {
		w.lose("Swagger 2.0 has one host; only the first server's is kept")
	}
	return true
}

func checkServer(w *walker, n *jsontree.Node) bool {
	url := n.Get("url").Text()
	for variable := range w.parser.Unfold(n.Get("variables")).All {
		placeholder := "{" + string(variable.Name) + "}"
		if !strings.Contains(n.Get("url").Text(), placeholder) {
			w.skipped("the server's URL does not use the variable %q", variable.Name)
			variable.Drop()
		}
		url = strings.ReplaceAll(url, placeholder, "")
	}
	return !strings.ContainsAny(url, "{}") || w.skipped("the server's URL has a variable that is not declared")
}

func securitySchemeV3() *shape {
	flows := fields{}
	for _, name := range []string{"implicit", "password", "clientCredentials", "authorizationCode"} {
		flow := object("flow", fields{"refreshUrl": str.then(checkURL), "scopes": mapOf(str)}, flowURLs[name]...)
		for _, url := range flowURLs[name] {
			flow.fields[url] = str.then(checkURL)
		}
		flows[name] = flow.then(func(_ *walker, n *jsontree.Node) bool { return n.Ensure("scopes", emptyObject()) != nil })
	}
	return object("security scheme", fields{
		"type": oneOf("apiKey", "http", "oauth2", "openIdConnect", "mutualTLS"), "description": str,
		"name": str, "in": oneOf("query", "header", "cookie"), "scheme": str.then(checkToken), "bearerFormat": str,
		"flows": object("flows", flows), "openIdConnectUrl": str.then(checkURL),
	}, "type").then(finishSecuritySchemeV3)
}

func finishSecuritySchemeV3(w *walker, n *jsontree.Node) bool {
	if n.Get("type").Text() == "mutualTLS" && w.forExport {
		w.lose("OpenAPI 3.0 has no mutualTLS security scheme")
		return false
	}
	if w.converting && (n.Get("type").Text() == "openIdConnect" || n.Get("in").Text() == "cookie") {
		w.lose("Swagger 2.0 has no security scheme of this kind")
		return false
	}
	needs := map[string][]string{
		"apiKey": {"name", "in"}, "http": {"scheme"}, "oauth2": {"flows"}, "openIdConnect": {"openIdConnectUrl"},
	}[n.Get("type").Text()]
	allowed := append([]string{"type", "description"}, needs...)
	if strings.EqualFold(n.Get("scheme").Text(), "bearer") {
		allowed = append(allowed, "bearerFormat")
	}
	w.keepOnly(n, "this kind of security scheme", allowed...)
	return w.requireFields(n, "security scheme", needs...)
}
