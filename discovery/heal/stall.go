package heal

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kubefluent/kubefluent/internal/transport"
)

// A server that has not stalled sends its index of v3 documents within this time.
const promptly = 250 * time.Millisecond

// serveAfterStall is for a v3 document whose request has timed out. That need not be the document's fault. While any
// client waits for an add-on that hangs, the API server holds a lock, and all of /openapi/v3 stalls. The index needs
// the same lock but no add-on, so it shows whether there is a stall, and when the stall ends.
func (h *healer) serveAfterStall(d document, timeout error) (*http.Response, error) {
	began := time.Now()
	_, err := h.send(d.sibling(v3Path), "", h.clusterTimeouts())
	switch {
	case errors.As(err, new(*transport.TimeoutError)):
		return nil, fmt.Errorf("all of %s has stalled, which any add-on that hangs can cause: %w", v3Path, err)
	case time.Since(began) < promptly:
		return nil, timeout
	}
	return h.serveFromServer(d)
}
