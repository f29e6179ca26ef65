package input

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns text as UTF-8 with no byte-order mark. As in kubectl, UTF-16 is known by its mark alone.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// FirstInvalid returns the offset of the first byte that is not UTF-8, or -1.
func FirstInvalid(data []byte) int {
	if utf8.Valid(data) {
		return -1
	}
	_, valid, _ := transform.Bytes(encoding.UTF8Validator, data)
	return valid
}

// LineAt returns the number of the line that holds an offset.
func LineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n"))
}
