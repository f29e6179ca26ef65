package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// Authority is a CA.
type Authority struct {
	Bundle []byte

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// NewAuthority returns a CA that expires at some time.
func NewAuthority(expiry time.Time) *Authority {
	a := &Authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lab " + rand.Text()}, NotBefore: longAgo, NotAfter: expiry,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, &a.key.PublicKey, a.key))
	a.certificate, a.Bundle = must(x509.ParseCertificate(der)), pem.EncodeToMemory(
		&pem.Block{Type: "CERTIFICATE", Bytes: der},
	)
	return a
}

func (a *Authority) issuePEM(expiry time.Time, name string) (certificate, key []byte) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{
			CommonName: name,
		},
		NotBefore:   longAgo,
		NotAfter:    expiry,
		DNSNames:    []string{name},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, a.certificate, &private.PublicKey, a.key))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(private))})
}

func (a *Authority) issue(expiry time.Time, name string) tls.Certificate {
	return must(tls.X509KeyPair(a.issuePEM(expiry, name)))
}

// serve runs a TLS server on loopback until the cluster stops, and returns its port.
func (c *Cluster) serve(certificate tls.Certificate, handler http.Handler) int {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // refused handshakes are the point
	server.StartTLS()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.closers = append(c.closers, server.Close, server.CloseClientConnections)
	return portOf(server.Listener)
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}
