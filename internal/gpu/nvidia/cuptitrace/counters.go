package cuptitrace

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/counters"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvcounters"
)

const (
	// maxMeasuredDevices is MAX_DEVICES of capture/cupti_counters.c.
	maxMeasuredDevices = 64

	// These bound the launches that are remembered, measured and not.
	maxMeasuredLaunches   = 1 << 12
	maxUnmeasuredLaunches = 1 << 15

	// maxCatalog bounds the counters that a batch keeps before another list, so that a ring cannot swell a batch.
	maxCatalog = 8 * capture.MaxCounters

	// maxWarnings bounds the different errors that the user is told of.
	maxWarnings = 16

	// longestKernel is the longest duration that is believed, in nanoseconds.
	longestKernel = 24 * 3600e9
)

// kernelCounters joins the reports of exact counters with CUPTI's records, and counts
// the kernels that had none.
//
// CUPTI 13.0 gives a measured kernel one record without times. NVIDIA does not promise that, so this also
// handles no record, a record for each pass, and the copies that restore the kernel's memory.
// One record comes out, with the length that the profiler measured.
type kernelCounters struct {
	translator *Translator

	wanted bool     // Kernels are to be measured at this point of the ring.
	list   string   // the latest list of counters
	names  []string // of that list, or nil if it is unsound

	// Both maps are by CUPTI's correlation id.
	measured   aging.Map[uint32, *measuredLaunch]
	unmeasured aging.Map[uint32, seenParts]
	running    [maxMeasuredDevices]*measuredLaunch
	lastGraph  uint32 // the correlation id of the last graph launch that was counted

	// These count since the last read.
	notProfiled uint64
	lost        uint64

	warned   map[string]bool
	warnings []error
}

// seenParts says which records of an unmeasured launch have come.
type seenParts uint8

const (
	seenKernel seenParts = 1 << iota
	seenCall
	seenBoth = seenKernel | seenCall
)

// A measuredLaunch waits for its end, and for a timed record or else its API call,
// which CUPTI records after the work.
type measuredLaunch struct {
	kernel   activity.Record // from the report, until CUPTI has a record
	recorded bool            // kernel is CUPTI's record
	end      *report
	called   bool
	callTime int64
	done     bool
}

func newKernelCounters(translator *Translator) *kernelCounters {
	c := &kernelCounters{translator: translator, warned: map[string]bool{}}
	c.measured.Limit = maxMeasuredLaunches
	c.unmeasured.Limit = maxUnmeasuredLaunches
	c.measured.Evict = func(launch *measuredLaunch) {
		if launch.recorded && !launch.done {
			launch.done = true
			c.lost++
		}
	}
	return c
}

func (c *kernelCounters) isMeasured(correlation uint32) bool {
	_, measured := c.measured.Get(correlation)
	return measured
}

// takeKernel reports whether the kernel is a measured one, which the caller must then not translate.
func (c *kernelCounters) takeKernel(batch *activity.Batch, kernel *activity.Record) bool {
	correlation := uint32(kernel.Correlation)
	launch, measured := c.measured.Get(correlation)
	if !measured {
		if kernel.Graph == 0 {
			c.noteUnmeasured(correlation, seenKernel)
		}
		return false
	}
	if !launch.done && !isTimed(&launch.kernel) {
		launch.kernel = *kernel
		launch.recorded = true
		c.emitIfComplete(batch, launch)
	}
	return true
}

// takeCall reports whether the call is of a measured kernel, and so must not be translated by the caller.
func (c *kernelCounters) takeCall(batch *activity.Batch, call *Call) bool {
	// A graph counts once, at its launch, since its records also come while capture is off.
	if c.wanted && strings.Contains(call.Name, "GraphLaunch") && call.Result == 0 && call.Correlation != c.lastGraph {
		c.lastGraph = call.Correlation
		c.notProfiled++
	}
	launch, measured := c.measured.Get(call.Correlation)
	if !strings.Contains(call.Name, "Launch") {
		return measured
	}
	if !measured {
		c.noteUnmeasured(call.Correlation, seenCall)
		return false
	}
	if !launch.called {
		launch.called = true
		launch.callTime = call.Start
		call.End = call.Start // Measuring has held the call, which tells nothing of the program.
		c.translator.AddCall(batch, call)
		c.emitIfComplete(batch, launch)
	}
	return true
}

// noteUnmeasured counts an unmeasured kernel once both it and its call have come. Some versions
// also record kernels while capture is off, and a call into a stream capture runs nothing.
func (c *kernelCounters) noteUnmeasured(correlation uint32, part seenParts) {
	if !c.wanted {
		return
	}
	before, _ := c.unmeasured.Get(correlation)
	if before != seenBoth && before|part == seenBoth {
		c.notProfiled++
	}
	c.unmeasured.Put(correlation, before|part)
}

func (c *kernelCounters) takeReport(batch *activity.Batch, r *report) {
	switch {
	case r.stage == stageList:
		c.abandonAll(batch)
		c.wanted = r.list != ""
		if c.wanted {
			c.setList(batch, r.list)
		}
	case r.stage == stageFailure:
		c.warnOnce(fmt.Sprint(r.result, r.text), r.failure)
	case r.device >= maxMeasuredDevices || r.correlation == 0:
		// The capture code sends no such report, but another process's ring may hold anything.
	case r.stage == stageBegin:
		c.begin(batch, r)
	case r.stage == stageEnd:
		launch := c.running[r.device]
		if launch != nil && launch.kernel.Correlation == uint64(r.correlation) {
			c.end(batch, r.device, r)
		}
	}
}

func (c *kernelCounters) begin(batch *activity.Batch, r *report) {
	c.abandon(batch, r.device)
	c.wanted = true
	c.setList(batch, r.list)
	launch := &measuredLaunch{kernel: activity.Record{
		Kind:         activity.Kernel,
		Device:       r.device,
		Correlation:  uint64(r.correlation),
		Name:         r.text,
		Grid:         r.grid,
		Block:        r.block,
		SharedMemory: r.sharedMemory,
	}}
	c.running[r.device] = launch
	c.measured.Put(r.correlation, launch)
}

// end ends the launch that runs on a device.
func (c *kernelCounters) end(batch *activity.Batch, device uint32, r *report) {
	launch := c.running[device]
	c.running[device] = nil
	launch.end = r
	c.emitIfComplete(batch, launch)
}

// abandon stops waiting for the end of a device's launch, which was lost or will not come.
func (c *kernelCounters) abandon(batch *activity.Batch, device uint32) {
	if c.running[device] != nil {
		c.end(batch, device, &report{})
	}
}

func (c *kernelCounters) abandonAll(batch *activity.Batch) {
	for device := range uint32(maxMeasuredDevices) {
		c.abandon(batch, device)
	}
}

// setList checks a new list of counters, and describes them in the batch.
func (c *kernelCounters) setList(batch *activity.Batch, list string) {
	if list == c.list {
		return
	}
	c.list = list
	c.names = nil
	names := strings.Split(list, ",")
	expanded, err := nvcounters.Expand(names, counters.PerKernel)
	if err == nil && !slices.Equal(names, expanded) {
		err = errors.New("want full names, each once")
	}
	if err != nil {
		c.warnOnce("list", func() error {
			return fmt.Errorf("the process's OTELGPU_KERNEL_COUNTERS is unsound: %w", err)
		})
		return
	}
	c.names = names
	batch.Catalog = append(batch.Catalog[:min(len(batch.Catalog), maxCatalog)], nvcounters.DescribeAll(names)...)
}

func isTimed(kernel *activity.Record) bool { return kernel.Start > 0 && kernel.End >= kernel.Start }

// emitIfComplete adds a launch's record and its values to the batch, once they are known.
func (c *kernelCounters) emitIfComplete(batch *activity.Batch, launch *measuredLaunch) {
	kernel := &launch.kernel
	end := launch.end
	if launch.done || end == nil || !isTimed(kernel) && !launch.called {
		return
	}
	launch.done = true
	launch.end = nil
	launchFailed := end.result != 0 && !launch.recorded
	if launchFailed {
		return
	}
	// With neither a duration nor times of its own, the record has none, and the bridge counts it as dropped.
	if end.duration > 0 && end.duration < longestKernel {
		if !isTimed(kernel) {
			kernel.Start = launch.callTime - 1 // The bridge then moves the record, and says so.
		}
		kernel.End = kernel.Start + int64(end.duration)
	}
	c.translator.AddWork(batch, kernel)
	if len(end.values) == 0 || len(end.values) != len(c.names) || end.list != c.list {
		c.notProfiled++
		return
	}
	c.addValues(batch, &batch.Records[len(batch.Records)-1], end.values)
}

func (c *kernelCounters) addValues(batch *activity.Batch, kernel *activity.Record, values []float64) {
	for i, value := range values {
		if math.IsNaN(value) || math.IsInf(value, 0) {
			continue // A ratio of nothing has no value.
		}
		batch.Counters = append(batch.Counters, activity.CounterSample{
			Name:        c.names[i],
			Device:      kernel.Device,
			Kernel:      kernel.Name,
			Correlation: kernel.Correlation,
			Start:       kernel.Start,
			End:         kernel.End,
			Value:       value,
		})
	}
}

// warnOnce keeps an error for the end of the read, unless its key has had one.
func (c *kernelCounters) warnOnce(key string, explain func() error) {
	if !c.warned[key] && len(c.warned) < maxWarnings {
		c.warned[key] = true
		c.warnings = append(c.warnings, explain())
	}
}

// finish ends a read: it adds the counts to the batch, and returns the warnings.
func (c *kernelCounters) finish(batch *activity.Batch, reportsLost bool) error {
	if reportsLost {
		c.abandonAll(batch)
	}
	if c.notProfiled > 0 {
		batch.Interruptions = append(batch.Interruptions, activity.Count{Reason: reasonNotProfiled, N: c.notProfiled})
	}
	if c.lost > 0 {
		batch.Lost = append(batch.Lost, activity.Count{Reason: reasonVendor, N: c.lost})
	}
	err := errors.Join(c.warnings...)
	c.notProfiled = 0
	c.lost = 0
	c.warnings = nil
	return err
}
