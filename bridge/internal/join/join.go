// Package join finds the launch and the scope of each record, and so the span and the operation that it belongs to.
// It never guesses: a record whose scope is in doubt goes on without one, and is counted as unattributed.
//
// [Scopes] follows the scopes of one process. A [Joiner] takes its records, and there are two: [NewLive] for
// records that come in any order, and [NewPresorted] for a finished trace. Start reading at live.go.
// [Runs] takes the runs of light mode, which name their scopes themselves.
package join

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Joiner joins the records of one process, and delivers each that it does not drop exactly once.
type Joiner interface {
	// Join takes the launches and the records of a batch, whose scopes [Scopes.Process] has seen.
	Join(*activity.Batch)

	// Forget drops the launches and scopes that no record will need. It is called after each batch.
	Forget()

	// AppendUnfinished appends the recent launches between two times whose work is not known to have ended.
	AppendUnfinished(list []Unfinished, since, until int64) []Unfinished

	// Close delivers the records that still wait.
	Close()
}

// Work is a joined record.
type Work struct {
	work.Item
	Device *work.Device
	Scope  *Scope // nil if the record has none; its labels are resolved

	// LaunchScope is the id of the scope that its launch named, even if that gives it no Scope. It may be zero.
	LaunchScope uint64
}

// Config is what a joiner works with.
type Config struct {
	Timeline *work.Timeline
	Meter    *meter.Meter
	Devices  *work.Devices
	Names    *work.Names
	Stacks   *work.Stacks
	Scopes   *Scopes

	// Deliver takes each joined record. The joiner reuses the argument for the next.
	Deliver func(*Work)
}

// base is what all joiners have in common.
type base struct {
	Config
	seen    *meter.Series
	current Work

	corrected      *meter.Series
	correctionTime *meter.Series
}

func newBase(config Config) base {
	return base{
		Config:         config,
		seen:           meter.NewSeries(semconv.MetricRecordsSeen),
		corrected:      meter.NewSeries(semconv.MetricRecordsCorrected),
		correctionTime: meter.NewSeries(semconv.MetricCorrectionTime),
	}
}

// countSeen counts the records of a batch, with those that its source has lost.
func (j *base) countSeen(batch *activity.Batch) {
	j.Meter.Add(j.seen, int64(len(batch.Records)))
	for _, lost := range batch.Lost {
		j.Meter.Add(j.seen, int64(lost.N))
		j.Meter.Count(semconv.MetricRecordsDropped, lost.Reason, int64(lost.N))
	}
}

// isValid reports whether a record makes sense when the present is now.
func (j *base) isValid(r *activity.Record, now int64) bool {
	return r.Kind.Valid() && hasValidTimes(r.Start, r.End, now) && j.Devices.Find(r.Device) != nil
}

func hasValidTimes(start, end, now int64) bool {
	return start > 0 && end >= start && end-start <= limits.LongestRecord && limits.PlausibleTime(end, now)
}

func (j *base) countCorrection(distance int64) {
	j.Meter.Add(j.corrected, 1)
	j.Meter.Add(j.correctionTime, distance)
}

func (j *base) countDropped(reason string) {
	j.Meter.Count(semconv.MetricRecordsDropped, reason, 1)
}

func (j *base) countUnattributed(reason string) {
	j.Meter.Count(semconv.MetricRecordsUnattributed, reason, 1)
}

// attribute returns the scope of some records that were launched at a time under a scope's id. The scope with that
// id is s, or nil if it is unknown. If the records belong to no scope, it counts them as unattributed and returns nil.
func (j *base) attribute(id uint64, s *Scope, launched, records int64) *Scope {
	var reason string
	switch {
	case id == 0:
		reason = semconv.ReasonNoScope
	case s == nil:
		reason = semconv.ReasonUnknownScope
	case s.Outside:
		s.lastRecord = j.Timeline.Now
		reason = semconv.ReasonNoScope
	case s.Ended && launched-s.End > scopeEndSlack:
		reason = semconv.ReasonScopeEnded
	default:
		return s
	}
	j.Meter.Count(semconv.MetricRecordsUnattributed, reason, records)
	return nil
}

// prepare returns the work of a valid record, which lasts until the next call. All but the record may be nil.
func (j *base) prepare(r *activity.Record, l *activity.Launch, s *Scope, stack *work.Stack) *Work {
	w := &j.current
	w.Record = *r
	w.Names = j.Names.Of(r)
	w.Device = j.Devices.Find(r.Device)
	w.Scope = s
	w.Stack = stack
	w.Launched = 0
	w.Thread = 0
	w.Correction = 0
	w.Collective = nil
	w.LaunchScope = 0
	if l != nil {
		w.LaunchScope = l.Scope
	}
	if l != nil && j.Timeline.Plausible(l.Time) {
		w.Launched = l.Time
		w.Thread = l.Thread
	}
	if s != nil {
		s.noteWork(j.Timeline.Now, j.Scopes.namer)
	}
	return w
}
