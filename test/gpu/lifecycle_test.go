//go:build gpu

package gpu

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestRegionsBoundCaptureAndTellTheDriver(t *testing.T) {
	isolated(t, func() {
		s := startService(t, otelgpu.WithMode(otelgpu.ModeRegion))
		library := must(cupti.Open())
		var calls []string
		subscriber := must(library.Subscribe(func(c cupti.Callback) {
			if call := c.(*cupti.APICallback); call.Exit && call.Result == 0 {
				calls = append(calls, call.Name)
			}
		}))
		for _, name := range []string{"cuProfilerStart", "cuProfilerStop"} {
			check(subscriber.Enable(cupti.DomainDriverAPI, must(library.APIIDs(cupti.DomainDriverAPI, name))))
		}
		stream := s.newStream()
		request := func(count int) {
			s.scope(t.Context(), count, 1, 1, func(context.Context) { s.run(stream, count, 1, 1, 0) })
		}
		request(1)
		for range 2 {
			region := must(s.gpu.StartRegion())
			request(20)
			check(region.Close(), region.Close())
			request(300)
		}
		check(subscriber.Close())
		if o := s.finish(); o.records != 40 || s.total(semconv.MetricActivityCount) != 40 {
			t.Errorf("%d records, want 40", o.records)
		}
		if want := []string{"cuProfilerStart", "cuProfilerStop", "cuProfilerStart", "cuProfilerStop"}; !slices.Equal(calls, want) {
			t.Errorf("the driver got %v", calls)
		}
	})
}

func TestSwitchingCaptureDoesNotWaitForTheGPU(t *testing.T) {
	isolated(t, func() {
		s := startService(t, otelgpu.WithMode(otelgpu.ModeSampled))
		stream := s.newStream()
		s.scope(t.Context(), 1, 1, 1, func(context.Context) { s.run(stream, 1, 1, 1, 0) })
		s.leavesWork = true
		start := time.Now()
		for range 2 {
			s.scope(t.Context(), 1, 1, 1, func(context.Context) { s.use(func() { s.spin(stream, 1, 1, 1, 400*time.Millisecond) }) })
		}
		took := time.Since(start)
		s.run(stream, 0, 1, 1, 0)
		if s.expectNoLoss(s.finish(), 3); took > 300*time.Millisecond {
			t.Error("a scope waited for its kernel")
		}
		t.Logf("two scopes, with four switches, took %v", took)
	})
}

func TestStartingAfterAGraphExistsDoesNotCrash(t *testing.T) {
	isolated(t, func() {
		s := startExport(t)
		s.device = openDevice()
		stream := s.newStream()
		graph := s.newGraph(stream, 5, 2)
		s.replay(stream, graph, 1)
		for range 2 { // and a second session after the first
			check(s.gpu.Shutdown(t.Context()))
			s.gpu = must(otelgpu.Start(t.Context()))
			s.scope(t.Context(), 15, 2, 1, func(context.Context) { s.replay(stream, graph, 3) })
		}
		s.expectNoLoss(s.finish(), 30)
	})
}

func TestGraphsOutliveASession(t *testing.T) {
	isolated(t, func() {
		s := startService(t)
		stream := s.newStream()
		during := s.newGraph(stream, 5, 2)
		s.scope(t.Context(), 1, 2, 1, func(context.Context) { s.replay(stream, during, 1) })
		check(s.gpu.Shutdown(t.Context()))
		between := s.newGraph(stream, 5, 2)
		s.replay(stream, during, 1)
		s.replay(stream, between, 1)
		s.gpu = must(otelgpu.Start(t.Context()))
		records := 10
		if keepsKinds() { // whole graphs too
			records = 2
		}
		s.scope(t.Context(), records, 2, 1, func(context.Context) {
			s.replay(stream, during, 1)
			s.replay(stream, between, 1)
		})
		s.expectNoLoss(s.finish(), 1+records)
	})
}

func TestASecondOwnerIsRefused(t *testing.T) {
	isolated(t, func() {
		first := must(otelgpu.Start(t.Context()))
		if _, err := otelgpu.Start(t.Context()); !errors.Is(err, otelgpu.ErrInUse) {
			t.Errorf("a second Start gave %v", err)
		}
		check(first.Shutdown(t.Context()), first.Shutdown(t.Context())) // with no GPU work ever done
	})
}

func TestShutdownCountsWorkThatStillRuns(t *testing.T) {
	isolated(t, func() {
		s := startService(t)
		stream := s.newStream()
		s.scope(t.Context(), 2, 1, 1, func(context.Context) {
			s.run(stream, 2, 1, 1, 0)
			s.use(func() { s.spin(stream, 1, 1, 1, 2*time.Second) })
		})
		start := time.Now()
		o := s.finish()
		t.Logf("shutting down took %v", time.Since(start).Round(time.Millisecond))
		if dropped := s.total(semconv.MetricRecordsDropped, semconv.Reason.String(semconv.ReasonInvalid)); o.records != 2 || dropped != 1 {
			t.Errorf("%d records and %d dropped, want 2 and 1", o.records, dropped)
		}
		s.run(stream, 1, 1, 1, 0) // the program goes on
	})
}

func TestAFullRingLosesNothingSilently(t *testing.T) {
	isolated(t, func() {
		s := startService(t, otelgpu.WithRingSize(128<<10))
		stream := s.newStream()
		check(s.gpu.Do(t.Context(), func(context.Context) error { s.run(stream, 50_000, 1, 1, 0); return nil }))
		s.finish()
		if seen, lost := s.total(semconv.MetricRecordsSeen), s.total(semconv.MetricRecordsDropped, semconv.Reason.String(semconv.ReasonRingFull)); seen != 50_000 || lost == 0 {
			t.Errorf("%d records seen and %d lost, want 50000 and some", seen, lost)
		}
	})
}

func TestSessionsComeAndGoUnderLoad(t *testing.T) {
	isolated(t, func() {
		s := startExport(t)
		check(must(otelgpu.Start(t.Context())).Shutdown(t.Context())) // CUDA starts between two sessions
		s.device = openDevice()
		var current atomic.Pointer[otelgpu.Session]
		var stop atomic.Bool
		go func() {
			defer stop.Store(true)
			for range 20 {
				check(current.Load().Shutdown(t.Context()))
				current.Store(must(otelgpu.Start(t.Context(), otelgpu.WithGraphNodes(true), otelgpu.WithDetail(otelgpu.DetailAll))))
				time.Sleep(10 * time.Millisecond)
			}
		}()
		concurrently(func(x int) {
			runtime.LockOSThread() // harm from a change shows on the threads that were launching
			defer runtime.UnlockOSThread()
			stream := s.newStream()
			for !stop.Load() {
				s.run(stream, 5, x, 1, 0)
			}
			s.span(t.Context(), 50, x, 2, func(ctx context.Context) {
				check(current.Load().Do(ctx, func(context.Context) error { s.run(stream, 50, x, 2, 0); return nil }))
			})
		})
		s.gpu = current.Load()
		if o := s.finish(); o.whole != requests {
			t.Errorf("%d requests are whole, want %d", o.whole, requests)
			t.Log(s.total(semconv.MetricRecordsSeen), s.Points(semconv.MetricRecordsDropped.Name), s.Points(semconv.MetricRecordsUnattributed.Name))
		}
	})
}

func TestSwitchingWhileOtherThreadsLaunch(t *testing.T) {
	for _, through := range []string{"driver", "runtime"} {
		t.Run(through, func(t *testing.T) {
			isolatedWithWorkloads(t, func() {
				t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
				t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.02")
				switchWhileThreadsLaunch(t, through == "runtime")
			})
		})
	}
}

func switchWhileThreadsLaunch(t *testing.T, runtime bool) {
	// Tracing whole graphs would keep CUPTI's hooks in place by itself.
	s := startService(t, otelgpu.WithMode(otelgpu.ModeSampled), otelgpu.WithSampledShare(1),
		otelgpu.WithDetail(otelgpu.DetailAll), otelgpu.WithGraphNodes(true))
	start := time.Now()
	concurrently(func(x int) {
		for stream := s.newStream(); x <= 16 && time.Since(start) < 4*time.Second; {
			s.scope(t.Context(), 5, x, 1, func(context.Context) {
				if runtime {
					workload("use_runtime_kernels", 5, uintptr(x))
				} else {
					s.run(stream, 5, x, 1, 0)
				}
			})
		}
	})
	o := s.finish()
	t.Logf("%d requests whole and %d empty; coverage %.2f", o.whole, o.empty, s.Total(semconv.MetricCaptureCoverage.Name))
	if o.whole < 100 || o.empty > 0 {
		t.Error("want every sampled request whole")
	}
}

func TestShutdownWhileThreadsLaunchGraphs(t *testing.T) {
	isolated(t, func() {
		s := startService(t)
		var stop atomic.Bool
		var launches atomic.Int64
		go func() {
			defer stop.Store(true)
			for launches.Load() < 2000 {
				time.Sleep(time.Millisecond)
			}
			check(s.gpu.Shutdown(t.Context()))
			for goal := launches.Load() + 2000; launches.Load() < goal; { // the program goes on
				time.Sleep(time.Millisecond)
			}
		}()
		concurrently(func(x int) {
			stream := s.newStream()
			for graph := s.newGraph(stream, 3, x); x <= 16 && !stop.Load(); launches.Add(1) {
				check(s.gpu.Do(t.Context(), func(context.Context) error { s.replay(stream, graph, 1); return nil }))
			}
		})
		if s.finish(); s.total(semconv.MetricActivityCount) < 2000 {
			t.Errorf("%d graphs were counted", s.total(semconv.MetricActivityCount))
		}
	})
}
