// Package work holds the records that the stages of one bridge share: the [Item] that passes from stage to stage,
// its [Name] and [Device], the process's [Timeline], and the [Fraction] by which a request batch is shared out.
// In light mode a [Run] passes in place of an item.
//
// Nothing here is safe for concurrent use.
package work

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// An Item is a record with what the join has found out about it.
type Item struct {
	activity.Record
	Names      *Name
	Stack      *Stack // where it was launched, or nil
	Launched   int64  // the time of the launch, or zero if that is unknown
	Correction int64  // how far the record was moved so that it does not start before its launch
	Thread     uint32 // that launched it

	// Collective is the one that the item carries out, or nil. It never changes.
	Collective *activity.Collective
}

// Duration returns the item's device time.
func (i *Item) Duration() int64 { return i.End - i.Start }

// Interval returns the time in which the item ran.
func (i *Item) Interval() interval.Interval { return interval.New(i.Start, i.End) }

// A Run is a run of launches with what the join has found out about it.
type Run struct {
	activity.Run
	Names      []*Name // of each tally; the list is reused for the next run
	Count      int64   // of its launches
	Correction int64   // how far the run was moved so that it does not start before its first launch
}

// Held returns the run's held time.
func (r *Run) Held() int64 { return r.End - r.Start }

// Interval returns the time in which the run held its stream.
func (r *Run) Interval() interval.Interval { return interval.New(r.Start, r.End) }

// AsItem returns a run that is one launch of a graph as an item, whose duration is then held time.
func (r *Run) AsItem() Item {
	return Item{
		Record: activity.Record{
			Kind:   activity.Graph,
			Device: r.Device,
			Stream: r.Stream,
			Start:  r.Start,
			End:    r.End,
		},
		Names:      r.Names[0],
		Launched:   r.Launched,
		Correction: r.Correction,
		Thread:     r.Thread,
	}
}
