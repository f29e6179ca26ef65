package upstream

type outcome int

const (
	differs outcome = iota
	notRun
)

// differences are the tests that pass on controller-runtime and not on ours. A name is a part of the test's own.
var differences = []struct {
	suite, name string
	outcome     outcome
	reason      string
}{}

func listed(suite string, wanted outcome) (names []string) {
	for _, d := range differences {
		if d.suite == suite && d.outcome == wanted {
			names = append(names, d.name)
		}
	}
	return names
}
