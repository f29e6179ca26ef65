// Record makes the demo's snapshot anew, from a real API server with a few faulty add-ons.
// Run it in the test folder.
package main

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/snapshot"
	"github.com/kubefluent/kubefluent/test/lab"
)

const target = "../fluent/fluenttest/sample.zip"

var serving = []string{"healthy", "noid", "dangling", "badpath"}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	cluster, err := lab.Start(ctx, "1.34")
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if _, err := cluster.Install(ctx, append(serving, "down")...); err != nil {
		return err
	}
	dir := cluster.File("snapshot")
	if _, err := discovery.Record(ctx, cluster.Config(lab.Admin), dir); err != nil {
		return err
	}
	responses, err := readStripped(dir)
	if err != nil {
		return err
	}
	// A snapshot holds no objects, but the demo is better with a few.
	paths := []string{"/api/v1/namespaces"}
	for _, name := range serving {
		widgets := fmt.Sprintf("/apis/%s.example.com/v1alpha1/namespaces/default/widgets", name)
		paths = append(paths, widgets, widgets+"/one")
	}
	for _, path := range paths {
		body, err := cluster.Get(ctx, path)
		if err != nil {
			return err
		}
		responses = append(responses, snapshot.Response{
			Entry: snapshot.Entry{Path: path, Status: http.StatusOK, ContentType: "application/json"},
			Body:  body,
		})
	}
	if err := snapshot.Write(dir, responses); err != nil {
		return err
	}
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	return errors.Join(writer.AddFS(os.DirFS(dir)), writer.Close(), os.WriteFile(target, archive.Bytes(), 0o600))
}

func readStripped(dir string) (responses []snapshot.Response, _ error) {
	var index struct {
		Responses []snapshot.Entry `json:"responses"`
	}
	data, err := os.ReadFile(filepath.Join(dir, "index.json"))
	if err = errors.Join(err, json.Unmarshal(data, &index)); err != nil {
		return nil, err
	}
	for _, entry := range index.Responses {
		response := snapshot.Response{Entry: entry}
		if entry.File != "" {
			if response.Body, err = os.ReadFile(filepath.Join(dir, entry.File)); err != nil {
				return nil, err
			}
		}
		if entry.File != "" && strings.HasPrefix(entry.Path, "/openapi/") {
			document := new(jsontree.Parser).Parse(response.Body)
			stripDescriptions(&document, false)
			response.Body = document.Append(nil)
		}
		responses = append(responses, response)
	}
	return responses, nil
}

// stripDescriptions leaves an empty one in each response, where OpenAPI requires it.
func stripDescriptions(n *jsontree.Node, isResponse bool) {
	if description := n.Get("description"); description.Is(jsontree.String) && isResponse {
		description.Replace(jsontree.NewString(""))
	} else if description.Is(jsontree.String) {
		description.Drop()
	}
	for child := range n.All {
		stripDescriptions(child, string(n.Name) == "responses")
	}
}
