package replay

import (
	"bytes"
	"compress/flate"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpclient"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpjson"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func replayed(t *testing.T, path string, config bridge.Config) *receiver.Store {
	var lines bytes.Buffer
	store := &receiver.Store{}
	_, err := File(t.Context(), path, Options{
		Bridge: config,
		To:     otlpjson.Lines{To: &lines},
		Warn:   func(err error) { t.Log(err) },
	})
	require.NoError(t, err)
	require.NoError(t, store.AddLines(lines.Bytes()))
	return store
}

func record(t *testing.T, batches ...activity.Batch) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "run"))
	require.NoError(t, err)
	w, err := recording.NewWriter(file)
	require.NoError(t, err)
	for i := range batches {
		require.NoError(t, w.Write(&batches[i]))
	}
	require.NoError(t, w.Close())
	return file.Name()
}

func TestAReplayGivesTheSpansOfTheLiveRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run")
	source := cupti.NewTestSource()
	live := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(live))
	gpu, err := otelgpu.Start(t.Context(), otelgpu.WithSource(source), otelgpu.WithTracerProvider(provider),
		otelgpu.WithRecording(path))
	require.NoError(t, err)
	var work func(ctx context.Context, depth int)
	work = func(ctx context.Context, depth int) {
		ctx, span := provider.Tracer("test").Start(ctx, "renamed later")
		defer span.End()
		require.NoError(t, gpu.Do(ctx, func(ctx context.Context) error {
			for i := range 100 {
				source.Launch(&cupti.Kernel{Name: fmt.Sprint("k", i%3), Work: cupti.Work{Start: 5, End: int64(10 + i)}})
			}
			if depth > 0 {
				ctx, _ = provider.Tracer("test").Start(ctx, "has no scope, and never ends")
				work(ctx, depth-1)
			}
			return nil
		}))
		span.SetName(fmt.Sprint("level ", depth))
	}
	work(t.Context(), 1)
	require.NoError(t, gpu.Shutdown(t.Context()))

	var want, got []string
	for _, s := range live.Ended() {
		attributes := receiver.Attributes{}
		for _, kv := range s.Attributes() {
			attributes[kv.Key] = kv.Value.AsInterface()
		}
		want = append(want, fmt.Sprint(s.SpanContext().TraceID().String(), s.Name(), s.StartTime().UnixNano(),
			s.EndTime().Sub(s.StartTime()), s.Parent().IsValid(), attributes))
	}
	for _, s := range replayed(t, path, bridge.Config{}).Spans() {
		delete(s.Attributes, semconv.StandIn)
		got = append(got, fmt.Sprint(s.TraceID, s.Name, s.Start.UnixNano(), s.End.Sub(s.Start), s.Parent != "",
			s.Attributes))
	}
	slices.Sort(want)
	slices.Sort(got)
	assert.GreaterOrEqual(t, len(got), 16)
	assert.Equal(t, want, got)
}

const t0 = int64(1_700_000_000 * time.Second)

func TestAMissingStandInIsMadeFromScopes(t *testing.T) {
	span := activity.SpanContext{TraceID: [16]byte{1}, SpanID: [8]byte{2}, Sampled: true}
	spans := replayed(t, record(t, activity.Batch{
		Time: t0 + 100, Clocks: []activity.Clock{{Time: t0, Unix: t0 + 1000}},
		Scopes: []activity.Scope{
			{ID: 1, Span: span, Start: t0, Operation: "infer"},
			{ID: 2, Span: span, Start: t0 + 20},
		},
		ScopeEnds: []activity.ScopeEnd{{ID: 1, Time: t0 + 10}, {ID: 2, Time: t0 + 50}},
		Launches:  []activity.Launch{{Correlation: 1, Scope: 2, Time: t0 + 25}},
		Records:   []activity.Record{{Kind: activity.Kernel, Name: "k", Correlation: 1, Start: t0 + 30, End: t0 + 40}},
	}), bridge.Config{}).Spans()
	host := spans[0]
	assert.Len(t, spans, 3)
	assert.Equal(t, "infer", host.Name)
	assert.Equal(t, t0+1000, host.Start.UnixNano())
	assert.Equal(t, t0+1050, host.End.UnixNano())
	assert.Len(t, host.Children, 1)
}

func TestLargeRunsGoInRequestsThatGRPCTakes(t *testing.T) {
	const n = 3000
	batch := activity.Batch{Time: t0}
	for i := range uint64(n) {
		scope := activity.Scope{ID: i + 1, Start: t0}
		for key := range 4 {
			scope.Attributes = append(scope.Attributes, activity.Attribute{
				Key:   fmt.Sprint(key),
				Value: fmt.Sprintf("%500d", i),
			})
		}
		batch.Scopes = append(batch.Scopes, scope)
		batch.Launches = append(batch.Launches, activity.Launch{Correlation: i + 1, Scope: i + 1})
		batch.Records = append(batch.Records, activity.Record{
			Kind:        activity.Kernel,
			Name:        strings.Repeat("k\xff", 2000),
			Correlation: i + 1,
			Start:       t0,
			End:         t0 + 1,
		})
	}
	r, err := receiver.Start()
	require.NoError(t, err)
	defer r.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+r.Address)
	network, err := otlpclient.DialNetwork(nil)
	require.NoError(t, err)
	_, err = File(t.Context(), record(t, batch), Options{Bridge: bridge.Config{Unscoped: true}, To: network})
	require.NoError(t, err)
	require.NoError(t, network.Close())
	overflow := []attribute.KeyValue{semconv.Overflow.Bool(true)}
	spans := len(r.Spans())
	all := r.Total("gpu.operation.activities")
	over := r.Total("gpu.operation.activities", overflow...)
	assert.Equal(t, 2*n, spans)
	assert.EqualValues(t, n, all)
	assert.EqualValues(t, n-1000, over)
}

func TestWhatALaterVersionHasRecordedIsSkippedWithOneWarning(t *testing.T) {
	first := working(activity.Batch{Time: t0}, activity.Scope{ID: 1}, 5)
	second := working(activity.Batch{Time: t0 + 10}, activity.Scope{ID: 2}, 5)
	path := record(t, first, second)
	data, err := os.ReadFile(path)
	require.NoError(t, err)

	packer, _ := flate.NewWriter(nil, flate.NoCompression)
	unknownSection := []byte{3, 0, 0, 0, 100, 1, 7} // three bytes of contents: a tag, a length and a value
	unknown := frame(packer, unknownSection)
	data = slices.Concat(data[:fileHeader], unknown, unknown, data[fileHeader:])
	require.NoError(t, os.WriteFile(path, data, 0o600))

	var warnings []error
	spans, err := File(t.Context(), path, Options{
		Bridge: bridge.Config{Unscoped: true},
		To:     export.Discard{},
		Warn:   func(err error) { warnings = append(warnings, err) },
	})
	require.NoError(t, err)
	assert.Equal(t, len(replayed(t, record(t, first, second), bridge.Config{Unscoped: true}).Spans()), spans)
	assert.NotZero(t, spans)
	require.Len(t, warnings, 1)
	assert.ErrorContains(t, warnings[0], "which was skipped")
}
