package main

import (
	"slices"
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
		assert.Contains(t, text, "Those are the 16 slowest of 20 ranks.")
		assert.Contains(t, text, "20 ranks were compared over 5 steps")
	}
}

func TestExplainSaysWhichRankOneStepWaitedFor(t *testing.T) {
	folder := t.TempDir()
	delay := jobtest.Delay{Rank: 2, Data: 500 * time.Millisecond, In: func(step int) bool { return step == 12 }}
	job := jobtest.Job{Ranks: 4, Steps: 20, Skew: time.Hour, Delays: []jobtest.Delay{delay}}
	job.Simulate().WriteRecordings(t, folder)
	run := explained(t, folder)
	require.NotContains(t, run.kinds(), semconv.FindingStraggler, "one stall makes no straggler of the run")
	require.Contains(t, run.kinds(), semconv.FindingHostBound)
	trace := run.Findings[slices.Index(run.kinds(), semconv.FindingHostBound)].TraceIDs[0]

	step := explained(t, folder, "--trace", trace[:8])
	assert.Len(t, step.Ranks, 4)
	require.Equal(t, []string{semconv.FindingStraggler, semconv.FindingCommunication}, step.kinds()[:2])
	assert.Equal(t, new(2), step.Findings[0].Rank)
	assert.InEpsilon(t, 500e6, step.Findings[0].Lost, 0.01)
	assert.Contains(t, step.Findings[1].Advice, "the straggler first")
	assert.Greater(t, step.Requests[0].Idle, int64(400e6), "the straggler's request comes first")
}

func TestDiffLeadsWithAStragglerThatCameOrWent(t *testing.T) {
	even := t.TempDir()
	slow := t.TempDir()
	job := jobtest.Job{Ranks: 4, Buckets: 4}
	job.Simulate().WriteRecordings(t, even)
	job.Delays = []jobtest.Delay{{Rank: 2, Data: 20 * time.Millisecond}}
	job.Simulate().WriteRecordings(t, slow)
	compare := func(before, after string) string {
		text, _, err := execute(t, "diff", before, after)
		require.NoError(t, err)
		return text
	}
	const row = `(19\.9|20\.0)\d ms .* finding straggler, of train_step\n +This is the wait for rank 2 `
	assert.Regexp(t, `^.*\n +\+`+row, compare(even, slow))
	assert.Regexp(t, `^.*\n +-`+row, compare(slow, even))
	assert.NotContains(t, compare(slow, slow), "straggler")
}
