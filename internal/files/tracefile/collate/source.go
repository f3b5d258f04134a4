package collate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
)

const (
	batchTime = int64(20 * time.Millisecond) // of the trace, in one batch
	batchSize = 1 << 11                      // rows in one batch
	batchText = 4 << 20                      // bytes of names that are new to a batch
)

// Options are those of the bridge that will take the batches.
type Options struct {
	Detail        bridge.Detail
	Window        time.Duration
	SpansPerTrace int
}

// A Source yields the batches of a run for a bridge with [bridge.Config.Imported]:
// one process after another, each in the order of time.
type Source struct {
	run     *Run
	detail  bridge.Detail
	nesting *nesting
	stacks  *stacks // of one process, or nil

	rows   *extsort.Cursor // of the sort by time
	picks  *extsort.Cursor // of chosen
	chosen extsort.Sorter  // the numbers of the operators that get spans
	more   bool            // rows is on a row that is not yet taken

	index   int  // of the process
	started bool // it has had its first batch
	now     int64
	batch   *activity.Batch
	scopes  uint64 // the id of the last scope

	longLaunch activity.Call // the last one of the process
}

// Source ends the gathering. It is called once.
func (r *Run) Source(ctx context.Context, options Options) (*Source, error) {
	options.Window = cmp.Or(options.Window, defaults.Window)
	options.SpansPerTrace = cmp.Or(options.SpansPerTrace, defaults.SpansPerTrace)
	s := &Source{run: r, detail: options.Detail}
	err := r.join(ctx)
	if err == nil && s.detail == bridge.DetailTop {
		err = r.choose(ctx, options, &s.chosen)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	r.warnOfUnsure()
	r.warnOfOverlong()
	r.identify()
	s.nesting = newNesting(options.Window, s.end)
	s.rows = r.byTime.Rows()
	s.picks = s.chosen.Rows()
	s.advance()
	return s, nil
}

// Close frees what is the source's own. The run has its own Close.
func (s *Source) Close() error { return s.chosen.Close() }

// Read implements [activity.Source].
func (s *Source) Read(b *activity.Batch) error {
	all := s.run.processes
	for s.index < len(all) && !all[s.index].used {
		s.index++
	}
	if s.index == len(all) {
		if s.nesting.refused > 0 {
			s.run.warn(fmt.Errorf("%d ranges got no span, being past the limits of %d in a thread or %d open at once",
				s.nesting.refused, maxDepth, maxOpen))
		}
		return io.EOF
	}
	p := all[s.index]
	s.batch = b
	b.Process = p.index
	switch {
	case !s.started:
		s.run.describeProcess(p, b)
		s.started = true
		s.longLaunch = activity.Call{}
		s.now = p.first
		if s.has(p) && !p.untimed(s.next()) {
			s.now = s.next()
		}
	case !s.has(p):
		s.nesting.finish()
		s.now = max(s.now, p.last)
		b.Last = true
		s.index++
		s.started = false
	case s.next()-s.now > batchTime: // What came before a pause is closed first.
		s.now = s.next()
		s.nesting.advance(s.now)
	default:
		s.fillBatch(p)
	}
	b.Time = s.now + timelineShift
	return cmp.Or(s.rows.Err(), s.picks.Err(), s.run.names.err)
}

// fillBatch takes the rows of a process until the batch reaches one of its limits.
func (s *Source) fillBatch(p *process) {
	if s.stacks != nil {
		s.stacks.makeRoom()
	}
	until := s.now + batchTime
	textLimit := s.run.names.read + batchText
	for range batchSize {
		if !s.has(p) || s.next() > until || s.run.names.read >= textLimit {
			return
		}
		s.take(p)
		s.advance()
	}
}

// advance moves to the next row of a process that has batches. One that has only calls has none.
// It takes the functions and the links on the way.
func (s *Source) advance() {
	for s.more = s.rows.Next(); s.more; s.more = s.rows.Next() {
		switch {
		case !s.run.processes[s.rows.Key[keyProcess]].hasBatches():
		case isOfStacks(&s.rows.Key):
			s.takeOfStacks()
		default:
			return
		}
	}
}

func (p *process) hasBatches() bool { return p.used && !p.leftOut }

// has reports whether the next row is of a process.
func (s *Source) has(p *process) bool { return s.more && s.rows.Key[keyProcess] == p.index }

// next returns the time of the next row.
func (s *Source) next() int64 { return int64(s.rows.Key[keyTime]) }

// take adds the next row to the batch.
func (s *Source) take(p *process) {
	s.now = max(s.now, s.next())
	s.nesting.advance(s.next())
	switch {
	case !isWork(&s.rows.Key):
		f := s.nesting.begin(p, s.rows)
		if f != nil && s.getsSpan(f) {
			s.open(f, activity.ScopeRange)
		}
	case s.rows.Key[keyWorkKind] == sampleRow:
		s.takeSample(s.rows.Data)
	case s.rows.Key[keyWorkKind] == callRow:
		s.takeCall(s.rows.Data)
	case s.rows.Key[keyWorkKind] == collectiveRow:
		s.takeCollective(s.rows.Data)
	default:
		s.takeRecord(s.rows.Data)
	}
}

func (s *Source) takeSample(row fields) {
	names := &s.run.names
	row.launch() // A sample needs none.
	sample := row.sample()
	dimensions := fields(names.get(sample.dimensions))
	sample.Name = names.get(sample.name)
	sample.Kernel = names.get(sample.kernel)
	sample.Dimensions = dimensions.attributes()
	sample.Start += timelineShift
	sample.End += timelineShift
	s.batch.Counters = append(s.batch.Counters, sample.CounterSample)
}

func (s *Source) takeRecord(row fields) {
	launch, hasLaunch := row.launch()
	record, name := row.record()
	record.Name = s.run.names.get(name)
	record.Start += timelineShift
	record.End += timelineShift
	s.batch.Records = append(s.batch.Records, record)
	if !hasLaunch {
		return
	}
	launch.Correlation = record.Correlation
	launch.Time += timelineShift
	launch.Scope = s.scope(s.nesting.at(launch.Thread, s.next()))
	launch.Stack = s.stackAt(launch.Thread)
	s.batch.Launches = append(s.batch.Launches, launch)
}

// getsSpan reports whether a range gets a span.
func (s *Source) getsSpan(f *frame) bool {
	if !f.operator || s.detail == bridge.DetailAll {
		return true
	}
	for s.picks.Key[keyRangeNumber] < f.number {
		if !s.picks.Next() {
			break
		}
	}
	return s.picks.Key[keyRangeNumber] == f.number
}

// scope returns the scope of a frame's work. One that has no span of its own
// needs a scope only for what it says of that work.
func (s *Source) scope(f *frame) uint64 {
	switch {
	case f == nil:
		return 0
	case f.scope != 0:
	case f.group:
		s.open(f, activity.ScopeRange)
	case f.inferred || f.parent.group:
		s.open(f, activity.ScopePlain)
	default:
		f.scope = s.scope(f.parent)
	}
	return f.scope
}

// open begins the scope of a frame.
func (s *Source) open(f *frame, kind activity.ScopeKind) {
	scope := activity.Scope{
		Parent:   s.scope(f.parent),
		Kind:     kind,
		Name:     s.run.names.get(f.name),
		Start:    f.start + timelineShift,
		Thread:   f.thread,
		Inferred: f.inferred,
	}
	if f.group {
		scope.Name = opname.Unannotated
		scope.Operation = opname.Unannotated
	} else if !f.operator || f.parent.group {
		scope.Operation = opname.Fold(withoutNumber(scope.Name))
	}
	s.scopes++
	scope.ID = s.scopes
	f.scope = s.scopes
	f.owns = true
	s.batch.Scopes = append(s.batch.Scopes, scope)
}

// end ends the scope of a frame that has one of its own.
func (s *Source) end(f *frame) {
	if f.owns {
		s.batch.ScopeEnds = append(s.batch.ScopeEnds, activity.ScopeEnd{ID: f.scope, Time: f.end + timelineShift})
	}
}

// withoutNumber makes one operation of ProfilerStep#6 and ProfilerStep#7.
func withoutNumber(name string) string {
	stem := strings.TrimRight(name, "0123456789")
	if bare := strings.TrimRight(stem, "# "); stem != name && bare != stem && bare != "" {
		return bare
	}
	return name
}
