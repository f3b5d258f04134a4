package otlpsink

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/protobuf/proto"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/publicdata"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// recordedTokens is what each request of the recording generates.
const recordedTokens = 32

// A lastRequest keeps the work of the last request that a bridge joins.
type lastRequest struct {
	bridge.NopObserver
	span    activity.SpanContext
	records []bridge.Record
}

func (l *lastRequest) Record(r *bridge.Record) {
	if r.Owner.Span.Valid() && r.Owner.Span.TraceID != l.span.TraceID {
		l.span = r.Owner.Span
		l.records = nil
	}
	if r.Owner.Span.Valid() {
		l.records = append(l.records, *r)
	}
}

// sizeOfTrace returns the bytes of a trace's spans in OTLP's protobuf, and the records that their children stand for.
func sizeOfTrace(got *decoded, trace [16]byte) (size int, records int64) {
	for _, span := range got.spans {
		if !slices.Equal(span.TraceId, trace[:]) {
			continue
		}
		size += proto.Size(span)
		for _, kv := range span.Attributes {
			if kv.Key == string(semconv.ActivityCount) && span.Name != semconv.SummaryName {
				records += kv.Value.GetIntValue()
			}
		}
	}
	return size, records
}

// generate sends a request that repeats the recorded one's work for as long as some number of tokens takes.
func (l *lastRequest) generate(b *bridge.Bridge, devices []activity.Device, tokens int) (records int) {
	began := l.records[0].Launched
	period := l.records[len(l.records)-1].End - began
	batch := &activity.Batch{Time: began, Devices: devices}
	batch.Scopes = []activity.Scope{{ID: 1, Span: l.span, Operation: "POST /generate", Start: began}}
	records = len(l.records) * tokens / recordedTokens
	for i := range records {
		r := l.records[i%len(l.records)]
		shift := int64(i/len(l.records)) * period
		r.Correlation = uint64(i + 1)
		r.Start += shift
		r.End += shift
		launch := activity.Launch{Correlation: r.Correlation, Scope: 1, Time: r.Launched + shift, Thread: r.Thread}
		batch.Launches = append(batch.Launches, launch)
		batch.Records = append(batch.Records, r.Record)
		if i == records-1 {
			batch.ScopeEnds = []activity.ScopeEnd{{ID: 1, Time: r.End}}
		}
		if r.End-batch.Time > int64(50*time.Millisecond) || i == records-1 {
			batch.Time = r.End
			b.Process(batch)
			batch.Reset()
			batch.Time = r.End
		}
	}
	return records
}

func TestALanguageModelsRequestsMakeSmallTraces(t *testing.T) {
	reader, err := recording.Open(publicdata.Path(t, "own_llm_eager.otelgpu"))
	require.NoError(t, err)
	defer reader.Close()
	got := &decoded{t: t}
	sink := New(t.Context(), got, resource.Empty())
	request := &lastRequest{}
	b, err := bridge.New(sink, bridge.Config{Observers: []bridge.Observer{request}})
	require.NoError(t, err)
	var devices []activity.Device
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if !batch.Hardware {
			devices = append(devices, batch.Devices...)
			b.Process(&batch)
		}
	}
	b.Close()
	sink.Flush()
	size, records := sizeOfTrace(got, request.span.TraceID)
	t.Logf("%d tokens: %d bytes", recordedTokens, size)
	assert.LessOrEqual(t, size, 11_000)
	assert.EqualValues(t, len(request.records), records)

	got.spans = nil
	b, err = bridge.New(sink, bridge.Config{})
	require.NoError(t, err)
	sent := request.generate(b, devices, 700)
	b.Close()
	sink.Flush()
	size, records = sizeOfTrace(got, request.span.TraceID)
	t.Logf("700 tokens: %d bytes", size)
	assert.LessOrEqual(t, size, 50_000)
	assert.EqualValues(t, sent, records)
}
