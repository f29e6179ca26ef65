//go:build unix

package heal_test

import (
	"context"
	"log"
	"os"
	"os/exec"

	"github.com/kubefluent/kubefluent/discovery"
	"github.com/kubefluent/kubefluent/discovery/heal"
	"github.com/kubefluent/kubefluent/fluent/fluenttest"
)

func ExampleRun() {
	ctx := context.Background()
	config, err := discovery.OpenSnapshot(fluenttest.Sample())
	if err != nil {
		log.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", `grep current-context "$KUBECONFIG"`) // or helm, or kubectl
	cmd.Stdout = os.Stdout
	if err := heal.Run(ctx, config, cmd, heal.RunOptions{ContextName: "staging"}); err != nil {
		log.Fatal(err)
	}
	// Output: current-context: staging
}
