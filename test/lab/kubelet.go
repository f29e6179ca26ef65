package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// AddNode registers a node with a stand-in kubelet, for the pods that name it.
//
// A log is the query that asked for it; if followed, it stays open. The command
// "cat" copies its input, and any other prints its words on stderr and exits 3.
// Every port echoes.
func (c *Cluster) AddNode(ctx context.Context, name string) error {
	mux := http.NewServeMux()
	mux.HandleFunc("/containerLogs/", serveLog)
	mux.HandleFunc("/exec/", serveExec)
	mux.HandleFunc("/portForward/", servePortForward)
	port := c.serve(c.ca.issue(time.Now().AddDate(1, 0, 0), "localhost"), mux)
	return c.Create(ctx, `
apiVersion: v1
kind: Node
metadata: {name: %s}
status:
  addresses: [{type: InternalIP, address: 127.0.0.1}]
  daemonEndpoints: {kubeletEndpoint: {Port: %d}}`, name, port)
}

func serveLog(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(w, r.URL.Query().Encode())
	if r.URL.Query().Has("follow") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

// upgrade speaks SPDY, and delivers each stream once it has been accepted.
func upgrade(
	w http.ResponseWriter,
	r *http.Request,
	protocol string,
) (httpstream.Connection, <-chan httpstream.Stream) {
	if _, err := httpstream.Handshake(r, w, []string{protocol}); err != nil {
		return nil, nil
	}
	streams := make(chan httpstream.Stream, 16)
	return spdy.NewResponseUpgrader().
			UpgradeResponse(w, r, func(stream httpstream.Stream, accepted <-chan struct{}) error {
				go func() { <-accepted; streams <- stream }()
				return nil
			}),
		streams
}

func serveExec(w http.ResponseWriter, r *http.Request) {
	conn, incoming := upgrade(w, r, "v4.channel.k8s.io")
	if conn == nil {
		return
	}
	defer conn.Close()
	query, streams := r.URL.Query(), map[string]httpstream.Stream{}
	for len(streams) < 1+len(query["input"])+len(query["output"])+len(query["error"]) {
		select {
		case stream := <-incoming:
			streams[stream.Headers().Get("streamType")] = stream
		case <-conn.CloseChan():
			return
		}
	}
	status := `{"status":"Success"}`
	if query.Get("command") == "cat" {
		_, _ = io.Copy(streams["stdout"], streams["stdin"])
	} else {
		fmt.Fprint(streams["stderr"], strings.Join(query["command"], "|"))
		status = `{"status":"Failure","reason":"NonZeroExitCode","details":{"causes":[{"reason":"ExitCode","message":"3"}]}}`
	}
	fmt.Fprint(streams["error"], status)
	for _, stream := range streams {
		_ = stream.Close()
	}
	<-conn.CloseChan()
}

func servePortForward(w http.ResponseWriter, r *http.Request) {
	conn, incoming := upgrade(w, r, "portforward.k8s.io")
	if conn == nil {
		return
	}
	defer conn.Close()
	for {
		select {
		case stream := <-incoming:
			go func() {
				defer stream.Close()
				if stream.Headers().Get("streamType") == "data" {
					_, _ = io.Copy(stream, stream)
				}
			}()
		case <-conn.CloseChan():
			return
		}
	}
}

// RunPods stands in for the scheduler and the kubelets, until the context ends. In a namespace,
// or with "" in all, it reports each pod of a Job as succeeded, and each other pod as ready.
func (c *Cluster) RunPods(ctx context.Context, namespace string) {
	const (
		ready     = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
		succeeded = `{"status":{"phase":"Succeeded"}}`
	)
	pods := c.objects.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"})
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		pending, err := pods.Namespace(namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending"})
		if err != nil {
			return
		}
		for _, pod := range pending.Items {
			status := ready
			if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "Job" {
				status = succeeded
			}
			in := pods.Namespace(pod.GetNamespace())
			// After a failure the next round tries again.
			_, _ = in.Patch(ctx, pod.GetName(), types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
		}
	}, 100*time.Millisecond)
}
