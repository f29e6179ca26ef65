package text

import (
	"iter"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that name most likely misspells, or "" if none is close.
func Nearest(name string, candidates iter.Seq[string]) string {
	best, least := "", min(1+len(name)/3, 3)
	lower := strings.ToLower(name)
	for candidate := range candidates {
		if gap := len(candidate) - len(name); gap > least || -gap > least || candidate == name {
			continue
		}
		distance := levenshtein.ComputeDistance(lower, strings.ToLower(candidate))
		// Ties go to the alphabet, so that the order of a map does not show.
		if distance < least || distance == least && (best == "" || candidate < best) {
			best, least = candidate, distance
		}
	}
	return best
}
