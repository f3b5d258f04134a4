//go:build linux && !gpu

package wrapped

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// profileTotals reads a profile with pprof's own parser, and sums each kind of value.
func profileTotals(t *testing.T, path string) map[string]int64 {
	t.Helper()
	parsed, err := profile.Parse(bytes.NewReader(readFile(t, path)))
	require.NoError(t, err)
	totals := map[string]int64{}
	for _, sample := range parsed.Sample {
		for i, value := range sample.Value {
			totals[parsed.SampleType[i].Type] += value
		}
	}
	return totals
}

// recordedTime returns the time that explain finds in a recording at one capture level.
func recordedTime(t *testing.T, recording, level string) (total int64) {
	t.Helper()
	output, err := exec.Command(otelgpu, "explain", "--json", recording).Output()
	require.NoError(t, err)
	var explanation struct {
		Times []struct {
			Level    string
			Duration int64 `json:"duration_ns"`
		} `json:"device_time"`
	}
	require.NoError(t, json.Unmarshal(output, &explanation))
	for _, time := range explanation.Times {
		if time.Level == level {
			total += time.Duration
		}
	}
	require.Positive(t, total)
	return total
}

func TestGoToolPprofOpensAProfileWithTheRunsDeviceTime(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	folder := t.TempDir()
	recording := filepath.Join(folder, "run.otelgpu")
	live := filepath.Join(folder, "live.pprof")
	replayed := filepath.Join(folder, "replayed.pprof")
	c := newCollector(t)
	c.run("--record", recording, "--pprof", live).do("init", "launch 3 1", "request 1 1", "launch 20 2").succeed()
	c.start(otelgpu, "replay", recording, "--pprof", replayed, "--output", filepath.Join(folder, "out")).succeed()

	want := recordedTime(t, recording, "full")
	for _, path := range []string{live, replayed} {
		assert.Equal(t, map[string]int64{"device_time": want, "activities": 23, "held_time": 0}, profileTotals(t, path))
	}
	output, err := exec.Command("go", "tool", "pprof", "-top", "-unit=ns", live).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.True(t, strings.HasPrefix(string(output), "Type: device_time\n"), "%s", output)
	assert.Contains(t, string(output), fmt.Sprintf("of %dns total", want))
}

func TestARunThatFailsKeepsTheEarlierProfile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "run.pprof")
	c := newCollector(t)
	c.run("--pprof", path).do("init", "launch 3 1").succeed()
	_, code := c.start(otelgpu, "run", "--pprof", path, "false").wait()
	assert.NotZero(t, code)
	assert.EqualValues(t, 3, profileTotals(t, path)["activities"])

	c.run("--pprof", path).do("init", "launch 5 1").succeed()
	assert.EqualValues(t, 5, profileTotals(t, path)["activities"])
}

func TestNoServiceHasPprofInItsModuleGraph(t *testing.T) {
	t.Parallel()
	assert.NotContains(t, readText(t, "../../go.mod"), "pprof")
}

func TestAnAgentSumsItsProcessesAndNumbersAFurtherProfile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "agent.pprof")
	c := newCollector(t)
	for processes := 1; processes <= 2; processes++ {
		socket := socketPath(t)
		agent := c.start(otelgpu, "agent", "--socket", socket, "--pprof", path)
		agent.awaitMessage("listening")
		for range processes {
			c.startForAgent(socket).do("init", "launch 4 1").succeed()
		}
		require.NoError(t, agent.Process.Signal(syscall.SIGTERM))
		agent.succeed()
	}
	assert.EqualValues(t, 4, profileTotals(t, path)["activities"])
	assert.EqualValues(t, 8, profileTotals(t, path+".1")["activities"])
}

func TestAProfileOfLightModeHasHeldTimeAndNoDeviceTime(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "light.pprof")
	recording := filepath.Join(t.TempDir(), "light.otelgpu")
	p := lightSetup{flags: []string{"--pprof", path, "--record", recording}}.startCUDA(t)
	p.do("request 1", "launch 3 a 1000 3", "leave", "sync 3")
	p.finish()
	want := map[string]int64{"device_time": 0, "activities": 0, "held_time": recordedTime(t, recording, "light")}
	assert.Equal(t, want, profileTotals(t, path))
}
