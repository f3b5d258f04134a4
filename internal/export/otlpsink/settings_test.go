package otlpsink

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpjson"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpproto"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/collectortest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func setOnly(t *testing.T, variables ...string) {
	collectortest.ClearVariables(t)
	collectortest.SetVariables(t, variables...)
}

// exportRounds runs rounds of three kernels through a bridge: one under a program's span, one in a range of its own,
// and one in a batch that serves a program's span. Each is named for its place.
func exportRounds(t *testing.T, rounds int) *receiver.Store {
	var lines bytes.Buffer
	sink := New(t.Context(), otlpjson.Lines{To: &lines}, resource.Empty())
	b, err := bridge.New(sink, bridge.Config{Unscoped: true, Detail: bridge.DetailAll})
	require.NoError(t, err)
	var id uint64
	for round := range rounds {
		request := activity.SpanContext{TraceID: [16]byte{1, 8: byte(round), 15: 1}, SpanID: [8]byte{1}, Sampled: true}
		member := request
		member.TraceID[0] = 2
		for name, scope := range map[string]activity.Scope{
			"request": {Span: request},
			"range":   {Kind: activity.ScopeRange, Name: "step"},
			"batch": {
				Kind:    activity.ScopeBatch,
				Name:    "decode",
				Members: []activity.Member{{Span: member, Weight: 1}},
			},
		} {
			id++
			now := int64(id) * int64(2*time.Second)
			scope.ID = id
			scope.Start = now
			b.Process(&activity.Batch{
				Time:     now + 300,
				Scopes:   []activity.Scope{scope},
				Launches: []activity.Launch{{Correlation: id, Scope: id, Time: now + 10}},
				Records: []activity.Record{
					{Kind: activity.Kernel, Name: name + "_kernel", Correlation: id, Start: now + 100, End: now + 200},
				},
				ScopeEnds: []activity.ScopeEnd{{ID: id, Time: now + 300}},
			})
		}
	}
	b.Close()
	_, err = sink.Close()
	require.NoError(t, err)
	store := &receiver.Store{}
	err = store.AddLines(lines.Bytes())
	require.NoError(t, err)
	return store
}

func TestTheSamplerDecidesOnWholeTracesThatOtelgpuStarts(t *testing.T) {
	const rounds = 200
	for _, test := range []struct {
		variables     string
		underPrograms int
		leastRanges   int
		mostRanges    int
	}{
		{"", rounds, rounds, rounds},
		{"OTEL_TRACES_SAMPLER=pigeon", rounds, rounds, rounds},
		{"OTEL_TRACES_SAMPLER=always_off", 0, 0, 0},
		{"OTEL_TRACES_SAMPLER=always_off OTELGPU_TRACES_SAMPLER=always_on", rounds, rounds, rounds},
		{"OTEL_TRACES_SAMPLER=ParentBased_Always_Off", rounds, 0, 0},
		{"OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=0.5", rounds, 50, 150},
		{"OTEL_TRACES_SAMPLER=parentbased_traceidratio OTEL_TRACES_SAMPLER_ARG=0.5", rounds, 50, 150},
		{"OTEL_TRACES_SAMPLER=parentbased_traceidratio OTEL_TRACES_SAMPLER_ARG=NaN", rounds, rounds, rounds},
	} {
		t.Run(test.variables, func(t *testing.T) {
			setOnly(t, strings.Fields(test.variables)...)
			store := exportRounds(t, rounds)
			byName := map[string]int{}
			traces := map[string]bool{}
			for _, span := range store.Spans() {
				byName[span.Name]++
				traces[span.TraceID] = true
			}
			ranges := byName["step"]
			assert.GreaterOrEqual(t, ranges, test.leastRanges)
			assert.LessOrEqual(t, ranges, test.mostRanges)
			assert.Equal(t, ranges, byName["range_kernel"])
			for _, name := range []string{"request_kernel", "decode", "batch_kernel"} {
				assert.Equal(t, test.underPrograms, byName[name], name)
			}
			notSampled := store.Total(semconv.MetricSpansDropped.Name, semconv.Reason.String(semconv.ReasonNotSampled))
			emitted := store.Total(semconv.MetricSpansEmitted.Name)
			assert.Equal(t, emitted, float64(len(store.Spans()))+notSampled)
			for _, point := range store.Points(semconv.MetricOperationTime.Name) {
				assert.False(t, slices.ContainsFunc(point.ExemplarTraces, func(id string) bool {
					return !traces[id]
				}), "an exemplar of %v names a trace that was not exported", point.Attributes)
			}
		})
	}
}

func TestLimitsApplyToKernelsToo(t *testing.T) {
	setOnly(t, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=4", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=7")
	kernels := 0
	for _, span := range exportRounds(t, 1).Spans() {
		for key, value := range span.Attributes {
			text, _ := value.(string)
			assert.LessOrEqual(t, len(span.Attributes), 7, "%v", key)
			assert.LessOrEqual(t, len(text), 4, "%v", key)
		}
		if span.Attributes[semconv.ActivityKind] == "kern" {
			kernels++
		}
	}
	assert.EqualValues(t, 3, kernels)
}

func TestWhatTheLimitsLeaveOutIsCounted(t *testing.T) {
	setOnly(t, "OTEL_ATTRIBUTE_COUNT_LIMIT=1", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=2",
		"OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT=2", "OTEL_SPAN_EVENT_COUNT_LIMIT=1",
		"OTEL_SPAN_LINK_COUNT_LIMIT=0", "OTELGPU_SPAN_LINK_COUNT_LIMIT=1")
	given := []attribute.KeyValue{attribute.String("a", "äöü"), attribute.Int("b", 1000), attribute.Bool("c", true)}
	kept := []attribute.KeyValue{attribute.String("a", "äö"), attribute.Int("b", 1000)}
	event := bridge.Event{Name: "event", Attributes: given}
	link := trace.Link{Attributes: given}
	got := &decoded{t: t}
	sink := New(t.Context(), got, resource.Empty())
	sink.Spans(&bridge.Tree{Root: true, Summary: bridge.Span{
		Attributes: given, Events: []bridge.Event{event, event, event}, Links: []trace.Link{link, link},
	}})
	sink.Flush()

	span := got.spans[0]
	want := &tracepb.Span{Attributes: otlpproto.KeyValues(kept)}
	assert.True(t, proto.Equal(&tracepb.Span{Attributes: span.Attributes}, want),
		"the attributes are %v, and the caller's %v", span.Attributes, given)
	assert.Equal(t, "äöü", given[0].Value.AsString())
	counts := []uint32{span.DroppedAttributesCount, span.DroppedEventsCount, span.DroppedLinksCount,
		span.Events[0].DroppedAttributesCount, span.Links[0].DroppedAttributesCount}
	assert.Equal(t, []uint32{1, 2, 1, 2, 2}, counts)
	assert.Len(t, span.Events, 1)
	assert.Len(t, span.Links, 1)
}

// metricsOnly keeps each export of metrics.
type metricsOnly struct {
	export.Discard
	byName map[string][]metricdata.Aggregation
}

func (m *metricsOnly) Metrics(_ context.Context, metrics *metricdata.ResourceMetrics) error {
	for _, metric := range metrics.ScopeMetrics[0].Metrics {
		m.byName[metric.Name] = append(m.byName[metric.Name], metric.Data)
	}
	return nil
}

func TestDeltasAddUpAndLevelsStayCumulative(t *testing.T) {
	level := &semconv.Metric{Name: "level", Instrument: semconv.UpDownCounter, Integer: true}
	for _, preference := range []string{"Delta", "lowmemory"} {
		setOnly(t, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE="+preference)
		got := &metricsOnly{byName: map[string][]metricdata.Aggregation{}}
		sink := New(t.Context(), got, resource.Empty())
		for _, second := range []int64{1000, 1010, 1011, 1030, 1031} {
			for _, metric := range []*semconv.Metric{semconv.MetricSpansDropped, semconv.MetricOperationTime, level} {
				sink.Measure(bridge.Measurement{Metric: metric, Value: 1, Time: time.Unix(second, 0)})
			}
		}
		_, _ = sink.Close()

		var deltas [][3]int64
		for _, data := range got.byName[semconv.MetricSpansDropped.Name] {
			sum := data.(metricdata.Sum[int64])
			if sum.Temporality == metricdata.DeltaTemporality {
				point := sum.DataPoints[0]
				deltas = append(deltas, [3]int64{point.StartTime.Unix(), point.Time.Unix(), point.Value})
			}
		}
		assert.Equal(t, [][3]int64{{1000, 1010, 2}, {1010, 1030, 2}, {1030, 1031, 1}}, deltas, "%v", preference)
		histogram := got.byName[semconv.MetricOperationTime.Name][2].(metricdata.Histogram[float64])
		assert.Equal(t, metricdata.DeltaTemporality, histogram.Temporality, "%v", preference)
		assert.EqualValues(t, 1, histogram.DataPoints[0].Count, "%v", preference)
		last := got.byName[level.Name][2].(metricdata.Sum[int64])
		assert.Equal(t, metricdata.CumulativeTemporality, last.Temporality, "%v", preference)
		assert.EqualValues(t, 5, last.DataPoints[0].Value, "%v", preference)
	}
}

func TestTimeLostHasAnExemplar(t *testing.T) {
	setOnly(t)
	points := exportRounds(t, 1).Points(semconv.MetricFindingLostTime.Name)
	assert.True(t, slices.ContainsFunc(points, func(p receiver.Point) bool { return len(p.ExemplarTraces) == 1 }))
}
