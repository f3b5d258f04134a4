package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

// recordStacks writes a recording in which two layers take 3 ms and 1 ms, both from one line of the program's.
func recordStacks(t *testing.T) string {
	const start = int64(1_800_000_000e9)
	frames := []activity.Frame{
		{Function: "forward", File: "model\x1b.py", Line: 12},
		{Function: "linear", File: "torch/linear.py", Line: 9, Library: true},
	}
	batch := &activity.Batch{
		Time: start + 1e9,
		Stacks: []activity.Stack{
			{ID: 1, Layer: "model.layers.3.fc", Frames: frames},
			{ID: 2, Layer: "model.norm", Frames: frames},
		},
		Launches: []activity.Launch{{Correlation: 1, Stack: 1, Time: start}, {Correlation: 2, Stack: 2, Time: start}},
		Records: []activity.Record{
			{Kind: activity.Kernel, Name: "gemm", Correlation: 1, Start: start, End: start + 3e6},
			{Kind: activity.Kernel, Name: "norm", Correlation: 2, Start: start + 3e6, End: start + 4e6},
		},
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "stacks.otelgpu"))
	require.NoError(t, err)
	writer, err := recording.NewWriter(file)
	require.NoError(t, err)
	require.NoError(t, writer.Write(batch))
	require.NoError(t, writer.Close())
	return file.Name()
}

func TestExplainListsLayersAndLines(t *testing.T) {
	path := recordStacks(t)
	text, _, err := execute(t, "explain", path)
	require.NoError(t, err)
	assert.Regexp(t, `3.00 ms +75.0%  model.layers.\*.fc +gemm\n +1.00 ms +25.0%  model.norm +norm\n`, text)
	assert.Regexp(t, `4.00 ms +100.0%  model.\.py:12 in forward +gemm\n`, text)
	assert.NotContains(t, text, "\x1b")

	text, _, err = execute(t, "explain", "--json", path)
	require.NoError(t, err)
	var lists struct{ Layers, Lines json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(text), &lists))
	assert.JSONEq(t, `[
		{"layer": "model.layers.*.fc", "duration_ns": 3000000, "count": 1, "top_kernel": "gemm"},
		{"layer": "model.norm", "duration_ns": 1000000, "count": 1, "top_kernel": "norm"}
	]`, string(lists.Layers))
	assert.JSONEq(t, `[{
		"function": "forward", "file": "model\u001b.py", "line": 12,
		"duration_ns": 4000000, "count": 2, "top_kernel": "gemm"
	}]`, string(lists.Lines))

	text, _, err = execute(t, "explain", example)
	require.NoError(t, err)
	assert.NotContains(t, text, "ITS TOP KERNEL")
}

func TestAProfileReplacesOnlyAProfileOfOurs(t *testing.T) {
	folder := t.TempDir()
	profile := filepath.Join(folder, "run.pprof")
	require.NoError(t, errorOf(t, "replay", recordStacks(t), "--pprof", profile))
	first := read(t, profile)
	require.ErrorContains(t, errorOf(t, "replay", damagedExample(t), "--pprof", profile), "is as it was")
	assert.Equal(t, first, read(t, profile))
	require.NoError(t, errorOf(t, "replay", example, "--pprof", profile))
	assert.NotEqual(t, first, read(t, profile))

	input := recordStacks(t)
	for want, args := range map[string][]string{
		"part of the input":       {input, "--pprof", input},
		"is a recording":          {example, "--pprof", input},
		"other than otelgpu's":    {example, "--pprof", write(t, folder, "cpu.pprof", zipped("\x0a\x04\x08\x01"))},
		"name the same file":      {example, "--pprof", profile, "--output", profile},
		"needs a file's name":     {example, "--pprof", "-"},
		"names the file to write": {"--pprof", input},
	} {
		assert.ErrorContains(t, errorOf(t, append([]string{"replay"}, args...)...), want)
	}
}
