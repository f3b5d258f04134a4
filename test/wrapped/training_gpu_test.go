//go:build linux && gpu

package wrapped

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// stepsOf returns the spans of the training steps of one process, or with zero of all, in order.
func stepsOf(c *collector, pid int64) []*receiver.Span {
	return slices.DeleteFunc(c.Spans(), func(s *receiver.Span) bool {
		isOfAnother := pid != 0 && s.Resource.Int(semconv.ProcessPID) != pid
		return isOfAnother || s.Attributes[semconv.SpanType] != semconv.TypeStep
	})
}

// workUnder counts the activities and launches in all summaries under a span.
func workUnder(s *receiver.Span) (count int64) {
	if s.Attributes[semconv.SpanType] == semconv.TypeSummary {
		return s.Int(semconv.ActivityCount) + s.Int(semconv.LaunchCount)
	}
	for _, child := range s.Children {
		count += workUnder(child)
	}
	return count
}

// workByPart counts the work under a step by the name of its child.
func workByPart(step *receiver.Span) map[string]int64 {
	work := map[string]int64{}
	for _, part := range step.Children {
		work[part.Name] += workUnder(part)
	}
	return work
}

// checkSteps checks that there are so many steps, each a trace, and that the last has work in each of some parts.
func checkSteps(t *testing.T, name string, steps []*receiver.Span, count int, parts ...string) {
	t.Helper()
	if !assert.Len(t, steps, count, "the steps of %s", name) {
		return
	}
	traces := map[string]bool{}
	for i, step := range steps {
		traces[step.TraceID] = true
		assert.Equal(t, int64(i+1), step.Int(semconv.StepNumber), name)
	}
	assert.Len(t, traces, count, "the traces of %s", name)
	work := workByPart(steps[count-1])
	t.Logf("FIGURES: %s has %d steps, and the work of the last is %v", name, count, work)
	for _, part := range parts {
		assert.Positive(t, work[part], "the work of %s in the part %s", name, part)
	}
}

// python/tests/test_training.py runs the same loops, and others, over the fake GPU.
func TestEnginesFindTheStepsOfUnmodifiedTrainingLoops(t *testing.T) {
	loops := []string{"accumulation", "gan", "scaler", "closure", "compiled", "graph"}
	for _, mode := range []string{"always", "light"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := startTraced(t, "--mode="+mode, pythonScript("loops.py", append([]string{"cuda"}, loops...)...)...)
			made := make([]struct {
				Loop  string
				PID   int64
				Steps int
			}, len(loops))
			for i := range made {
				p.limit = startLimit
				p.receive(&made[i])
			}
			p.finish()

			for _, loop := range made {
				require.Positive(t, loop.Steps)
				parts := []string{semconv.PartForward, semconv.PartBackward, semconv.PartOptimizer}
				if loop.Loop == "graph" {
					parts = []string{semconv.PartGraph}
				}
				checkSteps(t, loop.Loop, stepsOf(p.collector, loop.PID), loop.Steps, parts...)
			}
			seconds := p.collector.Total(semconv.MetricStepDuration.Name)
			assert.Positive(t, seconds)
			assert.InDelta(t, seconds, p.collector.Total(semconv.MetricStepPartDuration.Name), 1e-6)
			assert.NotContains(t, p.stderr.String(), "Python hook")
		})
	}
}

// Without a folder of logs, torchrun gives the job no identity, and NCCL's communicator does, as on several hosts.
func TestEachStepOfTwoRanksIsOneTrace(t *testing.T) {
	const steps = 25
	traces := map[string]bool{}
	for _, run := range []struct{ mode, logs string }{
		{"always", scratchDir(t)},
		{"always", os.DevNull},
		{"light", os.DevNull},
	} {
		c := newCollector(t)
		c.python("--mode="+run.mode, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1",
			"--nproc-per-node=2", "--log-dir="+run.logs, filepath.Join(testdata, "straggler.py"), "0", "0").succeed()
		shared := sharedSteps(t, c)
		t.Logf("FIGURES: in mode %s with logs in %s, %d of %d steps are one trace",
			run.mode, run.logs, len(shared), steps)
		require.Len(t, shared, steps)
		for _, root := range shared {
			assert.False(t, traces[root.TraceID], "another step or run has the trace")
			traces[root.TraceID] = true
			assert.Equal(t, run.logs == os.DevNull, root.Resource[semconv.JobID] == nil)
			for _, rank := range root.Children {
				assert.Equal(t, root.Int(semconv.StepNumber), rank.Int(semconv.StepNumber))
				assert.Positive(t, workByPart(rank)[semconv.PartBackward], rank.Name)
			}
		}
	}
}

// The ranges that NCCL and CUB open are not the program's own.
func TestEnginesFindTheStepsOfARankWithNoRanges(t *testing.T) {
	t.Parallel()
	c := newCollector(t, "NCCL_SOCKET_IFNAME=lo")
	j := c.python("", filepath.Join(testdata, "trainer.py"), "none")
	j.succeed()
	checkSteps(t, "the rank", stepsOf(c, 0), 250, semconv.PartForward, semconv.PartBackward, semconv.PartOptimizer)
	assert.Contains(t, j.stderr.String(), nothingLost)
}
