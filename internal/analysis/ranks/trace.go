package ranks

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// The ranks of a job put a step into one trace. This file finds the rank that the others waited for in one such trace.

const (
	// maxFollowed is the number of a process's latest requests whose usage is kept. A request's work may be reported
	// before the diagnosis that tells its trace, or after that.
	maxFollowed = 4096

	// maxTraced is the number of a process's requests that are kept for being in focus.
	maxTraced = 64
)

// A request is what one process did for a trace. Requests are followed only in a run that has a focus.
type request struct {
	trace    [16]byte // zero unless the request is in focus
	findings chapter
	usages   map[uint32]*usage // by the device's index
}

// Focus prepares the run for [Run.CompareTrace], with any trace that a function accepts. It must come before the
// run's first observer. Such a run must not be merged into another.
func (r *Run) Focus(accepts func(trace [16]byte) bool) { r.focus = accepts }

// request finds or makes a request.
func (o *Observer) request(id uint64) *request {
	r, isKnown := o.followed.Get(id)
	if !isKnown {
		r = &request{usages: map[uint32]*usage{}}
		o.followed.Put(id, r)
	}
	return r
}

// addUsage counts some work for its device, and for its request if requests are followed.
func (o *Observer) addUsage(d *device, requestID uint64, more usage) {
	d.usage.add(more)
	if o.run.focus == nil {
		return
	}
	usages := o.request(requestID).usages
	if usages[d.index] == nil {
		usages[d.index] = &usage{}
	}
	usages[d.index].add(more)
}

// keepIfInFocus keeps the request of a diagnosis until the run's end, if its trace is in focus.
func (o *Observer) keepIfInFocus(d *bridge.Diagnosis) {
	if o.run.focus == nil || d.Trace == [16]byte{} || !o.run.focus(d.Trace) {
		return
	}
	r := o.request(d.Request)
	r.findings.merge(chapterOf(d))
	if r.trace != d.Trace && len(o.process.traced) < maxTraced {
		r.trace = d.Trace
		o.process.traced = append(o.process.traced, r)
	}
}

// A part is what one member did for a trace.
type part struct {
	*member
	usage    usage
	findings chapter
}

func (m *member) partIn(trace [16]byte) *part {
	p := &part{member: m}
	for _, r := range m.process.traced {
		if u := r.usages[m.device.index]; r.trace == trace && u != nil {
			p.usage.add(*u)
			p.findings.merge(&r.findings)
		}
	}
	return p
}

// partsIn returns the time of a trace on the job's clock, and the parts of the members that were captured in that time.
func (j *job) partsIn(trace [16]byte) (r round, parts []*part) {
	for _, m := range j.members {
		if p := m.partIn(trace); p.usage.collectives > 0 {
			parts = append(parts, p)
		}
	}
	if len(parts) == 0 {
		return round{}, nil
	}
	byLength := slices.SortedStableFunc(slices.Values(parts), func(a, b *part) int {
		return cmp.Compare(a.findings.length(), b.findings.length())
	})
	usual := byLength[len(parts)/2]
	r = round{usual.findings.shifted(usual.offset), 1}
	return r, slices.DeleteFunc(parts, func(p *part) bool { return !p.capturedIn(p.periodsOf([]round{r}))[0] })
}

// CompareTrace is like [Run.Compare] for a trace that is in focus. It leaves out a job of which only one rank
// took part.
func (r *Run) CompareTrace(trace [16]byte) Comparison {
	var c Comparison
	for _, j := range findJobs(r.members()) {
		if round, parts := j.partsIn(trace); len(parts) > 1 {
			c.addTrace(j, round, parts)
		}
	}
	return c
}

// addTrace needs no test against jitter: whatever made a rank late, this trace did wait for it.
func (c *Comparison) addTrace(j *job, r round, parts []*part) {
	var waits []float64
	findings := map[*member]chapter{}
	for _, p := range parts {
		waits = append(waits, float64(p.usage.waited))
		findings[p.member] = p.findings
	}
	slices.Sort(waits)
	standings := make([]standing, len(parts))
	for i, p := range parts {
		s := &standings[i]
		s.member = p.member
		s.usage = p.usage
		s.add(r, lateness(waits, float64(p.usage.waited)))
		s.isStraggler = s.share() >= leastLateShare
	}
	findingsOf := func(m *member, _ []round) chapter { return findings[m] }
	c.addStandings(j, Job{isTrace: true}, standings, findingsOf)
}
