//go:build linux && !gpu

package wrapped

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// buildCUPTI builds a fake that processes take for the driver and for CUPTI. It returns its
// path, and the variables that lead to it.
func buildCUPTI(t testing.TB, source string) (path string, env []string) {
	path = buildLibrary(t, "libcupti.so.12", "-Wl,-soname,libcuda.so.1", source)
	dir := filepath.Dir(path)
	require.NoError(t, os.Symlink(path, filepath.Join(dir, "libcuda.so.1")))
	return path, []string{"FAKE_CUPTI=" + path, "OTELGPU_CUPTI_PATH=" + path, "LD_LIBRARY_PATH=" + dir,
		"OTELGPU_VENDOR=nvidia"}
}

// Each setting that does take something shows that the test would see it.
func TestTheDefaultsTakeNothingExclusiveAndForceNoFlush(t *testing.T) {
	t.Parallel()
	skipUnderSanitizers(t, "a Go program cannot load a sanitized library")
	_, env := buildCUPTI(t, "testdata/watched.c")
	var all sync.WaitGroup
	for program, start := range programs {
		for name, test := range map[string]struct{ env, taken []string }{
			"defaults": {},
			// the fake has no GPU to sample
			"sampled": {[]string{"OTELGPU_COUNTERS=compute"}, []string{"reading hardware counters"}},
			"exact": {
				[]string{"OTELGPU_MODE=region", "OTELGPU_KERNEL_COUNTERS=" + exactCounters[0]},
				[]string{"it takes the subscriber", "it takes the profiler", "it takes the range profiler"},
			},
		} {
			all.Go(func() {
				t.Run(program+" "+name, func(t *testing.T) {
					c := newCollector(t, slices.Concat(test.env, env,
						[]string{"OTELGPU_DEVICE_METRICS=", "OTELGPU_DETAIL=all", throughCUPTI + "=1"})...)
					j := start(c).do("request 7 1", "region 1", "launch 3 1", "region 0", "leave")
					c.await("7/1", 3)
					assert.NotContains(t, j.stderr.String(), "forced flush")
					j.end()
					assertContainsAll(t, j.stderr.String(), test.taken...)
					if test.taken == nil {
						assert.NotContains(t, j.stderr.String(), "it takes the")
						assert.NotContains(t, j.stderr.String(), "hardware counters")
					}
				})
			})
		}
	}
	all.Wait()
}

func TestOnlyLaunchesAndCallsThatCanStallAreRecorded(t *testing.T) {
	t.Parallel()
	skipUnderSanitizers(t, "a Go program cannot load a sanitized library")
	_, env := buildCUPTI(t, "testdata/watched.c")
	j := programs["run"](newCollector(t, env...))
	j.end()
	for call, want := range map[string]bool{
		"cuLaunchKernel":            true,
		"cuLaunchKernelEx":          true,
		"cuLaunchCooperativeKernel": true,
		"cuLaunchKernel_ptsz":       true,
		"cuGraphLaunch":             true,
		"cuMemcpyHtoD_v2":           true,
		"cuLaunchHostFunc":          false,
		"cuCtxSynchronize":          true,
		"cuProfilerStart":           false,
	} {
		assert.Equal(t, want, strings.Contains(j.stderr.String(), "watched: "+call+"\n"), call+" is recorded")
	}
}

func TestDoctorNamesACUPTIThatRecordsNothing(t *testing.T) {
	t.Parallel()
	skipUnderSanitizers(t, "a Go program cannot load a sanitized library")
	path, env := buildCUPTI(t, "testdata/outdated.c")
	c := newCollector(t, env...)
	output, code := c.start(otelgpu, "doctor").wait()
	assert.Equal(t, 1, code, "exit code")
	assertContainsAll(t, output, "ok    CUPTI    13.0 at "+filepath.Dir(path)+"/libcu", "FAIL  GPU 0",
		"Newer GPU: one kernel ran, and CUPTI reported 0", "OTELGPU_CUPTI_PATH")

	j := c.start(otelgpu, "run", puppet).do("init")
	j.end()
	assert.Contains(t, j.stderr.String(), "No GPU work was captured")
}
