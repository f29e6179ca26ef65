package export

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// dropRepeatedValues keeps the first of the items that are equal as JSON. It returns one that it dropped, or nil.
func dropRepeatedValues(list *jsontree.Node) (repeated []byte) {
	if list.Len() < 2 {
		return nil
	}
	seen := make(map[string]bool, len(list.Children))
	list.Children = slices.DeleteFunc(list.Children, func(item jsontree.Node) bool {
		if item.Kind == jsontree.Dropped {
			return false // it stays as the sign that the list is damaged
		}
		key := canonical(&item)
		if seen[key] {
			repeated = item.Append(nil)
			return true
		}
		seen[key] = true
		return false
	})
	return repeated
}

// canonical spells equal values in the same way: 1 and 1.0, or two objects whose keys differ in order.
func canonical(n *jsontree.Node) string {
	if n.Kind == jsontree.String {
		return `"` + n.Text()
	}
	text := n.Append(nil)
	if _, err := strconv.ParseInt(string(text), 10, 64); err == nil { // a float cannot tell large integers apart
		return string(text)
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return string(text)
	}
	sorted, err := json.Marshal(value)
	if err != nil {
		return string(text)
	}
	return string(sorted)
}
