package bridge

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A rankRig is the bridge of one rank of a job, with the batch that it fills and its own clock.
type rankRig struct {
	*rig
	batch        *activity.Batch
	rank, ranks  int
	communicator uint64
	sequence     uint64
	now          int64

	// averages says that each backward pass ends in a collective.
	averages bool
}

// newRanks returns the ranks of a job, each of which has made one collective. Their clocks differ by seconds.
func newRanks(t *testing.T, config Config, ranks int, communicator uint64) (all []*rankRig) {
	config.Unscoped = true
	for rank := range ranks {
		r := &rankRig{
			rig:          newRig(t, config),
			rank:         rank,
			ranks:        ranks,
			communicator: communicator,
			now:          int64(rank%7) * second,
		}
		r.batch = &activity.Batch{Resource: []activity.Attribute{
			{Key: string(semconv.ProcessRank), Value: int64(rank)},
			{Key: string(semconv.ProcessWorldSize), Value: int64(ranks)},
		}}
		r.allReduce()
		all = append(all, r)
	}
	return all
}

func (r *rankRig) allReduce() {
	r.sequence++
	r.batch.Collectives = append(r.batch.Collectives, activity.Collective{
		Communicator: r.communicator,
		Operation:    activity.AllReduce,
		Sequence:     r.sequence,
		Rank:         uint32(r.rank),
		Ranks:        uint32(r.ranks),
		Time:         t0 + r.now + 1,
	})
	r.now += 2
}

// step adds a step with so many kernels in each of four parts.
func (r *rankRig) step(number uint64, kernels int, length int64) {
	start := r.now
	step := r.begin(r.batch, activity.Scope{Kind: activity.ScopeStep, Name: "step", Start: start, Step: number})
	for _, name := range partsOfAStep {
		part := r.begin(r.batch, activity.Scope{Kind: activity.ScopeRange, Parent: step, Name: name, Start: r.now})
		for i := range kernels {
			r.kernel(r.batch, part, fmt.Sprint("k", i), r.now+1, r.now+2, r.now+3)
		}
		if r.averages && name == semconv.PartBackward {
			r.allReduce()
		}
		r.now += length / 4
		end(r.batch, r.now, part)
	}
	r.batch.TrainingSteps = append(r.batch.TrainingSteps, activity.TrainingStep{Scope: step, Number: number})
	end(r.batch, r.now, step)
}

// mistake adds what begins as a step, waits for data, and turns out to be none.
func (r *rankRig) mistake(number uint64) {
	step := r.begin(r.batch, activity.Scope{Kind: activity.ScopeStep, Name: "step", Start: r.now, Step: number})
	data := r.begin(r.batch, activity.Scope{Kind: activity.ScopeRange, Parent: step, Name: "data", Start: r.now})
	r.now += ms
	r.batch.TrainingSteps = append(r.batch.TrainingSteps, activity.TrainingStep{Scope: step, Mistaken: true})
	end(r.batch, r.now, data, step)
}

// mark adds an outermost range with a kernel, and perhaps a collective.
func (r *rankRig) mark(name string, communicates bool, length int64) {
	id := r.push(r.batch, 0, name, r.now)
	if communicates {
		r.allReduce()
	}
	r.now += length
	end(r.batch, r.now, id)
}

func (r *rankRig) read() { r.send(r.batch, r.now) }

// A jobTrace holds the trees of one trace, from all ranks.
type jobTrace []*Tree

// jobTraces closes the ranks, and returns the traces in which any has the span of a rank, by the order of their roots.
// It checks that each has one root, and every parent.
func jobTraces(t *testing.T, ranks []*rankRig) (traces []jobTrace) {
	t.Helper()
	byID := map[trace.TraceID]jobTrace{}
	for _, r := range ranks {
		r.read()
		r.Close()
		for _, tree := range r.trees {
			id := tree.Host.TraceID()
			if tree.Root {
				id = tree.ID.TraceID()
			}
			byID[id] = append(byID[id], tree)
		}
	}
	delete(byID, trace.TraceID{})
	for _, trees := range byID {
		known := map[trace.SpanID]bool{}
		for _, tree := range trees {
			require.False(t, tree.ID.IsValid() && known[tree.ID.SpanID()], "%s came twice", tree.Summary.Name)
			known[tree.ID.SpanID()] = true
		}
		for _, tree := range trees {
			require.True(t, tree.Root || known[tree.Host.SpanID()], "%s has no parent", tree.Summary.Name)
		}
	}
	for _, root := range ranks[0].ofType(semconv.TypeJobStep) {
		trees := byID[root.ID.TraceID()]
		require.Len(t, slices.DeleteFunc(slices.Clone(trees), func(tree *Tree) bool { return !tree.Root }), 1)
		traces = append(traces, trees)
	}
	return traces
}

func (trees jobTrace) root() *Tree {
	return trees[slices.IndexFunc(trees, func(tree *Tree) bool { return tree.Root })]
}

// underRoot returns the names of the root's children, in the order of their ranks.
func (trees jobTrace) underRoot() (names []string) {
	root := trees.root().ID.SpanID()
	for _, tree := range trees {
		if !tree.Root && tree.Host.SpanID() == root {
			names = append(names, tree.Summary.Name)
		}
	}
	return names
}

func (trees jobTrace) spans() (n int) {
	for _, tree := range trees {
		n += tree.Len()
	}
	return n
}

func (trees jobTrace) activities() (n int64) {
	for _, tree := range trees {
		n += number(&tree.Summary, semconv.ActivityCount)
	}
	return n
}

func rankNames(ranks int) (names []string) {
	for rank := range ranks {
		names = append(names, fmt.Sprint("rank ", rank))
	}
	return names
}

func TestEachStepOfAJobIsOneTraceWithinItsBudget(t *testing.T) {
	const steps, kernels = 3, 10
	for _, size := range []int{2, 8, 156, 157, 1024} {
		ranks := newRanks(t, Config{}, size, 0xabc)
		for _, r := range ranks {
			for n := range uint64(steps) {
				r.step(n+1, kernels, 20*ms)
				if r.rank%2 == 0 {
					r.read()
				}
			}
		}
		traces := jobTraces(t, ranks)
		require.Len(t, traces, steps)
		for i, trees := range traces {
			root := &trees.root().Summary
			assert.Equal(t, "step", root.Name)
			assert.Equal(t, int64(i+1), number(root, semconv.StepNumber))
			assert.Equal(t, int64(size), number(root, semconv.StepRanks))
			assert.Equal(t, rankNames(size), trees.underRoot())
			assert.Equal(t, int64(size*kernels*len(partsOfAStep)), trees.activities())
			assert.LessOrEqual(t, trees.spans(), defaults.SpansPerStep)
			if size <= 8 {
				assert.Equal(t, 1+size*(1+len(partsOfAStep)*(2+kernels)), trees.spans(), "each kernel has a span")
			}
		}
	}
}

func TestLongStepsOfAJobStayWithinTheBudget(t *testing.T) {
	const budget = 100
	ranks := newRanks(t, Config{SpansPerStep: budget}, 20, 0xabc)
	for _, r := range ranks {
		step := r.begin(r.batch, activity.Scope{Kind: activity.ScopeStep, Name: "step", Start: r.now, Step: 1})
		for range 40 {
			end(r.batch, r.now+ms, r.push(r.batch, step, "layer", r.now))
			r.now += second / 2
			r.read()
		}
		end(r.batch, r.now, step)
	}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, 1)
	assert.Equal(t, rankNames(20), traces[0].underRoot())
	assert.LessOrEqual(t, traces[0].spans(), budget)
}

func TestTheRanksOfAJobPastTheBudgetTakeTurns(t *testing.T) {
	const size, budget, steps = 40, 51, 60
	ranks := newRanks(t, Config{SpansPerStep: budget}, size, 0xabc)
	for _, r := range ranks {
		for n := range uint64(steps) {
			r.step(n+1, 1, ms)
		}
	}
	seen := map[string]bool{}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, steps)
	for _, trees := range traces {
		assert.LessOrEqual(t, trees.spans(), budget)
		assert.Equal(t, int64(10), number(&trees.root().Summary, semconv.StepRanks))
		assert.Len(t, trees.underRoot(), 10)
		for _, name := range trees.underRoot() {
			seen[name] = true
		}
	}
	assert.Len(t, seen, size)
	assert.Len(t, ranks[size-1].ofType(semconv.TypeStep), steps, "the other steps are traces of their own")
}

func TestARankPastItsRateKeepsItsPlaceInEachStep(t *testing.T) {
	const steps = 200
	ranks := newRanks(t, Config{SpansPerSecond: 1200}, 2, 0xabc)
	for _, r := range ranks {
		for n := range uint64(steps) {
			r.step(n+1, 1, ms*int64(7+r.rank*93))
			r.read()
		}
	}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, steps)
	for _, trees := range traces {
		assert.Equal(t, rankNames(2), trees.underRoot())
	}
	assert.Less(t, len(ranks[0].ofType(semconv.TypeRange)), steps*len(partsOfAStep))
	assert.Len(t, ranks[1].ofType(semconv.TypeRange), steps*len(partsOfAStep))
}

func TestVeryShortStepsOfAJobKeepToTheRate(t *testing.T) {
	const rate, seconds, stepsPerSecond = 600, 5, 1000
	ranks := newRanks(t, Config{SpansPerSecond: rate}, 3, 0xabc)
	for _, r := range ranks {
		for n := range uint64(seconds * stepsPerSecond) {
			r.mark("iteration", true, second/stepsPerSecond)
			if n%100 == uint64(r.rank) {
				r.read()
			}
		}
	}
	whole := slices.DeleteFunc(jobTraces(t, ranks), func(trees jobTrace) bool { return len(trees.underRoot()) < 3 })
	assert.Greater(t, len(whole), seconds*rate/16)
	for _, r := range ranks {
		// The rate begins with one second's worth in hand.
		assert.LessOrEqual(t, jobTrace(r.trees).spans(), (seconds+1)*rate*5/4)
	}
}

func TestRanksWhoseCountsOfStepsDriftStillShareTheSameSteps(t *testing.T) {
	const steps, skipped = 6, 3
	ranks := newRanks(t, Config{}, 3, 0xabc)
	for _, r := range ranks {
		r.averages = true
		var number uint64
		for i := 1; i <= steps; i++ {
			// Rank 1 has no batch for one step, and only takes part in its collective.
			if r.rank == 1 && i == skipped {
				r.allReduce()
				continue
			}
			number++
			r.step(number, i, ms)
			if r.rank == 2 {
				r.read()
			}
		}
	}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, steps)
	for i := skipped + 2; i <= steps; i++ {
		assert.Equal(t, rankNames(3), traces[i-1].underRoot())
		assert.Equal(t, int64(3*i*len(partsOfAStep)), traces[i-1].activities(), "the kernels of step %d", i)
	}
}

func TestAMistakenStepHasARootThoughRankZeroDidNothingInIt(t *testing.T) {
	ranks := newRanks(t, Config{}, 2, 0xabc)
	ranks[1].mistake(1)
	r := ranks[0]
	step := r.begin(r.batch, activity.Scope{Kind: activity.ScopeStep, Name: "step", Start: r.now, Step: 1})
	r.batch.TrainingSteps = append(r.batch.TrainingSteps, activity.TrainingStep{Scope: step, Mistaken: true})
	end(r.batch, r.now, step)
	traces := jobTraces(t, ranks)
	require.Len(t, traces, 1)
	assert.Equal(t, []string{semconv.BetweenStepsName}, traces[0].underRoot())
}

func TestTwoStartsOfAJobShareNoTrace(t *testing.T) {
	traceOf := func(communicator uint64, id string) trace.TraceID {
		ranks := newRanks(t, Config{}, 2, communicator)
		for _, r := range ranks {
			r.batch.Resource = append(r.batch.Resource, activity.Attribute{Key: string(semconv.JobID), Value: id})
			r.step(1, 1, ms)
		}
		traces := jobTraces(t, ranks)
		require.Len(t, traces, 1)
		assert.Equal(t, rankNames(2), traces[0].underRoot())
		return traces[0].root().ID.TraceID()
	}
	assert.Equal(t, traceOf(1, ""), traceOf(1, ""))
	assert.NotEqual(t, traceOf(1, ""), traceOf(2, ""))
	assert.NotEqual(t, traceOf(0, "a"), traceOf(0, "b"))
}

func TestStepsThatCannotBeMatchedAreTracesOfTheirOwn(t *testing.T) {
	for name, train := range map[string]func(*rankRig){
		"an unknown communicator": func(r *rankRig) {
			r.batch.Collectives[0].Communicator = 0
			r.step(1, 1, ms)
		},
		"a communicator of some ranks": func(r *rankRig) {
			r.batch.Collectives[0].Ranks = 2
			r.step(1, 1, ms)
		},
		"a step before the first collective": func(r *rankRig) {
			r.batch.Collectives = nil
			r.step(1, 1, ms)
			r.allReduce()
		},
		"a communicator whose id is the same at each start": func(r *rankRig) {
			address := activity.Attribute{Key: string(semconv.JobFixedAddress), Value: "head:1234"}
			r.batch.Resource = append(r.batch.Resource, address)
			r.step(1, 1, ms)
		},
		"a step with no number": func(r *rankRig) { r.step(0, 1, ms) },
	} {
		ranks := newRanks(t, Config{}, 4, 0xabc)
		for _, r := range ranks {
			train(r)
		}
		assert.Empty(t, jobTraces(t, ranks), name)
		for _, r := range ranks {
			assert.Contains(t, r.paths(), "step/forward/gpu/k0", name)
		}
	}
}

func TestANewReaderFindsTheJobOfTheOtherRanks(t *testing.T) {
	ranks := newRanks(t, Config{}, 2, 0xabc)
	late := ranks[1]
	first := late.batch.Collectives[0]
	late.batch.Collectives = nil
	late.communicator = 0xdef
	late.allReduce()
	late.batch.Progress = []activity.Progress{{Latest: first}, {Latest: late.batch.Collectives[0]}}
	for _, r := range ranks {
		r.step(700, 1, ms)
	}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, 1)
	assert.Equal(t, rankNames(2), traces[0].underRoot())
}

func TestWhatWasMistakenForAStepLeavesTheJobsTraceWhole(t *testing.T) {
	const size, budget = 10, 1 + 2*10 + 30
	ranks := newRanks(t, Config{SpansPerStep: budget}, size, 0xabc)
	for _, r := range ranks {
		r.step(1, 1, ms)
		r.mistake(2)
		if r.rank%2 == 0 {
			r.read()
		}
		r.step(2, 1, ms)
		r.mistake(3)
	}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, 3)
	assert.Equal(t, "step", traces[1].root().Summary.Name)
	assert.Equal(t, append([]string{semconv.BetweenStepsName}, rankNames(size)...), traces[1].underRoot())
	assert.LessOrEqual(t, traces[1].spans(), budget)
	assert.Equal(t, semconv.BetweenStepsName, traces[2].root().Summary.Name)
}

func TestStepsThatAreMarkedWithRangesAreMatchedByTheirCollectives(t *testing.T) {
	ranks := newRanks(t, Config{}, 3, 0xabc)
	for _, r := range ranks {
		for i := range 5 {
			if r.rank == 1 {
				r.mark("log step", false, 10*ms)
			}
			r.mark(fmt.Sprint("step ", i%2), true, 10*ms)
			r.mark("reduce the loss", true, 10*ms)
			if i%(r.rank+1) == 1 || r.rank == 0 {
				r.read()
			}
		}
	}
	traces := jobTraces(t, ranks)
	require.Len(t, traces, 4, "the first step shows that such a range holds a collective")
	for i, trees := range traces {
		assert.Equal(t, fmt.Sprint("step ", (i+1)%2), trees.root().Summary.Name)
		assert.Equal(t, rankNames(3), trees.underRoot())
		assert.Equal(t, int64(3), trees.activities())
	}
}
