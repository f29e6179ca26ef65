package jsontree

import (
	"encoding/binary"
	"math/bits"
)

// MaxDepth is how far any text may nest. It is the limit of encoding/json and of the YAML parser too.
const MaxDepth = 10000

// The functions of this file take the offset at which something starts, and
// return the offset after it, or one of these. They accept what jsontext does,
// but for invalid UTF-8, and are several times as fast since they keep no state.
const (
	invalid = -1
	tooDeep = -2
)

// kinds is indexed by a value's first byte.
var kinds = [256]Kind{
	'n': Null,
	't': Bool,
	'f': Bool,
	'"': String,
	'[': Array,
	'{': Object,
	'-': Number,
	'0': Number,
	'1': Number,
	'2': Number,
	'3': Number,
	'4': Number,
	'5': Number,
	'6': Number,
	'7': Number,
	'8': Number,
	'9': Number,
}

// peek returns 0 at the end of the text.
func peek(data []byte, at int) byte {
	if uint(at) < uint(len(data)) {
		return data[at]
	}
	return 0
}

// skipSpace also returns the byte at which it stops.
func skipSpace(data []byte, at int) (int, byte) {
	for ; uint(at) < uint(len(data)); at++ {
		if c := data[at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return at, c
		}
	}
	return at, 0
}

func skipValue(data []byte, at, depth int) int {
	switch first := peek(data, at); first {
	case '"':
		return skipString(data, at)
	case '{', '[':
		return skipContainer(data, at, depth+1)
	case 't':
		return skipWord(data, at, "true")
	case 'f':
		return skipWord(data, at, "false")
	case 'n':
		return skipWord(data, at, "null")
	}
	return skipNumber(data, at)
}

// closerOf returns "}" for "{", and "]" for "[".
func closerOf(opener byte) byte {
	return opener + 2
}

func skipContainer(data []byte, at, depth int) int {
	if depth > MaxDepth {
		return tooDeep
	}
	closer := closerOf(data[at])
	at, next := skipSpace(data, at+1)
	if next == closer {
		return at + 1
	}
	for {
		if closer == '}' {
			if at, next = skipSpace(data, skipString(data, at)); next != ':' {
				return invalid
			}
			at, _ = skipSpace(data, at+1)
		}
		switch at, next = skipSpace(data, skipValue(data, at, depth)); next {
		case ',':
			at, _ = skipSpace(data, at+1)
		case closer:
			return at + 1
		default:
			return min(at, invalid)
		}
	}
}

// everyByte is a variable so that its multiples stay in registers.
var everyByte uint64 = 0x0101010101010101

func skipString(data []byte, at int) int {
	if peek(data, at) != '"' {
		return invalid
	}
	one, two, bang, backslash, high := everyByte, 2*everyByte, 0x21*everyByte, '\\'*everyByte, 0x80*everyByte
	for at++; at > 0; at++ {
		// Eight bytes at a time. A byte's high bit is set in stops if it is a quote or a control, which
		// are below 0x21 with their second bit flipped, or a backslash.
		for last := len(data) - 8; at <= last; at += 8 {
			word := binary.LittleEndian.Uint64(data[at : at+8 : len(data)])
			if stops := ((word ^ two - bang) | (word ^ backslash - one)) &^ word & high; stops != 0 {
				at += bits.TrailingZeros64(stops) / 8
				break
			}
		}
		switch c := peek(data, at); {
		case c == '"':
			return at + 1
		case c < ' ':
			return invalid
		case c == '\\':
			at++
			switch peek(data, at) {
			case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			case 'u':
				for range 4 {
					at++
					if c := peek(data, at); (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'f') {
						return invalid
					}
				}
			default:
				return invalid
			}
		}
	}
	return invalid
}

func skipWord(data []byte, at int, word string) int {
	if end := at + len(word); end <= len(data) && string(data[at:end]) == word {
		return end
	}
	return invalid
}

func skipNumber(data []byte, at int) int {
	if peek(data, at) == '-' {
		at++
	}
	if peek(data, at) == '0' {
		at++
	} else {
		at = skipDigits(data, at)
	}
	if peek(data, at) == '.' {
		at = skipDigits(data, at+1)
	}
	if c := peek(data, at); c == 'e' || c == 'E' {
		if at++; peek(data, at) == '+' || peek(data, at) == '-' {
			at++
		}
		at = skipDigits(data, at)
	}
	return at
}

func skipDigits(data []byte, start int) int {
	at := start
	for c := peek(data, at); '0' <= c && c <= '9'; c = peek(data, at) {
		at++
	}
	if at == start {
		return invalid
	}
	return at
}
