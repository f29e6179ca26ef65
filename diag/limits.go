package diag

import (
	"cmp"
	"fmt"
	"math"
)

// Limits bound the time and the memory that one input may use. A field that is zero takes its default.
type Limits struct {
	// Bytes is the size of a file, or of a response after decompression. Default 256 MiB.
	Bytes int
	// Depth is how far objects and arrays may nest. Default 256.
	Depth int
	// Expansion is how many bytes YAML aliases, or references that must be
	// copied into place, may add to a file. Default 16 MiB.
	Expansion int
	// FanOut is how many references one value may have to be checked against. Default 1,000.
	FanOut int
	// Nodes is how many keys and values one YAML document, or one JSON manifest,
	// may have. Each takes some 300 bytes while it is read. Default 5,000,000.
	Nodes int
	// Warnings is how many warnings one document may give. Default 10,000.
	Warnings int

	_ struct{}
}

// WithDefaults returns the limits with every unset field at its default.
func (l Limits) WithDefaults() Limits {
	return Limits{
		Bytes:     cmp.Or(min(max(l.Bytes, 0), math.MaxInt-1), 256<<20), // readers ask for one byte more
		Depth:     cmp.Or(max(l.Depth, 0), 256),
		Expansion: cmp.Or(max(l.Expansion, 0), 16<<20),
		FanOut:    cmp.Or(max(l.FanOut, 0), 1000),
		Nodes:     cmp.Or(max(l.Nodes, 0), 5_000_000),
		Warnings:  cmp.Or(max(l.Warnings, 0), 10000),
	}
}

// LimitError means that an input was refused because it exceeds a limit.
type LimitError struct {
	Limit string // the field of [Limits]
	Value int    // the value of that field

	_ struct{}
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("past the %s limit of %d", e.Limit, e.Value)
}
