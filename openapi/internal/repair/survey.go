package repair

import (
	"slices"
	"sync"

	"github.com/kubefluent/kubefluent/diag"
	"github.com/kubefluent/kubefluent/internal/jsontree"
)

const (
	// largeDocument is the size from which the work is worth sharing among cores.
	largeDocument = 512 << 10
	// Each share must learn afresh what repeats, so only a far larger document gets more than two.
	bytesPerExtraShare = 8 << 20
	// maxExpected bounds the room that is made for endpoints in advance, since the paths may hold none.
	maxExpected = 8192
)

// share walks some pieces of a document, in consecutive runs that go side by side, and returns the walkers in order.
func share[Piece any](s *Source, p purpose, pieces []Piece, walk func(*walker, []Piece)) (walkers []*walker) {
	size := len(pieces) + 1
	if len(s.text.JSON) >= largeDocument {
		// It does not follow the number of cores, so that the result is the same on every machine.
		size = len(pieces)/min(2+len(s.text.JSON)/bytesPerExtraShare, 8) + 1
	}
	var running sync.WaitGroup
	for run := range slices.Chunk(pieces, size) {
		w := s.newWalker(p)
		if walkers = append(walkers, w); len(run) == len(pieces) {
			walk(w, run)
		} else {
			running.Go(func() { walk(w, run) })
		}
	}
	running.Wait()
	return walkers
}

// survey checks all but the named schemas, and returns the endpoints in the order written.
func (s *Source) survey(root *jsontree.Node) ([]Endpoint, diag.Warnings) {
	w := s.newWalker(surveying)
	var items []jsontree.Node
	if paths := root.Get("paths"); paths.Is(jsontree.Object) {
		w.moveTo("#/paths")
		w.dropDuplicateKeys(paths)
		w.position, items, paths.Children = nil, paths.Children, nil
	}
	w.visit(root, s.grammar.root)

	var found [][]Endpoint
	for _, part := range share(s, surveying, items, func(part *walker, items []jsontree.Node) {
		part.moveTo("#/paths")
		part.code, part.endpoints = s.grammar.paths.code, make([]Endpoint, 0, min(3*len(items), maxExpected))
		part.visitMembers(new(jsontree.NewObject(items...)), s.grammar.paths)
	}) {
		found = append(found, part.endpoints)
		w.adopt(part.faults)
	}
	endpoints := slices.Concat(found...)
	w.operationIDs = make(map[string]bool, len(endpoints))
	for _, e := range endpoints {
		w.claimOperationID(e)
	}
	return endpoints, w.faults
}

// Check returns the faults of the named schemas.
func (s *Source) Check() diag.Warnings {
	all := s.newWalker(reading)
	for _, part := range share(s, reading, s.Schemas, func(w *walker, schemas []*Component) {
		for _, component := range schemas {
			w.parser.Recycle()
			w.moveTo(component.Ref)
			w.visit(new(w.parser.Parse(component.raw)), s.grammar.schema)
		}
	}) {
		all.adopt(part.faults)
	}
	return all.faults
}
