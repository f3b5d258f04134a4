package bridge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These tests are of causes that cost their time in another place than where they happen.

// uploadTogether runs three requests that begin with an upload at once, and returns their summed time.
func uploadTogether(s *simulation, memory activity.HostMemory) (total int64) {
	for i := range uint64(3) {
		h := s.thread(uint32(i+1), ms)
		h.request(i+1, "work", func() {
			h.upload(frameBytes, memory)
			h.wait()
		})
		total += h.now - ms
	}
	return total
}

func TestWaitingBehindPageableCopiesIsTheirCost(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		cured := uploadTogether(newSimulation(t, level), activity.Pinned)
		s := newSimulation(t, level)
		saved := uploadTogether(s, activity.Pageable) - cured
		s.finish(t)
		first := s.digest("work").Findings()[0]
		assert.Equal(t, semconv.FindingPageableCopy, first.Kind)
		assert.InEpsilon(t, saved, first.Lost, 0.25)
		assert.Contains(t, first.Message(), "behind other requests' copies")
	})
}

func TestWaitingBehindKernelsIsNoCostOfTheCopyAfterThem(t *testing.T) {
	forLevels(t, func(t *testing.T, level activity.Level) {
		s := newSimulation(t, level)
		bulk := s.thread(1, ms)
		bulk.request(1, "bulk", func() {
			bulk.launch(1, 100*ms)
			bulk.upload(frameBytes/2, activity.Pageable)
		})
		h := s.thread(2, 2*ms)
		h.request(2, "work", func() { h.launch(1, ms) })
		s.finish(t)
		first := s.digest("work").Findings()[0]
		assert.Equal(t, semconv.FindingQueuedBehind, first.Kind)
		assert.InEpsilon(t, 100*ms, first.Lost, 0.05)
	})
}

func TestTheRestartInsideALightRunIsTheWaitsCost(t *testing.T) {
	const turns = 200
	s := newSimulation(t, activity.LevelLight)
	h := s.thread(1, ms)
	h.request(1, "work", func() {
		for range turns {
			h.launch(2, 20*us)
			// A real run's start is marked before its first launch has reached the device.
			latest := &s.batch.Runs[len(s.batch.Runs)-1]
			latest.Start = latest.Launched
			h.wait()
		}
	})
	s.finish(t)
	first := s.digest("work").Findings()[0]
	assert.Equal(t, semconv.FindingSyncStall, first.Kind)
	assert.InEpsilon(t, turns*(wakeUpTime+launchLatency), first.Lost, 0.1)
}

func TestARequestIsBehindThoseThatBlockItsEventLoop(t *testing.T) {
	cases := map[string]struct {
		thread      uint32
		turn, pause int64
		finding     string
	}{
		"blocked":                      {1, 10 * ms, 0, semconv.FindingQueuedBehind},
		"the loop has short turns":     {1, ms, 0, semconv.FindingHostBound},
		"the loop was free since then": {1, 10 * ms, 5 * ms, semconv.FindingHostBound},
		"another thread was busy":      {2, 10 * ms, 0, semconv.FindingHostBound},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			forLevels(t, func(t *testing.T, level activity.Level) {
				s := newSimulation(t, level)
				loop := s.thread(1, ms)
				loop.request(1, "work", func() { loop.launch(1, 100*us) })
				others := s.thread(c.thread, 2*ms)
				for trace := uint64(2); others.now < 32*ms; trace++ {
					others.request(trace, "other", func() { others.work(c.turn) })
				}
				loop.now = others.now + c.pause
				loop.request(1, "work", func() { loop.work(10 * us) })
				s.finish(t)

				first := s.digest("work").Findings()[0]
				require.Equal(t, c.finding, first.Kind)
				if c.finding == semconv.FindingQueuedBehind {
					assert.Equal(t, 30*ms, first.Lost)
					assert.Contains(t, first.Message(), "event loop")
				}
			})
		})
	}
}

// A compiler that tunes its kernels launches many of them from threads of its own, while a request waits.
func TestAHelperThreadsIdleTimeBesideAShortRequestIsNoLoss(t *testing.T) {
	s := newSimulation(t, activity.LevelFull)
	helper := s.thread(1, ms)
	for turn := range 400 {
		helper.launch(1, 100*us)
		helper.work(ms)
		if turn == 201 {
			h := s.thread(2, helper.now-500*us)
			h.request(1, "work", func() { h.launch(1, us) })
		}
	}
	s.finish(t)
	assert.NotContains(t, kindsOf(s.digest("").Findings()), semconv.FindingHostBound)
}
