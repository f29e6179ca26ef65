package manifest

import (
	"bytes"
	"errors"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// fileParser turns the text of one file into documents.
type fileParser struct {
	file      string
	limits    diag.Limits
	budget    *yamljson.Budget
	scalars   scalars
	documents []Document
}

func parseFile(name string, text []byte, limits diag.Limits) []Document {
	p := fileParser{file: name, limits: limits, budget: yamljson.NewBudget(limits), scalars: scalars{}}
	for linesBefore, section := range sections(text) {
		p.parseSection(section, linesBefore)
	}
	return p.documents
}

// sections cuts a stream at each "---", so that a syntax error affects only its own document.
func sections(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		start, end, linesBefore, lines := 0, 0, 0, 0
		for line := range bytes.Lines(data) {
			bare := bytes.TrimPrefix(line, []byte("\ufeff")) // files that were concatenated keep their byte-order marks
			rest, isMarker := bytes.CutPrefix(bare, []byte("---"))
			switch {
			case isMarker && (len(rest) == 0 || strings.IndexByte(" \t\r\n#", rest[0]) >= 0):
				if !yield(linesBefore, data[start:end]) {
					return
				}
				start, linesBefore = end+len(line)-len(rest), lines
			case bytes.HasPrefix(bare, []byte("%YAML")) || bytes.HasPrefix(bare, []byte("%TAG")):
				if !yield(linesBefore, data[start:end]) {
					return
				}
				start, linesBefore = end+len(line), lines+1
			}
			end, lines = end+len(line), lines+1
		}
		yield(linesBefore, data[start:])
	}
}

func (p *fileParser) parseSection(section []byte, linesBefore int) {
	if at := input.FirstInvalid(section); at >= 0 {
		p.fail(
			linesBefore+input.LineAt(section, at),
			"the text is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8",
		)
		return
	}
	section = bytes.ReplaceAll(section, []byte("\n\ufeff"), []byte("\n"))
	roots, err := p.parseNodes(section)
	for _, root := range roots {
		if err := p.budget.Admit(root); err != nil {
			p.failAt(err, linesBefore, root.Line)
		} else if root.Tag != "!!null" {
			p.add(root, linesBefore, schema.GroupVersionKind{})
		}
	}
	if err != nil {
		p.failAt(err, linesBefore, input.LineAt(section, len(section)-len(bytes.TrimLeft(section, " \t\r\n"))))
	}
}

func (p *fileParser) fail(line int, message string) {
	p.documents = append(p.documents, unreadable(p.file, line, message))
}

// failAt reports an error at its own line, or at the first line of its document if it has no line.
func (p *fileParser) failAt(err error, linesBefore, firstLine int) {
	if fault, ok := errors.AsType[*yamljson.Error](err); ok {
		err, firstLine = fault.Err, max(fault.Line, firstLine)
	}
	p.fail(linesBefore+firstLine, err.Error())
}

// parseNodes reads JSON if the text looks like it, and otherwise YAML.
// YAML in flow style also starts with a brace, so text that is not valid JSON is tried as YAML.
func (p *fileParser) parseNodes(section []byte) ([]*yaml.Node, error) {
	start := bytes.TrimSpace(section)
	commented := bytes.HasPrefix(start, []byte("//")) || bytes.HasPrefix(start, []byte("/*"))
	if !commented && !bytes.HasPrefix(start, []byte("{")) {
		return p.parseYAML(section)
	}
	roots, jsonErr := yamljson.FromJSON(section, p.limits)
	if jsonErr == nil {
		return roots, nil
	}
	if standard := input.WithoutComments(section, p.limits); standard != nil {
		return yamljson.FromJSON(standard, p.limits)
	}
	if commented { // YAML would take the comment for a value
		return nil, errors.New(
			"after a // or /* comment there must be exactly one valid JSON value; in YAML, a comment starts with #",
		)
	}
	if roots, err := p.parseYAML(section); err == nil || errors.As(err, new(*diag.LimitError)) {
		return roots, err
	}
	return roots, jsonErr
}

func (p *fileParser) parseYAML(section []byte) (roots []*yaml.Node, _ error) {
	for root, err := range yamljson.Documents(bytes.TrimPrefix(section, []byte("\t")), p.limits) {
		if err != nil {
			return roots, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}
