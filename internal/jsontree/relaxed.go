package jsontree

import "bytes"

// Standardize blanks the comments and trailing commas that people leave in
// JSON files, so that offsets and lines stay as they were. It returns nil if
// there are none.
func Standardize(data []byte) []byte {
	var out []byte
	blank := func(from, to int) {
		if out == nil {
			out = bytes.Clone(data)
		}
		for i := from; i < to; i++ {
			if out[i] != '\n' {
				out[i] = ' '
			}
		}
	}
	comma := -1 // the last token, if it was a comma
	for i := 0; i < len(data); i++ {
		if length := commentLength(data[i:]); length > 0 {
			blank(i, i+length)
			i += length - 1
			continue
		}
		switch data[i] {
		case ' ', '\t', '\r', '\n':
			continue
		case ',':
			comma = i
			continue
		case '}', ']':
			if comma >= 0 {
				blank(comma, comma+1)
			}
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		}
		comma = -1
	}
	return out
}

func commentLength(rest []byte) int {
	var end string
	switch {
	case rest[0] == '#' || bytes.HasPrefix(rest, []byte("//")):
		end = "\n"
	case bytes.HasPrefix(rest, []byte("/*")):
		end = "*/"
	default:
		return 0
	}
	if at := bytes.Index(rest[1:], []byte(end)); at >= 0 {
		return 1 + at + len(end)
	}
	return len(rest)
}
