//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// prepareFactor multiplies the hang limit for a worker's first command: importing PyTorch reads gigabytes.
	prepareFactor = 5
	// captureLinger is how long after the warm-ups their capture has surely ended.
	captureLinger = 200 * time.Millisecond
	// warmUpWindow is long enough for two requests of a workload.
	warmUpWindow = 700 * time.Millisecond
)

// A trial starts a fresh process for each arm, and takes those processes through every workload.
type trial struct {
	*harness
	number   int
	rounds   int // blocks of each arm in each workload
	workers  map[*arm]*process
	entries  []*entry
	warmedUp time.Time // when the warm-ups had ended
}

// An entry is one arm's part in one workload of a trial.
type entry struct {
	*record
	arm      *arm
	workload *workload
	worker   *process

	onBefore float64 // seconds of capture in the warm-up
	busy     float64 // seconds in blocks
}

// runTrials runs the trials with the numbers from first up to end. Their workers start and stop together, since that
// takes much longer than measuring does. They are measured one trial after the other.
func (h *harness) runTrials(ctx context.Context, first, end int) {
	var trials []*trial
	var preparing sync.WaitGroup
	for number := first; number < end; number++ {
		t := &trial{
			harness: h,
			number:  number,
			rounds:  (h.pairs + number) / h.processes, // Over all trials, these add up to h.pairs.
			workers: map[*arm]*process{},
		}
		trials = append(trials, t)
		t.startWorkers(ctx)
		for a := range t.workers {
			preparing.Go(func() { t.prepare(a) })
		}
	}
	preparing.Wait()
	for _, t := range trials {
		t.measureAll(ctx)
	}
	var stopping sync.WaitGroup
	for _, t := range trials {
		for a := range t.workers {
			stopping.Go(func() { t.stopWorker(a) })
		}
	}
	stopping.Wait()
	for _, t := range trials {
		t.check()
	}
}

// measureAll takes the trial's workers, which have been warmed up, through every workload.
func (t *trial) measureAll(ctx context.Context) {
	t.warmedUp = time.Now()
	t.progress("trial %d: %d workers are up", t.number+1, len(t.workers))
	for _, w := range t.plan.workloads() {
		entries := slices.DeleteFunc(slices.Clone(t.entries), func(e *entry) bool { return e.workload != w })
		t.measure(ctx, w, entries)
		t.progress("trial %d: %s", t.number+1, medians(w, entries))
	}
	if t.profile && t.number == t.processes-1 {
		t.takeProfiles()
	}
}

func (t *trial) stopWorker(a *arm) {
	err := t.workers[a].stop(t.hangLimit)
	if err != nil {
		t.reportProblem(a.name, err)
	}
}

// startWorkers starts every arm's worker, in shuffled order.
// An arm that has hung in an earlier trial is left out.
func (t *trial) startWorkers(ctx context.Context) {
	var env []string
	if slices.ContainsFunc(t.plan, comparison.needsTorch) {
		env = []string{"BENCH_TORCH=1"}
	}
	for _, a := range shuffled(t.plan.arms(nil)) {
		if !t.hung[a] {
			t.workers[a] = t.startWorker(ctx, a, env...)
		}
	}
	for _, w := range t.plan.workloads() {
		for _, a := range t.plan.arms(w) {
			worker := t.workers[a]
			if worker == nil {
				continue
			}
			r := &record{Workload: w.Name, Arm: a.name, Trial: t.number}
			t.Records = append(t.Records, r)
			t.entries = append(t.entries, &entry{
				record:   r,
				arm:      a,
				workload: w,
				worker:   worker,
			})
		}
	}
}

// prepare warms up each workload of an arm, and pins the threads that launch.
func (t *trial) prepare(a *arm) {
	var threads []int
	for _, e := range t.entries {
		if e.arm == a {
			threads = append(threads, t.ask(e, "prepare").Threads...)
		}
	}
	if a.hadWindow {
		t.passWindow(a)
	}
	if err := t.pin(threads); err != nil && t.workers[a].err == nil {
		t.reportProblem(a.name, fmt.Errorf("pinning: %w", err))
	}
}

// passWindow runs each workload of an arm inside a profile window, and waits until that has closed.
func (t *trial) passWindow(a *arm) {
	for _, e := range t.entries {
		if e.arm != a || e.Error != "" {
			continue
		}
		t.fail(e, t.openWindow(e.worker, warmUpWindow))
		t.ask(e, "prepare")
		t.fail(e, t.awaitWindow(e.worker, false))
	}
}

// ask sends a command to an entry's worker. It does nothing for an entry that has failed.
func (t *trial) ask(e *entry, do string) reply {
	if e.Error != "" {
		return reply{}
	}
	c := command{Do: do, workload: *e.workload, Region: e.arm.wasOn}
	limit := t.hangLimit
	c.Requests *= t.scale
	if do == "prepare" {
		limit *= prepareFactor
	}
	r, err := e.worker.ask(c, limit)
	t.fail(e, err)
	return r
}

// fail records the first error of an entry. A nil error is ignored.
func (t *trial) fail(e *entry, err error) {
	if err == nil || e.Error != "" {
		return
	}
	e.Error = err.Error()
	t.reportProblem(e.Arm+", "+e.Workload, err)
}

// block times one block, and records the seconds of one launch, replay or step in it.
func (t *trial) block(e *entry) {
	r := t.ask(e, "block")
	if e.Error != "" {
		return
	}
	units := e.workload.Requests * t.scale * e.workload.units
	e.busy += r.Seconds
	e.Seconds = append(e.Seconds, r.Seconds/float64(units))
}

// measure takes the entries of one workload through all of the trial's rounds.
func (t *trial) measure(ctx context.Context, w *workload, entries []*entry) {
	for _, e := range entries {
		if w.Sampled && e.arm.exports() && e.Error == "" {
			t.noteCaptureSoFar(e)
		}
		t.ask(e, "begin")
	}
	if w == counted {
		t.measureCounters(ctx, entries)
	} else {
		t.interleave(w, entries)
	}
	for _, e := range entries {
		r := t.ask(e, "end")
		e.Traced = r.Traced
		e.Captured = r.Traced
		e.Records = r.Records
		t.hung[e.arm] = errors.Is(e.worker.err, errHung)
	}
}

// interleave runs one block of each entry in each round, in shuffled order, so that drift affects all arms alike.
func (t *trial) interleave(w *workload, entries []*entry) {
	for round := range t.rounds {
		for i, e := range shuffled(entries) {
			if round == 0 && i == 0 && !w.Sampled {
				t.ask(e, "block") // An untimed block lets the GPU's clocks settle.
			}
			t.block(e)
		}
	}
}

// noteCaptureSoFar waits for metrics in which the warm-up's capture has ended, and notes how long that was on.
func (t *trial) noteCaptureSoFar(e *entry) {
	s := e.worker.sink
	isAfterWarmUp := func(p receiver.Point) bool { return p.Time.After(t.warmedUp.Add(captureLinger)) }
	err := e.worker.await("the warm-up's metrics", t.hangLimit, func() bool {
		return slices.ContainsFunc(s.Points(semconv.MetricCaptureTime.Name), isAfterWarmUp)
	})
	t.fail(e, err)
	e.onBefore = s.captureSeconds("on")
}

func shuffled[T any](list []T) []T {
	list = slices.Clone(list)
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}
