package heal

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/internal/transport"
)

const loopback = "127.0.0.1"

// proxy lends the credentials of a configuration to whoever has its token.
type proxy struct {
	url, token string
	authority  []byte // the PEM certificate that clients must trust
	stop       func()
}

func startProxy(ctx context.Context, config *rest.Config, options Options) (*proxy, error) {
	config = transport.CopyConfig(config)
	config.Wrap(Transport(options))
	upstream, err := transport.NewProxy(config)
	if err != nil {
		return nil, err
	}
	upstream.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		transport.WriteStatus(w, http.StatusBadGateway,
			"kubefluent heal got no usable response from the API server: "+err.Error())
	}
	certificate, authority, err := newCertificate()
	if err != nil {
		return nil, fmt.Errorf("making the proxy's certificate: %w", err)
	}
	listener, err := listen(ctx, config.Host)
	if err != nil {
		return nil, fmt.Errorf("listening on loopback: %w", err)
	}

	// A command may still need the cluster after ctx ends, to clean up.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p := &proxy{url: "https://" + listener.Addr().String(), token: rand.Text(), authority: authority}
	server := &http.Server{
		Handler:           p.admit(keepBodies(upstream)),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // stderr is the command's
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer listener.Close()
		_ = server.ServeTLS(listener, "", "") // it ends when it is closed
	}()
	p.stop = func() {
		cancel() // ends the upgraded connections, which Close does not know of
		_ = server.Close()
		<-served
	}
	return p, nil
}

func (p *proxy) admit(upstream http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		switch {
		case !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(token), []byte(p.token)) != 1:
			transport.WriteStatus(w, http.StatusUnauthorized,
				"Unauthorized: this proxy accepts only the token in the kubeconfig that it made")
		case slices.Contains(strings.Split(r.URL.Path, "/"), ".."): // behind a gateway, it could lead to another cluster
			transport.WriteStatus(w, http.StatusBadRequest, `a path cannot contain ".."`)
		default:
			upstream.ServeHTTP(w, r)
		}
	}
}

// listen prefers the same port in each run against one server. kubectl and Helm
// keep their caches by address, so a new port would leave a new copy on disk each time.
func listen(ctx context.Context, server string) (net.Listener, error) {
	const firstPort, ports, attempts = 32768, 28000, 8 // within the range that Linux hands out
	var config net.ListenConfig
	for attempt := range attempts {
		port := firstPort + int(crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %d", server, attempt))%ports)
		if listener, err := config.Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return listener, nil
		}
	}
	return config.Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
}
