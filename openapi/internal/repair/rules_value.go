package repair

import (
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

func checkNumber(w *walker, n *jsontree.Node) bool {
	_, err := strconv.ParseFloat(string(n.Raw), 64)
	return err == nil || w.skipped("%s is out of range", w.here())
}

func checkPositive(w *walker, n *jsontree.Node) bool {
	number, err := strconv.ParseFloat(string(n.Raw), 64)
	return err == nil && number > 0 || w.skipped("%s is not a positive number", w.here())
}

func checkCount(w *walker, n *jsontree.Node) bool {
	n.Raw = []byte(strings.TrimSuffix(string(n.Raw), ".0"))
	_, err := strconv.ParseUint(string(n.Raw), 10, 63)
	return err == nil || w.skipped("%s is not a count", w.here())
}

func checkPattern(w *walker, n *jsontree.Node) bool {
	err, known := w.patterns[string(n.Bytes())]
	if !known {
		_, err = syntax.Parse(n.Text(), syntax.Perl)
		w.patterns[n.Text()] = err
	}
	return err == nil || w.skipped("Go cannot compile the pattern %q, so it is not applied", n.Text())
}

func checkURL(w *walker, n *jsontree.Node) bool {
	_, err := url.Parse(n.Text())
	return err == nil || w.skipped("%s is not a URL", w.here())
}

func checkHost(w *walker, n *jsontree.Node) bool {
	parsed, err := url.Parse("//" + n.Text())
	return err == nil && parsed.Host == n.Text() || w.skipped("%s is not a host and port", w.here())
}

var httpToken = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func checkToken(w *walker, n *jsontree.Node) bool {
	return httpToken.Match(n.Bytes()) || w.skipped("%s is not an HTTP token", w.here())
}

func dropIfEmpty(_ *walker, n *jsontree.Node) bool {
	return n.Len() > 0
}

// dropIfEmptied is for a list whose being empty has a meaning, which damage must not give it.
func dropIfEmptied(_ *walker, n *jsontree.Node) bool {
	return len(n.Children) == 0 || n.Len() > 0
}

func dropRepeats(_ *walker, n *jsontree.Node) bool {
	dropRepeatsBy(n, (*jsontree.Node).Text, func(string) {})
	return n.Len() > 0
}

func dropRepeatedTags(w *walker, n *jsontree.Node) bool {
	dropRepeatsBy(n, func(tag *jsontree.Node) string { return tag.Get("name").Text() },
		func(name string) { w.skipped("the tag %q is declared twice", name) })
	return true
}

// dropRepeatsBy keeps the last item of each key.
func dropRepeatsBy(list *jsontree.Node, keyOf func(*jsontree.Node) string, dropped func(key string)) {
	if len(list.Children) < 2 {
		return
	}
	seen := make(map[string]bool, len(list.Children))
	for i := range slices.Backward(list.Children) {
		if item := &list.Children[i]; item.Kind != jsontree.Dropped {
			key := keyOf(item)
			if seen[key] {
				dropped(key)
				item.Drop()
			}
			seen[key] = true
		}
	}
}

func exactlyOneOf(preferred, other string) rule {
	return func(w *walker, n *jsontree.Node) bool {
		present := func(name string) bool {
			field := n.Get(name)
			return field != nil && field.Kind != jsontree.Null && (name == "value" || field.Text() != "")
		}
		switch {
		case present(preferred) && n.Get(other) != nil:
			w.skipped("%q cannot stand beside %q", other, preferred)
			n.Get(other).Drop()
		case !present(preferred) && !present(other):
			return w.skipped("it has neither %q nor %q", preferred, other)
		}
		return true
	}
}

// flowURLs lists what each OAuth flow needs, by its names in both versions.
var flowURLs = map[string][]string{
	"implicit": {"authorizationUrl"}, "password": {"tokenUrl"},
	"application": {"tokenUrl"}, "clientCredentials": {"tokenUrl"},
	"accessCode": {"authorizationUrl", "tokenUrl"}, "authorizationCode": {"authorizationUrl", "tokenUrl"},
}

func checkSecurityRequirement(w *walker, n *jsontree.Node) bool {
	section := "#/securityDefinitions/"
	if w.grammar.v3 {
		section = w.grammar.securityScheme.section
	}
	for member := range n.All {
		ref := section + pointerEscaper.Replace(string(member.Name))
		var scheme *jsontree.Node
		if w.components[ref] != nil {
			scheme = w.target(ref, w.grammar.securityScheme)
		}
		if scheme == nil {
			return !w.Partial && w.skipped("there is no usable security scheme %q", member.Name)
		}
		if w.purpose != exporting {
			continue
		}
		member.Name = []byte(w.exporter.nameOf(w.components[ref]))
		if kind := scheme.Get("type").Text(); kind != "oauth2" && kind != "openIdConnect" && member.Len() > 0 {
			w.lose("only OAuth and OpenID schemes can have scopes")
			member.Children = nil
		}
	}
	return dropIfEmptied(w, n)
}
