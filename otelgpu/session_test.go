package otelgpu

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/cuda"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func expectHarmless(t *testing.T, s *Session) {
	t.Helper()
	own := errors.New("the service's own")
	_, release := s.Bind(t.Context())
	release()
	region, _ := s.StartRegion()
	if err := s.Do(t.Context(), func(context.Context) error { return own }); !errors.Is(err, own) || s.Middleware(http.NewServeMux()) == nil {
		t.Errorf("Do gave %v", err)
	}
	if err := errors.Join(region.Close(), region.Close(), s.Flush(t.Context()), s.Shutdown(t.Context()), s.Shutdown(t.Context())); err != nil {
		t.Error(err)
	}
}

func TestWithoutAGPUStartGivesATypedErrorAndAHarmlessSession(t *testing.T) {
	if cuda.Load() == nil {
		t.Skip("this machine has a driver")
	}
	record := filepath.Join(t.TempDir(), "kept")
	_ = os.WriteFile(record, []byte("an earlier run"), 0o600)
	s, err := Start(t.Context(), WithRecording(record))
	if why, ok := errors.AsType[*UnsupportedError](err); !errors.Is(err, ErrNotSupported) || !ok || why.Cause == "" || why.Remedy == "" {
		t.Errorf("got %v", err)
	}
	if kept, _ := os.ReadFile(record); string(kept) != "an earlier run" {
		t.Error("a failed start replaced the recording")
	}
	expectHarmless(t, s)
	expectHarmless(t, nil)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"OTELGPU_MODE=sometimes": "always, sampled or region", "OTELGPU_DETAIL=lots": "summary, top or all",
		"OTELGPU_WINDOW=3": "a duration such as 3s", "OTELGPU_MAX_THREADS=many": "a whole number", "OTELGPU_MAX_THREADS=20000": "from 1 to",
		"OTELGPU_GRAPH_NODES=yes": "true or false", "OTELGPU_SAMPLED_SHARE=10": "at most 1", "OTELGPU_SAMPLED_SHARE=NaN": "at most 1",
		"OTELGPU_SPANS_PER_TRACE=2": "at least 5", "OTELGPU_RECORD=/no/such/folder/file": "/no/such/folder",
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			s, err := Start(t.Context(), WithSource(cupti.NewTestSource()))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
			expectHarmless(t, s)
		})
	}
}

func TestOptionsOverrideVariables(t *testing.T) {
	t.Setenv("OTELGPU_MODE", " Region ")
	t.Setenv("OTELGPU_DETAIL", "all")
	t.Setenv("OTELGPU_WINDOW", "1s")
	c, err := newConfig([]Option{WithWindow(time.Minute)})
	if err != nil || c.mode != ModeRegion || c.bridge.Detail != DetailAll || c.bridge.Window != time.Minute || c.bridge.SpansPerSecond != 0 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestSpansArriveWithoutAFlushAndShutdownHandsOverTheRest(t *testing.T) {
	r := newRig(t, always)
	r.do(r.span(t.Context(), "request"), func(context.Context) { r.launch("k") })
	for deadline := time.Now().Add(20 * time.Second); len(r.spans.Ended()) < 2; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("nothing arrived")
		}
	}
	_, release := r.Bind(r.span(t.Context(), "open"))
	r.launch("last")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.Shutdown(ended); err != nil || r.source.Capturing() {
		t.Errorf("Shutdown gave %v", err)
	}
	release()
	r.expectOwners("k", "request", "last", "open")
	if expectHarmless(t, r.Session); r.pinned() != 0 {
		t.Error("a thread stays pinned")
	}
}

type stuckProcessor struct {
	sdktrace.SpanProcessor
	freed chan struct{}
}

func (p stuckProcessor) OnEnd(sdktrace.ReadOnlySpan) { <-p.freed }

func TestAStuckProviderHoldsUpNeitherScopesNorShutdown(t *testing.T) {
	r := newRig(t, always)
	stuck := stuckProcessor{tracetest.NewSpanRecorder(), make(chan struct{})}
	r.provider.RegisterSpanProcessor(stuck)
	defer close(stuck.freed)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for range 2 {
		r.do(r.span(t.Context(), "request"), func(context.Context) { r.launch("k") })
		if err := r.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush gave %v", err)
		}
	}
	if err := r.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Shutdown gave %v", err)
	}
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
	if err := provider.Shutdown(t.Context()); err != nil || made <= 20_000 || exporter.spans.Load() != made {
		t.Errorf("%d spans made and %d exported: %v", made, exporter.spans.Load(), err)
	}
}

func TestAContinuedTraceLinksBackAndKeepsARatioDecision(t *testing.T) {
	r := newRig(t, sdktrace.TraceIDRatioBased(0.01), WithSpansPerTrace(5))
	ctx := r.span(t.Context(), "job")
	for !trace.SpanContextFromContext(ctx).IsSampled() {
		ctx = r.span(t.Context(), "job")
	}
	host, continued := trace.SpanContextFromContext(ctx), 0
	for range 10 {
		r.do(ctx, func(context.Context) { r.launch("k") })
		r.flush()
	}
	for _, span := range r.spans.Ended() {
		if attributeOf(span, semconv.Continued).AsBool() {
			continued++
			if span.Parent().IsValid() || span.SpanContext().TraceID() == host.TraceID() || !span.Links()[0].SpanContext.Equal(host) {
				t.Errorf("%v is no root that links back", span.SpanContext())
			}
		}
	}
	if continued != 8 {
		t.Errorf("%d summaries continued, want 8", continued)
	}
}

func TestUnscopedWorkGetsRootsThatTheSamplerMayRefuse(t *testing.T) {
	r := newRig(t, always, WithUnscoped(true))
	r.launch("k")
	r.expectOwners("k", "(root)")
	r = newRig(t, sdktrace.NeverSample(), WithUnscoped(true))
	r.launch("k")
	if got := r.count(semconv.MetricSpansDropped, semconv.Reason.String(semconv.ReasonNotSampled)); got != 2 {
		t.Errorf("%d spans were counted as refused, want 2", got)
	}
}

func TestAClockStepIsNotedOnce(t *testing.T) {
	p, b := &pipeline{offset: int64(time.Hour)}, &activity.Batch{} // as if the clock had been an hour ahead
	for range 100 {
		p.calibrate(b)
	}
	if len(b.Clocks) != 1 || b.Clocks[0].Unix-b.Clocks[0].Time != p.offset || p.offset > int64(time.Minute) {
		t.Errorf("got %v and offset %d", b.Clocks, p.offset)
	}
}

func TestAServiceLinksNoneOfTheHeavyDependencies(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"otel/sdk", "google.golang.org/", "spf13", "collector"} {
		if strings.Contains(string(output), heavy) {
			t.Errorf("package otelgpu depends on %s", heavy)
		}
	}
}
