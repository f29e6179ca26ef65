package optional

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubefluent/kubefluent/diag"
)

// KindStatus is the state of one kind that the manager follows.
type KindStatus struct {
	Kind schema.GroupVersionKind
	// Usable is true if [Usable] would return nil. Err can be set all the same: for
	// some of the namespaces, during the [Grace] period, or while the API server is away.
	Usable bool
	// Reason is "" if Err is nil.
	Reason Reason
	// Cause is the doctor's code for a broken conversion webhook, going by the server's message, or "".
	Cause diag.Code
	// Err is an [*UnusableError], or nil. A kind that is not usable has none until its first check has ended.
	Err error
	// Undecodable is the number of objects that do not fit the kind's Go type; see [Complete].
	Undecodable int

	_ struct{}
}

// KindStatuses returns the status of each kind that has an informer, or that was named
// to [Add], [Owns], [Watches] or [Usable]. They are in the order of their groups, versions and kinds.
//
// Unlike [Statuses], it has no part in [Ready]: an absent kind that the program can do without fails no pod.
func KindStatuses(m manager.Manager) []KindStatus {
	c, err := cacheOf(m)
	if err != nil {
		return nil // it follows no kind
	}
	return c.kindStatuses()
}

func (c *managerCache) kindStatuses() (statuses []KindStatus) {
	for _, k := range c.Kinds() {
		if !k.IsFollowed() {
			continue
		}
		state := k.State()
		status := KindStatus{Kind: k.GVK, Usable: state.Usable, Err: state.Err, Undecodable: k.Misfits()}
		if !state.Checked() { // an ordinary kind is checked only once an informer has met trouble
			status.Usable = k.HasSynced()
		}
		status.Reason, status.Cause = reasonOf(state.Err)
		statuses = append(statuses, status)
	}
	return statuses
}
