package otelgpu

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func expectHarmless(t *testing.T, s *Session) {
	t.Helper()
	own := errors.New("the service's own")
	_, release := s.Bind(t.Context())
	release()
	region, _ := s.StartRegion()
	assert.ErrorIs(t, s.Do(t.Context(), func(context.Context) error { return own }), own)
	assert.NotNil(t, s.Middleware(http.NewServeMux()))
	assert.NoError(t, region.Close())
	assert.NoError(t, region.Close())
	assert.NoError(t, s.Flush(t.Context()))
	assert.NoError(t, s.Shutdown(t.Context()))
	assert.NoError(t, s.Shutdown(t.Context()))
}

func TestWithoutAGPUStartGivesATypedErrorAndAHarmlessSession(t *testing.T) {
	if cuda.Load() == nil {
		t.Skip("this machine has a driver")
	}
	record := filepath.Join(t.TempDir(), "kept")
	_ = os.WriteFile(record, []byte("an earlier run"), 0o600)
	s, err := Start(t.Context(), WithRecording(record))
	require.ErrorIs(t, err, ErrNotSupported)
	var why *UnsupportedError
	require.ErrorAs(t, err, &why)
	assert.NotEmpty(t, why.Cause)
	assert.NotEmpty(t, why.Remedy)
	kept, _ := os.ReadFile(record)
	assert.Equal(t, "an earlier run", string(kept), "a failed start replaced the recording")
	expectHarmless(t, s)
	expectHarmless(t, nil)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"OTELGPU_MODE=sometimes":              "always, sampled or region",
		"OTELGPU_DETAIL=lots":                 "summary, top or all",
		"OTELGPU_WINDOW=3":                    "a duration such as 3s",
		"OTELGPU_MAX_THREADS=many":            "a whole number",
		"OTELGPU_MAX_THREADS=20000":           "from 0 to",
		"OTELGPU_GRAPH_NODES=yes":             "true or false",
		"OTELGPU_SAMPLED_SHARE=10":            "at most 1",
		"OTELGPU_SAMPLED_SHARE=NaN":           "at most 1",
		"OTELGPU_SPANS_PER_TRACE=2":           "at least 5",
		"OTELGPU_RECORD=/no/such/folder/file": "/no/such/folder",
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			s, err := Start(t.Context(), WithSource(cupti.NewTestSource()))
			require.ErrorContains(t, err, want)
			expectHarmless(t, s)
		})
	}
}

func TestOptionsOverrideVariables(t *testing.T) {
	t.Setenv("OTELGPU_MODE", " Region ")
	t.Setenv("OTELGPU_DETAIL", "all")
	t.Setenv("OTELGPU_WINDOW", "1s")
	c, err := newSettings([]Option{WithWindow(time.Minute)})
	require.NoError(t, err)
	assert.Equal(t, ModeRegion, Mode(c.Mode))
	assert.Equal(t, DetailAll, c.Bridge.Detail)
	assert.Equal(t, time.Minute, c.Bridge.Window)
	assert.Zero(t, c.Bridge.SpansPerSecond)
}

func TestSpansArriveWithoutAFlushAndShutdownHandsOverTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always)
		r.do(r.span(t.Context(), "request"), func(context.Context) { r.launch("k") })
		time.Sleep(3 * time.Second)
		require.Len(t, r.spans.Ended(), 2)
		_, release := r.Bind(r.span(t.Context(), "open"))
		r.launch("last")
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, r.Shutdown(ended))
		assert.False(t, r.source.Capturing())
		release()
		r.expectOwners("k", "request", "last", "open")
		expectHarmless(t, r.Session)
		assert.Zero(t, goroutine.Scope())
	})
}

type stuckProcessor struct {
	sdktrace.SpanProcessor
	freed chan struct{}
}

func (p stuckProcessor) OnEnd(sdktrace.ReadOnlySpan) { <-p.freed }

func TestAStuckProviderHoldsUpNeitherScopesNorShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always)
		stuck := stuckProcessor{tracetest.NewSpanRecorder(), make(chan struct{})}
		r.provider.RegisterSpanProcessor(stuck)
		defer close(stuck.freed)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		for range 2 {
			r.do(r.span(t.Context(), "request"), func(context.Context) { r.launch("k") })
		}
		require.ErrorIs(t, r.Flush(ctx), context.DeadlineExceeded)
		require.ErrorIs(t, r.Shutdown(ctx), context.DeadlineExceeded)
		// The first kernel is with the processor and its summary has begun.
		dropped := r.metric(semconv.MetricSpansDropped).(metricdata.Sum[int64]).DataPoints
		require.Len(t, dropped, 1)
		assert.EqualValues(t, 2, dropped[0].Value, "the second request's spans")
		assert.Equal(t, attribute.NewSet(semconv.Reason.String(semconv.ReasonShutdown)), dropped[0].Attributes)
	})
}

type countingExporter struct{ spans atomic.Int64 }

func (e *countingExporter) Shutdown(context.Context) error { return nil }

func (e *countingExporter) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.spans.Add(int64(len(spans)))
	return nil
}

func TestTheDefaultBatchProcessorDropsNothingOfABurst(t *testing.T) {
	exporter := &countingExporter{}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	r := newRig(t, always, WithDetail(DetailAll), WithTracerProvider(provider))
	r.do(r.span(t.Context(), "request"), func(context.Context) {
		for range 20_000 {
			r.launch("k")
		}
	})
	made := r.count(semconv.MetricSpansEmitted)
	require.NoError(t, provider.Shutdown(t.Context()))
	assert.Greater(t, made, int64(20_000))
	assert.Equal(t, made, exporter.spans.Load())
}

func TestContinuedTracesLinkBackAndKeepTheDecision(t *testing.T) {
	for name, ratio := range map[string]float64{"sampled here": 0.01, "sampled upstream": 0} {
		r := newRig(t, sdktrace.TraceIDRatioBased(ratio), WithSpansPerTrace(5))
		parent := trace.SpanContext{}.WithTraceID(trace.TraceID{1}) // low enough for any ratio above 0
		if ratio == 0 {
			parent = parent.WithSpanID(trace.SpanID{1}).WithTraceFlags(trace.FlagsSampled).WithRemote(true)
		}
		ctx := r.span(trace.ContextWithSpanContext(t.Context(), parent), "job")
		for range 10 {
			r.do(ctx, func(context.Context) { r.launch("k") })
			r.flush()
		}
		host := trace.SpanContextFromContext(ctx)
		summaries := map[trace.TraceID]int{}
		for _, span := range r.spans.Ended() {
			if attributeOf(span, semconv.Continued).AsBool() {
				summaries[span.SpanContext().TraceID()]++
				assert.Equal(t, ratio == 0, span.Parent().IsValid(), name)
				assert.True(t, span.Links()[0].SpanContext.Equal(host), name)
			}
		}
		assert.Len(t, r.spans.Ended(), 20, name)
		assert.Len(t, summaries, 4, name)
		assert.NotContains(t, summaries, host.TraceID(), name)
	}
}

type panickingProcessor struct{ sdktrace.SpanProcessor }

func (panickingProcessor) OnStart(_ context.Context, span sdktrace.ReadWriteSpan) {
	if span.Name() == "poison" {
		panic("in the service's processor")
	}
}

type panickingSource struct{ *cupti.TestSource }

func (panickingSource) Flush() error { panic("in the pipeline") }

func TestPanicsOnOurGoroutinesDoNotEndTheService(t *testing.T) {
	r := newRig(t, always)
	r.provider.RegisterSpanProcessor(panickingProcessor{tracetest.NewSpanRecorder()})
	for _, name := range []string{"poison", "sound"} {
		r.do(r.span(t.Context(), "request"), func(context.Context) { r.launch(name) })
	}
	r.expectOwners("sound", "request")
	assert.EqualValues(t, 1, r.countBecause(semconv.MetricSpansDropped, semconv.ReasonPanic))
	r.expectErrors("in the service's processor")

	source := panickingSource{cupti.NewTestSource()}
	r = newRig(t, always, WithSource(source))
	r.flush()
	r.do(t.Context(), func(context.Context) {})
	require.ErrorContains(t, r.Shutdown(t.Context()), "in the pipeline")
	assert.False(t, source.Capturing())
}

func TestARecordingEndsAtItsLimitAndTracingGoesOn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run")
	r := newRig(t, always, WithRecording(path), WithRecordingLimit(1000))
	for range 100 {
		r.do(r.span(t.Context(), "request"), func(context.Context) { r.launch("k") })
		r.flush()
	}
	assert.Len(t, r.owners()["k"], 100)
	require.NoError(t, r.Shutdown(t.Context()))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(file), 2500)
	assert.False(t, strings.HasSuffix(string(file), "END."), "the recording is marked as whole")
	r.expectErrors("limit of 1000 bytes")
}

func TestUnscopedWorkGetsRootsThatTheSamplerMayRefuse(t *testing.T) {
	r := newRig(t, always, WithUnscoped(true))
	r.launch("k")
	r.expectOwners("k", "(root)")
	r = newRig(t, sdktrace.NeverSample(), WithUnscoped(true))
	r.launch("k")
	assert.EqualValues(t, 2, r.countBecause(semconv.MetricSpansDropped, semconv.ReasonNotSampled))
}

func TestAServiceLinksNoneOfTheHeavyDependencies(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	// Go's runtime itself imports this package, so every program has it.
	packages := strings.Replace(string(output), "\ninternal/runtime/pprof/label\n", "\n", 1)
	for _, heavy := range []string{
		"otel/sdk", "google.golang.org/", "spf13", "collector", "websocket", "pprof",
		"internal/view", "internal/analysis/timeline",
	} {
		assert.NotContains(t, packages, heavy)
	}
}

// A rangeSource yields one kernel and one log in a range, as NVTX would.
type rangeSource struct {
	*cupti.TestSource
	host chan activity.SpanContext
}

func (s rangeSource) Read(b *activity.Batch) error {
	select {
	case host := <-s.host:
		now := activity.Now()
		b.Scopes = append(b.Scopes,
			activity.Scope{ID: 1 << 40, Span: host, Start: now},
			activity.Scope{ID: 1<<40 + 1, Parent: 1 << 40, Kind: activity.ScopeRange, Name: "range", Start: now})
		b.Launches = append(b.Launches, activity.Launch{Correlation: 1, Scope: 1<<40 + 1, Time: now})
		b.Logs = append(b.Logs, activity.Log{Scope: 1<<40 + 1, Time: now, Text: "a mark"})
		b.Records = append(b.Records,
			activity.Record{Kind: activity.Kernel, Name: "k", Correlation: 1, Start: now, End: now + 1})
	default:
	}
	return nil
}

func TestASourcesScopesArePlain(t *testing.T) {
	source := rangeSource{cupti.NewTestSource(), make(chan activity.SpanContext, 1)}
	r := newRig(t, always, WithSource(source))
	source.host <- attrs.SpanFromOTel(trace.SpanContextFromContext(r.span(t.Context(), "request")))
	r.expectOwners("k", "request")
}

func TestASourcesLogsKeepTheirText(t *testing.T) {
	source := rangeSource{cupti.NewTestSource(), make(chan activity.SpanContext, 1)}
	r := newRig(t, always, WithSource(source))
	source.host <- attrs.SpanFromOTel(trace.SpanContextFromContext(r.span(t.Context(), "request")))
	logs := r.ofType(semconv.TypeLog)
	require.Len(t, logs, 1)
	require.Len(t, logs[0].Events(), 1)
	assert.Contains(t, fmt.Sprint(logs[0].Events()[0]), "a mark")
}
