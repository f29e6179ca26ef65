package repair

import (
	"cmp"
	"math"
	"net/url"
	"regexp"
	"regexp/syntax"
	"strconv"

	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/openapi/internal/index"
)

func checkNumber(w *Walker, n *jsontree.Node) bool {
	_, ok := n.Float()
	return ok || w.Skipped("%s is out of range", w.Here())
}

func checkPositive(w *Walker, n *jsontree.Node) bool {
	number, ok := n.Float()
	return ok && number > 0 || w.Skipped("%s is not a positive number", w.Here())
}

// checkCount accepts a whole number that is not negative. It rewrites 1.0 as 1, and 1e2 as 100.
func checkCount(w *Walker, n *jsontree.Node) bool {
	if _, err := strconv.ParseUint(string(n.Raw), 10, 63); err == nil {
		return true
	}
	switch count, ok := n.Float(); {
	case !ok || count < 0 || count != math.Trunc(count):
		return w.Skipped("%s is not a count", w.Here())
	case count >= math.MaxInt64:
		w.unapplied++
		return w.Lose("%s does not fit in 64 bits; it is left out", w.Here())
	default:
		n.Raw = strconv.AppendInt(nil, int64(count), 10)
		return true
	}
}

func checkPattern(w *Walker, n *jsontree.Node) bool {
	err, known := w.patterns[string(n.Bytes())]
	if !known {
		_, err = syntax.Parse(n.Text(), syntax.Perl)
		w.patterns[n.Text()] = err
	}
	return err == nil || w.Skipped("Go cannot compile the pattern %q, so it is not applied", n.Text())
}

func checkURL(w *Walker, n *jsontree.Node) bool {
	_, err := url.Parse(n.Text())
	return err == nil || w.Skipped("%s is not a URL", w.Here())
}

func checkHost(w *Walker, n *jsontree.Node) bool {
	parsed, err := url.Parse("//" + n.Text())
	return err == nil && parsed.Host == n.Text() || w.Skipped("%s is not a host and port", w.Here())
}

var httpToken = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func checkToken(w *Walker, n *jsontree.Node) bool {
	return httpToken.Match(n.Bytes()) || w.Skipped("%s is not an HTTP token", w.Here())
}

func dropIfEmpty(_ *Walker, n *jsontree.Node) bool {
	return n.Len() > 0
}

func dropEmptyEnum(w *Walker, n *jsontree.Node) bool {
	if n.Len() == 0 {
		w.unapplied++
	}
	return n.Len() > 0
}

// dropIfEmptied drops a list that has lost all of its items to damage, because an empty list would have a meaning of
// its own.
func dropIfEmptied(_ *Walker, n *jsontree.Node) bool {
	return len(n.Children) == 0 || n.Len() > 0
}

func dropRepeats(_ *Walker, n *jsontree.Node) bool {
	dropRepeatsBy(n, (*jsontree.Node).Text, func(string) {})
	return n.Len() > 0
}

func dropRepeatedTags(w *Walker, n *jsontree.Node) bool {
	dropRepeatsBy(n, func(tag *jsontree.Node) string { return tag.Get("name").Text() },
		func(name string) { w.Skipped("the tag %q is declared twice", name) })
	return true
}

func atMostOneOf(preferred, other string) rule {
	return func(w *Walker, n *jsontree.Node) bool {
		if first := n.Get(preferred); first != nil && n.Get(other) != nil {
			kept, dropped := preferred, other
			if first.Kind == jsontree.Null || preferred != "value" && first.Text() == "" {
				kept, dropped = other, preferred
			}
			w.Skipped("%q cannot stand beside %q", dropped, kept)
			n.Get(dropped).Drop()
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

// Scheme returns the component that a member of a security requirement names, and that scheme repaired. Either may be nil.
func (w *Walker) Scheme(member *jsontree.Node) (*index.Component, *jsontree.Node) {
	c := w.Doc.Named(cmp.Or(w.Grammar.SecurityScheme.Section, "#/securityDefinitions/"), string(member.Name))
	if c == nil {
		return nil, nil
	}
	return c, w.Target(c.Ref, w.Grammar.SecurityScheme)
}

func checkSecurityRequirement(w *Walker, n *jsontree.Node) bool {
	for member := range n.All {
		if _, scheme := w.Scheme(member); scheme == nil {
			return !w.Doc.Partial && w.Skipped("there is no usable security scheme %q", member.Name)
		}
	}
	return dropIfEmptied(w, n)
}
