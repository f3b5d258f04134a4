package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

const (
	// maxMatches is the number of traces that are kept apart while the start of an id matches several.
	maxMatches = 5

	// maxRequests is the number of a trace's requests that are listed. Further ones count in its findings and totals.
	maxRequests = 256

	// maxBlockers is the number of requests that a request is said to have waited behind.
	maxBlockers = 5
)

// A focus gathers the diagnoses of the traces that match an id.
type focus struct {
	id      TraceID
	matches map[string]*trace // by the whole id
}

// A trace is the sum of the requests that have one trace id.
type trace struct {
	id       [16]byte
	digest   bridge.Digest
	requests []*tracedRequest

	// operation is that of all its requests, or empty if they have several.
	operation string
}

type tracedRequest struct {
	observer *Observer // of its process
	first    *bridge.Diagnosis
	sum      group
	behind   []bridge.Blocker
}

// Focus makes [Run.Explain] explain one trace. It must come before the run's first observer.
func (r *Run) Focus(id TraceID) { r.focus = &focus{id: id, matches: map[string]*trace{}} }

func (f *focus) add(o *Observer, d *bridge.Diagnosis) {
	id := traceText(d.Trace)
	if id == "" || !f.id.matches(id) {
		return
	}
	t := f.matches[id]
	if t == nil {
		if len(f.matches) >= maxMatches && !f.id.isWhole(id) {
			return
		}
		t = &trace{id: d.Trace, operation: nameOf(d.Name)}
		f.matches[id] = t
	}
	t.digest.Add(d)
	if isEvent(d) {
		return
	}
	if nameOf(d.Name) != t.operation {
		t.operation = ""
	}

	i := slices.IndexFunc(t.requests, func(r *tracedRequest) bool {
		return r.observer == o && r.first.Request == d.Request
	})
	if i >= 0 {
		t.requests[i].add(d)
	} else if len(t.requests) < maxRequests {
		r := &tracedRequest{observer: o, first: d.Clone(), sum: group{requests: 1}}
		r.add(d)
		t.requests = append(t.requests, r)
	}
}

func (r *tracedRequest) add(d *bridge.Diagnosis) {
	r.sum.add(&group{launches: d.Launches, account: d.Account})
	for _, blocker := range d.Behind {
		i := slices.IndexFunc(r.behind, func(b bridge.Blocker) bool { return b.Request == blocker.Request })
		if i < 0 {
			r.behind = append(r.behind, blocker)
		} else {
			r.behind[i].Time += blocker.Time
		}
	}
	slices.SortStableFunc(r.behind, func(a, b bridge.Blocker) int { return cmp.Compare(b.Time, a.Time) })
	r.behind = r.behind[:min(len(r.behind), maxBlockers)]
}

func (r *Run) explainTrace() (*Explanation, error) {
	id, err := r.chooseTrace()
	if err != nil {
		return nil, err
	}
	t := r.focus.matches[id]
	e := &Explanation{TraceID: id, Trace: t.id, Usage: usageOf(&t.digest.Account)}
	for _, request := range t.requests {
		e.Requests = append(e.Requests, r.describeRequest(request))
	}
	var findings findingTable
	findings.addAll(&t.digest, t.operation, nil)
	e.Findings = findings.list()
	return e, nil
}

// chooseTrace returns the whole id of the one trace that the focus means.
func (r *Run) chooseTrace() (string, error) {
	ids := slices.Sorted(maps.Keys(r.focus.matches))
	if i := slices.IndexFunc(ids, r.focus.id.isWhole); i >= 0 {
		return ids[i], nil
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("the input has no GPU work of the trace %s; %s", r.focus.id, r.suggestTrace())
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("several traces start with %s, such as %s; give more of the id",
		r.focus.id, strings.Join(ids, ", "))
}

// suggestTrace names the slowest trace of the run.
func (r *Run) suggestTrace() string {
	var slowest timedTrace
	for _, name := range slices.Sorted(maps.Keys(r.operations)) {
		for _, slow := range r.operations[name].times.slowest {
			if slow.wall > slowest.wall && traceText(slow.trace) != "" {
				slowest = slow
			}
		}
	}
	if slowest.wall == 0 {
		return "it has no traced requests, so leave out --trace"
	}
	return "its slowest trace is " + traceText(slowest.trace)
}

func (r *Run) describeRequest(request *tracedRequest) Request {
	described := Request{
		Operation: nameOf(request.first.Name),
		Process:   request.observer.process.Identity,
		Level:     request.first.Level.String(),
		Launches:  request.sum.launches,
		Usage:     usageOf(&request.sum.account),
		Account:   Account(request.sum.account),
	}
	for _, b := range request.behind {
		blocker := Blocker{Operation: nameOf(b.Owner.Operation), TraceID: traceText(b.Trace), Wait: b.Time}
		described.Behind = append(described.Behind, blocker)
	}
	if o := r.operations[described.Operation]; o != nil {
		described.Slow = o.times.contrast(&request.sum)
	}
	return described
}
