package jobtest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestADelayOnOneRankMakesTheStepsOfAllLonger(t *testing.T) {
	const delay = 20 * time.Millisecond
	for _, job := range []Job{{}, {Ranks: 4, Buckets: 4}, {Ranks: 8, Tensor: 2, Stages: 2}} {
		even := job.Simulate()
		job.Delays = []Delay{{Rank: 1, Data: delay}}
		slow := job.Simulate()
		for rank := range even.ranks {
			const batch = 10
			longer := slow.Batches(rank)[batch].TrainingSteps[0].Duration -
				even.Batches(rank)[batch].TrainingSteps[0].Duration
			assert.InEpsilon(t, int64(delay), longer, 0.01, "rank %d of %+v", rank, job)
		}
	}
}
