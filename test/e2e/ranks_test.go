//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// alertsOfRanks fire in this file's test, and all other alerts in that of alerts_test.go.
var alertsOfRanks = []string{"GPUStraggler", "GPUCollectiveHung", "GPURankMissing"}

const (
	largeRanks = 1024
	slowRank   = 613

	// Long steps keep the number of exports small. The slow rank's delay is a fifth of a step.
	stepCompute = 23 * time.Second
	stepDelay   = stepCompute / 4
	jobSteps    = 10
	jobLag      = 0.2

	jobSkew = 20 * time.Second
)

// A simulatedJob has the batches of each rank.
type simulatedJob [][]*activity.Batch

// simulate returns a job that ends at about a time. Each job has its own communicators and hosts, by its number.
// All have one service name, as jobs do whose users have set none.
func simulate(number int, job jobtest.Job, end time.Time) (ranks simulatedJob) {
	job.Compute = stepCompute
	job.Drift = 1e-4
	job.Jitter = 0.005
	job.Communicator = uint64(number) << 32
	job.Start = end
	first := job.Simulate().Batches(0)
	job.Start = end.Add(-time.Duration(first[len(first)-1].Time - end.UnixNano()))
	job.Skew = jobSkew
	simulation := job.Simulate()
	for rank := range job.Ranks {
		batches := simulation.Batches(rank)
		for i, a := range batches[0].Resource {
			if a.Key == "service.instance.id" {
				batches[0].Resource[i].Value = fmt.Sprint("job-", number, ":", rank)
			}
		}
		ranks = append(ranks, batches)
	}
	return ranks
}

// hang has all ranks but one enter a further collective after their last step, and wait in it until a time.
// The missing rank has died.
func (ranks simulatedJob) hang(missing int, until time.Time) simulatedJob {
	for rank, batches := range ranks {
		if rank == missing {
			continue
		}
		last := batches[len(batches)-1]
		last.Last = false
		collectives := batches[len(batches)-2].Collectives
		latest := collectives[len(collectives)-1]
		latest.Sequence++
		latest.Time = last.Time
		latest.Scope = 0
		latest.Correlation = math.MaxUint32
		last.Collectives = []activity.Collective{latest}
		stuck := []activity.Period{{From: latest.Time, Until: latest.Time}}
		last.Progress = []activity.Progress{
			{Latest: latest, Returned: latest.Time, Entered: latest.Sequence, Counted: true},
		}
		for now := last.Time; now < until.UnixNano(); now += int64(10 * time.Second) {
			backlogs := []activity.Backlog{{Time: now, Launched: stuck}}
			ranks[rank] = append(ranks[rank], &activity.Batch{Time: now, Process: 1, Backlogs: backlogs})
		}
	}
	return ranks
}

// withRankOf takes one rank from another simulation of the same job.
func (ranks simulatedJob) withRankOf(other simulatedJob, rank int) simulatedJob {
	ranks[rank] = other[rank]
	return ranks
}

// withCaptureOff leaves a rank nothing to report after one of its steps. Its metrics are still exported.
func (ranks simulatedJob) withCaptureOff(rank, lastStep int) simulatedJob {
	for _, b := range ranks[rank][lastStep+2:] {
		*b = activity.Batch{Time: b.Time, Process: b.Process, Last: b.Last}
	}
	return ranks
}

// simulatedJobs returns a large job with a slow rank, and small ones beside it.
func simulatedJobs(end time.Time) []simulatedJob {
	slow := func(rank int) []jobtest.Delay { return []jobtest.Delay{{Rank: rank, Data: stepDelay}} }
	checkpoint := []jobtest.Delay{{Data: 30 * time.Second, In: func(step int) bool { return step == 8 }}}
	even := jobtest.Job{Ranks: 4, Steps: 14, Transfer: stepDelay}
	// In light mode, a rank measures only a lower bound of its wait.
	evenInLightMode := jobtest.Job{Ranks: 4, Steps: 14, Light: true}
	return []simulatedJob{
		simulate(1, jobtest.Job{Ranks: largeRanks, Steps: jobSteps, Delays: slow(slowRank)}, end),
		// These two are even, and must raise no alert.
		simulate(2, jobtest.Job{Ranks: 16, Steps: 14, Buckets: 4, Delays: checkpoint}, end),
		simulate(3, jobtest.Job{Ranks: 8, Steps: 14, Tensor: 2, Light: true}, end),
		// The peers of the slow rank in its tensor group come late to the other replicas too, and are not to blame.
		simulate(4, jobtest.Job{Ranks: 8, Steps: jobSteps, Tensor: 2, Delays: slow(5)}, end),
		simulate(5, jobtest.Job{Ranks: 2, Steps: jobSteps, Light: true, Delays: slow(1)}, end),
		// In these even jobs, one rank measures less than the others. It must not be blamed.
		simulate(7, even, end).withRankOf(simulate(7, evenInLightMode, end), 1),
		simulate(8, even, end).withCaptureOff(1, 7),
		simulate(6, jobtest.Job{Ranks: 4, Steps: 2}, end.Add(-8*time.Minute)).hang(2, end.Add(3*time.Minute)),
	}
}

// The ranks are a simulation, and no GPU has run them. The Collectors, Prometheus and Jaeger are real.
func TestSimulatedJobsThroughTheTier(t *testing.T) {
	p := startPastPrometheus(t)
	j := startJaeger(t)
	store := strings.TrimPrefix(j["OTLP_GRPC"], "http://")
	nodes := startTier(t, p.prometheus, [2]string{store, store}, "--config", "testdata/crowded-node.yaml")

	began := time.Now()
	// The rules take their samples at each half minute, and so always at the same places in the jobs.
	end := began.Add(-3 * time.Minute).Truncate(time.Minute)
	ranks := slices.Concat(simulatedJobs(end)...)
	folder := t.TempDir()
	var paths [len(nodes)][]string
	for i, batches := range ranks {
		path := filepath.Join(folder, fmt.Sprint(i, ".otelgpu"))
		jobtest.WriteRecording(t, path, batches)
		paths[i%len(nodes)] = append(paths[i%len(nodes)], path)
	}
	for i, node := range nodes {
		run(t, append(endpoint(node), "GOGC=800"), command, append([]string{"replay"}, paths[i]...)...)
	}
	// Each node keeps its metrics in order, and has ranks of the hung job last.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, 3.0, p.total(t, "last_over_time(gpu_collective_hung[20s])", end.Add(2*time.Minute)))
	}, pollLimit, pollEvery)
	t.Logf("%d ranks reached Prometheus in %v", len(ranks), time.Since(began))

	p.evaluateFrom(t, end)
	checkAlertsOfRanks(t, p, len(ranks))
	t.Logf("the alerts had fired after %v", time.Since(began))
	checkDashboardOfRanks(t, p)
	checkStepOfLargeJob(t, j, began)
}

func checkAlertsOfRanks(t *testing.T, p *pastPrometheus, ranks int) {
	const hungRanks, ranksWithCaptureOff = 4, 1
	want := []string{
		"GPUCollectiveHung: simulated-job has 3 ranks stuck in communicator 0000000600000000",
		"GPURankMissing: simulated-job is stuck in a collective that rank 2 (job-6:2) has not entered",
		"GPUStraggler: rank 1 (job-5:1)",
		"GPUStraggler: rank 5 (job-4:5)",
		"GPUStraggler: rank 613 (job-1:613)",
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		compared := p.total(t, "count(rank:gpu_collective_lag:ratio)", p.now())
		require.Equal(t, float64(ranks-hungRanks-ranksWithCaptureOff), compared, "the ranks that have been compared")
		var data struct{ Alerts []alert }
		p.get(t, "alerts", nil, &data)
		var got []string
		for _, a := range data.Alerts {
			name := a.Labels["alertname"]
			if a.State == "firing" && slices.Contains(alertsOfRanks, name) {
				_, slowRank, _ := strings.Cut(a.Annotations["summary"], "of its time for ")
				got = append(got, name+": "+cmp.Or(slowRank, a.Annotations["summary"]))
			}
		}
		slices.Sort(got)
		assert.Equal(t, want, got)
	}, pollLimit, pollEvery)
}

func checkDashboardOfRanks(t *testing.T, p *pastPrometheus) {
	now := p.now()
	// The jobs have just ended.
	wide := variables{"__rate_interval": "5m"}
	lags := p.shown(t, "Share of the time that the others wait for a rank", now, wide)
	for _, slow := range []string{"rank 613 job-1:613", "rank 5 job-4:5", "rank 1 job-5:1"} {
		t.Logf("the others wait for %s %.3f of the time", slow, lags[slow])
		assert.InEpsilon(t, jobLag, lags[slow], 0.1, slow)
	}
	parts := p.shown(t, "Host time of slow ranks, by part of the step", now, wide)
	data := parts["rank 613 job-1:613: data"]
	assert.InEpsilon(t, jobLag, data/(data+parts["rank 613 job-1:613: other"]), 0.1)
	p.expect(t, "Ranks that a hung collective waits for", now, wide, 0,
		map[string]float64{"rank 2 job-6:2 in 0000000600000000": 1})
	for _, d := range dashboards(t) {
		for _, panel := range d.Panels {
			if rankPanels(d, panel) {
				assert.NotEmpty(t, p.shown(t, panel.Title, now, wide), panel.Title)
			}
		}
	}
}

// checkStepOfLargeJob reads the trace of one step back from Jaeger.
func checkStepOfLargeJob(t *testing.T, j jaeger, began time.Time) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		spans := j.query(t, "traces?"+url.Values{
			"query.service_name":   {"simulated-job"},
			"query.operation_name": {fmt.Sprint(semconv.RankNamePrefix, slowRank)},
			"query.num_traces":     {"1"},
			"query.start_time_min": {stamp(began.Add(-time.Hour))},
			"query.start_time_max": {stamp(began.Add(time.Hour))},
		}.Encode())
		roots := slices.DeleteFunc(slices.Clone(spans), func(s *receiver.Span) bool { return s.Parent != "" })
		require.Equal(t, 1, len(roots))
		root := roots[0]
		require.Equal(t, int64(largeRanks), root.Int(semconv.StepRanks))
		names := map[string]bool{}
		for _, rank := range root.Children {
			names[rank.Name] = true
			require.Equal(t, fmt.Sprint(semconv.RankNamePrefix, rank.Resource.Int(semconv.ProcessRank)), rank.Name)
			require.Equal(t, root.Int(semconv.StepNumber), rank.Int(semconv.StepNumber))
			require.NotEmpty(t, rank.Children, "the work of %s", rank.Name)
		}
		assert.Equal(t, largeRanks, len(names))
		assert.Equal(t, len(spans), spansFrom(root), "some spans lack their parents")
		assert.LessOrEqual(t, len(spans), defaults.SpansPerStep)
	}, pollLimit, time.Second)
}

// spansFrom counts a span and all under it.
func spansFrom(span *receiver.Span) int {
	count := 1
	for _, child := range span.Children {
		count += spansFrom(child)
	}
	return count
}
