package ranks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

var layouts = map[string]jobtest.Job{
	"two ranks":     {Ranks: 2},
	"buckets":       {Ranks: 3, Buckets: 4},
	"tensor groups": {Ranks: 6, Tensor: 2},
	"pipeline":      {Ranks: 4, Stages: 4, Compute: 50 * time.Millisecond},
	"all three":     {Ranks: 8, Tensor: 2, Stages: 2},
}

// In tensor groups and pipelines, others than the slow rank are late for some collectives, because they waited for it.
func TestOnlyTheSlowRankIsBlamed(t *testing.T) {
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			for _, rank := range []int{0, layout.Ranks - 1} {
				slow := skewed(layout, jobtest.Delay{Rank: rank, Compute: delay})
				inEachForm(t, slow, func(t *testing.T, j jobtest.Job) {
					c := compared(t, j, nil)
					require.Len(t, c.Jobs, 1)
					assert.Equal(t, layout.Ranks, c.Jobs[0].Ranks)
					assert.Equal(t, semconv.FindingGPUBound, checkBlame(t, c, int64(rank)).Cause)
				})
			}
		})
	}
}

func TestAnEvenJobBlamesNobody(t *testing.T) {
	for name, layout := range layouts {
		for seed := range uint64(12) {
			j := layout
			j.Seed = seed
			j.Jitter = []float64{0.01, 0.1, 0.4}[seed%3]
			j.Steps = []int{3, 5, 10, 30}[seed%4]
			j.NamesOnly = seed%2 == 0
			assert.Empty(t, blamed(compared(t, skewed(j), nil)), "%s, seed %d", name, seed)
		}
	}
}

func TestAWaitForDataIsCountedOnceAndNamedAsTheCause(t *testing.T) {
	// The other ranks wait in each of the buckets, for longer than the delay in all.
	j := skewed(jobtest.Job{Ranks: 4, Buckets: 4}, jobtest.Delay{Rank: 2, Data: delay})
	c := compared(t, j, nil)
	s := checkBlame(t, c, 2)
	assert.Equal(t, "train_step", s.Operation)
	assert.Equal(t, semconv.FindingHostBound, s.Cause)
	assert.Contains(t, s.Message, "rank 2 (simulated-0, pid 1002)")
	assert.Contains(t, s.Message, "waiting for the data loader")
	assert.Contains(t, s.Advice, "data loader")

	waiting := c.Ranks[0]
	assert.Greater(t, waiting.Communication, 2*s.Late)
	assert.Positive(t, waiting.Overlapped)
	assert.Equal(t, waiting.Communication, waiting.Overlapped+waiting.Exposed)
	assert.EqualValues(t, 1+20*4, waiting.Collectives)
	assert.InEpsilon(t, 20*100e6, waiting.Compute, 0.01)
}

func TestAWaitThatLightModeSeesAsHeldTimeIsStillFound(t *testing.T) {
	j := skewed(jobtest.Job{Light: true, Buckets: 4}, jobtest.Delay{Rank: 1, Data: delay})
	c := compared(t, j, func(_ int, batches []*activity.Batch) []*activity.Batch {
		for _, b := range batches[firstStep : len(batches)-1] {
			// The backward pass's last run lasts until the optimizer's begins.
			b.Runs[len(b.Runs)-3].End = b.Runs[len(b.Runs)-1].Start
		}
		return batches
	})
	checkBlame(t, c, 1)
}

func TestThreeStepsAreEnoughForManyRanks(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 8, Steps: 3, Buckets: 4, NamesOnly: true}, jobtest.Delay{Rank: 5, Data: delay})
	assert.EqualValues(t, 2, checkBlame(t, compared(t, j, nil), 5).Steps)
}

func TestAWarmUpOrOneStallMakesNoStraggler(t *testing.T) {
	for name, in := range map[string]func(int) bool{
		"warm-up": func(step int) bool { return step <= 3 },
		"stall":   func(step int) bool { return step == 10 },
	} {
		stall := jobtest.Delay{Rank: 0, Data: 5 * time.Second, In: in}
		for _, size := range []int{2, 8} {
			assert.Empty(t, blamed(compared(t, skewed(jobtest.Job{Ranks: size}, stall), nil)), name)

			// Nor does it hide one.
			j := skewed(jobtest.Job{Ranks: size}, stall, jobtest.Delay{Rank: 1, Compute: delay})
			assert.Equal(t, semconv.FindingGPUBound, checkBlame(t, compared(t, j, nil), 1).Cause, name)
		}
	}
}

func TestRanksThatStallInTurnAreNotBlamed(t *testing.T) {
	var delays []jobtest.Delay
	for rank := range 4 {
		isItsTurn := func(step int) bool { return step%4 == rank }
		delays = append(delays, jobtest.Delay{Rank: rank, Data: 2 * delay, In: isItsTurn})
	}
	assert.Empty(t, blamed(compared(t, skewed(jobtest.Job{Ranks: 4, Steps: 60}, delays...), nil)))
}

func TestARankThatIsLateInEveryOtherStepIsBlamed(t *testing.T) {
	everyOther := jobtest.Delay{Rank: 1, Data: 2 * delay, In: func(step int) bool { return step%2 == 0 }}
	checkBlame(t, compared(t, skewed(jobtest.Job{Steps: 41}, everyOther), nil), 1)
}

func TestAllTheRanksOfASlowHostAreMarked(t *testing.T) {
	var delays []jobtest.Delay
	for rank := 4; rank < 8; rank++ {
		delays = append(delays, jobtest.Delay{Rank: rank, Compute: delay})
	}
	c := compared(t, skewed(jobtest.Job{Ranks: 12, Tensor: 4}, delays...), nil)
	assert.Equal(t, []int64{4, 5, 6, 7}, blamed(c))
	require.Len(t, c.Stragglers, maxStragglers)
	assert.Contains(t, c.Stragglers[0].Message, "one of 4 late ranks")
	for _, r := range c.Latest(4) {
		assert.True(t, r.IsStraggler)
	}
}

func only(ranks ...int) alteration {
	return func(rank int, batches []*activity.Batch) []*activity.Batch {
		if !slices.Contains(ranks, rank) {
			return nil
		}
		return batches
	}
}

func TestNoRankTakesTheBlameForOneThatIsMissing(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 4, Tensor: 2}, jobtest.Delay{Rank: 0, Data: delay})
	inEachForm(t, j, func(t *testing.T, j jobtest.Job) {
		// Rank 3 waits for rank 1, which has waited for rank 0.
		c := compared(t, j, only(1, 3))
		assert.Empty(t, blamed(c))
		require.Len(t, c.Jobs, 1)
		assert.Contains(t, c.Jobs[0].Summary, "2 of 4 ranks")
		assert.Contains(t, c.Jobs[0].Summary, "a rank that is not among them")
	})
	checkBlame(t, compared(t, j, only(0, 2)), 0)

	alone := compared(t, j, only(0))
	assert.Empty(t, alone.Jobs)
	assert.Positive(t, alone.Ranks[0].Exposed)
}

// steps returns the batches of a capture that has only some steps.
func steps(batches []*activity.Batch, first, last int) []*activity.Batch {
	kept := batches[firstStep+first-1 : firstStep+last]
	batches[0].Time = batches[firstStep+first-2].Time
	return append([]*activity.Batch{batches[0]}, kept...)
}

func TestCapturesMayBeginAndEndAtDifferentSteps(t *testing.T) {
	staggered := func(rank int, batches []*activity.Batch) []*activity.Batch {
		return steps(batches, 1+7*rank, 40+5*rank)
	}
	// The delay is only in steps that all have, so it shows in full only if the right steps are compared.
	late := jobtest.Delay{Rank: 2, Data: delay, In: func(step int) bool { return step >= 15 && step <= 45 }}
	inEachForm(t, skewed(jobtest.Job{Ranks: 3, Steps: 50}, late), func(t *testing.T, j jobtest.Job) {
		j.Delays = nil
		assert.Empty(t, blamed(compared(t, j, staggered)))
		j.Delays = []jobtest.Delay{late}
		checkBlame(t, compared(t, j, staggered), 2)
	})
}

func TestCapturesOfDifferentStepsAreNotCompared(t *testing.T) {
	// Both ranks wait in the second half, for a third one.
	late := jobtest.Delay{Rank: 2, Data: delay, In: func(step int) bool { return step > 20 }}
	inEachForm(t, skewed(jobtest.Job{Ranks: 3, Steps: 40}, late), func(t *testing.T, j jobtest.Job) {
		c := compared(t, j, func(rank int, batches []*activity.Batch) []*activity.Batch {
			if rank == 2 {
				return nil
			}
			return steps(batches, 1+20*rank, 20+20*rank)
		})
		assert.Empty(t, c.Jobs)
		assert.Contains(t, c.Notes(1)[0], "too few collectives with any other to be compared: 2")
	})
}

func TestARankIsNotBlamedForWhatWasNotCaptured(t *testing.T) {
	ways := map[string]func(batches []*activity.Batch){
		"lost": func(batches []*activity.Batch) {
			for _, b := range batches {
				b.Records = slices.DeleteFunc(b.Records, func(r activity.Record) bool { return r.Stream != 7 })
				b.Lost = []activity.Count{{Reason: semconv.ReasonRingFull, N: 1}}
			}
		},
		"off": func(batches []*activity.Batch) {
			for _, b := range batches {
				*b = activity.Batch{Time: b.Time, Process: b.Process}
			}
			last := batches[len(batches)-1]
			batches[0].Switches = []activity.Switch{{Time: batches[0].Time - int64(100*time.Millisecond)}}
			last.Switches = []activity.Switch{{Time: last.Time, On: true}}
		},
	}
	for name, lose := range ways {
		alter := func(rank int, batches []*activity.Batch) []*activity.Batch {
			if rank == 0 {
				lose(batches[20:45])
			}
			return batches
		}
		j := jobtest.Job{Steps: 60, Transfer: delay}
		c := compared(t, skewed(j), alter)
		assert.Empty(t, blamed(c), name)
		assert.Greater(t, c.Jobs[0].Steps, int64(20), name)
		checkBlame(t, compared(t, skewed(j, jobtest.Delay{Rank: 1, Data: delay}), alter), 1)
	}
}

// The jobs have the same sizes, ranks, start and ids of communicators.
func TestUnrelatedJobsAreKeptApart(t *testing.T) {
	inEachForm(t, skewed(jobtest.Job{Ranks: 3}), func(t *testing.T, even jobtest.Job) {
		alike := even
		alike.Seed = 1
		slow := even
		slow.Seed = 2
		slow.Delays = []jobtest.Delay{{Rank: 1, Data: delay}}
		var run Run
		for i, j := range []jobtest.Job{even, alike, slow} {
			j.Resource = map[string]string{"service.name": fmt.Sprint(i)}
			addJob(t, &run, j, nil)
		}
		c := run.Compare()
		require.Len(t, c.Jobs, 3)
		for _, r := range c.Ranks {
			assert.Equal(t, fmt.Sprint(r.Job-1), r.Service)
		}
		assert.Equal(t, "2", checkBlame(t, c, 1).Service)

		// One rank of each would look like a straggler and its victim.
		run = Run{}
		addJob(t, &run, slow, only(0))
		addJob(t, &run, even, only(1))
		assert.Empty(t, run.Compare().Jobs)
	})
}

func TestJobsWithDifferentIDsAreNeverOne(t *testing.T) {
	var run Run
	for rank, id := range []string{"a", "b"} {
		addJob(t, &run, jobtest.Job{Resource: map[string]string{string(semconv.JobID): id}}, only(rank))
	}
	assert.Empty(t, run.Compare().Jobs)
}

func TestRanksWithoutNumbersOfTheirOwnGetThoseOfTheirCommunicator(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 3}, jobtest.Delay{Rank: 2, Data: delay})
	checkBlame(t, compared(t, j, func(_ int, batches []*activity.Batch) []*activity.Batch {
		batches[0].Resource = nil
		return batches
	}), 2)
}

func TestRanksNeedNotKnowTheirPlacesInACommunicator(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 3}, jobtest.Delay{Rank: 2, Data: delay})
	checkBlame(t, compared(t, j, func(_ int, batches []*activity.Batch) []*activity.Batch {
		for _, b := range batches {
			for i := range b.Collectives {
				b.Collectives[i].Rank = b.Collectives[i].Ranks
			}
		}
		return batches
	}), 2)
}

func TestTheGPUsOfOneProcessAreRanks(t *testing.T) {
	slow := jobtest.Delay{Rank: 1, Compute: delay}
	simulation := jobtest.Job{Jitter: 0.01, NamesOnly: true, Delays: []jobtest.Delay{slow}}.Simulate()
	batches := simulation.Batches(0)
	for i, b := range simulation.Batches(1) {
		for _, r := range b.Records {
			r.Device = 1
			r.Correlation = 0
			batches[i].Records = append(batches[i].Records, r)
		}
	}
	batches[0].Devices = append(batches[0].Devices, activity.Device{Index: 1, ID: "second"})
	var run Run
	feed(t, &run, batches)
	assert.Equal(t, "rank 0 (simulated-0, pid 1000, GPU 1)", checkBlame(t, run.Compare(), 0).Name)
}

func TestALongRunIsComparedInFullInBoundedMemory(t *testing.T) {
	const steps = 3000
	for _, namesOnly := range []bool{false, true} {
		var run Run
		addJob(t, &run, skewed(jobtest.Job{Steps: steps, Buckets: 2, NamesOnly: namesOnly},
			jobtest.Delay{Rank: 1, Data: delay}), nil)
		s := checkBlame(t, run.Compare(), 1)
		assert.InEpsilon(t, steps, s.Steps, 0.05)
		assert.Equal(t, semconv.FindingHostBound, s.Cause)
		for _, p := range run.processes {
			d := p.devices[0]
			assert.Less(t, len(d.waits.entries), maxEntries)
			assert.LessOrEqual(t, len(d.collectiveEnds), maxEnds)
			assert.Less(t, len(d.communicators[0].marks.list), maxMarks)
			assert.Less(t, len(p.requests[0].ends.entries), maxRounds)
			assert.LessOrEqual(t, len(p.history.chapters), maxChapters)
			assert.Equal(t, d.usage.exposed, d.waits.total)
		}
	}
}

func TestRanksThatStillRunAreComparedAsFarAsBothHaveCome(t *testing.T) {
	simulation := skewed(jobtest.Job{Steps: 60, Transfer: delay}, jobtest.Delay{Rank: 1, Data: delay}).Simulate()
	var live, copied Run
	var finish []func()
	for rank, reached := range []int{35, 55} {
		b := newBridge(t, &live)
		batches := simulation.Batches(rank)
		for _, batch := range batches[:reached] {
			b.Process(batch)
		}
		finish = append(finish, func() {
			for _, batch := range batches[reached:] {
				b.Process(batch)
			}
			b.Close()
		})
	}
	copied.Merge(&live)
	before := copied.Compare()
	checkBlame(t, before, 1)

	version := live.Version()
	for _, f := range finish {
		f()
	}
	assert.NotEqual(t, version, live.Version())
	assert.EqualValues(t, 59, checkBlame(t, live.Compare(), 1).Steps)
	assert.Equal(t, before, copied.Compare(), "a copy does not change")
}

func TestTheOldestProcessesMakeRoom(t *testing.T) {
	run := Run{Limit: 3}
	addJob(t, &run, skewed(jobtest.Job{Ranks: 5}, jobtest.Delay{Rank: 4, Data: delay}), nil)
	c := run.Compare()
	checkBlame(t, c, 4)
	assert.Len(t, c.Ranks, 3)
	assert.Contains(t, c.Notes(1), "Processes that were left out to bound the memory: 2.")
}

func TestAPlaceInASmallGroupIsNotTakenForTheRank(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 4, Tensor: 2}, jobtest.Delay{Rank: 3, Data: delay})
	c := compared(t, j, func(_ int, batches []*activity.Batch) []*activity.Batch {
		isRank := func(a activity.Attribute) bool { return a.Key == string(semconv.ProcessRank) }
		batches[0].Resource = slices.DeleteFunc(batches[0].Resource, isRank)
		// Only the start-up has a collective of all ranks.
		return steps(batches, 1, 20)
	})
	require.Len(t, c.Stragglers, 1)
	assert.Nil(t, c.Stragglers[0].Rank.Rank)
	assert.Equal(t, "GPU 0 (simulated-0, pid 1003)", c.Stragglers[0].Name)
}

func TestARankThatIsSlowForAPartOfTheRunIsBlamedForThatPart(t *testing.T) {
	for _, run := range []struct{ ranks, steps, slowSteps int }{{2, 21, 7}, {4, 60, 20}, {4, 80, 8}} {
		const first = 11
		isSlow := func(step int) bool { return step >= first && step < first+run.slowSteps }
		j := skewed(jobtest.Job{Ranks: run.ranks, Steps: run.steps}, jobtest.Delay{Rank: 1, Data: delay, In: isSlow})
		c := compared(t, j, nil)
		require.Equal(t, []int64{1}, blamed(c), "%+v", run)
		told := fmt.Sprintf(`late by (19|20)\.\d+ ms a step in %d of %d steps`, run.slowSteps, run.steps-1)
		assert.Regexp(t, told, c.Stragglers[0].Message)
		assert.Equal(t, semconv.FindingHostBound, c.Stragglers[0].Cause)
	}
}

func TestASmallDelayIsToldButMakesNoStraggler(t *testing.T) {
	j := jobtest.Job{Ranks: 4, Steps: 40}
	c := compared(t, skewed(j, jobtest.Delay{Rank: 2, Data: 2 * time.Millisecond}), nil)
	assert.Empty(t, blamed(c))
	assert.Regexp(t, `though the others wait [12]\.\d+ ms a step \(.*\) for rank 2 `, c.Jobs[0].Summary)
	assert.Contains(t, compared(t, skewed(j), nil).Jobs[0].Summary, "None is a straggler.")
}

// In FSDP's backward pass, a gather and a scatter end nearly together in each layer.
func TestALayerIsNotTakenForAStep(t *testing.T) {
	const layers = 10
	random := rand.New(rand.NewPCG(1, 1))
	ends := []int64{0}
	endAfter := func(gap time.Duration) { ends = append(ends, ends[len(ends)-1]+int64(gap)+random.Int64N(30_000)) }
	for range 20 {
		for range layers {
			endAfter(3 * time.Millisecond)
		}
		for range layers {
			endAfter(6 * time.Millisecond)
			endAfter(0)
		}
	}
	assert.Equal(t, 3*layers, cycleOf(ends))
}

// The groups share only a few of their collectives, and nobody waits within the slow one.
func TestASlowTensorGroupIsFoundFromTheNamesOfKernels(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 6, Tensor: 2, Layers: 12, Jitter: 0.05},
		jobtest.Delay{Rank: 2, Compute: 2 * delay}, jobtest.Delay{Rank: 3, Compute: 2 * delay})
	inEachForm(t, j, func(t *testing.T, j jobtest.Job) {
		c := compared(t, j, nil)
		assert.Len(t, c.Jobs, 1)
		assert.Equal(t, []int64{2, 3}, blamed(c))
	})
}
