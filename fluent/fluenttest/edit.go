package fluenttest

import (
	"encoding/json"
	"net/http"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// editJSON changes a description. Where the server has none it starts from fallback, unless that is "".
func editJSON(fallback string, edit func(*jsontree.Node)) Fault {
	return rewriteResponse(func(status int, body []byte) (int, []byte) {
		if status == http.StatusNotFound && fallback != "" {
			status, body = http.StatusOK, []byte(fallback)
		}
		root := new(jsontree.Parser).Parse(body)
		if status != http.StatusOK || !root.Is(jsontree.Object) {
			return status, body
		}
		edit(&root)
		return status, root.Append(nil)
	})
}

func asNode(value any) *jsontree.Node {
	data, _ := json.Marshal(value) //nolint:errchkjson // plain data
	return new(new(jsontree.Parser).Parse(data))
}

func textAt(n *jsontree.Node, path []string) string {
	for _, field := range path {
		n = n.Get(field)
	}
	return n.Text()
}

// find returns the item of a list that has a name at a path, or nil.
func find(list *jsontree.Node, name string, path ...string) *jsontree.Node {
	for item := range list.All {
		if textAt(item, path) == name {
			return item
		}
	}
	return nil
}

// ensure returns the item of a list that has the same name as item, which it adds if there is none.
func ensure(parent *jsontree.Node, field string, item any, namePath ...string) *jsontree.Node {
	list, added := parent.Get(field), asNode(item)
	if !list.Is(jsontree.Array) {
		list = parent.Set(field, jsontree.NewArray())
	}
	if existing := find(list, textAt(added, namePath), namePath...); existing != nil {
		return existing
	}
	list.Children = append(list.Children, *added)
	return &list.Children[len(list.Children)-1]
}

// put adds an item to a list, in place of any of the same name.
func put(parent *jsontree.Node, field string, item any, namePath ...string) {
	ensure(parent, field, item, namePath...).Replace(*asNode(item))
}
