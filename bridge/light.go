package bridge

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// longestPause is the greatest pause at the edge of a profile window that is taken to be real.
const longestPause = int64(time.Hour)

// addRun passes a joined run to the stages after the join. It must not allocate.
func (b *Bridge) addRun(r *join.Run) {
	for i, name := range r.Names {
		r.Device.Metrics.AddTally(&r.Tallies[i], name.Short, &name.Series)
	}
	r.Device.Metrics.AddHeld(r.Interval())
	request := b.accounts.AddRun(r)
	b.collectives.AddRun(r, request)
	if r.Scope == nil {
		b.cost.Add(r.Interval(), activity.LevelLight, r.Device, nil, nil)
		b.summaries.AddRun(&r.Run, r.Device, nil)
	} else {
		scope := &r.Scope.Scope
		b.meter.Add(scope.Labels.Operation.Activities, r.Count)
		b.cost.Add(r.Interval(), activity.LevelLight, r.Device, scope.Labels, scope.CostSplit())
		b.summaries.AddRun(&r.Run, r.Device, scope)
	}
	if r.Untimed {
		b.failures.AddUntimed(r)
	}
	if b.notifier != nil {
		b.notifier.showRun(r, request)
	}
}

// followLevels takes a batch's changes of the capture level, and measures the profile windows.
func (b *Bridge) followLevels(batch *activity.Batch) {
	for _, change := range batch.Levels {
		if change.Level.Valid() {
			b.changeLevel(change)
		}
	}
	for _, refusal := range batch.Refusals {
		b.meter.Add(b.profileRefusals, int64(refusal.Windows))
	}
}

func (b *Bridge) changeLevel(change activity.LevelChange) {
	change.Time = b.timeline.OrNow(change.Time)
	if change.Pause < 0 || change.Pause > longestPause {
		change.Pause = 0
	}
	wasLight := b.timeline.Levels.Present == activity.LevelLight
	isNew := b.timeline.Levels.Set(change.Level, change.Time)
	if !isNew {
		return
	}
	// A window that is only restated to a new reader has been counted by the reader before.
	if change.Level == activity.LevelFull && (wasLight || change.Pause > 0) {
		b.meter.Add(b.profileWindows, 1)
	}
	if change.Pause > 0 {
		pause := meter.Point{
			Metric:     semconv.MetricProfilePause,
			Attributes: attribute.NewSet(meter.LevelAttribute(change.Level)),
			Value:      interval.Seconds(change.Pause),
		}
		b.out.measure(b.out.measurementOf(pause, b.timeline.Now))
	}
	if b.notifier != nil {
		b.notifier.showLevel(change)
	}
}
