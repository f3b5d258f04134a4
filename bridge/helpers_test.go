package bridge

import (
	"encoding/binary"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	t0 = int64(1_700_000_000 * time.Second)
	ms = int64(time.Millisecond)
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// A rig is a bridge with a sink that keeps everything.
type rig struct {
	*Bridge
	trees        []*Tree
	measurements []Measurement
	full         bool
	lastID       uint64
}

func newRig(t failer, config Config) *rig {
	t.Helper()
	r := &rig{}
	var err error
	if r.Bridge, err = New(r, config); err != nil {
		t.Fatalf("%v", err)
	}
	return r
}

func (r *rig) Spans(t *Tree) bool {
	if !r.full {
		r.trees = append(r.trees, t)
	}
	return !r.full
}

func (r *rig) Measure(m Measurement) { r.measurements = append(r.measurements, m) }

// total sums the measurements of a metric that have all the given attributes.
func (r *rig) total(metric *semconv.Metric, with ...attribute.KeyValue) (sum float64) {
	for _, m := range r.measurements {
		lacks := func(kv attribute.KeyValue) bool { v, _ := m.Attributes.Value(kv.Key); return v != kv.Value }
		if m.Metric == metric && !slices.ContainsFunc(with, lacks) {
			sum += m.Value
		}
	}
	return sum
}

func (r *rig) because(metric *semconv.Metric, reason string) float64 {
	return r.total(metric, semconv.Reason.String(reason))
}

// scope adds a scope that starts at t0, and returns its id.
func (r *rig) scope(b *activity.Batch, span activity.SpanContext, operation string) uint64 {
	r.lastID++
	b.Scopes = append(b.Scopes, activity.Scope{ID: r.lastID, Span: span, Start: t0, Operation: operation})
	return r.lastID
}

// kernel adds a kernel with its launch. Times count from t0.
func (r *rig) kernel(b *activity.Batch, scope uint64, name string, launch, start, end int64) *activity.Record {
	r.lastID++
	b.Launches = append(b.Launches, activity.Launch{Correlation: r.lastID, Scope: scope, Time: t0 + launch, Thread: 7})
	b.Records = append(b.Records, activity.Record{
		Kind: activity.Kernel, Name: name, Correlation: r.lastID, Start: t0 + start, End: t0 + end,
	})
	return &b.Records[len(b.Records)-1]
}

func sampled(trace, span uint64) activity.SpanContext {
	c := activity.SpanContext{Sampled: true}
	binary.BigEndian.PutUint64(c.TraceID[8:], trace)
	binary.BigEndian.PutUint64(c.SpanID[:], span)
	return c
}

func value(s *Span, key attribute.Key) attribute.Value {
	for _, kv := range s.Attributes {
		if kv.Key == key {
			return kv.Value
		}
	}
	return attribute.Value{}
}

func number(s *Span, key attribute.Key) int64 { return value(s, key).AsInt64() }

func childNames(t *Tree) (names []string) {
	for child := range t.Children() {
		names = append(names, child.Name)
	}
	return names
}

// checkTree holds a tree to the rules that every tree obeys.
func checkTree(t failer, tree *Tree) {
	t.Helper()
	s := &tree.Summary
	busy, wait, idle := number(s, semconv.Busy), number(s, semconv.QueueWait), number(s, semconv.Idle)
	if busy+wait+idle != int64(s.End.Sub(s.Start)) || min(busy, wait, idle) < 0 || busy > number(s, semconv.ActivityDuration) {
		t.Fatalf("the times do not add up: %v", s)
	}
	if value(s, semconv.Detail).AsString() == "summary" {
		if tree.Len() != 1 {
			t.Fatalf("a bare summary has %d children", tree.Len()-1)
		}
		return
	}
	var count, duration int64
	for child := range tree.Children() {
		count += number(child, semconv.ActivityCount)
		duration += number(child, semconv.ActivityDuration)
		if child.Start.Before(s.Start) || child.End.After(s.End) || number(child, semconv.LaunchWait) < 0 {
			t.Fatalf("%v lies outside its summary or before its launch", child)
		}
	}
	if count != number(s, semconv.ActivityCount) || duration != number(s, semconv.ActivityDuration) {
		t.Fatalf("children sum to %d records and %d ns, under %v", count, duration, s.Attributes)
	}
}
