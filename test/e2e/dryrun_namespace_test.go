package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubefluent/kubefluent/apply"
)

func TestADryRunFailsAsARealRunDoesIfTheNamespaceIsMissing(t *testing.T) {
	t.Parallel()
	onEachRelease(t, func(t *testing.T, s site) {
		for _, set := range []string{"", "shop"} {
			group := unique("g") + ".example.com"
			s.namespace = unique("missing")
			for _, isDryRun := range []bool{true, false} {
				_, err := s.tryApply(t, apply.Options{Set: set, DryRun: isDryRun}, thingCRD(group), thing(group, "one"))
				assert.ErrorContains(
					t,
					err,
					`namespaces "`+s.namespace+`" not found`,
					"set %q, dry run %t",
					set,
					isDryRun,
				)
			}
		}
	})
}
