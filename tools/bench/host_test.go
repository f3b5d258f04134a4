//go:build linux && cgo

package main

// The files host*_test.go are make bench: the targets that need no GPU. Each benchmark
// takes its own number of rounds, and prints a table.

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

const hostRounds = 40

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// buildFake returns the path of a library that stands in for the driver and CUPTI.
func buildFake(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "libcupti.so.12")
	if output, err := exec.Command("cc", "-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", path, "testdata/requests.c").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return path
}

func cpuTime(clock int32) float64 {
	var t unix.Timespec
	_ = unix.ClockGettime(clock, &t)
	return float64(t.Nano())
}

// inProcess returns the nanoseconds of CPU that all threads, the garbage collector's too, take during work.
func inProcess(work func()) float64 {
	start := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	work()
	return cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID) - start
}

// onThread returns those that the calling thread takes.
func onThread(work func()) float64 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	start := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	work()
	return cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - start
}

// A contender runs a block, and returns its nanoseconds for each unit of work.
type contender struct {
	name  string
	block func() float64
	times [][]float64 // by heat
}

// race is one heat. In each round all run one block, in shuffled order. The first rounds warm up.
func race(warmUp, rounds int, all ...*contender) {
	for _, c := range all {
		if rounds > 0 {
			c.times = append(c.times, nil)
		}
	}
	for round := range warmUp + rounds {
		for _, c := range shuffled(all) {
			if time, heat := c.block(), len(c.times)-1; round >= warmUp {
				c.times[heat] = append(c.times[heat], time)
			}
		}
	}
}

func (c *contender) mean() float64 { return mean(slices.Concat(c.times...)) }

// paired estimates ratio(heat, round) over c's blocks.
func (c *contender) paired(ratio func(heat, round int) float64) estimate {
	groups := make([][]float64, len(c.times))
	for heat, times := range c.times {
		for round := range times {
			groups[heat] = append(groups[heat], ratio(heat, round))
		}
	}
	if len(groups) == 1 { // one process has no luck to tell from another's
		groups = slices.Collect(slices.Chunk(groups[0], 1))
	}
	return estimateRatio(groups)
}

func (c *contender) over(base *contender) estimate {
	return c.paired(func(heat, round int) float64 { return c.times[heat][round] / base.times[heat][round] })
}

func heading(title, unit, ratio string) {
	fmt.Printf("\n| %s | %s | %s | 95%% bound | Target | Result |\n|---|---|---|---|---|---|\n", title, unit, ratio)
}

func printBase(c *contender) { fmt.Printf("| %s | %.0f | | | | |\n", c.name, c.mean()) }

func printAtMost(c *contender, e estimate, target float64) {
	fmt.Printf("| %s | %.0f | %.3f | %.3f | at most %v | %s |\n", c.name, c.mean(), e.ratio, e.upper, target, e.verdict(target))
}

// printFaster takes zero times for no target.
func printFaster(c, base *contender, times float64) {
	e, result := c.over(base), "|"
	if times > 0 {
		result = fmt.Sprintf("at least %v | %s", times, e.verdict(1/times))
	}
	fmt.Printf("| %s | %.0f | %.1f | %.1f | %s |\n", c.name, c.mean(), 1/e.ratio, 1/e.upper, result)
}
