//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	soakRate   = 400_000 // records a second
	soakLength = 3 * time.Minute
	flatMB     = 4 // of growth that still count as flat
)

// A soakResult has a reading for each second's worth of work. Memory is in MB.
type soakResult struct {
	Arm                      string
	Seconds                  float64
	Launched, Exported       int
	Dropped                  float64
	UntracedMB               float64 // the same program's peak
	Program, Reader, Device  []float64
	ReaderCores, HelperCores float64 // the latter: all the program's threads but the launching one
	Error                    string  `json:",omitzero"`
}

// runSoak compares with a short run of the same program under base.
func (h *harness) runSoak(ctx context.Context, a, base *arm) *soakResult {
	untraced, err := h.sustain(ctx, base, min(h.soak, 2*time.Second))
	r := &soakResult{}
	if err == nil {
		r, err = h.sustain(ctx, a, h.soak)
		r.UntracedMB = slices.Max(untraced.Program)
	}
	if r.Arm = a.name; err != nil {
		r.Error = err.Error()
		h.complain(a.name+", soak", err)
	}
	return r
}

func (h *harness) sustain(ctx context.Context, a *arm, length time.Duration) (r *soakResult, err error) {
	r = &soakResult{}
	p := h.startWorker(ctx, a, "OTELGPU_GRAPH_NODES=true", "OTELGPU_DEVICE_METRICS=true")
	err = errors.Join(h.drive(p, a, length, r), p.stop(h.patience))
	_, r.Exported = p.sink.summarised(soak.Name)
	if p.sink.Receiver != nil {
		r.Dropped = p.sink.Total(semconv.MetricRecordsDropped.Name)
	}
	if err == nil && a.exports() && r.Exported == 0 {
		err = p.explain(errors.New("it captured nothing"))
	}
	return r, err
}

func (h *harness) drive(p *process, a *arm, length time.Duration, r *soakResult) error {
	ready, err := p.ask(command{Do: "prepare", workload: *soak}, 5*h.patience)
	if err != nil {
		return err
	}
	dirs := []string{fmt.Sprint("/proc/", ready.PID), fmt.Sprintf("/proc/%d/task/%d", ready.PID, ready.Threads[0])}
	if a.tracer == byRun {
		reader, err := findReader(p.cmd.Process.Pid)
		if err != nil {
			return p.explain(err)
		}
		dirs = append(dirs, reader)
	}
	read := func() (u [3]usage, err error) {
		for i := 0; i < len(dirs) && err == nil; i++ {
			u[i], err = readUsage(dirs[i])
		}
		return u, err
	}
	first, err := read()
	perSecond, start := soakRate/soak.least, time.Now()
	for i, done := 1, false; err == nil && !done; i++ {
		if _, err = p.ask(command{Do: "block", workload: *soak}, h.patience); err != nil {
			break
		}
		r.Launched += soak.least
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		if done = time.Since(start) >= length; i%perSecond != 0 && !done {
			continue
		}
		memory, askErr := p.ask(command{Do: "memory"}, h.patience)
		u, readErr := read()
		if err = errors.Join(askErr, readErr); err != nil {
			break
		}
		r.Seconds = time.Since(start).Seconds()
		cores := func(i int) float64 { return (u[i].cpuSeconds - first[i].cpuSeconds) / r.Seconds }
		r.HelperCores, r.ReaderCores = cores(0)-cores(1), cores(2)
		r.Program, r.Reader, r.Device = append(r.Program, u[0].resident), append(r.Reader, u[2].resident), append(r.Device, float64(memory.DeviceBytes)/1e6)
		if len(r.Program)%30 == 0 {
			h.progress("soak, %s: %d records; the program has %.0f MB, the reader %.0f", a.name, r.Launched, u[0].resident, u[2].resident)
		}
	}
	return err
}

// growth is how far the median of the last third lies above that of the middle third.
func growth(values []float64) float64 {
	n := len(values)
	if n < 3 {
		return math.NaN()
	}
	return median(values[2*n/3:]) - median(values[n/3:2*n/3])
}

// print calls nothing met in a soak that was too short, too slow or broken off.
func (r *soakResult) print(to io.Writer) {
	if len(r.Program) == 0 {
		fmt.Fprintf(to, "\nSoak, %s: error\n", r.Arm)
		return
	}
	rate := float64(r.Launched) / r.Seconds
	fmt.Fprintf(to, "\n| Soak, %s: %.0f records/s for %.0f s | Measured | Limit | Result |\n|---|---|---|---|\n", r.Arm, rate, r.Seconds)
	row := func(what string, value, limit float64) {
		result := "met"
		switch {
		case r.Error != "":
			result = "error"
		case value > limit:
			result = "missed"
		case rate < 0.99*soakRate || r.Seconds < soakLength.Seconds():
			result = "inconclusive"
		}
		fmt.Fprintf(to, "| %s | %.6g | %v | %s |\n", what, math.Round(value*100)/100, limit, result)
	}
	row(fmt.Sprintf("records of %d that are in no exported summary", r.Launched), math.Abs(float64(r.Launched-r.Exported)), 0)
	row("records counted as dropped", r.Dropped, 0)
	if r.Arm == run.name {
		row("the reader's cores", r.ReaderCores, 0.5)
		row("the reader's peak, MB", slices.Max(r.Reader), 128)
		row("the reader's growth, MB", growth(r.Reader), flatMB)
		fmt.Fprintf(to, "| cores of the program's threads that do not launch | %.2f | | |\n", r.HelperCores)
	} else {
		row("cores of the threads that do not launch", r.HelperCores, 0.5)
	}
	row("added to the program, MB", slices.Max(r.Program)-r.UntracedMB, 64)
	row("the program's growth, MB", growth(r.Program), flatMB)
	row("the device's growth, MB", growth(r.Device), flatMB)
}
