package join

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	t0     = int64(1_700_000_000 * time.Second)
	second = int64(time.Second)
)

// A rig is a live joiner with the stages around it. It counts what comes out.
type rig struct {
	*live
	summaries *summary.Stage
	batch     activity.Batch
	lastID    uint64

	scoped, unscoped, ownSpans int
}

func newRig(config summary.Config) *rig {
	r := &rig{}
	m := meter.New(1000)
	timeline := &work.Timeline{}
	config.Window = second
	config.SpansPerTrace = 1000
	namer := naming.NewNamer(m, 1000)
	r.summaries = summary.NewStage(config, timeline, m, namer, r)
	r.live = NewLive(Config{
		Timeline: timeline,
		Meter:    m,
		Devices:  work.NewDevices(m),
		Names:    work.NewNames(),
		Stacks:   work.NewStacks(),
		Scopes:   NewScopes(ScopesConfig{ReadNames: true}, timeline, namer, r.summaries),
		Deliver:  r.count,
	}).(*live)
	return r
}

func (r *rig) count(w *Work) {
	if w.Scope == nil {
		r.unscoped++
	} else {
		r.scoped++
	}
}

func (r *rig) Summary(*summary.Summary) {}
func (r *rig) Share(*summary.Share)     {}

// OwnSpan counts the spans that one scope has to itself. The ranges in a sum count as folded.
func (r *rig) OwnSpan(s *summary.OwnSpan) {
	if !s.Aggregate {
		r.ownSpans++
	}
}

func (r *rig) begin(s activity.Scope) uint64 {
	r.lastID++
	s.ID = r.lastID
	s.Start = t0
	r.batch.Scopes = append(r.batch.Scopes, s)
	return s.ID
}

func (r *rig) end(id uint64, at int64) {
	r.batch.ScopeEnds = append(r.batch.ScopeEnds, activity.ScopeEnd{ID: id, Time: t0 + at})
}

// launchGraph adds a launch that any number of records may follow, and returns its id.
func (r *rig) launchGraph(scope uint64, at int64) uint64 {
	r.lastID += 100 // So launches are parked soon.
	l := activity.Launch{Correlation: r.lastID, Scope: scope, Time: t0 + at, Many: true}
	r.batch.Launches = append(r.batch.Launches, l)
	return r.lastID
}

func (r *rig) kernel(correlation uint64, at int64) {
	record := activity.Record{Kind: activity.Kernel, Correlation: correlation, Start: t0 + at, End: t0 + at + 10}
	r.batch.Records = append(r.batch.Records, record)
}

func (r *rig) send(at int64) {
	r.Timeline.Advance(&activity.Batch{Time: t0 + at})
	r.Scopes.Process(&r.batch)
	r.Join(&r.batch)
	r.summaries.CloseDue(false)
	r.Forget()
	r.batch.Reset()
}

func TestABusyProcessForgetsOnlyWhatIsDone(t *testing.T) {
	const perSecond, seconds = 100, 120
	r := newRig(summary.Config{})
	open := r.launchGraph(r.begin(activity.Scope{}), 0)
	r.kernel(open, 0)
	silentScope := r.begin(activity.Scope{})
	silent := r.launchGraph(silentScope, 20)
	r.end(silentScope, 30)
	late := []uint64{open, silent}
	for now := second; now <= seconds*second; now += second {
		for range perSecond {
			scope := r.begin(activity.Scope{})
			graph := r.launchGraph(scope, now-100)
			r.kernel(graph, now-100)
			r.end(scope, now)
			if now == seconds*second-doneAfter {
				late = append(late, graph)
			}
		}
		r.send(now)
	}

	const most = perSecond*int((doneAfter+thinEvery)/second+1) + 2
	assert.LessOrEqual(t, r.Scopes.plain.Len(), most)
	assert.LessOrEqual(t, r.launches.parked.Len(), most)
	for _, l := range r.launches.recent {
		if l.scope != nil {
			require.NotNil(t, r.Scopes.Find(l.Scope), "a launch keeps a forgotten scope alive")
		}
	}
	for _, graph := range late {
		r.kernel(graph, seconds*second-10)
	}
	r.send(seconds * second)
	r.Close()
	assert.Zero(t, r.unscoped)
	assert.Equal(t, perSecond*(seconds+1)+3, r.scoped)
}

func TestTheScopesOfAVeryBusyProcessRestAndAreThenForgotten(t *testing.T) {
	const perSecond, seconds = 2000, 40
	r := newRig(summary.Config{})
	for now := second; now <= seconds*second; now += second {
		for range perSecond {
			span := activity.SpanContext{SpanID: [8]byte{1}}
			binary.BigEndian.PutUint64(span.TraceID[:], r.lastID+1)
			scope := r.Scopes.Find(r.beginAtOnce(activity.Scope{Span: span}))
			scope.noteWork(t0+now, r.Scopes.namer)
			r.end(scope.ID, now)
		}
		r.send(now)
	}
	assert.LessOrEqual(t, r.Scopes.plain.Len(), 2*packed)
	assert.Nil(t, r.Scopes.Find(1))
	assert.NotNil(t, r.Scopes.Find(uint64(perSecond*(seconds-doneAfter/second))))
}

// beginAtOnce begins a scope without waiting for the next batch.
func (r *rig) beginAtOnce(s activity.Scope) uint64 {
	r.lastID++
	s.ID = r.lastID
	s.Start = t0
	r.Scopes.begin(&s)
	return s.ID
}

func TestScopesThatNeverEndAndLaunchesThatNeverComeAreBounded(t *testing.T) {
	const n = 3 * limits.GenerationSize
	r := newRig(summary.Config{})
	for i := range int64(n) {
		r.kernel(r.begin(activity.Scope{}), i)
		if len(r.batch.Records) == 1<<14 {
			r.send(0)
		}
	}
	assert.LessOrEqual(t, r.Scopes.plain.Len(), 2*limits.GenerationSize)
	assert.LessOrEqual(t, len(r.pending), maxPending)
	r.Close()
	assert.Equal(t, n, r.unscoped)
}

func TestRangesThatNeverEndAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs most of a million ranges")
	}
	const n = 3 * rangesGeneration
	r := newRig(summary.Config{Unscoped: true, SpansPerSecond: 300, RootsShareTrace: true})
	for range n {
		r.begin(activity.Scope{Parent: r.lastID, Kind: activity.ScopeRange})
		if len(r.batch.Scopes) == 4096 {
			r.send(0)
		}
	}
	assert.LessOrEqual(t, r.Scopes.ranges.Len(), 2*rangesGeneration)

	r.Scopes.AbandonRanges()
	r.summaries.Flush()
	folded := 0
	r.Meter.Collect(func(p meter.Point) {
		if p.Metric == semconv.MetricScopesFolded {
			folded += int(p.Value)
		}
	})
	assert.Equal(t, n, r.ownSpans+folded)
}

func TestDuplicatesAreFoundAfterAnyNumberOfRecordsInOrder(t *testing.T) {
	record := func(start int64) *activity.Record {
		return &activity.Record{
			Kind:        activity.Kernel,
			Stream:      uint64(start % 3),
			Correlation: uint64(start),
			Start:       start,
			End:         start + 1,
		}
	}
	f := &duplicateFilter{}
	var start int64
	for _, count := range []int64{1, 2, 1000, recentFingerprints, recentFingerprints + 1, 3*recentFingerprints + 5} {
		for range count {
			start += 2
			require.False(t, f.add(record(start)), "a new record")
		}
		late := record(start - 1)
		assert.False(t, f.add(late), "a late record after %d", count)
		assert.True(t, f.add(late), "the same late record after %d", count)
		for back := range min(count, 100) {
			require.True(t, f.add(record(start-2*back)), "the record %d back after %d", back, count)
		}
	}
}
