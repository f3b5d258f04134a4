package summary

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
)

const t0 = int64(1_700_000_000 * time.Second)

// A rig is a stage that counts the records and the logs which come out. The bridge's tests check what they become.
type rig struct {
	*Stage
	device *work.Device
	item   work.Item
	labels naming.Labels

	records int64
	logs    int
}

func newRig() *rig {
	r := &rig{}
	m := meter.New(10)
	config := Config{Window: int64(time.Second), SpansPerSummary: 64, SpansPerTrace: 1000, MaxOpenWeight: 1 << 20}
	r.Stage = NewStage(config, &work.Timeline{Now: t0}, m, naming.NewNamer(m, 100), r)
	r.device = work.NewDevices(m).Find(0)
	r.item.Record = activity.Record{Kind: activity.Kernel, Start: t0, End: t0 + 1}
	r.item.Names = work.NewNames().Of(&r.item.Record)
	r.labels.Operation = m.Operation("", nil)
	return r
}

func (r *rig) Summary(s *Summary) { r.records += s.Count }
func (r *rig) OwnSpan(s *OwnSpan) { r.logs += len(s.Logs) }
func (r *rig) Share(*Share)       {}

func (r *rig) begin(given activity.Scope) *Scope {
	s := &Scope{Start: t0, Labels: &r.labels}
	r.BeginScope(s, &given, opname.Program)
	return s
}

func (r *rig) end(s *Scope) {
	s.Ended = true
	s.End = r.timeline.Now
	r.EndScope(s)
}

func spanNumbered(n int) activity.SpanContext {
	span := activity.SpanContext{SpanID: [8]byte{1}, Sampled: true}
	binary.BigEndian.PutUint64(span.TraceID[8:], uint64(n+1))
	return span
}

func TestSpansThatNeverEndAreBounded(t *testing.T) {
	r := newRig()
	for i := range 2*limits.GenerationSize + 1000 {
		s := r.begin(activity.Scope{Span: spanNumbered(i)})
		if i < 2*maxOpenSummaries {
			r.Add(&r.item, r.device, s)
		}
	}
	assert.LessOrEqual(t, r.parents.bySpan.Len(), 2*limits.GenerationSize)
	assert.LessOrEqual(t, len(r.windows.open), maxOpenSummaries)
	r.Flush()
	assert.EqualValues(t, 2*maxOpenSummaries, r.records)
}

func TestThinningForgetsOnlySpansThatAreDone(t *testing.T) {
	r := newRig()
	open := r.begin(activity.Scope{Span: spanNumbered(0)})
	r.Add(&r.item, r.device, open)
	r.end(r.begin(activity.Scope{Span: spanNumbered(1)})) // Its work may still come.
	for i := range 100 {
		done := r.begin(activity.Scope{Span: spanNumbered(2 + i)})
		r.Add(&r.item, r.device, done)
		r.end(done)
	}
	r.Thin(10, func(at int64) bool { return at == t0 })
	assert.Equal(t, 2, r.parents.bySpan.Len())
}

func TestThinningKeepsTheBudgetOfALargeTrace(t *testing.T) {
	r := newRig()
	for i := range byte(100) {
		r.budget.programTrace([16]byte{i}).spans = 1
	}
	large := r.budget.programTrace([16]byte{0})
	large.spans = r.config.SpansPerTrace / 2
	r.Thin(10, func(at int64) bool { return at == t0 })
	assert.Equal(t, 1, r.budget.traces.Len())
	assert.Same(t, large, r.budget.programTrace([16]byte{0}))
}

func TestLogsGiveBackTheirRoom(t *testing.T) {
	r := newRig()
	s := r.begin(activity.Scope{Span: spanNumbered(0), Kind: activity.ScopeSample})
	for range maxLogsPerSpan + 10 {
		r.Log(activity.Log{Time: t0, Text: "text"}, s)
	}
	assert.NotZero(t, r.ownSpans.logBytes)
	r.end(s)
	r.Flush()
	assert.Equal(t, maxLogsPerSpan+10, r.logs)
	assert.Zero(t, r.ownSpans.logBytes)
}

func TestMembersAreBounded(t *testing.T) {
	r := newRig()
	members := slices.Repeat([]activity.Member{{Span: spanNumbered(0)}}, 1000)
	for range 2 * maxBatchesWeight / len(members) {
		r.end(r.begin(activity.Scope{Members: members}))
	}
	assert.LessOrEqual(t, r.batches.weight, maxBatchesWeight)
}
