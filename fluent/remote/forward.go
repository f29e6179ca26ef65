package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"github.com/kubefluent/kubefluent/fluent"
)

const loopback = "127.0.0.1"

// Port is what to forward.
type Port struct {
	// Local is the port to listen on, on loopback. Zero picks a free one.
	Local  uint16
	Remote uint16
	// Ready, if set, is called once with the local address, when that address accepts connections.
	Ready func(address string)

	_ struct{}
}

// Forward relays connections from a local port to a port of a pod. It blocks until the context ends or the connection
// to the pod is lost, and returns the reason.
func Forward(ctx context.Context, c *fluent.Client, pod Pod, port Port) error {
	config, address, err := pod.address(c, "portforward")
	if err != nil {
		return err
	}
	webSocket, err := portforward.NewSPDYOverWebsocketDialer(address, config)
	if err != nil {
		return err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return err
	}
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	dialer := portforward.NewFallbackDialer(
		webSocket,
		spdy.NewDialer(upgrader, client, http.MethodPost, address),
		shouldFallBack,
	)

	ready, ended := make(chan struct{}), make(chan error, 1)
	ports := []string{fmt.Sprintf("%d:%d", port.Local, port.Remote)}
	forwarder, err := portforward.NewOnAddresses(
		dialer,
		[]string{loopback},
		ports,
		ctx.Done(),
		ready,
		io.Discard,
		io.Discard,
	)
	if err != nil {
		return err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ctx.Done(): // client-go's dial takes no context; its goroutine ends when that does
		return context.Cause(ctx)
	case err := <-ended:
		return err
	case <-ready:
	}
	if bound, err := forwarder.GetPorts(); err == nil && port.Ready != nil {
		port.Ready(net.JoinHostPort(loopback, strconv.Itoa(int(bound[0].Local))))
	}
	if err := <-ended; err != nil {
		return err
	}
	return context.Cause(ctx)
}
