package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// addOn is how an aggregated API differs from a healthy one that serves Widgets at NAME.example.com/v1alpha1.
// The fields are fragments of JSON, in which @ROOT stands for its path.
type addOn struct {
	paths, properties, definitions, listParameters, resources string

	anonymous bool   // no operationIds, and no Kubernetes extensions on operations
	v2, v3    string // in place of the documents
	hangsOnV3 bool
	// unavailable is what keeps it from ever serving.
	unavailable string
}

const okResponse = `"responses":{"200":{"description":"OK"}}`

func pathParameters(names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%q,"in":"path","required":true,"type":"string"}`, name)
	}
	return `"parameters":[` + strings.Join(names, ",") + `]`
}

func metricPath(path string, variables ...string) string {
	return fmt.Sprintf(`,"@ROOT%s":{%s,"get":{"operationId":"readMetric",%s}}`, path, pathParameters(variables...),
		okResponse)
}

var addOns = map[string]addOn{
	"healthy": {},
	"noid": {
		anonymous: true,
		paths:     `,"@ROOT/watch/namespaces/{namespace}/pods/{name}/tap":{"post":{` + okResponse + `}}`,
	},
	"templates": {
		paths: metricPath("/{resource}/{name}/{subresource}", "resource", "name", "subresource") +
			metricPath("/namespaces/{namespace}/{resource}", "namespace", "resource") +
			metricPath("/namespaces/{namespace}/metrics/{name}", "namespace", "name"),
		resources: `{"name":"pods/requests/total","namespaced":true,"kind":"MetricValueList","verbs":["get"]},` + widgets,
	},
	"dangling": {properties: `,"spec":{"$ref":"#/definitions/com.example.Missing"}`},
	"slashref": {
		properties:  `,"spec":{"$ref":"#/definitions/example.com~1api~1v1.Spec"}`,
		definitions: `,"example.com/api/v1.Spec":{"type":"object"}`,
	},
	"badschema": {
		properties: `,"tags":{"type":"array"},"count":{"type":"int"},"code":{"type":"string","pattern":"^(?!x)"}`,
	},
	"badparam": {
		listParameters: `"parameters":[{"name":"q","in":"cookie","type":"string"},{"name":"body","in":"body"}],`,
	},
	"badpath": {paths: `,"@ROOT/gadgets/{name":{"get":{"operationId":"readGadget",` + okResponse + `}}`},
	"nospec":  {v2: "<html>hello</html>"},
	"badv3":   {v3: `{"openapi":"3.0.0","paths":{"@ROOT/":{"get":{"resp`},
	"hang":    {v3: "{}", hangsOnV3: true},
	"empty":   {resources: " "},
	"down":    {unavailable: "nothing listens"},

	"lostservice": {unavailable: "no service"},
	"lostport":    {unavailable: "wrong port"},
	"lostpods":    {unavailable: "no endpoints"},
	"untrusted":   {unavailable: "wrong CA"},
	"junkbundle":  {unavailable: "junk bundle"},
}

// AddOns are those whose faults are in what they publish, or that are simply down.
var AddOns = []string{
	"healthy",
	"noid",
	"templates",
	"dangling",
	"slashref",
	"badschema",
	"badparam",
	"badpath",
	"nospec",
	"badv3",
	"hang",
	"empty",
	"down",
}

// MiswiredAddOns are those whose APIService does not lead to them.
var MiswiredAddOns = []string{"lostservice", "lostport", "lostpods", "untrusted", "junkbundle"}

const widgets = `{"name":"widgets","singularName":"widget","namespaced":true,"kind":"Widget","verbs":["get","list"]}`

func (a addOn) routes(name string) map[string]string {
	const kind = `{"group":"@GROUP","version":"v1alpha1","kind":"Widget"}`
	get := func(action, parameters string) string {
		identity := `"operationId":"` + action + name + `","x-kubernetes-action":"` + action + `","x-kubernetes-group-version-kind":` + kind + `,`
		if a.anonymous {
			identity = ""
		}
		return `"get":{` + identity + parameters + `"responses":{"200":{"description":"OK","schema":{"$ref":"#/definitions/@MODEL"}}}}`
	}
	const widget = `{"apiVersion":"@GROUP/v1alpha1","kind":"Widget","metadata":{"name":"one","namespace":"default"},"size":1}`
	routes := map[string]string{
		"@ROOT": `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"@GROUP/v1alpha1","resources":[` +
			cmp.Or(a.resources, widgets) + `]}`,
		"@ROOT/namespaces/default/widgets":     `{"apiVersion":"@GROUP/v1alpha1","kind":"WidgetList","metadata":{},"items":[` + widget + `]}`,
		"@ROOT/namespaces/default/widgets/one": widget,
		"/openapi/v2": cmp.Or(a.v2, `{"swagger":"2.0","info":{"title":"add-on","version":"v1alpha1"},"paths":{
			"@ROOT/namespaces/{namespace}/widgets":{`+pathParameters("namespace")+`,`+get("list", a.listParameters)+`},
			"@ROOT/namespaces/{namespace}/widgets/{name}":{`+pathParameters("namespace", "name")+`,`+get("get", "")+`}`+a.paths+`},
			"definitions":{"@MODEL":{"type":"object","x-kubernetes-group-version-kind":[`+kind+`],"properties":{
				"apiVersion":{"type":"string"},"kind":{"type":"string"},"metadata":{"type":"object"},"size":{"type":"integer"}`+a.properties+`}}`+a.definitions+`}}`),
	}
	if a.v3 != "" {
		routes["/openapi/v3"] = `{"paths":{"apis/@GROUP/v1alpha1":{"serverRelativeURL":"/openapi/v3@ROOT?hash=A1"}}}`
		routes["/openapi/v3@ROOT"] = a.v3
	}
	fill := strings.NewReplacer(
		"@ROOT", "/apis/"+name+".example.com/v1alpha1",
		"@GROUP", name+".example.com",
		"@MODEL", "com.example."+name+".v1alpha1.Widget",
	)
	filled := map[string]string{}
	for path, body := range routes {
		filled[fill.Replace(path)] = fill.Replace(body)
	}
	return filled
}

func (a addOn) handler(name string, outage *atomic.Bool) http.HandlerFunc {
	routes := a.routes(name)
	return func(w http.ResponseWriter, r *http.Request) {
		switch body, found := routes[strings.TrimSuffix(r.URL.Path, "/")]; {
		case outage.Load():
			http.Error(w, "out of order", http.StatusServiceUnavailable)
		case a.hangsOnV3 && strings.HasPrefix(r.URL.Path, "/openapi/v3/"):
			hang(w, r)
		case found:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, body)
		default:
			http.NotFound(w, r)
		}
	}
}

// Install registers add-ons by name, and waits until the server has taken them
// in. While the returned switch is on, they all answer 503.
func (c *Cluster) Install(ctx context.Context, names ...string) (outage *atomic.Bool, _ error) {
	outage = &atomic.Bool{}
	services := map[string]string{}
	for _, name := range names {
		var err error
		if services[name], err = c.wire(ctx, name, addOns[name], outage); err == nil {
			err = c.Create(ctx, "%s", services[name])
		}
		if err != nil {
			return nil, fmt.Errorf("add-on %s: %w", name, err)
		}
	}
	registered := time.Now()
	return outage, await(ctx, "the add-ons", func(ctx context.Context) bool {
		time.Sleep(time.Second) // each look costs the server a whole document
		waiting := c.notTakenIn(ctx, names)
		// A server that asked for a spec before the add-on was available waits minutes to ask again.
		if time.Since(registered) > time.Duration(2+2*len(waiting))*time.Second {
			for _, name := range waiting {
				_ = c.objects.Resource(apiServices).Delete(ctx, "v1alpha1."+name+".example.com", metav1.DeleteOptions{})
				time.Sleep(200 * time.Millisecond) // so that the server sees a removal, not an update
				_ = c.Create(ctx, "%s", services[name])
			}
			registered = time.Now()
		}
		return len(waiting) == 0
	})
}

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

func (c *Cluster) notTakenIn(ctx context.Context, names []string) []string {
	v2, _ := c.Get(ctx, "/openapi/v2")
	v3, noV3 := c.Get(ctx, "/openapi/v3")
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		a, root := addOns[name], []byte("apis/"+name+".example.com/v1alpha1")
		service, _ := c.Get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1."+name+".example.com")
		if a.unavailable != "" {
			return a.unavailable == "junk bundle" || bytes.Contains(service, []byte(`"Available"`))
		}
		refused := a.v2 != "" ||
			a.listParameters != "" && c.Version == "1.17" // which merges only what it can make protobuf of
		return bytes.Contains(service, []byte(`"Passed"`)) &&
			(refused || bytes.Contains(v2, root) && (noV3 != nil || bytes.Contains(v3, root)))
	})
}

// wire starts an add-on, makes its Service, and returns its APIService.
func (c *Cluster) wire(ctx context.Context, name string, a addOn, outage *atomic.Bool) (_ string, err error) {
	nextYear := time.Now().AddDate(1, 0, 0)
	port, bundle := c.serve(c.ca.issue(nextYear, name+".default.svc"), a.handler(name, outage)), c.ca.Bundle
	switch a.unavailable {
	case "no service":
	case "wrong port":
		err = c.createEmptyService(ctx, name, 443)
	case "no endpoints":
		err = c.createEmptyService(ctx, name, port)
	default:
		err = c.createLocalService(ctx, name)
	}
	switch a.unavailable {
	case "nothing listens":
		port = FreePort()
	case "wrong CA":
		bundle = NewAuthority(nextYear).Bundle
	case "junk bundle":
		bundle = []byte("junk")
	}
	return fmt.Sprintf(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.%[1]s.example.com}
spec:
  group: %[1]s.example.com
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  caBundle: %s
  service: {namespace: default, name: %[1]s, port: %[3]d}`, name, base64.StdEncoding.EncodeToString(bundle), port), err
}
