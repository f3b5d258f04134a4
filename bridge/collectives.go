package bridge

import (
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/collective"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Collective is one rank's part in a collective that has ended, with its times on a device. Package
// internal/collective describes its fields.
type Collective = collective.Finished

// A Hang says that a collective has not ended for [Config.HangAfter], or that this is no longer so.
type Hang = collective.Hang

// A CollectiveObserver is an [Observer] that also sees each collective, at both capture levels.
type CollectiveObserver interface {
	Observer

	// Collective reports a collective about a second after its last record or run, and before Closed.
	Collective(*Collective)
}

// A HangObserver is an [Observer] that is also told of hangs.
type HangObserver interface {
	Observer

	// Hang reports that a communicator has begun to hang, and later that the hang is over.
	Hang(*Hang)
}

// FormatCommunicator returns a communicator's id as the attribute gpu.collective.communicator has it.
func FormatCommunicator(id uint64) string { return collective.FormatCommunicator(id) }

func (b *Bridge) newCollectives(config Config) *collective.Stage {
	return collective.NewStage(collective.Config{
		HangAfter: int64(config.HangAfter),
		Timeline:  b.timeline,
		Meter:     b.meter,
		OwnerOf:   ownerOf,
		Finished:  b.showCollective,
		Hang:      b.reportHang,
		Gauge:     func(p meter.Point) { b.out.measure(b.out.measurementOf(p, b.timeline.Now)) },
	})
}

func (b *Bridge) showCollective(c *Collective) {
	for _, observer := range b.out.observers {
		interested, isInterested := observer.(CollectiveObserver)
		if isInterested {
			interested.Collective(c)
		}
	}
}

// reportHang tells the observers of a hang, and gives its beginning a span.
func (b *Bridge) reportHang(hang *Hang) {
	for _, observer := range b.out.observers {
		interested, isInterested := observer.(HangObserver)
		if isInterested {
			interested.Hang(hang)
		}
	}
	if hang.Over {
		return
	}
	first := &hang.Unfinished[0]
	// A hang is rare and matters, so outside a sampled trace it begins one of its own.
	owner := ownerOf(b.scopes.Find(first.Scope))
	var under activity.SpanContext
	if owner.Span.Sampled && owner.Group == 0 {
		under = owner.Span
	}
	place := b.summaries.PlaceFailure(under)
	place.Unscoped = place.Root
	tree := b.spans.newTree(&place, semconv.HangName, interval.New(b.timeline.Now-hang.Waited, b.timeline.Now))
	waited := time.Duration(hang.Waited).Round(time.Second)
	what := first.Operation
	if hang.Uncertain {
		what += ", or other work that was launched at that time,"
	}
	tree.Summary.Error = fmt.Sprintf("%s has not ended for %v", what, waited)
	tree.Summary.Attributes = []attribute.KeyValue{semconv.SpanType.String(semconv.TypeHang)}
	writeCollective((*spanBuilder)(&tree.Summary), first)
	b.spans.send(tree)
}

// writeCollective writes what is known of a collective.
func writeCollective(to SpanWriter, c *activity.Collective) {
	to.Text(semconv.CollectiveOperation, c.Operation)
	to.Int(semconv.CollectiveBytes, int64(c.Bytes))
	if c.Communicator != 0 {
		to.Text(semconv.CollectiveCommunicator, FormatCommunicator(c.Communicator))
	}
	if c.Sequence != 0 {
		to.Int(semconv.CollectiveSequence, int64(c.Sequence))
	}
	if c.HasRank() {
		to.Int(semconv.CollectiveRank, int64(c.Rank))
	}
	if c.Ranks != 0 {
		to.Int(semconv.CollectiveRanks, int64(c.Ranks))
	}
}

// writeBusBandwidth writes how fast a kernel that took some nanoseconds carried out a collective.
func writeBusBandwidth(to SpanWriter, c *activity.Collective, duration int64) {
	bytes := c.BusBytes()
	if bytes > 0 && duration > 0 {
		to.Attribute(semconv.CollectiveBusBandwidth.Float64(math.Round(float64(bytes) * 1e9 / float64(duration))))
	}
}
