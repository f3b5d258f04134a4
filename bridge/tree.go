package bridge

import (
	"iter"
	"math"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// childAttributes is room for the attributes that a child has without hardware counters.
const childAttributes = 30

// A Tree is a summary span with its children, or another of the bridge's spans
// alone. It shares nothing that the bridge changes, so a sink may use it on
// another goroutine.
type Tree struct {
	// Host is the span that caused the work. It is invalid if there is none.
	Host trace.SpanContext

	// Root says that the summary has no parent. Otherwise it is a child of Host.
	Root bool

	// Unscoped says that the work was done for no span of the program's, so no sampler has decided on its trace.
	Unscoped bool

	// Continuation is the trace of a root whose Host's trace has spent its
	// budget. Such a root links to Host, and may share the trace with others.
	Continuation trace.TraceID

	// ID is valid for a CPU sample, range, request batch or log. Other trees may have it as
	// their Host, before or after this one, so the span must get these ids.
	// It is also valid for a summary with no Host that shares a trace with ranges.
	ID trace.SpanContext

	// Summary is the span at the top, whatever its type.
	Summary Span

	activities []work.Item
	counters   [][]attribute.KeyValue // what hardware counters add to each activity, or nil
	rollups    []summary.Rollup
	level      activity.Level // of the summary
	offset     int64          // from the children's times to Unix time
	device     string         // the id of the device that ran the children
}

// Len returns the number of spans, with the summary.
func (t *Tree) Len() int { return 1 + len(t.activities) + len(t.rollups) }

// DropChildren leaves the summary alone in its tree, with the detail "summary". It is for a sink that is behind.
func (t *Tree) DropChildren() {
	t.activities = nil
	t.counters = nil
	t.rollups = nil
	for i, kv := range t.Summary.Attributes {
		if kv.Key == semconv.Detail {
			t.Summary.Attributes[i] = semconv.Detail.String(DetailSummary.String())
		}
	}
}

// Children yields the summary's children: activities by start, then rollups by
// size. The span and its attributes are reused from one to the next.
func (t *Tree) Children() iter.Seq[*Span] {
	return func(yield func(*Span) bool) {
		span := &Span{Attributes: make([]attribute.KeyValue, 0, childAttributes)}
		for i := range t.Len() - 1 {
			t.WriteChild(i, (*spanBuilder)(span))
			if !yield(span) {
				return
			}
		}
	}
}

// A spanBuilder is the [SpanWriter] that fills in a [Span].
type spanBuilder Span

func (s *spanBuilder) Begin(name string, start, end int64) {
	s.Name = name
	s.Start = time.Unix(0, start)
	s.End = time.Unix(0, end)
	s.Attributes = s.Attributes[:0]
}

func (s *spanBuilder) Text(key attribute.Key, text string) { s.Attribute(key.String(text)) }
func (s *spanBuilder) Int(key attribute.Key, n int64)      { s.Attribute(key.Int64(n)) }
func (s *spanBuilder) Attribute(kv attribute.KeyValue)     { s.Attributes = append(s.Attributes, kv) }

// A SpanWriter takes a span piece by piece. Building a list of attributes only to
// encode it would take longer than the encoding does.
type SpanWriter interface {
	// Begin comes first, with Unix times. Every string that Begin, Text and Int get is valid UTF-8.
	Begin(name string, start, end int64)
	Text(key attribute.Key, text string)
	Int(key attribute.Key, n int64)

	// Attribute takes an attribute of any other type.
	Attribute(attribute.KeyValue)
}

// Recycle lets bridges reuse the memory of a tree whose children nothing will read again.
func (t *Tree) Recycle() {
	summary.Recycle(t.activities)
	t.activities = nil
}

// WriteChild writes the span that [Tree.Children] would yield at place i.
func (t *Tree) WriteChild(i int, to SpanWriter) {
	isLight := t.level == activity.LevelLight
	if i >= len(t.activities) {
		r := &t.rollups[i-len(t.activities)]
		name := countedName(r.Label(), r.Count)
		if isLight {
			t.writeLaunches(to, name, r)
		} else {
			t.writeRollup(to, name, r)
		}
		return
	}
	if isLight {
		t.writeRun(to, &t.activities[i])
		return
	}
	t.writeActivity(to, &t.activities[i])
	if t.counters != nil {
		for _, kv := range t.counters[i] {
			to.Attribute(kv)
		}
	}
}

// countedName returns the name of a span that stands for several things of one name.
func countedName(name string, count int64) string {
	suffix := " ×" + strconv.FormatInt(count, 10)
	if room := limits.MaxText - len(suffix); len(name) > room {
		name = clip.Text(name, room)
	}
	return name + suffix
}

// writeRollup writes a rollup of records. It is as long as their device time, since a reader takes a bar's length for
// that. Records that overlap may sum to more than their extent, past which it does not reach.
func (t *Tree) writeRollup(to SpanWriter, name string, r *summary.Rollup) {
	start := r.Start + t.offset
	to.Begin(name, start, start+min(r.Duration, r.Length()))
	t.writeWork(to, semconv.TypeRollup, r)
	to.Int(semconv.RollupExtent, r.Length())
}

// writeLaunches writes a rollup of a light summary. It has no length, which a reader would take for a kernel's time.
func (t *Tree) writeLaunches(to SpanWriter, name string, r *summary.Rollup) {
	to.Begin(name, r.Start+t.offset, r.Start+t.offset)
	t.writeLightWork(to, semconv.TypeLaunches, r)
}

// writeRun writes one launch of a graph under a light summary.
func (t *Tree) writeRun(to SpanWriter, item *work.Item) {
	alone := summary.RollupOf(item)
	to.Begin(item.Names.Short, item.Start+t.offset, item.End+t.offset)
	t.writeLightWork(to, semconv.TypeRun, &alone)
	to.Int(semconv.Held, item.Duration())
	writeLaunch(to, item)
}

// writeLightWork writes the attributes that all children of a light summary have.
func (t *Tree) writeLightWork(to SpanWriter, spanType string, r *summary.Rollup) {
	to.Text(semconv.SpanType, spanType)
	to.Text(semconv.ActivityKind, r.Kind.String())
	to.Int(semconv.LaunchCount, r.Count)
	if r.Duration != 0 {
		to.Int(semconv.GraphHeld, r.Duration)
	}
	t.writeIdentity(to, r)
}

// writeWork writes what activities and rollups have in common.
func (t *Tree) writeWork(to SpanWriter, spanType string, r *summary.Rollup) {
	to.Text(semconv.SpanType, spanType)
	to.Text(semconv.ActivityKind, r.Kind.String())
	to.Int(semconv.ActivityCount, r.Count)
	to.Int(semconv.ActivityDuration, r.Duration)
	t.writeIdentity(to, r)
	if r.Layer != "" {
		to.Text(semconv.Layer, r.Layer)
	}
	if r.Code != nil {
		writeCode(to, r.Code)
	}
}

// writeCode writes a line of the program.
func writeCode(to SpanWriter, code *activity.Frame) {
	if code.Function != "" {
		to.Text(semconv.CodeFunction, code.Function)
	}
	if code.File != "" {
		to.Text(semconv.CodeFile, code.File)
	}
	if code.Line != 0 {
		to.Int(semconv.CodeLine, int64(code.Line))
	}
}

// writeStack writes what only a single record says of its stack.
func writeStack(to SpanWriter, stack *work.Stack) {
	if stack.ExactLayer != stack.Layer {
		to.Text(semconv.ExactLayer, stack.ExactLayer)
	}
	if stack.Operator != "" {
		to.Text(semconv.Operator, stack.Operator)
	}
	if stack.Backward {
		to.Attribute(semconv.Backward.Bool(true))
	}
}

// writeIdentity writes where some work ran, and what it was.
func (t *Tree) writeIdentity(to SpanWriter, r *summary.Rollup) {
	to.Text(semconv.HWID, t.device)
	if r.Kind == activity.Memcpy || r.Kind == activity.Memset {
		to.Int(semconv.Bytes, r.Bytes)
	}
	switch {
	case r.Name == nil:
	case r.Kind == activity.Memcpy:
		to.Text(semconv.MemcpyDirection, r.Direction.String())
		writeCopySpeed(to, r)
	case r.Kind == activity.Kernel:
		to.Text(semconv.KernelName, r.Name.Short)
		if r.Name.Full != r.Name.Short {
			to.Text(semconv.KernelFullName, r.Name.Full)
		}
		if r.Name.Communication {
			to.Attribute(semconv.Communication.Bool(true))
		}
	}
}

// writeCopySpeed writes how fast some copies were, and the sort of host memory that decides it.
func writeCopySpeed(to SpanWriter, r *summary.Rollup) {
	if r.HostMemory != 0 {
		to.Text(semconv.MemcpyHostMemory, r.HostMemory.String())
	}
	if r.Bytes > 0 && r.Duration > 0 {
		to.Attribute(semconv.MemcpyRate.Float64(math.Round(float64(r.Bytes) * 1e9 / float64(r.Duration))))
	}
}

func (t *Tree) writeActivity(to SpanWriter, item *work.Item) {
	alone := summary.RollupOf(item)
	to.Begin(item.Names.Short, item.Start+t.offset, item.End+t.offset)
	t.writeWork(to, semconv.TypeActivity, &alone)
	if item.Stack != nil {
		writeStack(to, item.Stack)
	}
	writeLaunch(to, item)
	if item.Collective != nil {
		writeCollective(to, item.Collective)
		writeBusBandwidth(to, item.Collective, item.Duration())
	}
	if item.Graph != 0 {
		to.Int(semconv.GraphID, int64(item.Graph))
	}
	if item.Kind == activity.Kernel {
		to.Int(semconv.GridX, int64(item.Grid[0]))
		to.Int(semconv.GridY, int64(item.Grid[1]))
		to.Int(semconv.GridZ, int64(item.Grid[2]))
		to.Int(semconv.BlockX, int64(item.Block[0]))
		to.Int(semconv.BlockY, int64(item.Block[1]))
		to.Int(semconv.BlockZ, int64(item.Block[2]))
		to.Int(semconv.Registers, int64(item.Registers))
		to.Int(semconv.SharedMemory, int64(item.SharedMemory))
	}
}

// writeLaunch writes how a record or a run was launched.
func writeLaunch(to SpanWriter, item *work.Item) {
	to.Int(semconv.StreamID, int64(item.Stream))
	if item.Correlation != 0 {
		to.Int(semconv.Correlation, int64(item.Correlation))
	}
	if item.Launched != 0 {
		to.Int(semconv.LaunchWait, item.Start-item.Launched)
		to.Int(semconv.ThreadID, int64(item.Thread))
	}
	if item.Correction != 0 {
		to.Int(semconv.Correction, item.Correction)
	}
}
