package transport

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"

	"k8s.io/client-go/rest"
)

// NewProxy returns a handler that passes each request on to the server of a configuration, and to no other.
//
// Requests get the configuration's credentials in place of their own. Streams
// and upgraded connections pass unbuffered, and a redirect is passed back, not followed.
func NewProxy(config *rest.Config) (*httputil.ReverseProxy, error) {
	if config == nil {
		return nil, errNoConfig
	}
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the server's address is unusable: %w", err)
	}
	older := CopyConfig(config)
	older.NextProtos = []string{"http/1.1"} // HTTP/2 cannot upgrade a connection
	plain, plainErr := rest.TransportFor(CopyConfig(config))
	upgrading, upgradingErr := rest.TransportFor(older)
	if err := cmp.Or(plainErr, upgradingErr); err != nil {
		return nil, fmt.Errorf("the client configuration is unusable: %w", err)
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.URL.RawQuery = r.In.URL.RawQuery // as it came, even what Go would not parse
			r.Out.Header.Del("Authorization")
		},
		Transport:     byUpgrade{plain, upgrading},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // a client that leaves a stream is no fault
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			WriteStatus(w, http.StatusBadGateway, "the API server could not be reached: "+err.Error())
		},
	}, nil
}

type byUpgrade struct {
	plain, upgrading http.RoundTripper
}

func (t byUpgrade) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Upgrade") != "" {
		return t.upgrading.RoundTrip(r)
	}
	return t.plain.RoundTrip(r)
}
