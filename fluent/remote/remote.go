// Package remote runs commands in pods, and forwards ports to them.
//
// It uses client-go's own transports: WebSocket, or SPDY if the server is too old for WebSocket. Those transports link
// the core API types and two protocol stacks, which is why this package is separate from package fluent. They make
// their own connections from the rest.Config, so discovery.WithHTTPClient does not apply.
package remote

import (
	"errors"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kubefluent/kubefluent/fluent"
)

// Pod is where to run a command or to forward a port.
type Pod struct {
	Namespace, Name string

	_ struct{}
}

// address returns the URL of one of the pod's subresources.
func (p Pod) address(c *fluent.Client, subresource string) (*rest.Config, *url.URL, error) {
	config := c.Config()
	if config == nil {
		return nil, nil, errors.New("this client has no cluster to call")
	}
	node := c.Apis("", "v1").Path("namespaces", p.Namespace, "pods", p.Name, subresource)
	if err := node.Err(); err != nil {
		return nil, nil, err
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, nil, err
	}
	address, err := url.Parse(strings.TrimSuffix(base.String(), "/") + node.String())
	return config, address, err
}

// shouldFallBack tells a server or a proxy that cannot do WebSocket. It goes by the
// message because the error's type has moved between the client-go releases that we support.
func shouldFallBack(err error) bool {
	return err != nil &&
		(strings.Contains(err.Error(), "unable to upgrade streaming request") || strings.Contains(err.Error(), "proxy: unknown scheme: https"))
}
