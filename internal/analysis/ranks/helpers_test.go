package ranks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
)

const (
	delay = 20 * time.Millisecond

	// firstStep is the index of the batch that has a simulated rank's first step.
	firstStep = 2
)

// forms are the ways in which a job may have been captured.
var forms = map[string]func(*jobtest.Job){
	"full":                  func(*jobtest.Job) {},
	"light":                 func(j *jobtest.Job) { j.Light = true },
	"names":                 func(j *jobtest.Job) { j.NamesOnly = true },
	"light names, no steps": func(j *jobtest.Job) { j.Light, j.NamesOnly, j.NoSteps = true, true, true },
}

// skewed returns a job whose clocks disagree and whose kernels jitter, with some delays.
func skewed(j jobtest.Job, delays ...jobtest.Delay) jobtest.Job {
	j.Skew = time.Hour
	j.Drift = 100e-6
	j.Jitter = max(j.Jitter, 0.01)
	j.Delays = delays
	return j
}

func newBridge(t testing.TB, run *Run) *bridge.Bridge {
	t.Helper()
	b, err := bridge.New(nil, bridge.Config{Unscoped: true, Observers: []bridge.Observer{run.Observer()}})
	require.NoError(t, err)
	return b
}

// feed sends the batches of one process through a bridge.
func feed(t testing.TB, run *Run, batches []*activity.Batch) {
	t.Helper()
	b := newBridge(t, run)
	for _, batch := range batches {
		b.Process(batch)
	}
	b.Close()
}

// An alteration changes what is captured of a rank. It returns nil to leave the rank out.
type alteration func(rank int, batches []*activity.Batch) []*activity.Batch

func addJob(t testing.TB, run *Run, j jobtest.Job, alter alteration) {
	t.Helper()
	simulation := j.Simulate()
	for rank := range max(j.Ranks, 2) {
		batches := simulation.Batches(rank)
		if alter != nil {
			batches = alter(rank, batches)
		}
		if batches != nil {
			feed(t, run, batches)
		}
	}
}

func compared(t testing.TB, j jobtest.Job, alter alteration) Comparison {
	t.Helper()
	var run Run
	addJob(t, &run, j, alter)
	return run.Compare()
}

// blamed returns the ranks that are marked as stragglers.
func blamed(c Comparison) (ranks []int64) {
	for _, r := range c.Ranks {
		if r.IsStraggler {
			ranks = append(ranks, *r.Rank)
		}
	}
	return ranks
}

// checkBlame checks that one rank alone is blamed, for the delay within 10%.
func checkBlame(t *testing.T, c Comparison, rank int64) Straggler {
	t.Helper()
	require.Equal(t, []int64{rank}, blamed(c), "%+v", c)
	require.Len(t, c.Stragglers, 1)
	s := c.Stragglers[0]
	assert.InEpsilon(t, int64(delay), s.LatePerStep, 0.1, s.Message)
	assert.InEpsilon(t, s.Steps*int64(delay), s.Late, 0.1, s.Message)
	return s
}

// inEachForm runs a test on a job in each of its forms.
func inEachForm(t *testing.T, j jobtest.Job, test func(*testing.T, jobtest.Job)) {
	t.Helper()
	for name, apply := range forms {
		captured := j
		apply(&captured)
		t.Run(name, func(t *testing.T) { test(t, captured) })
	}
}
