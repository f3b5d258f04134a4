//go:build linux && gpu

package wrapped

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// savingTolerance is how far the time that a finding lost may be from what its cure saves, as a share of the latter.
const savingTolerance = 0.25

// A plantedCase is a line of the output of testdata/planted.py.
type plantedCase struct {
	Name         string
	Mode         string
	Program      string
	Fault        string
	Finding      string
	Operation    string
	Error        string
	SavesTime    bool     `json:"saves_time"`
	Saved        int64    `json:"saved_ns"`
	FailedTraces []string `json:"failed_traces"`
	BulkTraces   []string `json:"bulk_traces"`
}

// The test is not parallel, since any other test would be a noisy neighbour. It takes about 80 s.
// PLANTED_CASES chooses fewer cases, as in "light-server-* *-healthy". PLANTED_FOLDER keeps the recordings.
func TestThePlantedCauseComesFirstWithWhatItsCureSaves(t *testing.T) {
	runPlanted(t, "planted.py")
}

// These programs were written without sight of the rules that diagnose them. The test takes about 70 s,
// and reads the same variables. It starts no case after BLIND_SECONDS, if that is set.
func TestFaultsInProgramsOfOtherShapesAreFound(t *testing.T) {
	runPlanted(t, "blind.py", "BLIND_INCLUDE="+include)
}

func runPlanted(t *testing.T, script string, env ...string) {
	folder := os.Getenv("PLANTED_FOLDER")
	if folder == "" {
		folder = t.TempDir()
	}
	command := append(pythonScript(script, otelgpu, folder), strings.Fields(os.Getenv("PLANTED_CASES"))...)
	results := newCollector(t, env...).start(command...).succeed()
	require.NotEmpty(t, results)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "results.jsonl"), []byte(results), 0o600))

	for line := range strings.Lines(results) {
		var planted plantedCase
		require.NoError(t, json.Unmarshal([]byte(line), &planted))
		t.Run(planted.Name, func(t *testing.T) { checkPlanted(t, folder, planted) })
	}
}

func checkPlanted(t *testing.T, folder string, planted plantedCase) {
	hasFailure := planted.Finding == semconv.FindingOutOfMemory || planted.Finding == semconv.FindingDeviceFault
	diesOfIt := hasFailure && planted.Program == "trainer"
	require.Equal(t, diesOfIt, planted.Error != "", "the program's error: %s", planted.Error)

	if planted.Finding == "" {
		// This cured twin has another limit than the GPU, and serves only as a measure.
		return
	}

	recording := filepath.Join(folder, planted.Name+".otelgpu")
	findings := explainedFindings(t, recording)
	first := findings[0]
	t.Logf("FIGURES: %s: the cure saves %.0f ms; first of %d is %s with %.0f ms: %s",
		planted.Name, float64(planted.Saved)/1e6, len(findings), first.Finding, float64(first.Lost)/1e6, first.Message)
	require.Equal(t, planted.Finding, first.Finding, "%+v", findings)

	switch {
	case planted.Fault == "healthy":
		assert.Len(t, findings, 1, "nothing but the GPU's own limit")
	case planted.SavesTime:
		require.Positive(t, planted.Saved)
		assert.InEpsilon(t, planted.Saved, first.Lost, savingTolerance, "the time lost")
	}

	if planted.Finding == semconv.FindingQueuedBehind {
		assert.Equal(t, planted.Operation, first.Operation, "the operation that waited")
		assert.NotEmpty(t, first.TraceIDs)
		assert.Subset(t, planted.BulkTraces, first.TraceIDs, "the traces that ran first")
	}
	if hasFailure && !diesOfIt {
		require.NotEmpty(t, planted.FailedTraces)
		failed := planted.FailedTraces[0]
		assert.True(t, slices.Contains(first.TraceIDs, failed), "%s is not among %v", failed, first.TraceIDs)
		assert.Equal(t, planted.Finding, explainedFindings(t, recording, "--trace", failed)[0].Finding)
	}
}
