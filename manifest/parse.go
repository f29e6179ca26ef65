package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
	"github.com/kubefluent/kubefluent/internal/text"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// fileParser turns the text of one file into documents.
type fileParser struct {
	file      string
	budget    *yamljson.Budget
	documents []Document
}

func parseFile(name string, data []byte, limits diag.Limits) []Document {
	p := fileParser{file: name, budget: yamljson.NewBudget(limits)}
	data = bytes.TrimRight(text.ToUTF8(data), "\x00\x1a")
	if bytes.Contains(data, []byte("\r")) && !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	for linesBefore, section := range sections(data) {
		p.parseSection(section, linesBefore)
	}
	return p.documents
}

// sections cuts a stream at each "---", so that a syntax error costs only its own document.
func sections(data []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		start, end, linesBefore, lines := 0, 0, 0, 0
		for line := range bytes.Lines(data) {
			bare := bytes.TrimPrefix(line, []byte("\ufeff")) // files that were joined keep their marks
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
	if at := text.FirstInvalid(section); at >= 0 {
		p.fail(linesBefore+text.LineAt(section, at), "the text is not UTF-8 or UTF-16; save the file as UTF-8")
		return
	}
	section = bytes.ReplaceAll(section, []byte("\n\ufeff"), []byte("\n"))
	roots, err := parseNodes(section)
	for _, root := range roots {
		if root = yamljson.Resolve(root); root.Tag != "!!null" {
			p.addRoot(root, linesBefore)
		}
	}
	if err != nil {
		line, cause := yamljson.SplitError(err)
		p.fail(linesBefore+max(line, firstContentLine(section)), explainSyntax(cause.Error(), section))
	}
}

func (p *fileParser) fail(line int, message string) {
	p.documents = append(p.documents, unreadable(p.file, line, message))
}

func firstContentLine(section []byte) int {
	return text.LineAt(section, len(section)-len(bytes.TrimLeft(section, " \t\r\n")))
}

// parseNodes reads JSON if the text looks like it, and otherwise YAML, of which flow style also starts with a brace.
func parseNodes(section []byte) ([]*yaml.Node, error) {
	if start := bytes.TrimSpace(section); !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("/")) {
		return parseYAML(section)
	}
	roots, jsonErr := yamljson.FromJSON(section)
	if jsonErr == nil {
		return roots, nil
	}
	if standard := jsontree.Standardize(section); standard != nil {
		if roots, err := yamljson.FromJSON(standard); err == nil {
			return roots, nil
		}
	}
	if roots, err := parseYAML(section); err == nil {
		return roots, nil
	}
	return roots, jsonErr
}

func parseYAML(section []byte) (roots []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(section, []byte("\t")))); ; {
		root := new(yaml.Node)
		if err := decoder.Decode(root); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, err
		}
		roots = append(roots, root)
	}
}

func explainSyntax(message string, section []byte) string {
	switch {
	case strings.Contains(message, "max depth"):
		return "nesting is far past the Depth limit"
	case strings.HasPrefix(message, "invalid JSON"):
		return message
	case strings.HasPrefix(message, "unknown anchor"): // its own words would quote what may be a password
		message = `a value starts with "*", but no anchor has that name; quote it if it is text`
	}
	return "invalid YAML: " + message + yamljson.Hint(section)
}
