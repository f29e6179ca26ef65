package optional_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/fluent/internal/track"
)

// server is an API server in memory, so that a test can run on synctest's clock. It stores objects, and lists and
// watches them. Its failures have the codes and the words of a real server; test/e2e holds the two against each other.
type server struct {
	mutex   sync.Mutex
	changed track.Signal

	// streams is whether it can stream a list.
	streams      bool
	down, paused bool
	kinds        map[string]*servedKind
	revision     int
	watches      map[*openWatch]bool
	requests     []string
}

// servedKind is one kind, and what is wrong with it.
type servedKind struct {
	gvk                   schema.GroupVersionKind
	installed, served     bool
	namespaced, watchable bool
	unavailable           bool
	webhook               webhookFault
	// denied has "namespace/verb" for each right that is missing.
	denied map[string]bool

	objects map[string]*storedObject
	// history has the events after the revision compactedAt.
	history     []storedEvent
	compactedAt int
}

// webhookFault is how a conversion webhook fails. The kind's version v0 needs no conversion.
type webhookFault int

const (
	webhookWorks webhookFault = iota
	webhookBroken
	webhookHangs
	// webhookBrokenSilently leaves watches open and silent, as Kubernetes 1.25 to 1.29 do.
	webhookBrokenSilently
)

type storedObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// Size is a number, unless the object is not to fit its Go type.
	Size json.RawMessage `json:"size,omitempty"`

	storedAt time.Time
}

type storedEvent struct {
	Type     string        `json:"type"`
	Object   *storedObject `json:"object"`
	revision int
}

type openWatch struct {
	kind      *servedKind
	namespace string
	cut       context.CancelFunc
}

func newServer(kinds ...schema.GroupVersionKind) *server {
	s := &server{streams: true, kinds: map[string]*servedKind{}, watches: map[*openWatch]bool{}, revision: 1}
	for _, gvk := range kinds {
		s.kinds[gvk.Kind] = &servedKind{
			gvk: gvk, installed: true, served: true, namespaced: true, watchable: true,
			denied: map[string]bool{}, objects: map[string]*storedObject{},
		}
	}
	return s
}

func (s *server) config() *rest.Config {
	return &rest.Config{Host: "http://in-memory.invalid", Transport: s, QPS: -1}
}

func (k *servedKind) plural() string { return strings.ToLower(k.gvk.Kind) + "s" }
func (k *servedKind) isServed() bool { return k.installed && k.served }

// isDenied reports whether a right is missing in a namespace. A request for all namespaces needs it in each.
func (k *servedKind) isDenied(namespace, verb string) bool {
	for right := range k.denied {
		if right == namespace+"/"+verb || namespace == "" && strings.HasSuffix(right, "/"+verb) {
			return true
		}
	}
	return false
}

// change makes a change, and wakes the requests that wait for one.
func (s *server) change(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
	s.changed.Fire()
}

// alter changes a kind, and cuts its watches.
func (s *server) alter(kind string, change func(*servedKind)) {
	s.change(func() {
		change(s.kinds[kind])
		s.cutWatches(kind)
	})
}

// cutWatches ends those of a kind, or all for "". The caller holds the mutex.
func (s *server) cutWatches(kind string) {
	for w := range s.watches {
		if kind == "" || w.kind.gvk.Kind == kind {
			w.cut()
		}
	}
}

// setDown stops the server, or starts it again with no memory of past events.
func (s *server) setDown(down bool) {
	s.change(func() {
		s.down = down
		s.cutWatches("")
		for _, k := range s.kinds {
			k.history, k.compactedAt = nil, s.revision
		}
	})
}

func (s *server) install(kind string, namespaced bool) {
	s.change(func() { s.kinds[kind].installed, s.kinds[kind].namespaced = true, namespaced })
}

func (s *server) uninstall(kind string) {
	s.alter(kind, func(k *servedKind) {
		for key := range k.objects {
			s.record(k, key, nil)
		}
		k.installed = false
	})
}

// deny takes rights away, or with no verbs gives all back. As on a real server, open watches go on.
func (s *server) deny(kind, namespace string, verbs ...string) {
	s.change(func() {
		denied := s.kinds[kind].denied
		maps.DeleteFunc(denied, func(right string, _ bool) bool { return strings.HasPrefix(right, namespace+"/") })
		for _, verb := range verbs {
			denied[namespace+"/"+verb] = true
		}
	})
}

func storeKey(namespace, name string) string {
	return strings.TrimPrefix(namespace+"/"+name, "/")
}

// put creates or updates an object. Its size is JSON.
func (s *server) put(kind, namespace, name, size string, labels ...string) {
	s.change(func() {
		k := s.kinds[kind]
		if !k.namespaced {
			namespace = ""
		}
		object := &storedObject{Size: json.RawMessage(size), storedAt: time.Now()}
		object.SetGroupVersionKind(k.gvk)
		object.Namespace, object.Name, object.UID = namespace, name, "uid"
		for _, label := range labels {
			metav1.SetMetaDataLabel(&object.ObjectMeta, label, "true")
		}
		if k.installed {
			s.record(k, storeKey(namespace, name), object)
		}
	})
}

func (s *server) remove(kind, namespace, name string) {
	s.change(func() {
		if k := s.kinds[kind]; k.objects[storeKey(namespace, name)] != nil {
			s.record(k, storeKey(namespace, name), nil)
		}
	})
}

// record stores an object, or deletes it for nil. The caller holds the mutex.
func (s *server) record(k *servedKind, key string, object *storedObject) {
	s.revision++
	event := storedEvent{Type: "MODIFIED", Object: object, revision: s.revision}
	switch last := k.objects[key]; {
	case object == nil:
		event.Type, event.Object = "DELETED", new(*last)
		delete(k.objects, key)
	case last == nil:
		event.Type, k.objects[key] = "ADDED", object
	default:
		k.objects[key] = object
	}
	event.Object.ResourceVersion = strconv.Itoa(s.revision)
	k.history = append(k.history, event)
}

// openWatches returns "Kind namespace" for each.
func (s *server) openWatches() (open []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for w := range s.watches {
		open = append(open, strings.TrimSpace(w.kind.gvk.Kind+" "+w.namespace))
	}
	slices.Sort(open)
	return open
}

// takeRequests returns those since the last call, each as "path?query".
func (s *server) takeRequests() (requests []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

// awaitLocked releases the mutex until a condition holds or the context ends.
func (s *server) awaitLocked(ctx context.Context, holds func() bool) error {
	for !holds() && ctx.Err() == nil {
		next := s.changed.Next()
		s.mutex.Unlock()
		track.Await(ctx, next)
		s.mutex.Lock()
	}
	return ctx.Err()
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.requests = append(s.requests, r.URL.RequestURI())
	if err := s.awaitLocked(r.Context(), func() bool { return !s.paused }); err != nil {
		return nil, err
	}
	if s.down {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	response, err := s.serve(r)
	if response != nil {
		response.Request = r
	}
	return response, err
}

func respond[T any](code int, body T) *http.Response {
	text, err := json.Marshal(body)
	if err != nil {
		panic(err)
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(bytes.NewReader(text))}
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

func refuse(err *apierrors.StatusError) *http.Response {
	return respond(int(err.Status().Code), statusOf(err))
}

func noSuchPath() *http.Response {
	body := io.NopCloser(strings.NewReader("404 page not found\n"))
	return &http.Response{
		StatusCode: http.StatusNotFound,
		Header:     http.Header{"Content-Type": {"text/plain"}},
		Body:       body,
	}
}

func (s *server) serve(r *http.Request) (*http.Response, error) {
	switch r.URL.Path {
	case "/version":
		return respond(http.StatusOK, map[string]string{"major": "1", "minor": "34", "gitVersion": "v1.34.0"}), nil
	case "/api", "/apis":
		return s.discovery(r), nil
	}
	segments := strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if segments[0] == "api" {
		segments = slices.Insert(segments, 1, "")
	}
	for _, k := range s.kinds {
		if len(segments) < 3 || k.gvk.Group != segments[1] || !k.isServed() {
			continue
		}
		if k.unavailable {
			return refuse(apierrors.NewServiceUnavailable("service unavailable")), nil
		}
		if len(segments) == 3 {
			resource := metav1.APIResource{
				Name:       k.plural(),
				Kind:       k.gvk.Kind,
				Namespaced: k.namespaced,
				Verbs:      k.verbs(),
			}
			return respond(http.StatusOK, metav1.APIResourceList{
				TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
				GroupVersion: segments[1] + "/" + segments[2],
				APIResources: []metav1.APIResource{resource},
			}), nil
		}
		q, rest := query{kind: k, converts: segments[2] != "v0", Values: r.URL.Query()}, segments[3:]
		if len(rest) > 2 && rest[0] == "namespaces" && k.namespaced {
			q.namespace, rest = rest[1], rest[2:]
		}
		if rest[0] == k.plural() {
			q.name = strings.Join(rest[1:], "/")
			return s.serveObjects(r, q)
		}
	}
	return noSuchPath(), nil
}

func (k *servedKind) verbs() []string {
	if k.watchable {
		return []string{"create", "get", "list", "watch"}
	}
	return []string{"get", "list"}
}

// discovery is in the aggregated form. Each kind has a group of its own, and an add-on's has the version v0 too.
func (s *server) discovery(r *http.Request) *http.Response {
	var groups []string
	for _, name := range slices.Sorted(maps.Keys(s.kinds)) {
		k := s.kinds[name]
		if !k.isServed() || (k.gvk.Group == "") != (r.URL.Path == "/api") {
			continue
		}
		versions := []string{k.discoveryOf(k.gvk.Version)}
		if k.gvk.Group != "" {
			versions = append(versions, k.discoveryOf("v0"))
		}
		groups = append(groups,
			fmt.Sprintf(`{"metadata":{"name":%q},"versions":[%s]}`, k.gvk.Group, strings.Join(versions, ",")))
	}
	items := strings.Join(groups, ",")
	body := `{"kind":"APIGroupDiscoveryList","apiVersion":"apidiscovery.k8s.io/v2","items":[` + items + `]}`
	response := respond(http.StatusOK, json.RawMessage(body))
	response.Header.Set("Content-Type", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
	response.Header.Set("ETag", strconv.Quote(url.QueryEscape(body)))
	if r.Header.Get("If-None-Match") == response.Header.Get("ETag") {
		response.StatusCode, response.Body = http.StatusNotModified, http.NoBody
	}
	return response
}

func (k *servedKind) discoveryOf(version string) string {
	if k.unavailable {
		return fmt.Sprintf(`{"version":%q,"freshness":"Stale"}`, version)
	}
	return fmt.Sprintf(
		`{"version":%q,"freshness":"Current","resources":[{"resource":%q,"scope":%q,"verbs":["%s"],"responseKind":{"kind":%q}}]}`,
		version,
		k.plural(),
		map[bool]string{true: "Namespaced", false: "Cluster"}[k.namespaced],
		strings.Join(k.verbs(), `","`),
		k.gvk.Kind,
	)
}

// query is a request for objects.
type query struct {
	url.Values
	kind            *servedKind
	namespace, name string
	converts        bool
}

func (q query) verb(method string) string {
	switch {
	case method == http.MethodPost:
		return "create"
	case q.name != "":
		return "get"
	case q.Get("watch") == "true":
		return "watch"
	}
	return "list"
}

func (q query) selects(object *storedObject) bool {
	byLabels, _ := labels.Parse(q.Get("labelSelector"))
	named := fields.Set{"metadata.name": object.Name, "metadata.namespace": object.Namespace}
	return (q.namespace == "" || q.namespace == object.Namespace) && byLabels.Matches(labels.Set(object.Labels)) &&
		fields.ParseSelectorOrDie(q.Get("fieldSelector")).Matches(named)
}

func (q query) selected() []*storedObject {
	objects := []*storedObject{}
	for _, key := range slices.Sorted(maps.Keys(q.kind.objects)) {
		if q.selects(q.kind.objects[key]) {
			objects = append(objects, q.kind.objects[key])
		}
	}
	return objects
}

func (s *server) serveObjects(r *http.Request, q query) (*http.Response, error) {
	k, verb := q.kind, q.verb(r.Method)
	resource := schema.GroupResource{Group: k.gvk.Group, Resource: k.plural()}
	if k.isDenied(q.namespace, verb) {
		return refuse(apierrors.NewForbidden(resource, q.name, fmt.Errorf("the user cannot %s it", verb))), nil
	}
	if failure := s.convert(r.Context(), q, verb); failure != nil || r.Context().Err() != nil {
		return failure, r.Context().Err()
	}
	switch object := k.objects[storeKey(q.namespace, q.name)]; {
	case verb == "create" && k.namespaced == (q.namespace == ""):
		return refuse(apierrors.NewMethodNotSupported(resource, verb)), nil
	case verb == "create":
		return &http.Response{StatusCode: http.StatusCreated, Header: r.Header, Body: r.Body}, nil
	case verb == "get" && object == nil:
		return refuse(apierrors.NewNotFound(resource, q.name)), nil
	case verb == "get":
		return respond(http.StatusOK, object), nil
	case verb == "watch" && !k.watchable:
		return refuse(apierrors.NewMethodNotSupported(resource, verb)), nil
	case verb == "watch" && q.Has("sendInitialEvents") && !s.streams:
		return refuse(apierrors.NewBadRequest("sendInitialEvents is forbidden for watch")), nil
	case verb == "watch":
		return s.watch(r, q), nil
	}
	list := struct {
		metav1.TypeMeta `json:",inline"`
		metav1.ListMeta `json:"metadata"`
		Items           []*storedObject `json:"items"`
	}{Items: q.selected()}
	list.SetGroupVersionKind(k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List"))
	list.ResourceVersion = strconv.Itoa(s.revision)
	return respond(http.StatusOK, list), nil
}

// convert returns the response for a conversion webhook that fails, or nil.
func (s *server) convert(ctx context.Context, q query, verb string) *http.Response {
	k := q.kind
	if !q.converts {
		return nil
	}
	failure := fmt.Sprintf("conversion webhook for %s/v0, Kind=%s failed: ", k.gvk.Group, k.gvk.Kind)
	if k.webhook == webhookHangs {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		if s.awaitLocked(ctx, func() bool { return k.webhook != webhookHangs }) != nil {
			return refuse(apierrors.NewInternalError(fmt.Errorf("%scontext deadline exceeded", failure)))
		}
	}
	failure += "x509: certificate signed by unknown authority"
	switch {
	case k.webhook == webhookWorks, k.webhook == webhookBrokenSilently && verb == "watch":
		return nil
	case verb == "watch":
		response := refuse(apierrors.NewTooManyRequests("storage is (re)initializing: "+failure, 30))
		response.Header.Set("Retry-After", "30")
		return response
	}
	return refuse(apierrors.NewInternalError(fmt.Errorf("%s", failure)))
}

// watch responds with a stream that lasts until it is cut, times out, or is closed.
func (s *server) watch(r *http.Request, q query) *http.Response {
	seconds, _ := strconv.Atoi(q.Get("timeoutSeconds"))
	ctx, cut := context.WithTimeout(r.Context(), time.Duration(seconds)*time.Second)
	w := &openWatch{kind: q.kind, namespace: q.namespace, cut: cut}
	s.watches[w] = true
	context.AfterFunc(ctx, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.watches, w)
	})
	body := &eventStream{server: s, query: q, ctx: ctx, cut: cut}
	body.revision, _ = strconv.Atoi(q.Get("resourceVersion"))
	body.isSilent = q.converts && q.kind.webhook == webhookBrokenSilently
	switch {
	case body.isSilent:
	case q.Has("sendInitialEvents"):
		for _, object := range q.selected() {
			body.write(storedEvent{Type: "ADDED", Object: object})
		}
		end := &storedObject{}
		end.SetGroupVersionKind(q.kind.gvk)
		end.ResourceVersion = strconv.Itoa(s.revision)
		end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		body.write(storedEvent{Type: "BOOKMARK", Object: end})
		body.revision = s.revision
	case body.revision < q.kind.compactedAt:
		expired, _ := io.ReadAll(refuse(apierrors.NewResourceExpired("too old resource version")).Body)
		fmt.Fprintf(&body.pending, `{"type":"ERROR","object":%s}`, expired)
		body.isSilent = true
		cut()
	}
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       body,
	}
}

type eventStream struct {
	server   *server
	query    query
	ctx      context.Context
	cut      context.CancelFunc
	isSilent bool
	revision int
	pending  bytes.Buffer
}

func (e *eventStream) write(event storedEvent) {
	if err := json.NewEncoder(&e.pending).Encode(event); err != nil {
		panic(err)
	}
}

func (e *eventStream) Read(p []byte) (int, error) {
	e.server.mutex.Lock()
	defer e.server.mutex.Unlock()
	_ = e.server.awaitLocked(e.ctx, func() bool {
		for _, event := range e.query.kind.history {
			if event.revision > e.revision && !e.isSilent && e.ctx.Err() == nil && e.query.selects(event.Object) {
				e.write(event)
				e.revision = event.revision
			}
		}
		return e.pending.Len() > 0
	})
	return e.pending.Read(p) // io.EOF if the watch has ended
}

func (e *eventStream) Close() error {
	e.cut()
	return nil
}
