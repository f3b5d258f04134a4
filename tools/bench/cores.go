//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// reserveCore keeps this process, and so all that it starts, off one core and its sibling
// threads. It returns that core, or nil on a machine that has too few.
func reserveCore() (*unix.CPUSet, error) {
	var rest, core unix.CPUSet
	if err := unix.SchedGetaffinity(0, &rest); err != nil || rest.Count() < 6 {
		return nil, err
	}
	siblings := func(cpu int) string {
		text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings", cpu))
		return string(text)
	}
	var chosen string
	for cpu := 1023; cpu >= 0; cpu-- { // the first cores serve most interrupts
		if rest.IsSet(cpu) && core.Count() == 0 {
			core.Set(cpu)
			rest.Clear(cpu)
			chosen = siblings(cpu)
		} else if rest.IsSet(cpu) && chosen != "" && siblings(cpu) == chosen {
			rest.Clear(cpu)
		}
	}
	tasks, err := os.ReadDir("/proc/self/task")
	for _, task := range tasks {
		thread, _ := strconv.Atoi(task.Name())
		err = errors.Join(err, unix.SchedSetaffinity(thread, &rest))
	}
	return &core, err
}

// pin moves a worker's launching threads to the reserved core. Threads inherit that, so
// it comes after the warm-up, in which CUPTI and PyTorch start theirs.
func (h *harness) pin(threads []int) (err error) {
	for _, thread := range threads {
		if h.core != nil {
			err = errors.Join(err, unix.SchedSetaffinity(thread, h.core))
		}
	}
	return err
}
