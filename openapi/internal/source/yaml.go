package source

import (
	"bytes"
	"errors"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/input"
	"github.com/kubefluent/kubefluent/internal/yamljson"
)

// maxRetreats bounds how often a broken YAML file is cut back and read again.
const maxRetreats = 4

// readYAML keeps the lines before a break.
func (t *Text) readYAML(text []byte) ([]byte, error) {
	converted, firstErr := t.convertYAML(text)
	for err, retreats := firstErr, 0; err != nil; retreats++ {
		fault, ok := errors.AsType[*yamljson.Error](err)
		if !ok || isLimit(err) || fault.Line < 2 || retreats == maxRetreats {
			return nil, firstErr
		}
		text = firstLines(text, min(fault.Line, input.LineAt(text, len(text)-1))-1)
		converted, err = t.convertYAML(text)
	}
	if firstErr != nil {
		t.Partial = true
		t.Note(diag.InvalidSyntax, diag.Skipped, "", "the document breaks after offset %d: %v", len(text), firstErr)
	}
	return converted, nil
}

func isLimit(err error) bool {
	return errors.As(err, new(*diag.LimitError))
}

func firstLines(text []byte, count int) []byte {
	end := 0
	for range count {
		end += bytes.IndexByte(text[end:], '\n') + 1
	}
	return text[:end]
}

// convertYAML converts the first document of a stream.
func (t *Text) convertYAML(text []byte) (converted []byte, _ error) {
	for document, err := range yamljson.Documents(text, t.Limits) {
		if converted != nil {
			t.Note(
				diag.InvalidSyntax,
				diag.Skipped,
				"",
				"the file holds more than one YAML document; only the first is read",
			)
			break
		}
		if err == nil {
			err = yamljson.NewBudget(t.Limits).Admit(document)
		}
		if err == nil {
			converted, err = yamljson.ToJSON(make([]byte, 0, len(text)), document)
		}
		if err != nil {
			return nil, err
		}
	}
	if converted == nil {
		return nil, errEmpty
	}
	return converted, nil
}
