package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/diff"
)

// traceOfSteps returns the path of a Kineto trace in which each step is one kernel of so many microseconds.
func traceOfSteps(t *testing.T, steps int, kernel string, length int) string {
	var events []string
	for i := range steps {
		start := 1000 + i*(length+20)
		events = append(events, fmt.Sprintf(`
{"ph":"X","cat":"user_annotation","name":"ProfilerStep#%[1]d","pid":1,"tid":1,"ts":%[2]d,"dur":%[3]d},
{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":1,"tid":1,"ts":%[4]d,"dur":2,
 "args":{"correlation":%[1]d}},
{"ph":"X","cat":"kernel","name":%[5]q,"pid":0,"tid":7,"ts":%[6]d,"dur":%[7]d,
 "args":{"correlation":%[1]d,"device":0,"stream":7}}`, i+1, start, length+20, start+1, kernel, start+10, length))
	}
	return write(t, t.TempDir(), "trace.json", `{"traceEvents":[`+strings.Join(events, ",")+`]}`)
}

func TestDiffFailsOnlyForWhatGotSlowerThanItsLimit(t *testing.T) {
	fast := traceOfSteps(t, 8, "gemm", 1000)
	slow := filepath.Dir(traceOfSteps(t, 30, "gemm", 1102))
	assert.NoError(t, errorOf(t, "diff", fast, slow))
	assert.NoError(t, errorOf(t, "diff", fast, slow, "--fail-above=15%"))
	assert.NoError(t, errorOf(t, "diff", slow, fast, "--fail-above=5%"))

	stdout, _, err := execute(t, "diff", fast, slow, "--fail-above=5%", "--json")
	require.ErrorContains(t, err, "takes 10.0% longer")
	assert.Equal(t, exitTooSlow, exitCodeOfDiff(err))
	var c diff.Comparison
	require.NoError(t, json.Unmarshal([]byte(stdout), &c))
	require.Len(t, c.Changes, 1)
	assert.Equal(t, "gemm", c.Changes[0].Kernel)
	assert.EqualValues(t, 102_000, c.Changes[0].Change)
}

func TestDiffFindsNothingBetweenARecordingAndItself(t *testing.T) {
	stdout, _, err := execute(t, "diff", example, example, "--fail-above=0%")
	require.NoError(t, err)
	assert.Contains(t, stdout, "Nothing changed")
}

func TestDiffsTroubleHasExitCodesOfItsOwn(t *testing.T) {
	err := errorOf(t, "diff", example, traceOfSteps(t, 3, "unheard_of", 100))
	require.ErrorContains(t, err, "nothing in common")
	assert.Equal(t, exitNothingInCommon, exitCodeOfDiff(err))

	for want, args := range map[string][]string{
		"needs two inputs":  {example},
		"no such file":      {example, filepath.Join(t.TempDir(), "absent")},
		"damaged":           {damagedExample(t), example},
		"no timed GPU work": {example, write(t, t.TempDir(), "idle", `{"traceEvents":[]}`)},
		"only one":          {"-", "-"},
		`not "5"`:           {example, example, "--fail-above=5"},
		`not "-1%"`:         {example, example, "--fail-above=-1%"},
		`not "NaN%"`:        {example, example, "--fail-above=NaN%"},
	} {
		stdout, _, err := execute(t, append([]string{"diff"}, args...)...)
		require.ErrorContains(t, err, want)
		assert.Equal(t, exitDiffFailed, exitCodeOfDiff(err), want)
		assert.Empty(t, stdout, want)
	}
}
