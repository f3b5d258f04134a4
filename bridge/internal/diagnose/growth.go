package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file tells a leak from memory that is filled once. A leak grows with the work, for as long as there is work.
// So a process's launches are cut into equal parts, and its peak of memory must rise from each part to the next.
// Loading a model takes few launches, and a cache's growth tapers off, so neither does that.

const (
	// growthParts is the number of those parts. The first is the warm-up, and only gives the level to start from.
	growthParts = 6

	// evenness is the least rise of any part, as a share of the mean rise.
	evenness = 1.0 / 3

	// leastGrowth is the bytes, and leastLaunches the launches, below which nothing counts as a leak.
	leastGrowth   = 32e6
	leastLaunches = 500

	// While a process runs, a pool may still be filling. So its memory must have grown for longGrowth, during
	// manyLaunches. Shorter growth counts only if it lasts to the process's end.
	longGrowth   = int64(2 * time.Minute)
	manyLaunches = 10_000

	// growthCheckEvery is the time between two looks at a running process.
	growthCheckEvery = int64(10 * time.Second)

	// smallBlock is the size up to which the driver may free a block too quickly for that call to be reported.
	smallBlock = 1 << 20

	// maxTrendPoints bounds a trend.
	maxTrendPoints = 1 << 11
)

// growthRule words the finding that a [GrowthWatch] makes. Its evidence has the bytes of the growth, its time, and
// the launches in that time.
var growthRule = &rule{
	kind: semconv.FindingMemoryGrowth,
	rank: rankWarning,
	message: func(f *Finding) string {
		e := &f.Evidence
		perMinute := int64(float64(e.Bytes) * float64(time.Minute) / float64(max(e.Time, 1)))
		return fmt.Sprintf("Device memory grew steadily with the work, by %s in %s and %s (%s a minute), "+
			"and had not levelled off.",
			bytesText(e.Bytes), durationText(e.Time), countText(e.Count, "launch", "launches"), bytesText(perMinute))
	},
	advice: func(*Finding) string {
		return "Look for tensors or buffers that each step or request keeps, such as a list of losses " +
			"or a cache without a limit."
	},
}

// A GrowthWatch looks for a leak of one process's device memory. The zero value is ready for use.
type GrowthWatch struct {
	launches trend // their running count

	// There are three views of the memory, since each is missing in some cases.
	byDriver      trend // once a second, if the driver's process ids allow
	byAllocations trend // at the level full
	byCalls       trend // the sum of the allocating calls since the last that freed anything

	checkedAt int64
}

// Add takes the launches and the calls of a batch.
func (w *GrowthWatch) Add(batch *activity.Batch) {
	if n := len(batch.Launches); n > 0 {
		w.launches.rise(batch.Launches[0].Time, 0)
		w.launches.rise(batch.Launches[n-1].Time, int64(n))
	}
	if n := len(batch.Runs); n > 0 {
		var launches int64
		for i := range batch.Runs {
			launches += batch.Runs[i].Launches()
		}
		w.launches.rise(batch.Runs[0].Launched, 0)
		w.launches.rise(batch.Runs[n-1].Launched, launches)
	}
	for i := range batch.Calls {
		w.addCall(&batch.Calls[i])
	}
}

func (w *GrowthWatch) addCall(call *activity.Call) {
	if call.Error != "" || call.Kind != activity.CallAllocate && call.Kind != activity.CallFree {
		return
	}
	// Pinned memory is the host's, and a stream's pool takes blocks back too quickly for that call to be reported.
	for _, word := range [...]string{"Host", "Async", "Pool"} {
		if strings.Contains(call.Name, word) {
			return
		}
	}
	if call.Kind == activity.CallFree {
		w.byCalls.points = w.byCalls.points[:0] // A call does not say how much it freed.
	} else if call.Bytes > smallBlock {
		w.byCalls.rise(call.End, int64(call.Bytes))
	}
}

// NoteAllocated takes the bytes that the process has allocated and not freed, at a time.
func (w *GrowthWatch) NoteAllocated(bytes, at int64) { w.byAllocations.add(at, bytes) }

// NoteReading takes the driver's latest reading of the process's memory. It ignores one that it has, or has no time.
func (w *GrowthWatch) NoteReading(bytes, at int64) {
	if at > w.byDriver.last().at {
		w.byDriver.add(at, bytes)
	}
}

// Check returns the finding of a leak and its time, if there is one. Each growth is reported once.
func (w *GrowthWatch) Check(now int64, hasEnded bool) (f Finding, during interval.Interval, found bool) {
	if len(w.launches.points) == 0 || !hasEnded && now-w.checkedAt < growthCheckEvery {
		return f, during, false
	}
	w.checkedAt = now
	all := w.launches.last().value - w.launches.points[0].value

	// A leak may have begun late, so look at the last three quarters of the launches too, and so on.
	for launches := all; launches >= leastLaunches; launches = launches * 3 / 4 {
		borders := w.borders(launches)
		during = interval.New(borders[1], borders[growthParts])
		isLong := during.Length() >= longGrowth && launches >= manyLaunches
		isMostOfTheRun := hasEnded && launches >= all*3/4
		if !isLong && !isMostOfTheRun {
			break
		}
		bytes := w.growthWithin(borders)
		if bytes > 0 {
			w.launches.points = slices.Delete(w.launches.points, 0, len(w.launches.points)-1)
			evidence := Evidence{Bytes: bytes, Time: during.Length(), Count: launches - launches/growthParts}
			return Finding{Kind: semconv.FindingMemoryGrowth, Evidence: evidence}, during, true
		}
	}
	return f, during, false
}

// borders returns the times that cut the latest launches into equal parts.
func (w *GrowthWatch) borders(launches int64) (borders [growthParts + 1]int64) {
	first := w.launches.last().value - launches
	for i := range borders {
		borders[i] = w.launches.timeOf(first + launches*int64(i)/growthParts)
	}
	return borders
}

// growthWithin returns the bytes of a steady growth over some parts, or zero. The driver sees all memory, so it
// decides if it has a reading in each part.
func (w *GrowthWatch) growthWithin(borders [growthParts + 1]int64) int64 {
	bytes, known := w.byDriver.steadyGrowth(borders)
	if known {
		return bytes
	}
	allocated, _ := w.byAllocations.steadyGrowth(borders)
	called, _ := w.byCalls.steadyGrowth(borders)
	return max(allocated, called)
}

// A trend holds the values of something over time, in order, and more coarsely the older they are.
type trend struct {
	points []trendPoint
}

type trendPoint struct{ at, value int64 }

// last returns the latest point, or the zero one.
func (t *trend) last() trendPoint {
	if len(t.points) == 0 {
		return trendPoint{}
	}
	return t.points[len(t.points)-1]
}

// add appends a value. One that comes out of order gets the time of the latest.
func (t *trend) add(at, value int64) {
	at = max(at, t.last().at)
	if len(t.points) == maxTrendPoints {
		t.thin()
	}
	t.points = append(t.points, trendPoint{at, value})
}

// rise appends a value that is greater than the last by some amount.
func (t *trend) rise(at, by int64) { t.add(at, t.last().value+by) }

// thin drops at least half of the points. Of those that are close together for their age, it keeps the highest.
func (t *trend) thin() {
	// With this ratio, a nanosecond and a century are under 900 steps apart.
	const ageToStep = 20
	newest := t.last()
	kept := t.points[:1]
	var stepEnd int64
	for _, p := range t.points[1 : len(t.points)-1] {
		switch {
		case len(kept) == 1 || p.at > stepEnd:
			kept = append(kept, p)
			stepEnd = p.at + (newest.at-p.at)/ageToStep
		case p.value >= kept[len(kept)-1].value:
			kept[len(kept)-1] = p
		}
	}
	t.points = append(kept, newest)
}

// timeOf returns when a trend that never falls reached a value.
func (t *trend) timeOf(value int64) int64 {
	i := slices.IndexFunc(t.points, func(p trendPoint) bool { return p.value >= value })
	if i <= 0 {
		return t.points[0].at
	}
	before := t.points[i-1]
	after := t.points[i]
	share := float64(value-before.value) / float64(after.value-before.value)
	return before.at + int64(share*float64(after.at-before.at))
}

// steadyGrowth returns by how much the peak rose from the first part to the last, or zero unless it rose steadily.
// It reports whether each part has a point.
func (t *trend) steadyGrowth(borders [growthParts + 1]int64) (growth int64, known bool) {
	var peaks [growthParts]int64
	part := 0
	for _, p := range t.points {
		for part < growthParts && p.at > borders[part+1] {
			part++
		}
		if part < growthParts && p.at >= borders[0] {
			peaks[part] = max(peaks[part], p.value)
		}
	}
	if slices.Contains(peaks[:], 0) {
		return 0, false
	}
	growth = peaks[growthParts-1] - peaks[0]
	for i := 1; i < growthParts; i++ {
		if float64(peaks[i]-peaks[i-1]) < evenness*float64(growth)/(growthParts-1) {
			return 0, true
		}
	}
	if growth < leastGrowth {
		return 0, true
	}
	return growth, true
}
