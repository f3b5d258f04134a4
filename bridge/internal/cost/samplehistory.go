package cost

import (
	"slices"
	"sort"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
)

const (
	// A sampleHistory keeps at least the samples of historyTime, or historySamples of them.
	historyTime    = limits.LaunchPatience + int64(10*time.Second)
	historySamples = 1 << 12
)

// A sampleHistory holds the recent samples of one device metric, in order of time.
type sampleHistory struct {
	points []point
}

// add appends a sample, unless it is out of order.
func (h *sampleHistory) add(p point) {
	n := len(h.points)
	if n > 0 && p.End <= h.points[n-1].End {
		return
	}
	if n == 2*historySamples || n > 0 && p.End-h.points[0].End > historyTime+historyTime/4 {
		h.points = slices.Delete(h.points, 0, max(h.firstAfter(p.End-historyTime), n-historySamples))
	}
	h.points = append(h.points, p)
}

// firstAfter returns the index of the first sample that ends after a moment.
func (h *sampleHistory) firstAfter(at int64) int {
	return sort.Search(len(h.points), func(i int) bool { return h.points[i].End > at })
}

// within returns the samples that overlap an interval.
func (h *sampleHistory) within(during interval.Interval) []point {
	first := h.firstAfter(during.Start)
	end := first
	for end < len(h.points) && h.points[end].Start < during.End {
		end++
	}
	return h.points[first:end]
}

// mean returns the mean over an interval, and false if samples cover less than half of it.
func (h *sampleHistory) mean(during interval.Interval) (float64, bool) {
	var sum, covered float64
	for _, p := range h.within(during) {
		overlap := float64(p.Overlap(during))
		sum += p.value * overlap
		covered += overlap
	}
	if covered == 0 || covered < float64(during.Length())/2 {
		return 0, false
	}
	return sum / covered, true
}

// evened returns the samples around an interval, each with half of the time to either of its neighbours.
// A sample of power is the mean of a fixed time before its end, however late the driver takes it. If a late
// sample stood for all the time since the one before, a burst would gain or lose up to a quarter of its energy.
// Samples that came at even steps keep their intervals.
func (h *sampleHistory) evened(during interval.Interval) sampleHistory {
	inside := h.within(during)
	if len(inside) == 0 {
		return sampleHistory{}
	}
	var covered int64
	for _, p := range inside {
		covered += p.Length()
	}
	step := covered / int64(len(inside))
	points := slices.Clone(h.within(interval.New(during.Start-counterStep, during.End+counterStep)))
	for i := 1; i < len(points); i++ {
		before := &points[i-1]
		after := &points[i]
		if before.End == after.Start {
			border := max(after.Start+(after.Length()-step)/2, before.Start)
			before.End = border
			after.Start = border
		}
	}
	return sampleHistory{points}
}

// levelAt returns the value of the last sample up to a moment, or else that of the first
// sample. It returns false if there are no samples.
func (h *sampleHistory) levelAt(at int64) (float64, bool) {
	if len(h.points) == 0 {
		return 0, false
	}
	return h.points[max(h.firstAfter(at)-1, 0)].value, true
}

// recentMean returns the mean of the samples that overlap an interval. If there are none, it returns the last sample
// before, unless that is older than lifetime, and otherwise zero.
func (h *sampleHistory) recentMean(during interval.Interval, lifetime int64) float64 {
	var sum, covered float64
	for _, p := range h.within(during) {
		overlap := float64(max(p.Overlap(during), 1))
		sum += p.value * overlap
		covered += overlap
	}
	if covered > 0 {
		return sum / covered
	}
	last := h.firstAfter(during.Start) - 1
	if last < 0 || during.Start-h.points[last].End > lifetime {
		return 0
	}
	return h.points[last].value
}

// endOfLastPositive returns the end of the last sample above zero that starts before a moment, or zero.
func (h *sampleHistory) endOfLastPositive(before int64) int64 {
	for _, p := range slices.Backward(h.points) {
		if p.Start < before && p.value > 0 {
			return p.End
		}
	}
	return 0
}
