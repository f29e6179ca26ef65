package gocode

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/kubefluent/kubefluent/internal/text"
)

const commentWidth = 110

// directive matches the lines that a tool would act on even after "// ": +build, controller-gen's markers, and their like.
var directive = regexp.MustCompile(`^(\+\S|go:|/|nolint|lint:|#nosec|Code generated )`)

var invisible = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u2028", "\n", "\u2029", "\n", "\ufeff", "")

// comment spells paragraphs as line comments, which no text can end.
func comment(indent string, paragraphs ...string) string {
	var out strings.Builder
	for _, paragraph := range paragraphs {
		afterBlank := true
		for line := range strings.Lines(invisible.Replace(paragraph)) {
			if line = text.Line(strings.TrimRightFunc(line, unicode.IsSpace)); line == "" {
				afterBlank = true
				continue
			}
			if afterBlank && out.Len() > 0 {
				out.WriteString(indent + "//\n")
			}
			afterBlank = false
			writeWrapped(&out, indent, line)
		}
	}
	return out.String()
}

func writeWrapped(out *strings.Builder, indent, line string) {
	rest := strings.TrimLeftFunc(line, unicode.IsSpace)
	margin := strings.Repeat(" ", min(len(line)-len(rest), commentWidth/2))
	if indent == "" { // gofmt would rewrite indented text before a declaration as code or as a list
		margin = ""
	}
	for rest != "" {
		end := breakAt(rest)
		part := strings.TrimRightFunc(rest[:end], unicode.IsSpace)
		if directive.MatchString(part) {
			part = `"` + part + `"`
		}
		out.WriteString(indent + "// " + margin + part + "\n")
		rest = strings.TrimLeftFunc(rest[end:], unicode.IsSpace)
	}
}

// breakAt returns where a line's first part ends: at the last space that fits, or else at the first.
func breakAt(line string) int {
	if len(line) <= commentWidth {
		return len(line)
	}
	if i := strings.LastIndexByte(line[:commentWidth], ' '); i > 0 {
		return i
	}
	if i := strings.IndexByte(line, ' '); i > 0 {
		return i
	}
	return len(line)
}
