// Package setcases makes up seeded cases of a set, and holds apply to its promises in each.
// The same cases run on the model of a cluster, and on a real one.
package setcases

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// role is what an object is to the set under test.
type role string

const (
	staying   role = "staying"   // a member that is in the next input
	leaving   role = "leaving"   // a member that is not
	arriving  role = "arriving"  // only in the next input
	stranger  role = "stranger"  // in no set
	neighbour role = "neighbour" // a member of another set
	copied    role = "copied"    // has the label and the annotations of a member
)

var roles = []role{staying, staying, leaving, leaving, leaving, arriving, arriving, stranger, neighbour, copied}

var markers = []string{
	`kubefluent/keep: "true"`,
	`helm.sh/resource-policy: keep`,
	`kustomize.toolkit.fluxcd.io/ssa: Ignore`,
	`cli-utils.sigs.k8s.io/on-remove: keep`,
}

// object is one object of a case.
type object struct {
	apiVersion, kind, namespace, name string
	role                              role
	// marker is an annotation that asks to keep it, or "".
	marker string
	// isRecreated is set for a Secret whose type changes in the next input.
	isRecreated bool
	// inRival is set if the rival run has it in its input.
	inRival bool
	owners  []*object
}

func (o *object) String() string {
	return o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/")
}

func (o *object) isInInput() bool {
	return o.role == staying || o.role == arriving
}

func (o *object) isMemberAtFirst() bool {
	return o.role == staying || o.role == leaving
}

// manifest returns the object as it is at first, or in the next input.
func (o *object) manifest(isNext bool) string {
	annotations, rest := o.marker, ""
	if o.isRecreated {
		annotations = strings.TrimPrefix(annotations+`, kubefluent/recreate: "true"`, ", ")
		rest = fmt.Sprintf("type: is-%t", isNext)
	}
	const format = `{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %q, annotations: {%s}}, %s}`
	return strings.Replace(
		fmt.Sprintf(format, o.apiVersion, o.kind, o.name, o.namespace, annotations, rest),
		", annotations: {}",
		"",
		1,
	)
}

// Case is a set, the objects around it, and what disturbs its next run.
type Case struct {
	random      *rand.Rand
	home, inner string
	objects     []*object

	pruneDefinitions bool
	// waits makes an undisturbed prune go in stages.
	waits bool
	// crashAfter is how many requests the run sends before it is killed, or 0.
	crashAfter int
	// rivalSet is the set of a run that overlaps, or "". If it is another set, that run adopts.
	rivalSet string
}

// New returns the case of a seed. Each of its namespaces and cluster-scoped objects has a name that starts with the prefix.
func New(seed uint64, prefix string) *Case {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // seeded on purpose
	c := &Case{random: random, home: prefix + "-home", inner: prefix + "-inner", pruneDefinitions: random.IntN(2) == 0}
	c.waits = seed%12 == 8
	if seed%4 >= 2 {
		c.rivalSet = pick(random, theSet, theSet, "rival")
	}
	if seed%2 == 1 {
		c.crashAfter = 1 + random.IntN(24)
	}
	for i := range 5 + random.IntN(6) {
		o := &object{apiVersion: "v1", name: fmt.Sprint(prefix, "-", i), role: pick(random, roles...)}
		switch o.kind = pick(random, "ConfigMap", "Secret", "Secret", "ServiceAccount", "ClusterRole"); {
		case i == 1: // after one object that may own it, and before those that are in it
			o.kind, o.name, o.role = "Namespace", c.inner, pick(random, staying, leaving, leaving, stranger)
		case o.kind == "ClusterRole" || i == 0:
			o.apiVersion, o.kind = "rbac.authorization.k8s.io/v1", "ClusterRole"
		default:
			o.namespace = pick(random, c.home, c.home, c.inner)
		}
		if random.IntN(5) == 0 && o.role != copied {
			o.marker = pick(random, markers...)
		}
		o.isRecreated = o.kind == "Secret" && o.role == staying && c.rivalSet == "" && random.IntN(2) == 0
		o.inRival = (o.isMemberAtFirst() || o.role == arriving) && random.IntN(2) == 0
		o.owners = c.ownersFor(o)
		c.objects = append(c.objects, o)
	}
	return c
}

// ownersFor chooses among the earlier objects, as far as Kubernetes allows.
func (c *Case) ownersFor(o *object) (owners []*object) {
	possible := slices.DeleteFunc(slices.Clone(c.objects), func(owner *object) bool {
		return o.role == arriving || owner.role == arriving || owner.namespace != "" && owner.namespace != o.namespace
	})
	c.random.Shuffle(len(possible), func(i, j int) { possible[i], possible[j] = possible[j], possible[i] })
	return possible[:min(len(possible), pick(c.random, 0, 0, 1, 1, 2))]
}

func pick[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// IsDisturbed reports whether the run is killed, or has a rival.
func (c *Case) IsDisturbed() bool {
	return c.crashAfter > 0 || c.rivalSet != ""
}

func (c *Case) those(are func(*object) bool) []*object {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o *object) bool { return !are(o) })
}

// isAbove reports whether an object is the owner or the namespace of another, directly or not.
func (c *Case) isAbove(above, o *object) bool {
	next := o.owners
	if o.namespace == c.inner {
		next = append(slices.Clone(next), c.objects[1])
	}
	return slices.ContainsFunc(next, func(other *object) bool { return other == above || c.isAbove(above, other) })
}

func (c *Case) String() string {
	lines := []string{
		fmt.Sprintf("definitions: %t, crash after: %d, rival: %q", c.pruneDefinitions, c.crashAfter, c.rivalSet),
	}
	for _, o := range c.objects {
		const format = "%s: %s, marker %q, recreated: %t, in the rival's input: %t, owners: %v"
		lines = append(lines, fmt.Sprintf(format, o, o.role, o.marker, o.isRecreated, o.inRival, o.owners))
	}
	return strings.Join(lines, "\n")
}
