package explain

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// maxEarly is the number of an operation's first stretches that may turn out to be warm-up.
const maxEarly = 32

// A series is the stretches of one operation in one process.
type series struct {
	// operation has all but the early stretches and their requests.
	operation

	early  []earlyStretch
	period period
}

// An earlyStretch is one of the first stretches of a series.
type earlyStretch struct {
	*bridge.Diagnosis
	request *request // nil outside any scope
}

func newSeries() *series { return &series{period: period{math.MaxInt64, math.MinInt64}} }

// add takes a stretch of a request, or of work outside any scope if r is nil.
func (s *series) add(d *bridge.Diagnosis, r *request) {
	s.isBatch = s.isBatch || (d.Shared && r != nil)
	s.period = s.period.including(d.Start, d.End)
	if len(s.early) >= maxEarly {
		s.digest.Add(d)
		return
	}
	s.early = append(s.early, earlyStretch{d.Clone(), r})
	if r != nil {
		r.isEarly = true
	}
}

// merge takes over another series.
func (s *series) merge(other *series) {
	s.operation.merge(&other.operation)
	s.period = s.period.including(other.period.start, other.period.end)
	s.early = append(s.early, other.early...)
	s.keepEarly(maxEarly)
}

// keepEarly adds all but the first so many early stretches to the operation. It counts their requests, unless those
// also have a stretch that is kept.
func (s *series) keepEarly(count int) {
	s.sortEarly()
	if len(s.early) <= count {
		return
	}
	seen := map[*request]bool{nil: true}
	for i, stretch := range s.early {
		if i >= count {
			s.digest.Add(stretch.Diagnosis)
		}
		if i >= count && !seen[stretch.request] {
			s.release(stretch.request)
		}
		seen[stretch.request] = true
	}
	s.early = s.early[:count]
}

// release counts a request that was held for its early stretches, or leaves that to its end.
func (s *series) release(r *request) {
	r.isEarly = false
	if r.hasEnded {
		s.times.add(r)
	}
}

func (s *series) sortEarly() {
	slices.SortStableFunc(s.early, func(a, b earlyStretch) int { return cmp.Compare(a.Start, b.Start) })
}

// whole returns the sum of all its stretches.
func (s *series) whole() *bridge.Digest { return s.after(-1) }

// after returns the sum of the stretches that follow an early one.
func (s *series) after(index int) *bridge.Digest {
	var later bridge.Digest
	later.Merge(&s.digest)
	for _, stretch := range s.early[index+1:] {
		later.Add(stretch.Diagnosis)
	}
	return &later
}
