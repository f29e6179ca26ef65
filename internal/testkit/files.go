package testkit

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// AsSaved returns a file as editors and shells save it, each form under its name. All mean the same.
func AsSaved(clean []byte) map[string][]byte {
	inUTF16 := func(order binary.AppendByteOrder) (out []byte) {
		for _, unit := range utf16.Encode([]rune("\ufeff" + string(clean))) {
			out = order.AppendUint16(out, unit)
		}
		return out
	}
	return map[string][]byte{
		"byte-order mark":       append([]byte("\ufeff"), clean...),
		"UTF-16, little-endian": inUTF16(binary.LittleEndian),
		"UTF-16, big-endian":    inUTF16(binary.BigEndian),
		"CRLF":                  bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n")),
		"no final line break":   bytes.TrimRight(clean, "\n"),
		"trailing spaces":       bytes.ReplaceAll(clean, []byte("\n"), []byte("  \n")),
	}
}

// AliasBomb is nine lines of YAML that expand to a billion values.
const AliasBomb = `a: &a [x, x, x, x, x, x, x, x, x, x]
b: &b [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a]
c: &c [*b, *b, *b, *b, *b, *b, *b, *b, *b, *b]
d: &d [*c, *c, *c, *c, *c, *c, *c, *c, *c, *c]
e: &e [*d, *d, *d, *d, *d, *d, *d, *d, *d, *d]
f: &f [*e, *e, *e, *e, *e, *e, *e, *e, *e, *e]
g: &g [*f, *f, *f, *f, *f, *f, *f, *f, *f, *f]
h: &h [*g, *g, *g, *g, *g, *g, *g, *g, *g, *g]
i: &i [*h, *h, *h, *h, *h, *h, *h, *h, *h, *h]
`
