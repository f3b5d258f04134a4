package report

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// explainedSpans is the number of spans and ranges whose device time an explanation prints.
	explainedSpans = 6

	// explainedKernels is the number of kernels that it prints for the longest of them.
	explainedKernels = 3
)

// deviceTimes lists the longest operations of a table, each with its longest kernels if those are timed.
func (t *operationTable) deviceTimes(level activity.Level) []explain.DeviceTime {
	var times []explain.DeviceTime
	for _, o := range t.longest() {
		time := explain.DeviceTime{Operation: o.name, Level: level.String(), Time: o.nanoseconds, Count: o.count}
		if level == activity.LevelFull {
			kernels := slices.SortedFunc(maps.Values(o.activities), longestFirst)
			for _, k := range kernels[:min(len(kernels), shownActivities)] {
				time.Kernels = append(time.Kernels, explain.Kernel{Name: k.name, Time: k.nanoseconds, Count: k.count})
			}
		}
		times = append(times, time)
	}
	return times
}

// printDeviceTimes prints the first few of one level as shares of a total, and the kernels of the first.
func printDeviceTimes(out io.Writer, e *explain.Explanation, level activity.Level, total int64) {
	isOfOtherLevel := func(t explain.DeviceTime) bool { return t.Level != level.String() }
	times := slices.DeleteFunc(slices.Clone(e.DeviceTimes), isOfOtherLevel)
	if len(times) == 0 {
		return
	}
	heading := "GPU TIME"
	if level == activity.LevelLight {
		heading = "HELD TIME"
	}
	title := "THE SPAN OR RANGE THAT LAUNCHED IT"
	if e.WarmUp != nil {
		title += ", WARM-UP INCLUDED"
	}
	fmt.Fprintf(out, accountFormat, heading, "SHARE", title)
	for i, t := range times[:min(len(times), explainedSpans)] {
		fmt.Fprintf(out, accountFormat, duration(t.Time), share(t.Time, total), clip.Terminal(t.Operation))
		if i > 0 {
			continue
		}
		for _, k := range t.Kernels[:min(len(t.Kernels), explainedKernels)] {
			fmt.Fprintf(out, accountFormat, duration(k.Time), share(k.Time, total), "  "+clip.Terminal(k.Name))
		}
	}
	fmt.Fprintln(out)
}
