package ranks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// comparedSteps returns the comparison of each step's trace, from the first step on.
func comparedSteps(t *testing.T, j jobtest.Job, alter alteration) []Comparison {
	t.Helper()
	var run Run
	run.Focus(func([16]byte) bool { return true })
	j.Resource = map[string]string{string(semconv.JobID): "job"}
	addJob(t, &run, j, alter)
	var comparisons []Comparison
	for _, r := range run.processes[0].traced {
		comparisons = append(comparisons, run.CompareTrace(r.trace))
	}
	return comparisons
}

func TestEachStepsTraceBlamesTheRankThatItWaitedFor(t *testing.T) {
	inStep := func(wanted int) func(int) bool { return func(step int) bool { return step == wanted } }
	for _, isLight := range []bool{false, true} {
		j := skewed(jobtest.Job{Ranks: 4, Buckets: 2, Steps: 6, Light: isLight},
			jobtest.Delay{Rank: 1, Data: delay, In: inStep(3)},
			// A tenth of this falls into the optimizer, for which the next step waits.
			jobtest.Delay{Rank: 2, Compute: delay * 10 / 9, In: inStep(5)})
		steps := comparedSteps(t, j, nil)
		require.Len(t, steps, 6)
		assert.Equal(t, semconv.FindingHostBound, checkBlame(t, steps[2], 1).Cause)
		assert.Equal(t, semconv.FindingGPUBound, checkBlame(t, steps[4], 2).Cause)

		even := steps[3]
		assert.Empty(t, blamed(even))
		assert.Equal(t, "4 ranks were compared in this trace. None is a straggler.", even.Jobs[0].Summary)
		assert.EqualValues(t, 2, even.Ranks[0].Collectives)
		assert.InEpsilon(t, 100e6, even.Ranks[0].Compute, 0.02)
	}
}

func TestARankWhoseCaptureEndsInAStepIsNotBlamedForThatStep(t *testing.T) {
	j := skewed(jobtest.Job{Ranks: 4, Tensor: 2, Steps: 6, Transfer: 10 * time.Millisecond})
	steps := comparedSteps(t, j, func(rank int, batches []*activity.Batch) []*activity.Batch {
		if rank != 3 {
			return batches
		}
		cut := batches[firstStep+4]
		cut.Records = cut.Records[:2]
		cut.Time = cut.Records[1].End
		cut.ScopeEnds = nil
		cut.TrainingSteps = nil
		return batches[:firstStep+5]
	})
	assert.Empty(t, blamed(steps[4]))
	assert.Contains(t, steps[4].Jobs[0].Summary, "3 of 4 ranks")
}
