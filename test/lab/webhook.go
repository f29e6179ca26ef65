package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Webhooks are the conversion webhooks that [Cluster.InstallWebhook] knows. The first two are healthy.
var Webhooks = []string{
	"working", "url", "noca", "blankca", "badca", "wrongca", "expiredca", "expiringca", "expiredcert", "wrongsan",
	"noservice", "noendpoints", "wrongport", "garbage", "silent",
}

func convert(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			UID               string           `json:"uid"`
			DesiredAPIVersion string           `json:"desiredAPIVersion"`
			Objects           []map[string]any `json:"objects"`
		} `json:"request"`
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, object := range review.Request.Objects {
		object["apiVersion"] = review.Request.DesiredAPIVersion
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(
		w,
		`{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{"uid":%q,"result":{"status":"Success"},"convertedObjects":%s}}`,
		review.Request.UID,
		must(json.Marshal(review.Request.Objects)),
	)
}

// InstallWebhook installs the CRD gadgets.GROUP, stored at v1 and also served at v2, whose webhook has a fault.
func (c *Cluster) InstallWebhook(ctx context.Context, fault, group string, withObject bool) error {
	config, err := c.serveBackend(ctx, fault, "webhook-"+strings.ReplaceAll(group, ".", "-"), convert)
	const schema = `{openAPIV3Schema: {type: object, required: [size], properties: {size: {type: integer, minimum: 3}}}}`
	err = errors.Join(err, c.Create(ctx, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
    - {name: v1, served: true, storage: true, schema: %[2]s}
    - {name: v2, served: true, storage: false, schema: %[2]s}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: %[3]s}}`, group, schema, config))
	if err != nil {
		return err
	}
	return await(ctx, "the CRD of "+group, func(ctx context.Context) bool {
		crd, _ := c.Get(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets."+group)
		if !bytes.Contains(crd, []byte("InitialNamesAccepted")) {
			return bytes.Contains(crd, []byte("InvalidCABundle"))
		}
		// With a bundle that it cannot parse, a server may refuse even the storage version.
		return !withObject || fault == "badca" || fault == "blankca" ||
			c.Create(ctx, `{apiVersion: %s/v1, kind: Gadget, metadata: {name: one, namespace: default}, size: 3}`,
				group) == nil
	})
}

// ServeAdmission starts an admission webhook with one of the faults in [Webhooks], and returns its clientConfig as JSON.
// It admits everything, unless its fault is "denying".
func (c *Cluster) ServeAdmission(ctx context.Context, fault, service string) (string, error) {
	return c.serveBackend(ctx, fault, service, func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			Request struct {
				UID string `json:"uid"`
			} `json:"request"`
		}
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w,
			`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":%t}}`,
			review.Request.UID, fault != "denying")
	})
}

// serveBackend starts a webhook on loopback, makes the Service that leads to it, and returns its clientConfig as JSON.
func (c *Cluster) serveBackend(
	ctx context.Context,
	fault, service string,
	working http.HandlerFunc,
) (_ string, err error) {
	port, bundle := c.serveWebhook(fault, service+".default.svc", working)
	config := map[string]any{
		"caBundle": bundle,
		"service":  map[string]any{"namespace": "default", "name": service, "port": port},
	}
	switch fault {
	case "url":
		config = map[string]any{"caBundle": bundle, "url": fmt.Sprintf("https://127.0.0.1:%d", port)}
	case "closedport":
		config = map[string]any{"url": fmt.Sprintf("https://127.0.0.1:%d/validate", FreePort())}
	case "noservice":
	case "noendpoints":
		err = c.createEmptyService(ctx, service, port)
	case "wrongport":
		err = c.createEmptyService(ctx, service, 443)
	default:
		err = c.createLocalService(ctx, service)
	}
	return string(must(json.Marshal(config))), err
}

func (c *Cluster) serveWebhook(fault, name string, working http.HandlerFunc) (port int, bundle []byte) {
	nextYear, past := time.Now().AddDate(1, 0, 0), longAgo.AddDate(1, 0, 0)
	ca, expiry, handler := c.ca, nextYear, working
	switch fault {
	case "expiredca":
		ca = NewAuthority(past)
	case "expiringca":
		ca = NewAuthority(time.Now().AddDate(0, 0, 3))
	case "expiredcert":
		expiry = past
	case "wrongsan":
		name = "other.example.com"
	case "garbage":
		handler = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>hello</html>") }
	case "silent":
		handler = hang
	case "switched":
		handler = func(w http.ResponseWriter, r *http.Request) {
			if c.WebhookOutage.Load() {
				http.Error(w, "out of order", http.StatusServiceUnavailable)
				return
			}
			working(w, r)
		}
	}
	bundle, spoiled := map[string][]byte{"noca": nil, "blankca": []byte("\n"), "badca": []byte("junk"), "wrongca": NewAuthority(nextYear).Bundle}[fault]
	if !spoiled {
		bundle = ca.Bundle
	}
	return c.serve(ca.issue(expiry, name), handler), bundle
}
