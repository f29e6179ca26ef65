package plan

import (
	"crypto/sha256"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubefluent/kubefluent/apply/internal/fields"
	"github.com/kubefluent/kubefluent/apply/internal/owners"
	"github.com/kubefluent/kubefluent/apply/internal/prepare"
)

// Fingerprint is the digest of a manifest, and of the fields that its manager owns in a live object.
// While it stays the same after an apply, the same apply changes nothing, whatever the server's defaults are.
// The zero value matches nothing.
type Fingerprint [sha256.Size]byte

// FingerprintOf returns the zero value for an object in which the manager owns nothing.
func FingerprintOf(desired prepare.Desired, manager string, live *unstructured.Unstructured) Fingerprint {
	ours := owners.Of(live, manager).Ours
	paths, err := ours.Fields.ToJSON()
	if err != nil || ours.Fields.Empty() {
		return Fingerprint{}
	}
	parts := []any{
		desired.Object.Object,
		live.GetUID(),
		ours.APIVersion,
		json.RawMessage(paths),
		fields.Owned(ours.Fields, live.Object),
	}
	data, err := json.Marshal(parts)
	if err != nil {
		return Fingerprint{}
	}
	return sha256.Sum256(data)
}

// isRemembered reports whether the object is as the last apply of this manifest has left it.
func (p *planner) isRemembered() bool {
	return p.LastApplied != Fingerprint{} && p.LastApplied == FingerprintOf(p.desired, p.FieldManager, p.live)
}
