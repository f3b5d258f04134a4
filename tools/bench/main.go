//go:build linux

// Bench measures what tracing costs on an NVIDIA GPU, beside no tracer, CUPTI alone and
// torch.profiler. docs/dev/performance.md gives the method.
//
// plan.go lists the comparisons, and trial.go runs them on worker processes that speak the commands of
// protocol.go. The files host*_test.go are the benchmarks that need no GPU.
//
// It needs no Go where it runs: only cc, the otelgpu command, and a Python with PyTorch and OpenTelemetry's SDK.
// Three rows need transformers, torchvision and JAX too. It exits with 1 if an arm failed, and not for a missed target.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A harness is one run of the program.
type harness struct {
	options
	results
	out   io.Writer    // for the tables
	log   io.Writer    // for progress and problems
	dir   string       // the workers' files and logs
	core  *unix.CPUSet // for launching threads, or nil
	began time.Time

	hung        map[*arm]bool // the arms that later trials leave out
	countersErr error         // why counters cannot be sampled, once that is known

	mu     sync.Mutex // guards causes and Problems
	causes []string   // the problems that have been printed in full
}

func main() {
	log.SetFlags(0)
	if tracer := os.Getenv(tracerVariable); tracer != "" {
		if err := runGoWorker(context.Background(), tracer); err != nil {
			log.Fatal(err)
		}
		return
	}
	if err := runHarness(); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal("bench: ", err)
	}
}

func runHarness() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	h, err := newHarness(os.Args[1:], os.Stdout, os.Stderr)
	if err != nil {
		return err
	}
	h.core, err = reserveCore()
	if h.core == nil || err != nil {
		h.progress("launching threads have no core to themselves: %v", cmp.Or(err, errors.New("there are too few")))
	}
	h.Machine = describeMachine(ctx)
	return h.run(ctx)
}

func newHarness(args []string, out, messages io.Writer) (*harness, error) {
	o, err := parseOptions(args, messages)
	if err != nil {
		return nil, err
	}
	return &harness{
		options: o,
		out:     out,
		log:     messages,
		began:   time.Now(),
		hung:    map[*arm]bool{},
	}, nil
}

// run runs the trials, the windows and the soaks. It saves after each, so that a run which is cut short leaves
// what it had.
func (h *harness) run(ctx context.Context) (err error) {
	h.dir, err = os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(h.dir)
	if err := h.save(h.json); err != nil {
		return err
	}
	if err := build(h.dir); err != nil {
		return err
	}

	if len(h.plan) > 0 {
		for first := 0; first < h.processes && ctx.Err() == nil; first += h.together {
			h.runTrials(ctx, first, min(first+h.together, h.processes))
			err = h.save(h.json)
		}
		h.printTable(h.out, h.plan)
	}
	if h.asksFor(pauseComparison) && ctx.Err() == nil {
		h.Windows = h.measureWindows(ctx, pauseComparison)
		h.Windows.print(h.out)
		err = h.save(h.json)
	}
	for _, c := range soaks {
		if h.asksFor(c) && h.soak > 0 && ctx.Err() == nil {
			r := h.runSoak(ctx, c)
			r.print(h.out)
			h.Soaks = append(h.Soaks, r)
			err = h.save(h.json)
		}
	}
	if len(h.Problems) > 0 {
		problems := fmt.Errorf("%d problems, which %s lists too; the first: %s", len(h.Problems), h.json, h.Problems[0])
		err = errors.Join(err, problems)
	}
	return cmp.Or(ctx.Err(), err)
}

func (h *harness) progress(format string, args ...any) {
	fmt.Fprintf(h.log, "%3.0f s  %s\n", time.Since(h.began).Seconds(), fmt.Sprintf(format, args...))
}

// reportProblem records a failure and prints it. A cause is printed in full only the first time.
func (h *harness) reportProblem(who string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := err.Error()
	h.Problems = append(h.Problems, who+": "+cause)
	if slices.Contains(h.causes, cause) {
		cause = "as above"
	}
	h.causes = appendUnique(h.causes, cause)
	h.progress("FAILED %s: %s", who, cause)
}

func describeMachine(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	gpus, _ := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=name,driver_version",
		"--format=csv,noheader").Output()
	first, _, _ := strings.Cut(string(gpus), "\n")
	return fmt.Sprintf("GPU and driver: %s. Cores: %d.", cmp.Or(first, "unknown"), runtime.NumCPU())
}
