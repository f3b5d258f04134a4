package replayjob

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/terminal"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// folderVariable makes the test program explain a folder in place of running its tests.
	folderVariable = "OTELGPU_TEST_EXPLAIN"

	// openFiles is the limit under which it does that.
	openFiles = 32

	slowRank = 37
	delay    = 20 * time.Millisecond
)

func TestMain(m *testing.M) {
	folder := os.Getenv(folderVariable)
	if folder == "" {
		os.Exit(m.Run())
	}
	if err := explainWithFewFiles(folder); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// explainWithFewFiles prints the explanation of a folder, and then the process's status to standard error.
func explainWithFewFiles(folder string) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFiles, Max: openFiles}); err != nil {
		return err
	}
	job := Explain{Paths: []string{folder}, JSON: true, Terminal: terminal.Streams{Out: os.Stdout, Err: os.Stderr}}
	if err := job.Run(context.Background()); err != nil {
		return err
	}
	status, err := os.ReadFile("/proc/self/status")
	fmt.Fprintf(os.Stderr, "%s", status)
	return err
}

var writers = map[string]func(*jobtest.Simulation, testing.TB, string) []string{
	"recordings": (*jobtest.Simulation).WriteRecordings,
	"kineto":     (*jobtest.Simulation).WriteKineto,
}

func slowJob(ranks, steps int) *jobtest.Simulation {
	return jobtest.Job{
		Ranks:   ranks,
		Steps:   steps,
		Tensor:  4,
		Buckets: 4,
		Jitter:  0.02,
		Skew:    time.Minute,
		Drift:   50e-6,
		Delays:  []jobtest.Delay{{Rank: slowRank, Data: delay}},
	}.Simulate()
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// explainFolder explains a slow job's folder in a process of its own, and checks the answer. The peak that the kernel
// reports for a child includes that of its parent, so the child tells its own.
func explainFolder(t testing.TB, folder string, ranks int) (cpu time.Duration, peakMiB float64, late int64) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), folderVariable+"="+folder)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())

	var e struct {
		Findings []explain.Finding
		Jobs     []struct{ Ranks int }
	}
	require.NoError(t, json.Unmarshal(output, &e))
	require.Equal(t, []struct{ Ranks int }{{ranks}}, e.Jobs)
	require.Equal(t, semconv.FindingStraggler, e.Findings[0].Kind)
	require.EqualValues(t, slowRank, *e.Findings[0].Rank)
	require.InEpsilon(t, int64(delay), e.Findings[0].LostPerStep, 0.1)
	require.NotEqual(t, semconv.FindingStraggler, e.Findings[1].Kind)

	kibibytes, err := strconv.ParseFloat(peakMemory.FindStringSubmatch(stderr.String())[1], 64)
	require.NoError(t, err)
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), kibibytes / 1024, e.Findings[0].LostPerStep
}

func TestAFolderMayHaveMoreRanksThanFilesMayBeOpen(t *testing.T) {
	const ranks = openFiles + 8
	for name, write := range writers {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			write(slowJob(ranks, 10), t, folder)
			explainFolder(t, folder, ranks)
		})
	}
}

// BenchmarkExplainRanks measures `otelgpu explain` on a folder with a file for each rank of a simulated job.
func BenchmarkExplainRanks(b *testing.B) {
	for _, format := range []string{"recordings", "kineto"} {
		for _, ranks := range []int{100, 1024} {
			b.Run(fmt.Sprint(format, "/", ranks), func(b *testing.B) {
				folder := b.TempDir()
				writers[format](slowJob(ranks, 100), b, folder)
				for b.Loop() {
					cpu, peak, late := explainFolder(b, folder, ranks)
					b.ReportMetric(cpu.Seconds(), "cpu-s")
					b.ReportMetric(peak, "peak-MiB")
					b.ReportMetric(float64(late)/1e6, "late-ms")
				}
			})
		}
	}
}
