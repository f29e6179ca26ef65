package readable

import (
	"slices"
	"strings"

	"github.com/kubefluent/kubefluent/diag"
)

// Text hides a document's JSON from the exported API: a parsed document embeds it, and [TextOf] reads it.
type Text struct {
	json []byte
}

// Hold returns the value to embed.
func Hold(json []byte) Text {
	return Text{json}
}

func (t Text) heldText() []byte { return t.json }

// TextOf returns the JSON of a document that embeds [Text].
func TextOf(document interface{ heldText() []byte }) []byte {
	return document.heldText()
}

// Unexplained drops the unreadable parts that have a fault within them, whose warning says more.
func Unexplained(unreadable, faults diag.Warnings) diag.Warnings {
	faulty := map[string]bool{}
	for _, fault := range faults {
		for place := fault.Pointer; strings.Contains(place, "/"); place = place[:strings.LastIndex(place, "/")] {
			faulty[place] = true
		}
	}
	return slices.DeleteFunc(unreadable, func(w diag.Warning) bool { return faulty[w.Pointer] })
}
