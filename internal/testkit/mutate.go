package testkit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kubefluent/kubefluent/internal/jsontree"
)

// Mutant is a document with one fault.
type Mutant struct {
	Fault string
	// Place is the names and indexes that lead to the fault. A cut has none.
	Place []string
	Data  []byte
}

func (m Mutant) String() string {
	return fmt.Sprintf("%s at /%s", m.Fault, strings.Join(m.Place, "/"))
}

// Faults that tests treat apart from the rest.
const (
	Dropped = "dropped"
	Cut     = "cut"
)

// Mutants returns every document that one fault, at any one place, makes of valid JSON.
// With -short, it returns a seeded sample of them.
func Mutants(valid []byte) []Mutant {
	root := new(jsontree.Parser).Parse(valid)
	var mutants []Mutant
	var visit func(parent *jsontree.Node, place []string)
	visit = func(parent *jsontree.Node, place []string) {
		for i, original := range parent.Children {
			place := append(slices.Clip(place), strconv.Itoa(i))
			if parent.Kind == jsontree.Object {
				place[len(place)-1] = string(original.Name)
			}
			children := parent.Children
			for _, fault := range faultsOf(original, place) {
				parent.Children = slices.Concat(children[:i], fault.nodes, children[i+1:])
				data := bytes.ReplaceAll(root.Append(nil), []byte(invalidMark), []byte{0xff})
				mutants = append(mutants, Mutant{Fault: fault.name, Place: place, Data: data})
			}
			parent.Children = children
			visit(&children[i], place)
		}
	}
	visit(&root, nil)
	compact := root.Append(nil)
	for end := len(compact) - 1; end > 0; end -= 7 {
		mutants = append(mutants, Mutant{Fault: Cut, Data: compact[:end]})
	}
	if testing.Short() {
		random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // a sample
		random.Shuffle(len(mutants), func(i, j int) { mutants[i], mutants[j] = mutants[j], mutants[i] })
	}
	return mutants[:Cases(len(mutants))]
}

// Cases returns how many cases a seeded test tries: all, or a tenth with -short.
func Cases[N int | uint64](all N) N {
	if testing.Short() {
		return (all + 9) / 10
	}
	return all
}

// invalidMark stands for an invalid byte until the tree is written, which would replace one.
const invalidMark = "@@"

type fault struct {
	name  string
	nodes []jsontree.Node
}

func faultsOf(n jsontree.Node, place []string) []fault {
	becomes := func(raw string) []jsontree.Node {
		replaced := n
		replaced.Replace(new(jsontree.Parser).Parse([]byte(raw)))
		return []jsontree.Node{replaced}
	}
	renamed := func(name string) []jsontree.Node { return []jsontree.Node{n.Named(name)} }

	faults := []fault{{Dropped, nil}, {"doubled", []jsontree.Node{n, n}}}
	for _, raw := range []string{`null`, `true`, `-1.5`, `"text"`, `[7]`, `{"a":7}`} {
		if nodes := becomes(raw); nodes[0].Kind != n.Kind {
			faults = append(faults, fault{"replaced by " + raw, nodes})
		}
	}
	if n.Kind == jsontree.String {
		faults = append(faults, fault{"invalid UTF-8 in the value", becomes(`"` + invalidMark + string(n.Raw[1:]))})
	}
	if n.Name != nil {
		faults = append(faults, fault{"invalid UTF-8 in the key", renamed(invalidMark + string(n.Name))})
	}
	if string(n.Name) == "$ref" {
		self := "#"
		for _, name := range place[:len(place)-1] {
			self += "/" + strings.ReplaceAll(name, "/", "~1")
		}
		for _, ref := range []string{n.Text() + "Gone", "other.json#/Box", "https://example.com/a.json", "#", "", self} {
			faults = append(faults, fault{"refers to " + ref, becomes(strconv.Quote(ref))})
		}
	}
	if len(place) == 2 && place[0] == "paths" {
		for _, tail := range []string{"/{open", "/shut}", "/{}", "/../up"} {
			faults = append(faults, fault{"template ends in " + tail, renamed(string(n.Name) + tail)})
		}
	}
	return faults
}
