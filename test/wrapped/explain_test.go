//go:build linux

package wrapped

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type explainedFinding struct {
	Finding   string
	Message   string
	Operation string
	Lost      int64    `json:"lost_ns"`
	TraceIDs  []string `json:"trace_ids"`
	Rank      *int
	PerStep   int64 `json:"lost_per_step_ns"`
	Cause     string
}

// explainedFindings returns the findings of otelgpu explain --json.
func explainedFindings(t *testing.T, args ...string) []explainedFinding {
	t.Helper()
	output, err := exec.Command(otelgpu, append([]string{"explain", "--json"}, args...)...).Output()
	require.NoError(t, err, "otelgpu explain %v", args)
	var explanation struct{ Findings []explainedFinding }
	require.NoError(t, json.Unmarshal(output, &explanation))
	require.NotEmpty(t, explanation.Findings)
	return explanation.Findings
}

func TestTheRecordingOfARunHasItsTracesAndItsFindings(t *testing.T) {
	t.Parallel()
	if !withNVTX {
		t.Skip("NVTX's headers are absent")
	}
	recording := filepath.Join(t.TempDir(), "run.otelgpu")
	c := newCollector(t)
	j := c.run("--record", recording).do("init", "push step", "launch 20 1", "pop")
	j.succeed()

	// The program has no spans, so otelgpu has made the trace's id.
	kernels := c.forest().kernels()
	require.NotEmpty(t, kernels)
	first := explainedFindings(t, recording, "--trace", kernels[0].TraceID)[0]
	assert.Equal(t, "step", first.Operation)
	assert.Contains(t, j.stderr.String(), "1. "+explainedFindings(t, recording)[0].Finding+" in step\n")
}
