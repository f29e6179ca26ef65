package exam

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/text"
)

// Gaps gathers the resources that could not be listed, so that a user with few rights gets one finding and not hundreds.
type Gaps struct {
	mutex    sync.Mutex
	failures map[string]error
}

// Note records the error of a list, if there is one.
func (g *Gaps) Note(resource schema.GroupResource, err error) {
	if err == nil {
		return
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.failures == nil {
		g.failures = map[string]error{}
	}
	g.failures[resource.String()] = err
}

// Findings returns one finding for all the failed lists, or none.
func (g *Gaps) Findings(subject, consequence string) diag.Warnings {
	names := slices.Sorted(maps.Keys(g.failures))
	if len(names) == 0 {
		return nil
	}
	return diag.Warnings{
		{
			Code:     diag.CheckIncomplete,
			Action:   diag.NotChecked,
			Subject:  subject,
			Message:  fmt.Sprintf("%s could not be listed, so %s", text.List(names, NamedObjects), consequence),
			Evidence: Evidence(g.failures[names[0]]),
			Remedy: text.WithCommand(
				diag.CheckIncomplete.Remedy(),
				"kubectl auth can-i -A list "+text.ShellWord(names[0]),
			),
		},
	}
}
