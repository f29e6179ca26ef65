package heal

import (
	"context"
	"net/http"
	"regexp"
	"strings"
)

const (
	v2Path = "/openapi/v2"
	v3Path = "/openapi/v3"
)

// document is a request for one OpenAPI document, in one encoding.
type document struct {
	// client is the request on whose behalf it is fetched, and has the credentials.
	client *http.Request
	// prefix is a gateway's part of the URL's path.
	prefix, path, query string
	protobuf            bool
	// derived is set if the client asked for something else, which this document helps to make.
	derived bool
}

var (
	documentPath = regexp.MustCompile(`^(.*?)(/openapi/(?:v2|v3/.+))$`)
	// What comes before may be a gateway's prefix, but not an API path such as a pod's proxy.
	apiPath = regexp.MustCompile(`/api/v1/(namespaces|nodes)(/|$)|/apis(/|$)`)
)

func documentOf(request *http.Request) (document, bool) {
	if !strings.Contains(request.URL.Path, "/openapi/") {
		return document{}, false
	}
	match := documentPath.FindStringSubmatch(request.URL.Path)
	if match == nil || apiPath.MatchString(match[1]) {
		return document{}, false
	}
	preferred, _, _ := strings.Cut(request.Header.Get("Accept"), ",")
	return document{
		client:   request,
		prefix:   match[1],
		path:     match[2],
		query:    request.URL.RawQuery,
		protobuf: strings.Contains(preferred, "protobuf"),
	}, true
}

func (d document) context() context.Context {
	return d.client.Context()
}

func (d document) isV2() bool {
	return d.path == v2Path
}

// asJSON returns the same document in the encoding that can be repaired.
func (d document) asJSON() document {
	d.protobuf, d.derived = false, d.derived || d.protobuf
	return d
}

// sibling returns another JSON document of the same server.
func (d document) sibling(path string) document {
	return document{client: d.client, prefix: d.prefix, path: path, derived: true}
}

func (d document) key(of product) cacheKey {
	return cacheKey{host: d.client.URL.Host, path: d.prefix + d.path, product: of}
}
