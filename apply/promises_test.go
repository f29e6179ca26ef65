package apply_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/apply"
	"github.com/kubefluent/kubefluent/internal/testkit"
	"github.com/kubefluent/kubefluent/internal/testkit/model"
	"github.com/kubefluent/kubefluent/internal/testkit/setcases"
)

var seeds = flag.Uint64("seeds", 160, "how many seeded cases of a set to try")

// TestASetKeepsItsPromises tries graphs of owners, markers, copies and other sets, with a crash or a rival run at any step.
// Package setcases states the promises.
func TestASetKeepsItsPromises(t *testing.T) {
	t.Parallel()
	seen := map[apply.Action]int{}
	for seed := range testkit.Cases(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			cluster := model.New()
			cluster.Eager = seed/4%2 == 0
			for _, change := range setcases.New(seed, "c").Check(t, cluster.Config(), cluster.Collect).Changes {
				seen[change.Action]++
			}
		})
	}
	for _, action := range []apply.Action{apply.Created, apply.Recreated, apply.Pruned, apply.Skipped, apply.Failed} {
		assert.Positive(t, seen[action], "the cases must reach %s", action)
	}
}
