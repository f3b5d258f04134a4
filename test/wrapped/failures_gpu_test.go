//go:build linux && gpu

package wrapped

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// verdictLimit is how long a failure may take to be exported while its process lives on.
const verdictLimit = 6 * time.Second

var (
	twoRefusals = map[string]any{"2": semconv.ErrorOutOfMemory, "4": semconv.ErrorOutOfMemory}
	oneFault    = map[string]any{"2": semconv.ErrorDeviceFault, "3": semconv.ErrorContextLost}
)

// A failingProgram is testdata/failing.cu or failing.py under otelgpu run.
type failingProgram struct {
	*job
	c         *collector
	recording string
}

func inBothModes(t *testing.T, name string, test func(t *testing.T, mode string)) {
	for _, mode := range []string{"always", "light"} {
		t.Run(name+"/"+mode, func(t *testing.T) { test(t, mode) })
	}
}

func startFailing(t *testing.T, mode string, env []string, command ...string) *failingProgram {
	p := &failingProgram{c: newCollector(t, env...), recording: filepath.Join(t.TempDir(), "failing.otelgpu")}
	run := []string{otelgpu, "run", "--mode", mode, "--record", p.recording, "--"}
	p.job = p.c.start(slices.Concat(run, command)...)
	return p
}

// finish ends the program, and logs its failures with all that they rest on.
func (p *failingProgram) finish() failures {
	_, code := p.wait()
	p.logRecording()
	failed := p.c.failures()
	p.t.Logf("FIGURES: exit code %d, %d requests failed", code, len(failed))
	for request, s := range failed {
		spanType := s.Attributes[semconv.SpanType]
		p.t.Logf("FIGURES: request %s, on a %v: %s %v", request, spanType, s.Error, s.EventAttributes)
	}
	return failed
}

// logRecording logs the errors, and the work without times, each with the time at which it was read.
func (p *failingProgram) logRecording() {
	const mostLines = 60
	reader, err := recording.Open(p.recording)
	require.NoError(p.t, err)
	defer reader.Close()
	lines := 0
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(p.t, err)
		log := func(matters bool, item any) {
			if matters && lines < mostLines {
				lines++
				p.t.Logf("read at %d: %T %+v", batch.Time, item, item)
			}
		}
		for _, failure := range batch.Failures {
			log(true, failure)
		}
		for _, call := range batch.Calls {
			log(call.Error != "", call)
		}
		for _, record := range batch.Records {
			log(record.Start == 0 || record.End <= record.Start, record)
		}
		for _, run := range batch.Runs {
			log(run.Untimed, run)
		}
	}
}

func TestFailuresOfACUDAProgram(t *testing.T) {
	program := compileCUDA(t, "failing.cu")
	inBothModes(t, "memory", func(t *testing.T, mode string) {
		failed := startFailing(t, mode, nil, program, "memory", "exit").finish()
		assert.Equal(t, twoRefusals, failed.types())
		if mode == "light" {
			assert.Equal(t, int64(1<<40), failed.event("2").Int(semconv.FailureRequested))
			assert.Positive(t, failed.event("2").Int(semconv.FailureFree))
		}
	})
	for _, c := range []struct{ fault, kernel, end string }{
		{"assert", "fail_assertion", "input"},
		{"address", "write_nowhere", "exit"},
		{"unawaited", "write_nowhere", "input"},
	} {
		inBothModes(t, c.fault, func(t *testing.T, mode string) {
			p := startFailing(t, mode, nil, program, c.fault, c.end)
			p.line()
			if c.end == "input" {
				began := time.Now()
				haveCome := func() bool { return len(p.c.failures()) == len(oneFault) }
				assert.Eventually(t, haveCome, verdictLimit, pollEvery, "the failures of a process that lives on")
				t.Logf("FIGURES: exported after %v", time.Since(began))
			}
			failed := p.finish()
			assert.Equal(t, oneFault, failed.types())
			assert.Contains(t, failed.event("2")[semconv.FailureKernels], c.kernel)
		})
	}
	t.Run("abort/light", func(t *testing.T) {
		failed := startFailing(t, "light", nil, program, "address", "abort").finish()
		assert.Equal(t, oneFault, failed.types())
		assert.Contains(t, failed.event("2")[semconv.FailureKernels], "write_nowhere")
	})
}

// The cases about memory take most of the device's, so they run beside nothing else.
func TestFailuresOfFrameworks(t *testing.T) {
	for name, env := range map[string][]string{
		"memory":     nil,
		"expandable": {"PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"},
	} {
		inBothModes(t, name, func(t *testing.T, mode string) {
			failed := startFailing(t, mode, env, pythonScript("failing.py", "memory")...).finish()
			assert.Equal(t, twoRefusals, failed.types())
			assert.Equal(t, int64(1<<32), failed.event("4").Int(semconv.FailureRequested))
			assert.Positive(t, failed.event("4").Int(semconv.FailureFree))
		})
	}
	inBothModes(t, "fault", func(t *testing.T, mode string) {
		t.Parallel()
		failed := startFailing(t, mode, nil, pythonScript("failing.py", "fault")...).finish()
		assert.Equal(t, oneFault, failed.types())
		assert.Contains(t, failed.event("2")[semconv.FailureKernels], "index")
	})
	inBothModes(t, "jax", func(t *testing.T, mode string) {
		t.Parallel()
		env := []string{"XLA_PYTHON_CLIENT_PREALLOCATE=false"}
		failed := startFailing(t, mode, env, pythonScript("failing.py", "jax")...).finish()
		assert.Equal(t, map[string]any{"2": semconv.ErrorOutOfMemory}, failed.types())
	})
}
