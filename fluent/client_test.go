package fluent_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubefluent/kubefluent/fluent"
	"github.com/kubefluent/kubefluent/internal/testkit/small"
)

func TestClientsOfOneClusterShareItsRateLimit(t *testing.T) {
	server := small.Serve(t)
	server.Inject(podsPath+"/a", small.Body(pod("a", 1)))
	config := server.Config()
	config.QPS, config.Burst = 0.001, 1
	first := connect(t, config)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute) // the limiter refuses at once a wait that is longer
	defer stop()

	_, err := first.Resource("pods").Namespace("ns").Get(ctx, "a")
	require.NoError(t, err)
	_, err = fluent.FromCluster(first.Cluster()).Resource("pods").Namespace("ns").Get(ctx, "a")
	require.ErrorContains(t, err, "rate limiter")
}
