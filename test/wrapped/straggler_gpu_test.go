//go:build linux && gpu

package wrapped

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const plantedDelay = 60 * time.Millisecond

// stragglersOfTwoRanks trains with a delay on one rank, and returns the stragglers that explain finds in the recording,
// with the run's report. Its tests are not parallel, since other work on the GPU would delay the ranks too.
func stragglersOfTwoRanks(t *testing.T, mode string, late int, delay time.Duration) ([]explainedFinding, string) {
	t.Helper()
	recording := filepath.Join(t.TempDir(), "run.otelgpu")
	j := newCollector(t).python("--mode="+mode+" --record="+recording,
		"-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2",
		filepath.Join(testdata, "straggler.py"), fmt.Sprint(late), fmt.Sprint(delay.Milliseconds()))
	j.succeed()
	report := j.stderr.String()
	require.Contains(t, report, "2 ranks were compared over")
	isOther := func(f explainedFinding) bool { return f.Finding != semconv.FindingStraggler }
	return slices.DeleteFunc(explainedFindings(t, recording), isOther), report
}

func TestADelayOnEitherRankIsBlamedOnThatRank(t *testing.T) {
	for _, run := range []struct {
		mode string
		late int
	}{{"always", 0}, {"always", 1}, {"light", 1}} {
		t.Run(fmt.Sprint(run.mode, run.late), func(t *testing.T) {
			stragglers, report := stragglersOfTwoRanks(t, run.mode, run.late, plantedDelay)
			require.Len(t, stragglers, 1)
			f := stragglers[0]
			t.Logf("FIGURES: in mode %s, a delay of %v on rank %d is found as %v a step, for %s",
				run.mode, plantedDelay, run.late, time.Duration(f.PerStep), f.Cause)
			assert.Equal(t, &run.late, f.Rank)
			assert.InEpsilon(t, int64(plantedDelay), f.PerStep, 0.1)
			assert.Equal(t, semconv.FindingHostBound, f.Cause)
			assert.Regexp(t, fmt.Sprintf(`1\. straggler.*, on rank %d\n`, run.late), report)
		})
	}
}

func TestTwoEvenRanksHaveNoStraggler(t *testing.T) {
	for _, mode := range []string{"always", "light"} {
		t.Run(mode, func(t *testing.T) {
			stragglers, report := stragglersOfTwoRanks(t, mode, 0, 0)
			t.Logf("FIGURES: in mode %s, an even run has %d stragglers", mode, len(stragglers))
			assert.Empty(t, stragglers)
			assert.NotContains(t, report, ". straggler")
		})
	}
}
