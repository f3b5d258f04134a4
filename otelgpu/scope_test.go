package otelgpu

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestGoroutinesKeepTheirScopeAcrossTheScheduler(t *testing.T) {
	r := newRig(t, always, WithDetail(DetailAll))
	var all sync.WaitGroup
	for i := range 64 {
		all.Go(func() {
			r.do(r.span(t.Context(), fmt.Sprint(i)), func(context.Context) {
				for range 30 {
					r.launch(fmt.Sprint(i))
					time.Sleep(time.Microsecond)
				}
			})
			r.launch("outside")
		})
	}
	all.Wait()
	owners := r.owners()
	for name, got := range owners {
		if !slices.Equal(got, slices.Repeat([]string{name}, 30)) {
			t.Errorf("the kernels of request %s are under %v", name, got)
		}
	}
	if len(owners) != 64 || r.pinned() != 0 {
		t.Errorf("%d requests have kernels, and %d threads are pinned", len(owners), r.pinned())
	}
}

func TestTheInnermostScopeWinsAndWorkersOpenTheirOwn(t *testing.T) {
	r := newRig(t, always)
	r.do(r.span(t.Context(), "outer"), func(ctx context.Context) {
		r.launch("before")
		r.do(r.span(ctx, "inner"), func(context.Context) { r.launch("nested") })
		r.do(context.Background(), func(context.Context) { r.launch("spanless") })
		var worker sync.WaitGroup
		worker.Go(func() {
			r.launch("forgot")
			r.do(ctx, func(context.Context) { r.launch("worker") })
		})
		worker.Wait()
		r.launch("after")
	})
	r.expectOwners("before", "outer", "nested", "inner", "spanless", "", "forgot", "", "worker", "outer", "after", "outer")
}

func TestPanicsErrorsAndCancellationCloseTheScope(t *testing.T) {
	r := newRig(t, always)
	r.do(r.span(t.Context(), "outer"), func(ctx context.Context) {
		func() {
			defer func() {
				if recover() != "boom" {
					t.Error("the panic changed")
				}
			}()
			r.do(r.span(ctx, "panicked"), func(context.Context) { r.launch("first"); panic("boom") })
		}()
		r.launch("second")
	})
	ctx, cancel := context.WithCancel(r.span(t.Context(), "cancelled"))
	cancel()
	if err := r.Do(ctx, func(ctx context.Context) error { r.launch("third"); return ctx.Err() }); !errors.Is(err, context.Canceled) {
		t.Errorf("Do gave %v", err)
	}
	var exits sync.WaitGroup
	exits.Go(func() { r.do(t.Context(), func(context.Context) { runtime.Goexit() }) })
	exits.Wait()
	if r.expectOwners("first", "panicked", "second", "outer", "third", "cancelled"); r.pinned() != 0 || r.errors() != nil {
		t.Errorf("%d threads are pinned; errors %q", r.pinned(), r.errors())
	}
}

func TestAPullIteratorMayCrossNestedScopes(t *testing.T) {
	r := newRig(t, always)
	r.do(r.span(t.Context(), "request"), func(ctx context.Context) {
		next, stop := iter.Pull(slices.Values([]string{"token"}))
		defer stop()
		r.do(r.span(ctx, "step"), func(context.Context) {
			token, _ := next()
			r.launch(token)
		})
	})
	r.expectOwners("token", "step")
}

func TestReleasingOutOfOrderAndTwice(t *testing.T) {
	r := newRig(t, always)
	_, outer := r.Bind(r.span(t.Context(), "outer"))
	_, inner := r.Bind(r.span(t.Context(), "inner"))
	outer()
	outer()
	r.launch("first")
	inner()
	r.launch("second")
	_, next := r.Bind(r.span(t.Context(), "next"))
	inner()
	r.launch("third")
	next()
	if r.expectOwners("first", "inner", "second", "", "third", "next"); r.pinned() != 0 || r.errors() != nil {
		t.Errorf("%d threads are pinned; errors %q", r.pinned(), r.errors())
	}
}

func TestReleasingOnAnotherGoroutineGivesNoWrongParent(t *testing.T) {
	r := newRig(t, always)
	_, release := r.Bind(r.span(t.Context(), "misused"))
	r.launch("inside")
	var other sync.WaitGroup
	other.Go(release)
	other.Wait()
	time.Sleep(time.Millisecond)
	r.launch("after")
	r.do(r.span(t.Context(), "next"), func(context.Context) { r.launch("later") }) // which also tidies up
	r.expectOwners("inside", "misused", "after", "", "later", "next")
	if got := r.errors(); r.pinned() != 0 || len(got) != 1 || !strings.Contains(got[0], "another goroutine") {
		t.Errorf("%d threads are pinned; errors %q", r.pinned(), got)
	}
}

func TestScopesThatAreNeverReleasedFreeTheirPlace(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells that a thread has died")
	}
	r := newRig(t, always)
	var leaks sync.WaitGroup
	for range 10 {
		leaks.Go(func() { r.Bind(t.Context()) })
	}
	leaks.Wait()
	// Go parks the main thread in place of ending it, so one may stay.
	for deadline := time.Now().Add(20 * time.Second); r.pinned() > 1; time.Sleep(time.Millisecond) {
		if r.tracker.sweep(); time.Now().After(deadline) {
			t.Fatalf("%d threads stay pinned", r.pinned())
		}
	}
}

func TestPastTheThreadLimitWorkIsUnscopedButNestingWorks(t *testing.T) {
	r := newRig(t, always, WithMaxThreads(1))
	r.do(r.span(t.Context(), "first"), func(ctx context.Context) {
		var second sync.WaitGroup
		second.Go(func() { r.do(r.span(t.Context(), "second"), func(context.Context) { r.launch("refused") }) })
		second.Wait()
		r.do(r.span(ctx, "inner"), func(context.Context) { r.launch("nested") })
	})
	r.expectOwners("refused", "", "nested", "inner")
	if r.count(semconv.MetricScopesSkipped, semconv.Reason.String(semconv.ReasonThreadLimit)) != 1 || r.count(semconv.MetricKernelCount) != 2 {
		t.Error("the skipped scope or its kernel is not counted")
	}
}

func TestMetricsByOperationNeedNoSampledSpan(t *testing.T) {
	r := newRig(t, sdktrace.NeverSample())
	tenant, model := attribute.String("tenant", "a"), attribute.Int("model", 2)
	ctx := Label(r.span(t.Context(), "request"), WithOperation("rank"), WithAttributes(tenant, attribute.Int("model", 1)))
	r.do(ctx, func(ctx context.Context) {
		r.launch("k")
		r.do(ctx, func(context.Context) { r.launch("k"); r.launch("k") }, WithOperation("embed"), WithAttributes(model))
		if ScopeID(Label(ctx)) != ScopeID(ctx) || ScopeID(ctx) == 0 {
			t.Error("a label hides the scope's id")
		}
	})
	r.do(t.Context(), func(context.Context) { r.launch("k") })
	for want, with := range map[int64][]attribute.KeyValue{
		1: {semconv.Operation.String("rank"), tenant, attribute.Int("model", 1)}, 2: {semconv.Operation.String("embed"), tenant, model}, 4: nil,
	} {
		if got := r.count(semconv.MetricOperationActivities, with...); got != want {
			t.Errorf("%d records with %v, want %d", got, with, want)
		}
	}
	if len(r.spans.Ended()) != 0 || ScopeID(ctx) != 0 {
		t.Errorf("%d spans", len(r.spans.Ended()))
	}
}

func TestOperationTimeHasExemplars(t *testing.T) {
	r := newRig(t, always)
	ctx := r.span(t.Context(), "request")
	r.do(ctx, func(context.Context) {
		r.source.Launch(&cupti.Kernel{Work: cupti.Work{End: 2e6}}, &cupti.Memset{Work: cupti.Work{End: 1e6}})
	})
	r.flush()
	point := r.metric(semconv.MetricOperationTime).(metricdata.Histogram[float64]).DataPoints[0]
	if point.Sum != 0.003 || len(point.Exemplars) != 1 || trace.TraceID(point.Exemplars[0].TraceID) != trace.SpanContextFromContext(ctx).TraceID() {
		t.Errorf("got %+v", point)
	}
}

func BenchmarkScope(b *testing.B) {
	gpu, err := Start(b.Context(), WithSource(cupti.NewTestSource()))
	if err != nil {
		b.Fatal(err)
	}
	defer gpu.Shutdown(b.Context())
	ctx, _ := sdktrace.NewTracerProvider().Tracer("bench").Start(b.Context(), "request")
	b.ReportAllocs()
	for b.Loop() {
		_ = gpu.Do(ctx, func(context.Context) error { return nil })
	}
}
