//go:build linux && !gpu

package wrapped

import (
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
)

// twinOf writes a copy of a recording whose collectives are those of the next rank, and returns its path.
func twinOf(t *testing.T, path string) string {
	t.Helper()
	reader, err := recording.Open(path)
	require.NoError(t, err)
	defer reader.Close()
	var batches []*activity.Batch
	for {
		b := &activity.Batch{}
		if err := reader.Read(b); err != nil {
			require.ErrorIs(t, err, io.EOF)
			break
		}
		for i := range b.Collectives {
			b.Collectives[i].Rank++
		}
		batches = append(batches, b)
	}
	twin := filepath.Join(t.TempDir(), "twin.otelgpu")
	jobtest.WriteRecording(t, twin, batches)
	return twin
}

// Two processes on the fakes do not wait for each other, so the second rank is a copy of the first.
func TestWhatTheLibraryCapturesOfRanksCanBeCompared(t *testing.T) {
	t.Parallel()
	const collectives = 12
	runs := map[string]func(t *testing.T, path string) *job{
		"full": func(t *testing.T, path string) *job {
			j := newCollector(t, fakeNCCL(t)).run("--record", path).do("init", createCommunicator)
			for range collectives {
				j.do(beginAllReduce, "nccl kernel", endCall)
			}
			return j
		},
		"light": func(t *testing.T, path string) *job {
			p := lightSetup{env: []string{fakeNCCL(t)}, flags: []string{"--record", path}}.startCUDA(t)
			p.do(createCommunicator)
			for range collectives {
				p.do(lightAllReduce(100), "sync 3")
			}
			return p.job
		},
	}
	for level, run := range runs {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(scratchDir(t), "run.otelgpu")
			j := run(t, path)
			j.succeed()
			assert.Contains(t, j.stderr.String(), "LATE A STEP  RANK\n")

			output, err := exec.Command(otelgpu, "explain", "--json", path, twinOf(t, path)).Output()
			require.NoError(t, err)
			var explanation struct {
				Ranks []struct {
					Rank, Job, Collectives, Steps int
					Straggler                     bool
				}
			}
			require.NoError(t, json.Unmarshal(output, &explanation))
			require.Len(t, explanation.Ranks, 2)
			for rank, r := range explanation.Ranks {
				assert.Equal(t, rank, r.Rank)
				assert.Equal(t, 1, r.Job)
				assert.Equal(t, collectives, r.Collectives)
				assert.Positive(t, r.Steps)
				assert.False(t, r.Straggler)
			}
		})
	}
}
