package join

import (
	"cmp"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// longSymbol is the length in bytes from which a symbol counts toward maxLongSymbolBytes.
	longSymbol = 512

	// maxLongSymbolBytes bounds the long symbols of a file. The table of names and the open summaries bound only
	// the number of their symbols, so both start anew at this size.
	maxLongSymbolBytes = 16 << 20
)

// presorted joins the records of a finished trace, which an importer has put in order. No record waits or is moved.
type presorted struct {
	base
	longSymbols     map[string]bool
	longSymbolBytes int
}

// NewPresorted returns the joiner for imported traces. Each record that has a launch must come in one batch with
// a launch of its own, in the same order, and no later than the end of its scope.
func NewPresorted(config Config) Joiner {
	return &presorted{base: newBase(config), longSymbols: map[string]bool{}}
}

// Join implements [Joiner].
func (j *presorted) Join(batch *activity.Batch) {
	launches := batch.Launches
	for i := range batch.Records {
		r := &batch.Records[i]
		var l *activity.Launch
		if len(launches) > 0 && launches[0].Correlation == r.Correlation {
			l = &launches[0]
			launches = launches[1:]
		}
		j.makeRoomFor(r.Name)
		j.join(r, l)
	}
	for i := range batch.Counters {
		j.makeRoomFor(batch.Counters[i].Kernel)
	}
	// No later record can belong to a scope that has ended.
	for _, end := range batch.ScopeEnds {
		j.Scopes.remove(end.ID)
	}
	j.countSeen(batch)
}

// Forget implements [Joiner]. It thins nothing out, because a file's times say nothing of when its records come.
func (j *presorted) Forget() { j.Scopes.rotateIfDue() }

// Close implements [Joiner].
func (j *presorted) Close() {}

// join takes a record with its launch, which may be nil.
func (j *presorted) join(r *activity.Record, l *activity.Launch) {
	if !j.isValid(r, r.End) {
		j.countDropped(semconv.ReasonInvalid)
		return
	}
	var s *Scope
	stack := j.Stacks.Find(r.Stack)
	if l == nil {
		j.countUnattributed(semconv.ReasonNoLaunch)
	} else {
		stack = cmp.Or(stack, j.Stacks.Find(l.Stack))
		s = j.Scopes.Find(l.Scope)
		if s == nil {
			j.countUnattributed(semconv.ReasonNoScope)
		}
	}
	w := j.prepare(r, l, s, stack)
	// The file's record keeps its times, so it is the launch that gives way.
	w.Launched = min(w.Launched, w.Start)
	j.Deliver(w)
}

func (j *presorted) makeRoomFor(symbol string) {
	if len(symbol) < longSymbol || j.longSymbols[symbol] {
		return
	}
	if j.longSymbolBytes > maxLongSymbolBytes {
		j.Scopes.summaries.CloseSummaries()
		j.Names.Reset()
		clear(j.longSymbols)
		j.longSymbolBytes = 0
	}
	j.longSymbols[symbol] = true
	j.longSymbolBytes += len(symbol)
}
