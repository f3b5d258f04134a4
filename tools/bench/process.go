//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var errHung = errors.New("no answer in time")

// stderrTail is how many bytes of a process's standard error an error message quotes.
const stderrTail = 1000

// A process is a child in a process group of its own, with its own sink. One that has
// failed gives the same error from then on.
type process struct {
	cmd    *exec.Cmd
	sink   *sink
	in     *os.File           // writes to its standard input
	out    *os.File           // reads its standard output
	lines  *bufio.Reader      // buffers out
	log    string             // the file of its standard error
	kill   context.CancelFunc // ends the whole process group
	socket string             // for otelgpu control, in light mode
	exited chan struct{}
	err    error
}

// start runs a command with none of the caller's settings for otelgpu or OpenTelemetry.
// If the start fails, the process holds the error.
func (h *harness) start(ctx context.Context, env []string, words ...string) *process {
	ctx, kill := context.WithCancel(ctx)
	p := &process{cmd: exec.CommandContext(ctx, words[0], words[1:]...), kill: kill, exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "OTEL") && !strings.HasPrefix(v, "OTELGPU_CUPTI_PATH=")
	})
	p.sink, p.err = newSink()
	if p.err == nil {
		own := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + p.sink.Address, "OTELGPU_DIR=" + h.dir}
		p.cmd.Env = slices.Concat(inherited, own, env)
		p.err = p.launch(h.dir)
	}
	if p.err != nil {
		close(p.exited)
	}
	return p
}

// launch connects the command's standard files, and starts it.
func (p *process) launch(dir string) error {
	log, err := os.CreateTemp(dir, "stderr")
	if err != nil {
		return err
	}
	defer log.Close()
	var stdin, stdout *os.File
	stdin, p.in, err = os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	p.out, stdout, err = os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()

	p.lines = bufio.NewReader(p.out)
	p.log = log.Name()
	p.cmd.Stdin = stdin
	p.cmd.Stdout = stdout
	p.cmd.Stderr = log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	return nil
}

// startWorker starts an arm's worker. Device metrics are off, because reading them would act on the blocks of
// every arm.
func (h *harness) startWorker(ctx context.Context, a *arm, moreEnv ...string) *process {
	env := []string{
		tracerVariable + "=" + a.tracer,
		"BENCH_KERNELS=" + filepath.Join(h.dir, "kernels.so"),
		"OTELGPU_DEVICE_METRICS=false",
		"OMP_NUM_THREADS=1",
		"PYTHONHASHSEED=0",
		"TEARDOWN_CUPTI=0",
		"XLA_PYTHON_CLIENT_PREALLOCATE=false",
		"XLA_FLAGS=--xla_gpu_autotune_level=0", // so that every process runs the same kernels
	}
	words := []string{h.python, filepath.Join(h.dir, "workers", "worker.py")}
	if a.inGo {
		words = []string{h.self}
	}
	var socket string
	switch {
	case a.light:
		socket = filepath.Join(h.dir, fmt.Sprint("socket", rand.Uint32()))
		words = append([]string{h.otelgpu, "run", "--socket", socket, "--"}, words...)
	case a.tracer == byFloor:
		env = append(env, "CUDA_INJECTION64_PATH="+filepath.Join(h.dir, "floor.so"))
	case a == earlier:
		words = append([]string{h.earlier, "run", "--"}, words...)
	case a.tracer == byRun:
		words = append([]string{h.otelgpu, "run", "--"}, words...)
	}
	p := h.start(ctx, slices.Concat(env, a.env, moreEnv), words...)
	p.socket = socket
	return p
}

// ask sends a command and returns the reply. It kills a worker that does not answer within the limit.
// A worker that answers with an error lives on.
func (p *process) ask(c command, limit time.Duration) (r reply, err error) {
	if p.err != nil {
		return r, p.err
	}
	err = errors.Join(json.NewEncoder(p.in).Encode(c), p.out.SetReadDeadline(time.Now().Add(limit)))
	var line []byte
	for err == nil && (len(line) == 0 || line[0] != '{') { // Libraries print lines too.
		line, err = p.lines.ReadBytes('\n')
	}
	if err == nil {
		err = json.Unmarshal(line, &r)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return r, p.fail(fmt.Errorf("%s: %w", c.Do, errHung))
	case err != nil:
		return r, p.fail(fmt.Errorf("%s: %w", c.Do, err))
	case r.Error != "":
		return r, p.explain(errors.New(r.Error))
	}
	return r, nil
}

// fail kills the process, and keeps the cause as its error.
func (p *process) fail(cause error) error {
	p.kill()
	if p.ended(5 * time.Second) {
		cause = fmt.Errorf("%w (%v)", cause, p.cmd.ProcessState)
	}
	p.err = p.explain(cause)
	return p.err
}

// explain adds the end of the process's standard error to a cause.
func (p *process) explain(cause error) error {
	text, _ := os.ReadFile(p.log)
	if tail := strings.TrimSpace(string(text[max(0, len(text)-stderrTail):])); tail != "" {
		return fmt.Errorf("%w\n%s", cause, tail)
	}
	return cause
}

// ended waits for the process to exit, and reports whether it has.
func (p *process) ended(within time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(within):
		return false
	}
}

// stop ends the input, and waits until all is exported. It returns only an error that is new.
func (p *process) stop(limit time.Duration) (err error) {
	_ = p.in.Close()
	switch {
	case p.err != nil:
	case !p.ended(limit):
		err = p.fail(fmt.Errorf("exit: %w", errHung))
	case !p.cmd.ProcessState.Success():
		err = p.fail(errors.New("it ended badly"))
	}
	p.kill()
	_ = p.out.Close()
	if p.sink.Receiver != nil {
		p.sink.Close()
	}
	return err
}

// await polls until holds is true, the process ends or the time is up.
func (p *process) await(what string, limit time.Duration, holds func() bool) error {
	deadline := time.Now().Add(limit)
	for p.err == nil && !holds() {
		if p.ended(20*time.Millisecond) || time.Now().After(deadline) {
			return p.fail(fmt.Errorf("waiting for %s: %w", what, errHung))
		}
	}
	return p.err
}
