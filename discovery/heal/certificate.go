package heal

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// newCertificate makes a certificate for loopback, and its authority as PEM. The keys never leave memory.
// They are two certificates because some TLS libraries refuse an authority as a server.
func newCertificate() (_ tls.Certificate, authorityPEM []byte, _ error) {
	authorityKey, authorityErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := cmp.Or(authorityErr, err); err != nil {
		return tls.Certificate{}, nil, err
	}
	from, until := time.Now().AddDate(0, 0, -1), time.Now().AddDate(10, 0, 0) // an operator runs for long
	authority := &x509.Certificate{
		Subject: pkix.Name{
			CommonName: "kubefluent heal authority",
		},
		NotBefore:             from,
		NotAfter:              until,
		SubjectKeyId:          []byte(rand.Text()[:20]),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubefluent heal"}, NotBefore: from, NotAfter: until,
		IPAddresses: []net.IP{net.ParseIP(loopback)}, DNSNames: []string{"localhost"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	authorityDER, authorityErr := x509.CreateCertificate(
		rand.Reader,
		authority,
		authority,
		authorityKey.Public(),
		authorityKey,
	)
	serverDER, err := x509.CreateCertificate(rand.Reader, server, authority, key.Public(), authorityKey)
	if err := cmp.Or(authorityErr, err); err != nil {
		return tls.Certificate{}, nil, err
	}
	authorityPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authorityDER})
	return tls.Certificate{Certificate: [][]byte{serverDER}, PrivateKey: key}, authorityPEM, nil
}
