package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/publicdata"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestARealRankThatSleepsIsTheStraggler(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "own_two_ranks.otelgpu"))
	f := e.Findings[0]
	assert.Equal(t, semconv.FindingStraggler, f.Finding)
	assert.Equal(t, new(1), f.Rank)
	assert.InEpsilon(t, 20e6, f.PerStep, 0.1)
	assert.InEpsilon(t, 45*20e6, f.Lost, 0.1)
	assert.Equal(t, semconv.FindingHostBound, f.Cause)
	assert.NotContains(t, e.kinds()[1:], semconv.FindingStraggler)
}

func TestTheCommunicationOfTwoKinetoRanksEqualsThePublishedFigures(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "nv_kineto_rank1.json.gz"), publicdata.Path(t, "nv_kineto_rank0.json.gz"))
	require.Len(t, e.Ranks, 2)
	for rank, want := range []struct{ all, overlapped int64 }{{396_199e3, 59_216e3}, {379_053e3, 75_530e3}} {
		assert.Equal(t, rank, e.Ranks[rank].Rank)
		assert.Equal(t, want.all, e.Ranks[rank].Communication)
		assert.Equal(t, want.overlapped, e.Ranks[rank].Overlapped)
		assert.Equal(t, want.all-want.overlapped, e.Ranks[rank].Exposed)
	}
	require.Len(t, e.Jobs, 1)
	assert.Equal(t, 128, e.Jobs[0].WorldSize)
	assert.NotContains(t, e.kinds(), semconv.FindingStraggler)
}

func TestTheTwoDevicesOfAnNsightFileAreComparedAsRanks(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "nv_2gpu_nsys2026.sqlite.gz"))
	require.Len(t, e.Ranks, 2)
	for i, want := range []int64{17_172_652, 8_229_100} {
		assert.Equal(t, 33, e.Ranks[i].Collectives)
		assert.Equal(t, want, e.Ranks[i].Communication)
	}
	require.Len(t, e.Jobs, 1)
	assert.Positive(t, e.Jobs[0].Steps)
	assert.NotContains(t, e.kinds(), semconv.FindingStraggler)
}

func TestExplainAndTheReportLeadWithTheStragglerAndListTheLatestRanks(t *testing.T) {
	folder := t.TempDir()
	delay := jobtest.Delay{Rank: 18, Data: 20 * time.Millisecond}
	job := jobtest.Job{Ranks: 20, Steps: 6, Skew: time.Hour, Light: true, Delays: []jobtest.Delay{delay}}
	job.Simulate().WriteRecordings(t, folder)
	for _, command := range [][]string{{"explain", folder}, {"replay", "--report", folder}} {
		text, _, err := execute(t, command...)
		require.NoError(t, err)
		assert.Contains(t, text, "1. straggler in train_step, on rank 18\n")
		assert.Contains(t, text, "COMPUTE COMMUNICATION OVERLAPPED    EXPOSED LATE A STEP  RANK\n")
		assert.Regexp(t, `(19\.9|20\.0)\d ms  rank 18 \(simulated-2, pid 1002\), a straggler\n`, text)
		assert.Contains(t, text, "Those are the latest 16 of 20 ranks.")
		assert.Contains(t, text, "20 ranks were compared over 5 steps")
	}
}
