package explain

import (
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A process loads its kernels, fills its caches and builds its graphs once. In a short run that can take longer than
// all its requests, and would hide a cause that each of them pays for. This file sets that warm-up aside.

const (
	// maxWarmUpRequests is the number of requests that an operation may have, and still be warm-up as a whole.
	maxWarmUpRequests = 5

	// warmUpFactor is how many times the later time for a unit of work a stretch must take to be warm-up.
	warmUpFactor = 2

	// warmUpShare is the share of a stretch's time that it must have lost in that way.
	warmUpShare = 0.25
)

// settle returns the sum of the stretches at the start that were warm-up, and adds the others to the operation.
// A request that began in the warm-up has no part in the percentiles, unless it is the only one.
func (s *series) settle() *bridge.Digest {
	s.sortEarly()
	count := 0
	for count < len(s.early) && isWarmUp(s.early[count].Diagnosis, s.after(count)) {
		count++
	}
	s.keepEarly(count)

	var warm bridge.Digest
	for _, stretch := range s.early {
		warm.Add(stretch.Diagnosis)
	}
	if count > 0 && s.times.count() == 0 && s.early[count-1].request != nil {
		s.times.add(s.early[count-1].request)
	}
	s.early = nil
	return &warm
}

// isWarmUp reports whether a stretch lost time in a way that the later ones of its operation, which do more work, did
// not: by compiling, or by being idle for far longer for each unit of its work.
func isWarmUp(d *bridge.Diagnosis, later *bridge.Digest) bool {
	if !doesMore(later, d.Launches, d.Account[bridge.PartOwn]) {
		return false
	}
	if hasKind(d.Findings, semconv.FindingCompilation) && !hasKind(later.Findings(), semconv.FindingCompilation) {
		return true
	}
	// A request that idled for about as long as the later ones is like them, however little work it had.
	// Work outside any scope has no requests to compare.
	isRequest := d.Name != ""
	if isRequest && later.Requests > 0 && d.Account.Idle() <= warmUpFactor*later.Account.Idle()/later.Requests {
		return false
	}
	laterIdleForWork := float64(later.Account.Idle()) / float64(max(later.Account[bridge.PartOwn], 1))
	expectedIdle := laterIdleForWork * float64(d.Account[bridge.PartOwn])
	idle := float64(d.Account.Idle())
	return idle > warmUpFactor*expectedIdle && idle-expectedIdle > warmUpShare*float64(d.Account.Total())
}

// doesMore reports whether a digest has more work than so many launches or so much time. Neither measure would do
// alone: a graph is one launch, and in light mode the time of work includes the pauses in its launches.
func doesMore(g *bridge.Digest, launches, own int64) bool {
	return g.Launches > launches || g.Account[bridge.PartOwn] > own
}

func hasKind(findings []bridge.Finding, kind string) bool {
	return slices.ContainsFunc(findings, func(f bridge.Finding) bool { return f.Kind == kind })
}

// setWarmUpAside moves the warm-up of a process that has ended from its series to the run.
func (o *Observer) setWarmUpAside() {
	o.warmUpRequests = map[string]int64{}
	first := o.firstOperation()
	if first != "" && o.isPrelude(first) {
		o.addWarmUp(first, o.series[first].whole())
		delete(o.series, first)
	}

	setUp := o.setUp.whole()
	if doesMore(o.sumOfRequests(""), setUp.Launches, setUp.Account[bridge.PartOwn]) {
		o.addWarmUp(Unscoped, setUp)
	} else if len(o.setUp.early) > 0 {
		o.seriesOf(Unscoped).merge(o.setUp)
	}

	for _, name := range slices.Sorted(maps.Keys(o.series)) {
		warm := o.series[name].settle()
		if !o.isToldByMembers(o.series[name]) {
			o.addWarmUp(name, warm)
		}
	}
}

// WarmUpOf says how many of an operation's first requests began in the warm-up, and whether the whole operation only
// prepared for others. The answer is known once the observer has been closed.
func (o *Observer) WarmUpOf(operation string) (requests int64, isPrelude bool) {
	requests = o.warmUpRequests[operation]
	return requests, requests > 0 && o.series[operation] == nil
}

// firstOperation returns the operation of the process's first request, or "" if it had none.
func (o *Observer) firstOperation() string {
	for _, name := range slices.Sorted(maps.Keys(o.series)) {
		if name != Unscoped && o.series[name].period.start == o.firstRequest {
			return name
		}
	}
	return ""
}

// isPrelude reports whether an operation only prepared for the others, as a span around a warm-up does. It then had
// few requests, was mostly idle, and ended before several other requests began, which did more work.
func (o *Observer) isPrelude(name string) bool {
	prelude := o.series[name]
	for otherName, other := range o.series {
		if otherName != name && otherName != Unscoped && other.period.start < prelude.period.end {
			return false
		}
	}
	own := prelude.whole()
	others := o.sumOfRequests(name)
	isMostlyIdle := 2*own.Account.Idle() > own.Account.Total() || hasKind(own.Findings(), semconv.FindingCompilation)
	return own.Requests <= maxWarmUpRequests && isMostlyIdle &&
		others.Requests > own.Requests && doesMore(others, own.Launches, own.Account[bridge.PartOwn])
}

// sumOfRequests sums the requests of all operations but one.
func (o *Observer) sumOfRequests(except string) *bridge.Digest {
	var sum bridge.Digest
	for name, s := range o.series {
		if name != except && name != Unscoped {
			sum.Merge(s.whole())
		}
	}
	return &sum
}

// addWarmUp adds an operation's warm-up to the run's. A failure, or a warning, is the run's wherever it happened.
func (o *Observer) addWarmUp(name string, g *bridge.Digest) {
	o.warmUpRequests[name] += g.Requests
	w := &o.run.warmUp
	if g.Account.Total() > 0 {
		w.account.Add(&g.Account)
		w.addOperation(name)
	}
	for _, f := range g.Findings() {
		switch {
		case isAlwaysTold(&f):
			o.run.findings.add(&f, name, o.process.Rank)
		case !f.IsLimit():
			w.findings.add(&f, name, o.process.Rank)
		}
	}
}

// warmUp is the sum of the warm-up of a run's processes.
type warmUp struct {
	account    bridge.Account
	operations []string // the first few
	findings   findingTable
}

func (w *warmUp) addOperation(name string) {
	if len(w.operations) < maxNamedOperations && !slices.Contains(w.operations, name) {
		w.operations = append(w.operations, name)
	}
}

func (w *warmUp) merge(other *warmUp) {
	w.account.Add(&other.account)
	for _, name := range other.operations {
		w.addOperation(name)
	}
	w.findings.merge(&other.findings)
}

// describe returns nil if there was no warm-up.
func (w *warmUp) describe() *WarmUp {
	if w.account.Total() == 0 {
		return nil
	}
	return &WarmUp{
		Usage:      usageOf(&w.account),
		Account:    Account(w.account),
		Operations: w.operations,
		Findings:   w.findings.list(),
	}
}
