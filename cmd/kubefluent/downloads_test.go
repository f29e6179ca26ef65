package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestACommandDownloadsOnlyTheDocumentsThatItNeeds(t *testing.T) {
	const wheel = `{"apiVersion": "car.example.com/v1", "kind": "Wheel", "metadata": {"name": "a"}}`
	server := small.Serve(t)
	server.Inject("/apis/car.example.com/v1/*", small.Body(wheel))
	flags := " --context lab --kubeconfig " + kubeconfig(t, server)
	needed := []string{"GET /openapi/v3", "GET /openapi/v3/apis/car.example.com/v1?hash=H1"}
	for _, line := range []string{"explain wheels", "validate -f -", "apply -f -"} {
		got := invoke(t.Context(), wheel, line+flags)
		require.Zero(t, got.exit, got.stdout+got.stderr)
		isOther := func(request string) bool { return !strings.Contains(request, "/openapi/") }
		assert.Subset(t, needed, slices.DeleteFunc(server.Requests(), isOther), line)
	}
}
