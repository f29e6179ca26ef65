package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// ServeWithoutSAN starts a webhook whose certificate has only a Common Name, and returns its clientConfig as JSON.
func (c *Cluster) ServeWithoutSAN() string {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "localhost"},
		NotBefore: longAgo,
		NotAfter:  time.Now().AddDate(1, 0, 0),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, c.ca.certificate, &key.PublicKey, c.ca.key))
	port := c.serve(tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, http.NotFoundHandler())
	return string(
		must(json.Marshal(map[string]any{"caBundle": c.ca.Bundle, "url": fmt.Sprintf("https://localhost:%d", port)})),
	)
}
