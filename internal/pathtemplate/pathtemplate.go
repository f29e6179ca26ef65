// Package pathtemplate reads the path templates of OpenAPI documents, in the
// dialects that Kubernetes add-ons publish: /pods/{name}, /vms/{name:[a-z]+},
// /files/{path:*} and /report.{format}.
package pathtemplate

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Segment is the part of a template between two slashes.
type Segment struct {
	// Literals surround the variables: there is always one more of them.
	Literals  []string
	Variables []string
	// Rest marks a variable that takes the remainder of the path.
	Rest bool
}

// Template is a parsed path.
type Template struct {
	Segments      []Segment
	TrailingSlash bool
}

// Parse reads a template. The leading slash is optional, and doubled slashes count as one.
func Parse(path string) (Template, error) {
	template := Template{Segments: make([]Segment, 0, strings.Count(path, "/")+1)}
	// One array serves the literals of every segment.
	literals := make([]string, 0, cap(template.Segments)+strings.Count(path, "{"))
	for rest := strings.TrimLeft(path, "/"); rest != ""; rest = strings.TrimLeft(rest, "/") {
		segment := Segment{Literals: literals[len(literals):]}
		var err error
		if rest, err = segment.parse(rest); err != nil {
			return Template{}, err
		}
		literals = segment.Literals
		template.Segments = append(template.Segments, segment)
		template.TrailingSlash = rest != ""
	}
	return template, nil
}

// Variables checks a template as [Parse] does, but returns only the names of its variables, in order.
func Variables(path string) ([]string, error) {
	segment := Segment{Literals: make([]string, 0, 2)}
	var names []string
	for rest := strings.TrimLeft(path, "/"); rest != ""; rest = strings.TrimLeft(rest, "/") {
		segment.Literals, segment.Variables = segment.Literals[:0], segment.Variables[:0]
		var err error
		if rest, err = segment.parse(rest); err != nil {
			return nil, err
		}
		names = append(names, segment.Variables...)
	}
	return names, nil
}

func (s *Segment) parse(rest string) (string, error) {
	for {
		end := 0
		for end < len(rest) && rest[end] != '/' && rest[end] != '{' {
			if rest[end] == '}' {
				return "", errors.New(`"}" closes nothing`)
			}
			end++
		}
		s.Literals, rest = append(s.Literals, rest[:end]), rest[end:]
		if !strings.HasPrefix(rest, "{") {
			break
		}
		var err error
		if rest, err = s.parseVariable(rest); err != nil {
			return "", err
		}
	}
	if s.IsLiteral() && (s.Literals[0] == "." || s.Literals[0] == "..") {
		return "", fmt.Errorf("%q would lead to another path", s.Literals[0])
	}
	return rest, nil
}

func (s *Segment) parseVariable(rest string) (string, error) {
	end := closingBrace(rest)
	if end < 0 {
		return "", errors.New(`"{" is never closed`)
	}
	written, pattern, _ := strings.Cut(rest[1:end], ":")
	name := strings.Trim(written, "*+ ")
	if name == "" || strings.Contains(name, `\`) {
		return "", errors.New("a variable has no name, or a backslash in it")
	}
	if strings.ContainsAny(name, "/{}") {
		return "", errors.New(`"{" is never closed`)
	}
	s.Variables = append(s.Variables, name)
	s.Rest = pattern == "*" || pattern == ".*" || pattern == ".+" || strings.ContainsAny(written, "*+")
	return rest[end+1:], nil
}

// closingBrace allows for the braces of a pattern such as {id:[0-9]{3}}.
func closingBrace(s string) int {
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// IsLiteral reports whether the segment has no variable.
func (s Segment) IsLiteral() bool {
	return len(s.Variables) == 0
}

// Shape spells the segment without its variables' names: {name} and {namespace} have one shape.
func (s Segment) Shape() string {
	return strings.Join(s.Literals, "{}")
}

// String spells the segment in standard form, without patterns.
func (s Segment) String() string {
	out := s.Literals[0]
	for i, name := range s.Variables {
		out += "{" + name + "}" + s.Literals[i+1]
	}
	return out
}

// Match reports whether a value fits the segment. Patterns are the server's to judge.
func (s Segment) Match(value string) bool {
	rest, ok := strings.CutPrefix(value, s.Literals[0])
	if s.IsLiteral() || !ok {
		return ok && rest == ""
	}
	last := len(s.Literals) - 1
	for _, literal := range s.Literals[1:last] {
		if rest == "" {
			return false
		}
		if _, rest, ok = strings.Cut(rest[1:], literal); !ok {
			return false
		}
	}
	rest, ok = strings.CutSuffix(rest, s.Literals[last])
	return ok && rest != ""
}

// String spells the template in standard form.
func (t Template) String() string {
	return t.spell(Segment.String)
}

// Shape spells the template without its variables' names.
func (t Template) Shape() string {
	return t.spell(Segment.Shape)
}

func (t Template) spell(segment func(Segment) string) string {
	var out strings.Builder
	for _, s := range t.Segments {
		out.WriteString("/" + segment(s))
	}
	if t.TrailingSlash || len(t.Segments) == 0 {
		out.WriteString("/")
	}
	return out.String()
}

// OperationID derives a name from a method and a path alone, so that it is
// the same every time: GET /pods/{name} is getPodsByName.
func OperationID(method, path string) string {
	id := []rune(strings.ToLower(method))
	startsWord := true
	for _, r := range path {
		switch {
		case r == '{':
			id, startsWord = append(id, 'B', 'y'), true
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			startsWord = true
		case startsWord:
			id, startsWord = append(id, unicode.ToUpper(r)), false
		default:
			id = append(id, r)
		}
	}
	return string(id)
}
