package bridge

import (
	"iter"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Tree is a summary span with its children, or another of the bridge's spans
// alone. It shares nothing that the bridge changes, so a sink may use it on
// another goroutine.
type Tree struct {
	// Host is the span that caused the work. It is invalid if there is none.
	Host trace.SpanContext

	// Root says that the summary has no parent. Otherwise it is a child of Host.
	Root bool

	// Continuation is the trace of a root whose Host's trace has spent its
	// budget. Such a root links to Host, and may share the trace with others.
	Continuation trace.TraceID

	// ID is valid for a sample, range, batch or log. Other trees may have it as
	// their Host, before or after this one, so the span must get these ids.
	ID trace.SpanContext

	// Summary is the span at the top, whatever its type.
	Summary Span

	activities []entry
	counters   [][]attribute.KeyValue // of each activity, or nil
	rollups    []rollup
	offset     int64 // to Unix time
	device     attribute.KeyValue
}

// Len returns the number of spans, with the summary.
func (t *Tree) Len() int { return 1 + len(t.activities) + len(t.rollups) }

// Children yields the summary's children: activities by start, then rollups by
// size. The span and its attributes are reused from one to the next.
func (t *Tree) Children() iter.Seq[*Span] {
	return func(yield func(*Span) bool) {
		span := &Span{Attributes: make([]attribute.KeyValue, 0, 24)}
		for i := range t.activities {
			if t.fillActivity(span, &t.activities[i]); t.counters != nil {
				span.Attributes = append(span.Attributes, t.counters[i]...)
			}
			if !yield(span) {
				return
			}
		}
		for i := range t.rollups {
			if t.fillRollup(span, &t.rollups[i]); !yield(span) {
				return
			}
		}
	}
}

// fill sets what activities and rollups have in common.
func (t *Tree) fill(span *Span, spanType string, r *rollup) {
	span.Start, span.End = time.Unix(0, r.start+t.offset), time.Unix(0, r.end+t.offset)
	list := append(span.Attributes[:0],
		semconv.SpanType.String(spanType),
		semconv.ActivityKind.String(r.kind.String()),
		semconv.ActivityCount.Int64(r.count),
		semconv.ActivityDuration.Int64(r.duration),
		t.device,
	)
	if r.kind == activity.Memcpy || r.kind == activity.Memset {
		list = append(list, semconv.Bytes.Int64(r.bytes))
	}
	switch {
	case r.name == nil:
	case r.kind == activity.Memcpy:
		list = append(list, semconv.MemcpyDirection.String(r.direction.String()))
	case r.kind == activity.Kernel:
		list = appendKernelName(list, r.name.Name)
	}
	span.Attributes = list
}

func appendKernelName(list []attribute.KeyValue, name *kernelname.Name) []attribute.KeyValue {
	list = append(list, semconv.KernelName.String(name.Short))
	if name.Full != name.Short {
		list = append(list, semconv.KernelFullName.String(name.Full))
	}
	return appendFlag(list, semconv.Communication, name.Communication)
}

func (t *Tree) fillRollup(span *Span, r *rollup) {
	span.Name = r.label() + " ×" + strconv.FormatInt(r.count, 10)
	t.fill(span, semconv.TypeRollup, r)
}

func (t *Tree) fillActivity(span *Span, e *entry) {
	span.Name = e.name.Short
	alone := e.asRollup()
	t.fill(span, semconv.TypeActivity, &alone)
	list := append(span.Attributes, semconv.StreamID.Int64(int64(e.Stream)))
	if e.Correlation != 0 {
		list = append(list, semconv.Correlation.Int64(int64(e.Correlation)))
	}
	if e.launched != 0 {
		list = append(list, semconv.LaunchWait.Int64(e.Start-e.launched), semconv.ThreadID.Int64(int64(e.thread)))
	}
	if e.correction != 0 {
		list = append(list, semconv.Correction.Int64(e.correction))
	}
	if e.Graph != 0 {
		list = append(list, semconv.GraphID.Int64(int64(e.Graph)))
	}
	if e.Kind == activity.Kernel {
		list = append(list,
			semconv.GridX.Int64(int64(e.Grid[0])), semconv.GridY.Int64(int64(e.Grid[1])), semconv.GridZ.Int64(int64(e.Grid[2])),
			semconv.BlockX.Int64(int64(e.Block[0])), semconv.BlockY.Int64(int64(e.Block[1])), semconv.BlockZ.Int64(int64(e.Block[2])),
			semconv.Registers.Int64(int64(e.Registers)), semconv.SharedMemory.Int64(int64(e.SharedMemory)),
		)
	}
	span.Attributes = list
}
