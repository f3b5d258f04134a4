package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
)

func reportOfRank(t *testing.T, simulation *jobtest.Simulation, rank int) *Report {
	t.Helper()
	var own Report
	b, err := bridge.New(nil, bridge.Config{Observers: []bridge.Observer{own.Observer()}})
	require.NoError(t, err)
	for _, batch := range simulation.Batches(rank) {
		b.Process(batch)
	}
	b.Close()
	return &own
}

func TestALiveReportForgetsTheRanksOfOldJobs(t *testing.T) {
	live := NewLive()
	ended := reportOfRank(t, jobtest.Job{Steps: 1}.Simulate(), 0)
	for range liveRanks + 3 {
		live.Merge(ended)
	}
	c := live.ranks.Compare()
	assert.Len(t, c.Ranks, liveRanks)
	assert.Equal(t, 3, c.LeftOut)
}

// A live run gives each process a report of its own, and merges them at the end.
func TestMergedReportsCompareTheirRanks(t *testing.T) {
	simulation := jobtest.Job{Delays: []jobtest.Delay{{Rank: 1, Data: 20 * time.Millisecond}}}.Simulate()
	var all Report
	var alone, together strings.Builder
	for rank := range 2 {
		own := reportOfRank(t, simulation, rank)
		all.Merge(own)
		require.NoError(t, own.Print(&alone))
	}
	require.NoError(t, all.Print(&together))
	assert.Contains(t, together.String(), "1. straggler in train_step, on rank 1\n")
	assert.NotContains(t, alone.String(), "straggler")
	assert.Contains(t, alone.String(), "-  rank 1 (simulated-0, pid 1001)\nTo see which rank the others wait for")
}
