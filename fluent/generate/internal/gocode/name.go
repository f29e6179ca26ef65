package gocode

import (
	"cmp"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
)

// initialisms are written in capitals. A change to the list renames things in users' programs.
var initialisms = sets.New(
	strings.Fields(`ACL API ARN AWS CA CIDR CPU CRD CSI DNS FQDN GCP GID GRPC HTML HTTP HTTPS IAM ID IO IP
	JSON JWT KMS OIDC OS RBAC RPC SQL SSH SSL TCP TLS TTL UDP UI UID URI URL UUID VM VPC XML YAML`)...)

// symbols name the values that have no letter or digit, such as the operator "!=".
var symbols = map[rune]string{
	'=': "Equal",
	'!': "Not",
	'<': "Less",
	'>': "Greater",
	'~': "Tilde",
	'*': "Star",
	'+': "Plus",
	'-': "Minus",
	'/': "Slash",
	'.': "Dot",
}

// Words spells any text as the end of an identifier: "tls-config" is TLSConfig. The result is never empty, and has no underscore.
func Words(text string) string {
	var name strings.Builder
	for _, word := range splitWords(text) {
		upper := strings.ToUpper(word)
		singular, isPlural := strings.CutSuffix(word, "s")
		switch {
		case initialisms.Has(upper):
			name.WriteString(upper)
		case isPlural && initialisms.Has(strings.ToUpper(singular)):
			name.WriteString(strings.ToUpper(singular) + "s")
		default:
			first, size := utf8.DecodeRuneInString(word)
			name.WriteString(string(unicode.ToUpper(first)) + word[size:])
		}
	}
	if name.Len() == 0 {
		for _, r := range text {
			name.WriteString(cmp.Or(symbols[r], "X"))
		}
	}
	return cmp.Or(name.String(), "Empty")
}

func splitWords(text string) (words []string) {
	for part := range strings.FieldsFuncSeq(text, isSeparator) {
		start, afterUpper := 0, true
		for i, r := range part {
			if unicode.IsUpper(r) && !afterUpper {
				words, start = append(words, part[start:i]), i
			}
			afterUpper = unicode.IsUpper(r)
		}
		words = append(words, part[start:])
	}
	return words
}

func isSeparator(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// Exported spells any text as an exported identifier.
func Exported(text string) string {
	name := Words(text)
	if !token.IsExported(name) {
		return "X" + name
	}
	return name
}

// Verbatim is [Exported], but leaves alone what is an exported identifier already, such as a kind.
func Verbatim(text string) string {
	if token.IsIdentifier(text) && token.IsExported(text) {
		return text
	}
	return Exported(text)
}

// Unexported spells any text as the name of a parameter.
func Unexported(text string) string {
	name := "x"
	if words := splitWords(text); len(words) > 0 {
		name = strings.ToLower(words[0])
		for _, word := range words[1:] {
			name += Words(word)
		}
	}
	if !token.IsIdentifier(name) {
		return "the" + Words(name)
	}
	return name
}

// PlainFirst orders texts so that the one with only letters and digits wins a clash: "aB" before "a_b".
func PlainFirst(a, b string) int {
	oddness := func(text string) int { return min(strings.IndexFunc(text, isSeparator), 0) }
	return cmp.Or(oddness(a)-oddness(b), strings.Compare(a, b))
}

var (
	notInFileName = regexp.MustCompile(`[^a-z0-9.-]+`)
	// specialFileName matches what the go command, or Windows, would not take as an ordinary file or folder.
	specialFileName = regexp.MustCompile(
		`^(internal|vendor|testdata|go\.(mod|sum|work)|.*\.go|(con|prn|aux|nul|com\d|lpt\d)(\..*)?|)$`,
	)
)

// FileName spells any text as one element of a path. The result has no underscore, so it cannot end in _test or _linux.
func FileName(text string) string {
	name := notInFileName.ReplaceAllString(strings.ToLower(text), "-")
	name = strings.Trim(strings.ReplaceAll(name[:min(len(name), 100)], "..", "-"), ".-")
	if specialFileName.MatchString(name) {
		return strings.TrimSuffix("x-"+strings.ReplaceAll(name, ".", "-"), "-")
	}
	return name
}

// PackageName spells any text as the name of a package that can be imported.
func PackageName(text string) string {
	name := strings.NewReplacer(".", "", "-", "").Replace(FileName(text))
	if !token.IsIdentifier(name) || slices.Contains([]string{"main", "init", "documentation"}, name) ||
		specialFileName.MatchString(name) {
		return "x" + name
	}
	return name
}

// Scope hands out names that differ. The first to ask gets the plain name, and the next ones NAME_2, NAME_3 and so on.
// A name that does not clash therefore never depends on the others.
type Scope map[string]int

// NewScope returns a scope in which some names are taken.
func NewScope(taken ...string) Scope {
	s := Scope{}
	for _, name := range taken {
		s[name] = 1
	}
	return s
}

// Claim takes a name, or the next free one like it.
func (s Scope) Claim(wanted string) string {
	name := wanted
	for s[name] > 0 {
		s[wanted]++
		name = wanted + "_" + strconv.Itoa(s[wanted])
	}
	s[name] = 1
	return name
}
