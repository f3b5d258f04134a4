//go:build linux && gpu

package wrapped

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A comparison is the output of otelgpu diff --json, with the exit code.
type comparison struct {
	Changes []struct {
		Operation, Layer, Kernel, Finding, Message string
	}
	Operations []struct {
		Operation string
		Share     float64 `json:"change_share"`
		TooSlow   bool    `json:"too_slow"`
	}
	exitCode int
}

func compareAtFivePercent(t *testing.T, before, after string) comparison {
	t.Helper()
	command := exec.Command(otelgpu, "diff", "--json", "--fail-above=5%", before, after)
	output, err := command.Output()
	var c comparison
	require.NoError(t, json.Unmarshal(output, &c), "otelgpu diff %s %s: %v", before, after, err)
	c.exitCode = command.ProcessState.ExitCode()
	return c
}

// The test is not parallel, since any other test would be a noisy neighbour. It takes about 35 seconds, and keeps its
// recordings under $OUT if that is set.
func TestDiffPutsThePlantedChangeFirstAndRaisesNoFalseAlarm(t *testing.T) {
	folder := t.TempDir()
	if out := os.Getenv("OUT"); out != "" {
		folder = filepath.Join(out, "diff")
	}
	results := newCollector(t).start(pythonScript("compared.py", otelgpu, folder)...).succeed()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "results.jsonl"), []byte(results), 0o600))
	require.NotContains(t, results, `"error"`)
	unchanged, err := filepath.Glob(filepath.Join(folder, "unchanged-*.otelgpu"))
	require.NoError(t, err)
	require.Len(t, unchanged, 7)

	// againstUnchanged compares each unchanged run with a changed one, which must raise the alarm.
	againstUnchanged := func(t *testing.T, version string) []comparison {
		var all []comparison
		for _, before := range unchanged {
			c := compareAtFivePercent(t, before, filepath.Join(folder, version+".otelgpu"))
			assert.Equal(t, 1, c.exitCode, "against %s: %+v", before, c.Operations)
			require.NotEmpty(t, c.Changes)
			all = append(all, c)
		}
		t.Logf("FIGURES: diff: the first row for %s is %+v", version, all[0].Changes[0])
		return all
	}

	t.Run("unchanged", func(t *testing.T) { checkUnchangedPairs(t, unchanged) })
	t.Run("one layer", func(t *testing.T) {
		for _, c := range againstUnchanged(t, "wide_layer") {
			assert.Contains(t, c.Changes[0].Layer, "layers.5")
		}
	})
	t.Run("a lost fused kernel", func(t *testing.T) {
		for _, c := range againstUnchanged(t, "unfused") {
			assert.Contains(t, strings.ToLower(c.Changes[0].Kernel), "norm")
		}
	})
	t.Run("a slower loader", func(t *testing.T) {
		for _, c := range againstUnchanged(t, "slow_loader") {
			assert.Equal(t, semconv.FindingHostBound, c.Changes[0].Finding)
			assert.Contains(t, c.Changes[0].Message, "data")
		}
	})
	t.Run("a tenth more work", func(t *testing.T) {
		caught := map[string]int{}
		for _, c := range againstUnchanged(t, "tenth_more") {
			for _, o := range c.Operations {
				if o.TooSlow {
					caught[o.Operation]++
				}
			}
		}
		t.Logf("FIGURES: diff: a tenth more work was caught against so many of 7 runs: %v", caught)
		assert.Equal(t, len(unchanged), caught["prefill"])
		assert.Greater(t, caught["decode"], len(unchanged)/2, "the host's speed differs by half as much between runs")
	})
}

// checkUnchangedPairs compares each run with each other one, in both directions.
func checkUnchangedPairs(t *testing.T, recordings []string) {
	var pairs, alarms, rows int
	largest := map[string]float64{}
	for _, before := range recordings {
		for _, after := range recordings {
			if before == after {
				continue
			}
			c := compareAtFivePercent(t, before, after)
			pairs++
			rows += len(c.Changes)
			if !assert.Zero(t, c.exitCode, "%s against %s: %+v", before, after, c.Operations) {
				alarms++
			}
			for _, o := range c.Operations {
				largest[o.Operation] = max(largest[o.Operation], o.Share)
			}
		}
	}
	t.Logf("FIGURES: diff: %d alarms and %d rows in %d unchanged pairs; the largest changes were %v",
		alarms, rows, pairs, largest)
	assert.Len(t, largest, 3, "both kinds of request, and the step")
}
