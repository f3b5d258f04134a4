package summary

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// This file holds the shared steps of a job to the spans a second.
//
// A rank cannot know what is left of another's rate, but all ranks make about as many steps a second. So where those
// are too many, each draws the same lots, from the id of the step's root.

const (
	// A rank shares up to one step for each spansPerSharedStep of its spans a second.
	spansPerSharedStep = 12

	// Rank 0 shares more steps than that, so that a rank whose count is a little lower still finds the root.
	spansPerRoot = 8
)

// A stepPace counts the steps of the present second and of the one before. The zero value is ready for use.
type stepPace struct {
	since       int64
	count       int
	countBefore int
}

// add counts a step that starts at a time.
func (p *stepPace) add(start int64) {
	elapsed := time.Duration(start - p.since)
	if elapsed >= 2*time.Second {
		*p = stepPace{since: start}
	} else if elapsed >= time.Second {
		*p = stepPace{since: start, countBefore: p.count}
	}
	p.count++
}

// allows reports whether a rank with a limit on its spans a second shares the step with a root.
func (p *stepPace) allows(root activity.SpanContext, rank, spansPerSecond int) bool {
	if spansPerSecond <= 0 {
		return true
	}
	allowed := float64(spansPerSecond) / spansPerSharedStep
	if rank == 0 {
		allowed = float64(spansPerSecond) / spansPerRoot
	}
	lot := float64(binary.BigEndian.Uint32(root.SpanID[:])) / math.MaxUint32
	return lot*float64(max(p.count, p.countBefore)) <= allowed
}
