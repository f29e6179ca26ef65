package heal_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/fluent/fluenttest"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestAWatchListIsRefusedOnlyForAServerThatWouldIgnoreIt(t *testing.T) {
	const watch, watchList = "/api/v1/pods?watch=true", "/api/v1/pods?sendInitialEvents=true&watch=true"
	release := func(name string) fluenttest.Fault { return small.Body(fmt.Sprintf(`{"gitVersion": %q}`, name)) }
	for i, tc := range []struct {
		version  fluenttest.Fault
		status   int
		requests []string // for two of them
	}{
		{release("v1.17.5"), 422, []string{"GET /c/version"}},
		{release("v1.18.20-eks-c9f1ce"), 422, []string{"GET /c/version"}},
		{release("v1.19.0"), 200, []string{"GET /c/version", "GET /c" + watchList, "GET /c" + watchList}},
		{release("v0.0.0-master+abc"), 200, []string{"GET /c/version", "GET /c" + watchList, "GET /c" + watchList}},
		{fluenttest.Status(403), 200, []string{"GET /c/version", "GET /c" + watchList, "GET /c" + watchList}},
		{fluenttest.Status(500), 200, []string{"GET /c/version", "GET /c" + watchList, "GET /c/version", "GET /c" + watchList}},
	} {
		server := small.Serve(t)
		server.Inject("/c/version", tc.version)
		server.Inject("/c/api/*", small.Body(""))
		config := healed(server, io.Discard)
		assert.Equal(t, 200, ask(t, config, "/c"+watch).status)
		assert.Len(t, server.Requests(), 1)
		for range 2 {
			assert.Equal(t, tc.status, ask(t, config, "/c"+watchList).status, i)
		}
		assert.Equal(t, tc.requests, server.Requests(), i)
	}
}
