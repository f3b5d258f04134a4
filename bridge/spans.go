package bridge

import (
	"math"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// threadsGeneration is the size of a generation of the threads whose names are remembered.
	threadsGeneration = 1 << 12

	// summaryAttributes and ownSpanAttributes are room for the attributes that most such spans have.
	summaryAttributes = 30
	ownSpanAttributes = 5

	// maxTopName is the length in bytes of a name in a list of what took most time.
	maxTopName = 64
)

// A spanMaker takes what the summary stage has finished, gives it names, attributes and Unix times, and sends it to
// the sink. It implements [summary.Output].
type spanMaker struct {
	detail   Detail
	out      *output
	meter    *meter.Meter
	measurer *measurer
	examiner *diagnose.Examiner
	accounts *account.Stage

	threadNames aging.Map[uint32, string]
	emitted     *meter.Series
}

func newSpanMaker(detail Detail, measurer *measurer, examiner *diagnose.Examiner, accounts *account.Stage) *spanMaker {
	m := &spanMaker{
		detail:   detail,
		out:      measurer.out,
		meter:    measurer.meter,
		measurer: measurer,
		examiner: examiner,
		accounts: accounts,
		emitted:  meter.NewSeries(semconv.MetricSpansEmitted),
	}
	m.threadNames.Limit = threadsGeneration
	return m
}

func (m *spanMaker) nameThreads(threads []activity.Thread) {
	for _, t := range threads {
		m.threadNames.Put(t.ID, clip.Text(t.Name, limits.MaxText))
	}
}

// Summary examines and measures a summary, and sends its span with the children if it is traced.
func (m *spanMaker) Summary(s *summary.Summary) {
	reading := m.examiner.Summary(s)
	m.measurer.measureSummary(s, &reading)
	if !s.Traced {
		return
	}
	tree := m.newTree(&s.Place, semconv.SummaryName, s.Interval)
	tree.Summary.Attributes = reading.AppendAttributes(m.attributesOfSummary(s))
	tellStory(&tree.Summary, m.accounts.StoryOfSummary(s))
	tree.markFailed(s.Failure)
	tree.activities = s.Activities
	tree.rollups = s.Rollups
	tree.level = s.Level
	tree.device = s.Device.Identity.ID()
	if m.examiner.HasCounters() {
		for i := range s.Activities {
			tree.counters = append(tree.counters, m.examiner.ActivityAttributes(s.Device, &s.Activities[i]))
		}
	}
	m.send(tree)
}

func (m *spanMaker) attributesOfSummary(s *summary.Summary) []attribute.KeyValue {
	list := append(make([]attribute.KeyValue, 0, summaryAttributes),
		semconv.SpanType.String(semconv.TypeSummary),
		meter.LevelAttribute(s.Level),
		semconv.Detail.String(m.detailOf(s).String()),
		semconv.QueueWait.Int64(s.QueueWait),
		semconv.Idle.Int64(s.Idle()),
		semconv.IdleGaps.Int(s.IdleGaps),
	)
	if s.Level == activity.LevelLight {
		list = append(list, semconv.LaunchCount.Int64(s.Count), semconv.Held.Int64(s.Busy))
		list = appendIfNotZero(list, semconv.GraphHeld, s.GraphHeld)
		list = appendIfNotZero(list, semconv.UntimedCount, s.Untimed)
	} else {
		list = append(list,
			semconv.ActivityCount.Int64(s.Count),
			semconv.ActivityDuration.Int64(s.Duration),
			semconv.Busy.Int64(s.Busy),
		)
	}
	list = appendTop(list, semconv.TopKernels, s.TopNames, s.Duration)
	list = appendTop(list, semconv.TopLayers, s.TopLayers, s.Duration)
	list = append(list, s.Device.Identity...)
	list = appendIfNotZero(list, semconv.KernelCount, s.ByKind[activity.Kernel].Count)
	list = appendIfNotZero(list, semconv.MemcpyCount, s.ByKind[activity.Memcpy].Count)
	list = appendIfNotZero(list, semconv.MemsetCount, s.ByKind[activity.Memset].Count)
	list = appendIfNotZero(list, semconv.GraphCount, s.ByKind[activity.Graph].Count)
	list = appendIfNotZero(list, semconv.MemcpyBytes, s.ByKind[activity.Memcpy].Bytes)
	list = appendIfNotZero(list, semconv.MemsetBytes, s.ByKind[activity.Memset].Bytes)
	list = appendIfNotZero(list, semconv.CorrectedCount, s.Corrected)
	list = appendIfNotZero(list, semconv.CommunicationDuration, s.Communication)
	if s.Labels != nil {
		list = append(list, meter.OperationAttribute(s.Labels.Name))
	}
	list = m.examiner.AppendNeighbour(list, s.Device, s.Interval)
	list = appendIfTrue(list, semconv.Partial, s.Partial)
	list = appendIfTrue(list, semconv.Inferred, s.Inferred)
	return appendIfTrue(list, semconv.Continued, s.Continuation.IsValid())
}

// appendTop appends what took most of some device time, as in "41% gemm; 9% softmax".
func appendTop(list []attribute.KeyValue, key attribute.Key, top []summary.NamedTime, all int64) []attribute.KeyValue {
	if len(top) == 0 || all == 0 {
		return list
	}
	text := make([]byte, 0, 256)
	for i, entry := range top {
		if i > 0 {
			text = append(text, "; "...)
		}
		percent := math.Round(100 * float64(entry.Duration) / float64(all))
		text = strconv.AppendInt(text, int64(percent), 10)
		text = append(text, "% "...)
		text = append(text, clip.Text(entry.Name, maxTopName)...)
	}
	return append(list, key.String(string(text)))
}

// detailOf returns the detail that a summary has got, which the budgets may have lowered.
func (m *spanMaker) detailOf(s *summary.Summary) Detail {
	switch {
	case len(s.Activities)+len(s.Rollups) == 0:
		return DetailSummary
	case s.Degraded:
		return DetailTop
	default:
		return m.detail
	}
}

// Share sends the span of a member's share.
func (m *spanMaker) Share(s *summary.Share) {
	duration := semconv.ShareDuration
	prefill := semconv.SharePrefillDuration
	decode := semconv.ShareDecodeDuration
	if s.Level == activity.LevelLight {
		duration = semconv.ShareHeld
		prefill = semconv.SharePrefillHeld
		decode = semconv.ShareDecodeHeld
	}
	list := []attribute.KeyValue{
		semconv.SpanType.String(semconv.TypeShare),
		meter.LevelAttribute(s.Level),
		duration.Int64(s.Duration),
		semconv.BatchCount.Int64(s.Batches),
	}
	if s.Device != nil {
		list = append(list, s.Device.Identity.IDAttribute())
		list = m.examiner.AppendNeighbour(list, s.Device, s.Interval)
	}
	list = append(list, meter.OperationAttribute(s.Operation))
	list = appendIfNotZero(list, prefill, s.Phases[activity.PhasePrefill].Duration)
	list = appendIfNotZero(list, decode, s.Phases[activity.PhaseDecode].Duration)
	list = appendIfNotZero(list, semconv.SharePrefillTokens, s.Phases[activity.PhasePrefill].Tokens)
	list = appendIfNotZero(list, semconv.ShareDecodeTokens, s.Phases[activity.PhaseDecode].Tokens)
	list = appendIfNotZero(list, semconv.UntimedCount, s.Untimed)
	list = appendIfTrue(list, semconv.Inferred, s.Inferred)
	list = appendIfTrue(list, semconv.Continued, s.Continuation.IsValid())
	tree := m.newTree(&s.Place, semconv.ShareName, s.Interval)
	tree.Summary.Attributes = list
	tree.Summary.Links = s.Links
	tellStory(&tree.Summary, m.accounts.StoryOfShare(s))
	m.send(tree)
}

// OwnSpan sends the span of a range, CPU sample, request batch or log.
func (m *spanMaker) OwnSpan(s *summary.OwnSpan) {
	name := s.Name
	if s.Aggregate && s.Type == semconv.TypeRange {
		name = countedName(name, s.Count)
	}
	tree := m.newTree(&s.Place, name, s.Interval)
	tree.Summary.Attributes = m.attributesOfOwnSpan(s)
	for _, l := range s.Logs {
		tree.Summary.Events = append(tree.Summary.Events, Event{
			Name:       l.Text,
			Time:       time.Unix(0, l.Time+tree.offset),
			Attributes: m.appendThread(nil, l.Thread),
		})
	}
	if len(s.Links) == 0 {
		m.send(tree)
		return
	}
	tree.Summary.Links = s.Links[0]
	m.send(tree)

	// The links that do not fit on the span of a request batch go on children of it.
	under := summary.Place{Parent: s.ID, Unscoped: s.Unscoped}
	for _, links := range s.Links[1:] {
		child := m.newTree(&under, semconv.MembersName, s.Interval)
		child.Summary.Attributes = []attribute.KeyValue{semconv.SpanType.String(semconv.TypeMembers)}
		child.Summary.Links = links
		m.send(child)
	}
}

func (m *spanMaker) attributesOfOwnSpan(s *summary.OwnSpan) []attribute.KeyValue {
	list := append(make([]attribute.KeyValue, 0, ownSpanAttributes), semconv.SpanType.String(s.Type))
	list = m.appendThread(list, s.Thread)
	if s.Aggregate {
		list = append(list, semconv.SampleCount.Int64(s.Count), semconv.SampleDuration.Int64(s.Duration))
	}
	list = appendIfNotZero(list, semconv.BatchSize, int64(s.BatchSize))
	list = appendIfNotZero(list, semconv.StepNumber, int64(s.StepNumber))
	list = appendIfNotZero(list, semconv.StepRanks, int64(s.StepRanks))
	list = appendIfTrue(list, semconv.StepSkipped, s.StepSkipped)
	list = appendIfTrue(list, semconv.Inferred, s.Inferred)
	list = appendIfTrue(list, semconv.Unfinished, s.Unfinished)
	return appendIfTrue(list, semconv.Continued, s.Continuation.IsValid())
}

// newTree returns a tree whose top span lacks its attributes. All its times get the offset that holds at its start,
// so that a step of the wall clock changes no length.
func (m *spanMaker) newTree(place *summary.Place, name string, during interval.Interval) *Tree {
	offset := m.out.clock.Offset(during.Start)
	return &Tree{
		Host:         attrs.SpanToOTel(place.Parent),
		Root:         place.Root,
		Unscoped:     place.Unscoped,
		Continuation: place.Continuation,
		ID:           attrs.SpanToOTel(place.ID),
		Summary:      Span{Name: name, Start: time.Unix(0, during.Start+offset), End: time.Unix(0, during.End+offset)},
		offset:       offset,
	}
}

// send hands a tree to the sink, after which the bridge must not touch it.
func (m *spanMaker) send(tree *Tree) {
	spans := int64(tree.Len())
	m.meter.Add(m.emitted, spans)
	taken := m.out.spans(tree)
	if !taken {
		m.meter.Count(semconv.MetricSpansDropped, semconv.ReasonQueueFull, spans)
	}
}

// appendThread appends the id and the name of a thread, as far as they are known.
func (m *spanMaker) appendThread(list []attribute.KeyValue, thread uint32) []attribute.KeyValue {
	if thread == 0 {
		return list
	}
	list = append(list, semconv.ThreadID.Int64(int64(thread)))
	name, _ := m.threadNames.Get(thread)
	if name != "" {
		list = append(list, semconv.ThreadName.String(name))
	}
	return list
}

func appendIfTrue(list []attribute.KeyValue, key attribute.Key, value bool) []attribute.KeyValue {
	if value {
		return append(list, key.Bool(true))
	}
	return list
}

func appendIfNotZero(list []attribute.KeyValue, key attribute.Key, value int64) []attribute.KeyValue {
	if value != 0 {
		return append(list, key.Int64(value))
	}
	return list
}
