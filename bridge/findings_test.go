package bridge

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	simulatedTurns = 12
	frameBytes     = 25 << 20
)

// model is one request or training step. Its host work hides behind the device's, unless a fault is planted.
func model(h *hostThread, fault string) {
	switch fault {
	case "slow host":
		h.work(25 * ms)
	case "slow loader":
		h.call(activity.CallLoadData, "DataLoader.__next__", 25*ms)
	case "garbage":
		h.call(activity.CallCollect, "generation 2", 25*ms)
	case "compile":
		h.call(activity.CallCompile, "torch.compile", 40*ms)
	case "compile unseen":
		h.work(150 * ms)
		h.call(activity.CallLoad, "cuModuleLoadData", ms)
	}
	memory := activity.Pinned
	if fault == "pageable" {
		memory = activity.Pageable
	}
	h.upload(frameBytes, memory)
	if fault == "tiny kernels" {
		h.launch(4000, us)
	} else {
		h.launch(1, 4*ms)
	}
	for range 4 {
		if fault == "allocation" {
			h.free(ms)
		}
		h.launch(4, 400*us)
		if fault == "item" {
			h.wait()
		}
		h.work(ms)
	}
	h.launch(1, 10*us)
}

// serve runs requests one after the other, and returns their summed time.
func serve(s *simulation, fault string) (total int64) {
	h := s.thread(1, ms)
	for i := range uint64(simulatedTurns) {
		start := h.now
		h.request(i+1, "work", func() {
			model(h, fault)
			h.wait()
		})
		total += h.now - start
		h.work(30 * ms)
	}
	return total
}

// runSteps runs steps whose host runs ahead of the device, and returns the time of them all.
func runSteps(s *simulation, fault string) (total int64) {
	h := s.thread(1, ms)
	for range simulatedTurns {
		h.in(activity.Scope{Kind: activity.ScopeStep, Name: "work"}, func() { model(h, fault) })
	}
	return s.drained - ms
}

func TestThePlantedCauseComesFirstAndCostsWhatItsCureSaves(t *testing.T) {
	cases := []struct{ fault, finding, evidence string }{
		{"slow host", semconv.FindingHostBound, "in other code"},
		{"slow loader", semconv.FindingHostBound, "waiting for the data loader (12 times"},
		{"garbage", semconv.FindingHostBound, "collecting Python's garbage"},
		{"compile", semconv.FindingCompilation, "12 calls of torch.compile"},
		{"compile unseen", semconv.FindingCompilation, "cuModuleLoadData"},
		{"pageable", semconv.FindingPageableCopy, "12 copies with pageable host memory moved 315 MB"},
		{"tiny kernels", semconv.FindingLaunchBound, "48,216 launches"},
		{"allocation", semconv.FindingAllocationStall, "48 calls of cudaFree"},
		{"item", semconv.FindingSyncStall, "cudaStreamSynchronize"},
	}
	for name, program := range map[string]func(*simulation, string) int64{"server": serve, "trainer": runSteps} {
		t.Run(name, func(t *testing.T) {
			forLevels(t, func(t *testing.T, level activity.Level) {
				healthy := newSimulation(t, level)
				cured := program(healthy, "")
				healthy.finish(t)
				for _, d := range healthy.all {
					assert.Equal(t, []string{semconv.FindingGPUBound}, kindsOf(d.Findings))
				}
				assert.InEpsilon(t, cured, healthy.digest("work").Account.Total(), 0.001)

				for _, c := range cases {
					s := newSimulation(t, level)
					saved := program(s, c.fault) - cured
					s.finish(t)
					first := s.digest("work").Findings()[0]
					assert.Equal(t, c.finding, first.Kind, c.fault)
					assert.InEpsilon(t, saved, first.Lost, 0.25, c.fault)
					assert.Contains(t, first.Message(), c.evidence, c.fault)
					assert.NotEmpty(t, first.Advice(), c.fault)
				}
			})
		})
	}
}

// findingsOfRequest returns the findings of some code that runs as one request.
func findingsOfRequest(t *testing.T, level activity.Level, code func(*hostThread)) []Finding {
	s := newSimulation(t, level)
	h := s.thread(1, ms)
	h.request(1, "work", func() { code(h) })
	s.finish(t)
	return s.digest("work").Findings()
}

func TestWhatTheQueueHidesCostsNothing(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		findings := findingsOfRequest(t, level, func(h *hostThread) {
			h.launch(10, 5*ms)
			h.call(activity.CallCollect, "generation 2", 10*ms)
			h.call(activity.CallAllocate, "cudaMalloc", 10*ms)
			h.launch(10, 5*ms)
			h.wait()
		})
		assert.Equal(t, []string{semconv.FindingGPUBound}, kindsOf(findings))
	})
}

func TestTheWaitForTheResultIsNoStall(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		findings := findingsOfRequest(t, level, func(h *hostThread) {
			h.launch(10, ms)
			h.wait()
			h.work(8 * ms)
		})
		require.Equal(t, []string{semconv.FindingHostBound, semconv.FindingGPUBound}, kindsOf(findings))
		assert.Contains(t, findings[0].Message(), "after the last kernel")
	})
}

func TestWaitsBetweenSmallKernelsAreStalls(t *testing.T) {
	findings := findingsOfRequest(t, activity.LevelFull, func(h *hostThread) {
		for range 500 {
			h.launch(2, 2*us)
			h.wait()
			h.work(20 * us)
		}
	})
	assert.Equal(t, semconv.FindingSyncStall, findings[0].Kind)
}

func TestEveryShareOfIdleTimeHasAnAnswer(t *testing.T) {
	for percent := int64(0); percent < 100; percent++ {
		kinds := kindsOf(findingsOfRequest(t, activity.LevelFull, func(h *hostThread) {
			h.work(percent * ms)
			h.launch(1, (100-percent)*ms)
			h.wait()
		}))
		require.NotEmpty(t, kinds, "%d%% idle", percent)
		if percent < 50 {
			assert.Contains(t, kinds, semconv.FindingGPUBound, "%d%% idle", percent)
		}
		if percent > 20 {
			assert.Equal(t, semconv.FindingHostBound, kinds[0], "%d%% idle", percent)
		}
	}
}

func TestOnlyExposedCommunicationIsLost(t *testing.T) {
	s := newSimulation(t, activity.LevelFull)
	scope := s.scope(&s.batch, sampled(1, 1), "work")
	s.kernel(&s.batch, scope, "gemm", 0, 0, 10*ms)
	s.kernel(&s.batch, scope, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", us, 6*ms, 30*ms).Stream = 2
	end(&s.batch, 30*ms, scope)
	s.finish(t)
	first := s.digest("work").Findings()[0]
	assert.Equal(t, semconv.FindingCommunication, first.Kind)
	assert.Equal(t, 20*ms, first.Lost)
}

func TestARequestNamesAndLinksToWhatItWaitedBehind(t *testing.T) {
	// Each waits for a bulk request that takes the device from 1 ms to 101 ms.
	ways := map[string]func(*hostThread){
		"on the device": func(h *hostThread) { h.launch(2, ms) },
		"for a lock": func(h *hostThread) {
			h.now = h.drained + 100*us
			h.launch(2, ms)
		},
	}
	for name, wait := range ways {
		t.Run(name, func(t *testing.T) {
			forLevels(t, func(t *testing.T, level activity.Level) {
				s := newSimulation(t, level)
				bulk := s.thread(1, ms)
				bulk.request(1, "bulk", func() {
					bulk.launch(1000, 99*us)
					bulk.wait()
				})
				h := s.thread(2, 21*ms)
				h.request(2, "work", func() {
					wait(h)
					h.wait()
				})
				s.finish(t)

				assert.Equal(t, []string{semconv.FindingGPUBound}, kindsOf(s.digest("bulk").Findings()))
				first := s.digest("work").Findings()[0]
				assert.InEpsilon(t, 80*ms, first.Lost, 0.01)
				assert.Equal(t, sampled(1, 1).TraceID, first.Traces[0].Trace)
				span := &s.trees[len(s.trees)-1].Summary
				assert.Equal(t, semconv.FindingQueuedBehind, text(span, semconv.Finding))
				assert.Contains(t, text(span, semconv.FindingMessage), "the wait was for bulk")
				assert.Equal(t, first.Lost, number(span, semconv.FindingLost))
				assert.Equal(t, first.Lost, number(span, semconv.AccountBehind))
				require.Len(t, span.Links, 1)
				assert.EqualValues(t, 1, spanNumber(span.Links[0].SpanContext))
				assert.Contains(t, span.Links[0].Attributes, semconv.BehindTime.Int64(first.Lost))
			})
		})
	}
}

func TestAWaitForTheWholeDeviceIsBehindOtherRequests(t *testing.T) {
	s := newSimulation(t, activity.LevelFull)
	h := s.thread(1, ms)
	h.request(1, "work", func() {
		h.launch(1, ms)
		bulk := s.thread(2, h.now)
		bulk.request(2, "bulk", func() { bulk.launch(1, 50*ms) })
		h.waitUntil(s.drained, activity.CallWait, "cudaDeviceSynchronize", wakeUpTime)
	})
	s.finish(t)
	first := s.digest("work").Findings()[0]
	assert.Equal(t, semconv.FindingQueuedBehind, first.Kind)
	assert.Equal(t, 50*ms, first.Lost)
}

func TestOtherWorkIsNotToBlameForSlowHostCode(t *testing.T) {
	s := newSimulation(t, activity.LevelFull)
	other := s.thread(1, ms)
	other.request(1, "other", func() { other.launch(10, ms) })
	h := s.thread(2, ms)
	h.request(2, "work", func() {
		h.work(30 * ms)
		h.launch(1, ms)
	})
	s.finish(t)
	assert.Equal(t, []string{semconv.FindingHostBound}, kindsOf(s.digest("work").Findings()))
}

// Each request waits for a database, and meanwhile the others use a tenth of the device.
func TestRequestsThatLeaveTheDeviceIdleAreNoQueue(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		s := newSimulation(t, level)
		for i := range int64(50) {
			h := s.thread(uint32(i+1), ms+i*10*ms)
			h.request(uint64(i+1), "work", func() {
				h.work(100 * ms)
				h.launch(1, ms)
				h.wait()
			})
		}
		s.finish(t)
		assert.Equal(t, []string{semconv.FindingHostBound}, kindsOf(s.digest("work").Findings()))
		assert.Zero(t, s.digest("work").Account[PartBehind])
	})
}

func TestARequestWaitsBehindAllThatAreBeforeItInAQueue(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		s := newSimulation(t, level)
		for i := range int64(20) {
			h := s.thread(uint32(i+1), ms)
			h.request(uint64(i+1), "work", func() {
				h.now = max(h.now, s.drained) + ms
				h.launch(4, ms)
				h.wait()
			})
		}
		s.finish(t)
		first := s.digest("work").Findings()[0]
		assert.Equal(t, semconv.FindingQueuedBehind, first.Kind)
		assert.InEpsilon(t, 190*5*ms, first.Lost, 0.1)
	})
}

func TestWorkThatAnotherStreamSlowsIsBehindIt(t *testing.T) {
	s := newSimulation(t, activity.LevelLight)
	for i, length := range []int64{2 * ms, 20 * ms} {
		start := int64(i) * 100 * ms
		scope := s.begin(&s.batch, activity.Scope{Span: sampled(uint64(i+1), 1), Operation: "work", Start: start})
		run(&s.batch, scope, start, start+length, kernels("gemm", 2))
		end(&s.batch, start+length, scope)
	}
	bulk := s.begin(&s.batch, activity.Scope{Span: sampled(9, 9), Operation: "bulk", Start: 90 * ms})
	run(&s.batch, bulk, 90*ms, 150*ms, kernels("gemm", 2)).Stream = 2
	s.finish(t)
	first := s.digest("work").Findings()[0]
	assert.Equal(t, semconv.FindingQueuedBehind, first.Kind)
	assert.Equal(t, 18*ms, first.Lost)
}

func TestAMemberWaitsForItsBatchAndLivesThroughItsSteps(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		s := newSimulation(t, level)
		engine := s.thread(1, ms)
		steps := func(trace uint64, count int) {
			members := []activity.Member{{Span: sampled(trace, trace)}}
			for range count {
				engine.in(activity.Scope{Kind: activity.ScopeBatch, Name: "step", Members: members}, func() {
					engine.launch(5, 2*ms)
					engine.wait()
				})
			}
		}
		caller := s.thread(2, 11*ms)
		caller.request(2, "work", func() {
			steps(1, 10)
			steps(2, 3)
			caller.now = engine.now + 50*us
		})
		s.finish(t)

		digest := s.digest("work")
		assert.Equal(t, caller.now-11*ms, digest.Account.Total())
		assert.InEpsilon(t, 30*ms, digest.Account[PartOwn], 0.01)
		assert.InEpsilon(t, 90*ms, digest.Account[PartBehind], 0.01)
		share := &s.ofType(semconv.TypeShare)[1].Summary
		assert.Equal(t, semconv.FindingQueuedBehind, text(share, semconv.Finding))
		assert.Equal(t, digest.Account.Total(), number(share, semconv.AccountTotal))
		// The batches' time is in their members' metrics, and not there a second time.
		assert.InEpsilon(t, 0.1, s.total(semconv.MetricRequestTime, semconv.Operation.String("step")), 0.01)
	})
}

func TestOneSpanHasARequestsAccountAndAllHaveItsFinding(t *testing.T) {
	s := newSimulation(t, activity.LevelFull)
	h := s.thread(1, ms)
	h.request(1, "work", func() {
		for span := range uint64(3) {
			h.work(10 * ms)
			part := activity.Scope{Span: sampled(1, 10+span), Operation: fmt.Sprint("part", span)}
			h.in(part, func() { h.launch(1, ms) })
		}
		h.work(5 * ms)
	})
	s.finish(t)

	assert.Len(t, s.spansWith(semconv.FindingMessage), 3)
	accounts := s.spansWith(semconv.AccountTotal)
	require.Len(t, accounts, 1)
	span := &accounts[0].Summary
	assert.Equal(t, h.now-ms, number(span, semconv.AccountTotal))
	assert.Equal(t, 3*ms, number(span, semconv.AccountOwn))
	assert.Equal(t, 10*ms, number(span, semconv.AccountBefore))
	assert.Equal(t, 4*ms, number(span, semconv.AccountAfter))

	lost := []attribute.KeyValue{semconv.Operation.String("work"), semconv.Finding.String(semconv.FindingHostBound)}
	assert.InEpsilon(t, 0.032, s.total(semconv.MetricFindingLostTime, lost...), 0.01)
	assert.InEpsilon(t, 0.035, s.total(semconv.MetricRequestTime, lost[0]), 0.01)
	for _, m := range s.measurements {
		if m.Metric == semconv.MetricFindingLostTime {
			assert.EqualValues(t, 1, spanNumber(m.Span), "the exemplar")
		}
	}
}

func TestTimeWithoutCaptureIsNoFault(t *testing.T) {
	findings := findingsOfRequest(t, activity.LevelFull, func(h *hostThread) {
		h.launch(1, 10*ms)
		h.batch.Switches = []activity.Switch{{Time: t0 + 20*ms}, {Time: t0 + 30*ms, On: true}}
		h.work(35 * ms)
		h.launch(1, 10*ms)
	})
	assert.Equal(t, []string{semconv.FindingGPUBound}, kindsOf(findings))
}

func TestAStepHasTheLoadersTimeBeforeItsScope(t *testing.T) {
	for name, scope := range map[string]activity.Scope{
		"range": {Kind: activity.ScopeRange, Name: "work"},
		"span":  {Operation: "work"},
	} {
		s := newSimulation(t, activity.LevelFull)
		h := s.thread(1, ms)
		for i := range uint64(10) {
			h.call(activity.CallLoadData, "DataLoader.__next__", 20*ms)
			if name == "span" {
				scope.Span = sampled(i+1, 1)
			}
			h.in(scope, func() {
				h.launch(1, 30*ms)
				h.wait()
			})
		}
		s.finish(t)
		first := s.digest("work").Findings()[0]
		assert.Contains(t, first.Message(), "data loader", name)
		assert.Equal(t, 9*20*ms, first.Lost, name)
	}
}

func TestARequestBetweenTwoRangesIsNotTheSecondOnesIdleTime(t *testing.T) {
	for _, level := range []activity.Level{activity.LevelFull, activity.LevelLight} {
		s := newSimulation(t, level)
		h := s.thread(1, ms)
		for range 10 {
			h.in(activity.Scope{Kind: activity.ScopeRange, Name: "work"}, func() {
				h.launch(1, 10*ms)
				h.wait()
			})
			h.request(1, "rest of the loop", func() {
				h.launch(1, 30*ms)
				h.wait()
			})
			h.work(ms)
		}
		s.finish(t)
		findings := s.digest("work").Findings()
		assert.Equal(t, semconv.FindingGPUBound, findings[0].Kind, level)
		for _, finding := range findings[1:] {
			assert.LessOrEqual(t, finding.Lost, 10*ms, "%s at the level %s", finding.Kind, level)
		}
	}
}

func TestACallOfAnotherThreadCanHoldARequestUp(t *testing.T) {
	s := newSimulation(t, activity.LevelFull)
	other := s.thread(1, ms)
	other.request(1, "other", func() { other.call(activity.CallFree, "cudaFree", 30*ms) })
	h := s.thread(2, 11*ms)
	h.request(2, "work", func() {
		h.now = other.now + 50*us
		h.launch(1, ms)
	})
	s.finish(t)
	first := s.digest("work").Findings()[0]
	assert.Equal(t, semconv.FindingAllocationStall, first.Kind)
	assert.InEpsilon(t, 20*ms, first.Lost, 0.01)
}

func TestARunThatEndsWithItsLastSlowLaunchIsHostBound(t *testing.T) {
	findings := findingsOfRequest(t, activity.LevelLight, func(h *hostThread) {
		for range 10 {
			h.work(2 * ms)
			h.launch(1, 100*us)
		}
		h.wait()
	})
	assert.Equal(t, semconv.FindingHostBound, findings[0].Kind)
	assert.InEpsilon(t, 19*ms, findings[0].Lost, 0.1)
}
