package summary

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
)

// This file finds the steps that a program marks with ranges, and tells which are the same step on all ranks.
//
// A count of the ranges would not do, since a rank may have some that the others lack. Nor would a number in the
// name, which may start again in each epoch. So a step is known by the last collective of the job before it.

// maxLoops bounds the names of ranges that are followed.
const maxLoops = 64

// A rangeLoop stands for the outermost ranges that have one name, apart from its numbers.
type rangeLoop struct {
	after uint64 // the sequence number of the collective that the last of them followed

	// communicates says that one of them has held a collective of the job, so that every rank has such ranges.
	communicates bool

	// awaited is the scope whose end will tell whether they do, or zero.
	awaited uint64
}

// A jobCollective is the call of a collective that all ranks of the job take part in.
type jobCollective struct {
	time     int64
	sequence uint64
}

// stepRanges follows the ranges of one process that may be steps. The zero value is ready for use.
type stepRanges struct {
	// collectives are those of the present batch, after the last one of the batches before.
	collectives []jobCollective

	// ends are those of the present batch. The ranks' batches are cut at different places, so what a range's end
	// tells must be known before the next range begins, even if both are in one batch.
	ends []activity.ScopeEnd

	loops map[string]*rangeLoop
}

func (all *stepRanges) beginBatch(batch *activity.Batch, communicator uint64) {
	for _, loop := range all.loops {
		all.learn(loop)
	}
	all.ends = append(all.ends[:0], batch.ScopeEnds...)
	all.collectives = slices.Delete(all.collectives, 0, max(len(all.collectives)-1, 0))
	for i := range batch.Collectives {
		c := &batch.Collectives[i]
		if c.Communicator == communicator && c.Sequence != 0 {
			all.collectives = append(all.collectives, jobCollective{c.Time, c.Sequence})
		}
	}
}

// lastBefore returns the last collective before a time. Its sequence number is zero if none is known.
func (all *stepRanges) lastBefore(at int64) jobCollective {
	next := sort.Search(len(all.collectives), func(i int) bool { return all.collectives[i].time >= at })
	if next == 0 {
		return jobCollective{}
	}
	return all.collectives[next-1]
}

// sequenceBefore returns the sequence number of the last collective before a time, or zero if that is not certain.
func (all *stepRanges) sequenceBefore(at int64, timeline *work.Timeline) uint64 {
	last := all.lastBefore(at)
	// While capture was off, there may have been later collectives.
	if timeline.OffWithin(last.time, at) {
		return 0
	}
	return last.sequence
}

// learn notes whether a loop's awaited range has held a collective, if that range ends in the present batch.
func (all *stepRanges) learn(loop *rangeLoop) {
	if loop.awaited == 0 {
		return
	}
	i := slices.IndexFunc(all.ends, func(end activity.ScopeEnd) bool { return end.ID == loop.awaited })
	if i >= 0 {
		loop.communicates = all.lastBefore(all.ends[i].Time).sequence > loop.after
		loop.awaited = 0
	}
}

// keyOf returns what all ranks call the step that an outermost range marks, or nothing if it marks none.
func (all *stepRanges) keyOf(given *activity.Scope, start int64, timeline *work.Timeline) string {
	last := all.sequenceBefore(start, timeline)
	if last == 0 {
		return ""
	}
	name := opname.Fold(clip.Text(given.Name, limits.MaxText))
	loop := all.loopOf(name)
	if loop == nil || last <= loop.after {
		return ""
	}
	all.learn(loop)
	loop.after = last
	if !loop.communicates {
		loop.awaited = given.ID
		return ""
	}
	return fmt.Sprintf("range %s after %d", name, last)
}

// loopOf returns the loop of the ranges with a folded name. It returns nil unless the name speaks of a step or an
// iteration, since ranges such as "backward" and "layer 3" hold collectives too.
func (all *stepRanges) loopOf(name string) *rangeLoop {
	loop := all.loops[name]
	if loop != nil || len(all.loops) == maxLoops {
		return loop
	}
	lower := strings.ToLower(name)
	if !strings.Contains(lower, "step") && !strings.Contains(lower, "iter") {
		return nil
	}
	if all.loops == nil {
		all.loops = map[string]*rangeLoop{}
	}
	loop = &rangeLoop{}
	all.loops[name] = loop
	return loop
}
