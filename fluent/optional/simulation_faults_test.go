package optional_test

import (
	"slices"
	"time"

	"github.com/kubefluent/kubefluent/fluent/optional"
)

// fault is one thing that is wrong, from one time until another.
type fault struct {
	// Two faults with one name, kind and namespace cannot be active together.
	name, kind, namespace string
	reason                optional.Reason
	isSilent, hangs       bool
	repair                func()
	since, until          time.Time
}

func (f *fault) String() string {
	return f.name + " " + f.kind + " " + f.namespace
}

func (s *simulation) active() []*fault {
	s.diaryMutex.Lock()
	defer s.diaryMutex.Unlock()
	return slices.DeleteFunc(slices.Clone(s.faults), func(f *fault) bool { return !f.until.IsZero() })
}

func (s *simulation) isActive(matches func(*fault) bool) bool {
	return slices.ContainsFunc(s.active(), matches)
}

// happened reports whether such a fault has been active at any time from since until now.
func (s *simulation) happened(since time.Time, matches func(*fault) bool) bool {
	s.diaryMutex.Lock()
	defer s.diaryMutex.Unlock()
	return slices.ContainsFunc(s.faults, func(f *fault) bool {
		return matches(f) && (f.until.IsZero() || !f.until.Before(since))
	})
}

func (s *simulation) repairAll(matches func(*fault) bool) {
	for _, f := range s.active() {
		if matches(f) {
			s.note("repair: %s", f)
			f.repair()
			s.diaryMutex.Lock()
			f.until = time.Now()
			s.diaryMutex.Unlock()
		}
	}
}

// toggleAFault repairs a fault, or begins one.
func (s *simulation) toggleAFault() {
	if active := s.active(); len(active) > 0 && s.random.IntN(5) < 1+len(active) {
		chosen := pick(s.random, active)
		s.repairAll(func(f *fault) bool { return f == chosen })
		return
	}
	f, detail, begin := pick(s.random, []func() (*fault, string, func()){
		s.removedCRD, s.removedCRD, s.unservedVersion, s.lostRights, s.lostRights,
		s.brokenWebhook, s.unavailableAPI, s.serverOutage, s.cutOffReplica,
	})()
	if s.isActive(func(other *fault) bool { return other.String() == f.String() }) {
		return
	}
	s.note("fault: %s: %s", f, detail)
	s.diaryMutex.Lock()
	f.since, s.faults = time.Now(), append(s.faults, f)
	s.diaryMutex.Unlock()
	begin()
}

func (s *simulation) pickAddOn() string {
	return pick(s.random, kindNames[1:])
}

func (s *simulation) removedCRD() (*fault, string, func()) {
	f := &fault{name: "CRD", kind: s.pickAddOn(), reason: optional.ReasonNotServed}
	namespaced := s.random.IntN(2) == 0 || !s.mayBeClusterScoped(f.kind)
	f.repair = func() { s.install(f.kind, namespaced) }
	detail := map[bool]string{true: "removed", false: "removed, and will be cluster-scoped"}[namespaced]
	return f, detail, func() { s.uninstall(f.kind) }
}

func (s *simulation) unservedVersion() (*fault, string, func()) {
	f := &fault{name: "version", kind: s.pickAddOn(), reason: optional.ReasonNotServed}
	f.repair = func() { s.alter(f.kind, func(k *servedKind) { k.served = true }) }
	return f, "not served", func() { s.alter(f.kind, func(k *servedKind) { k.served = false }) }
}

func (s *simulation) lostRights() (*fault, string, func()) {
	f := &fault{name: "rights", kind: pick(s.random, kindNames), namespace: pick(s.random, namespaces)}
	f.reason, f.repair = optional.ReasonForbidden, func() { s.deny(f.kind, f.namespace) }
	verbs := pick(s.random, [][]string{{"get", "list", "watch"}, {"watch"}})
	return f, "from " + verbs[0] + " on", func() {
		s.deny(f.kind, f.namespace, verbs...)
		s.alter(f.kind, func(*servedKind) {}) // a watch that stays open would still work
	}
}

func (s *simulation) brokenWebhook() (*fault, string, func()) {
	f := &fault{name: "webhook", kind: s.pickAddOn(), reason: optional.ReasonConversionFailed}
	how := pick(s.random, []webhookFault{webhookBroken, webhookHangs, webhookBrokenSilently})
	f.isSilent, f.hangs = how == webhookBrokenSilently, how == webhookHangs
	f.repair = func() { s.alter(f.kind, func(k *servedKind) { k.webhook = webhookWorks }) }
	detail := []string{webhookBroken: "broken", webhookHangs: "hangs", webhookBrokenSilently: "broken silently"}[how]
	return f, detail, func() { s.alter(f.kind, func(k *servedKind) { k.webhook = how }) }
}

func (s *simulation) unavailableAPI() (*fault, string, func()) {
	f := &fault{name: "backend", kind: s.pickAddOn(), reason: optional.ReasonUnavailable}
	f.repair = func() { s.alter(f.kind, func(k *servedKind) { k.unavailable = false }) }
	return f, "down", func() { s.alter(f.kind, func(k *servedKind) { k.unavailable = true }) }
}

func (s *simulation) serverOutage() (*fault, string, func()) {
	f := &fault{name: "server"}
	if s.random.IntN(2) == 0 {
		f.repair = func() { s.setDown(false) }
		return f, "down", func() { s.setDown(true) }
	}
	f.repair = func() { s.change(func() { s.paused = false }) }
	return f, "paused", func() { s.change(func() { s.paused = true }) }
}

func (s *simulation) cutOffReplica() (*fault, string, func()) {
	r := pick(s.random, s.replicas)
	f := &fault{name: "lease of " + r.name, repair: func() { r.isCutOff.Store(false) }}
	return f, "cannot be renewed", func() { r.isCutOff.Store(true) }
}
