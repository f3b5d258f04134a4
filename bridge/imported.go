package bridge

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// An import must fit a small machine, and has no reason to hold records back.
	importedWeight = 1 << 18

	// The table of names and the open summaries count symbols, not their bytes. Once
	// those that are long add up to this much, both start anew.
	longSymbol, maxLongSymbols = 512, 16 << 20
)

type longSymbols struct {
	seen  map[string]bool
	bytes int
}

func (b *Bridge) makeRoomFor(symbol string) {
	if len(symbol) < longSymbol || b.long.seen[symbol] {
		return
	} else if b.long.bytes > maxLongSymbols {
		b.closeWhere(func(*summary) bool { return true })
		b.names, b.long = newWorkNames(), longSymbols{}
	}
	if b.long.seen == nil {
		b.long.seen = map[string]bool{}
	}
	b.long.seen[symbol], b.long.bytes = true, b.long.bytes+len(symbol)
}

// takeImported accounts for the records of a batch that has been joined already,
// and then forgets the scopes that it ends.
func (b *Bridge) takeImported(batch *activity.Batch) {
	launches := batch.Launches
	for i := range batch.Records {
		r := &batch.Records[i]
		var l *activity.Launch
		if len(launches) > 0 && launches[0].Correlation == r.Correlation {
			l, launches = &launches[0], launches[1:]
		}
		b.meter.add(b.meter.seen, 1)
		b.makeRoomFor(r.Name)
		switch {
		case !b.sensible(r, r.End):
			b.meter.count(semconv.MetricRecordsDropped, semconv.ReasonInvalid, 1)
		case l == nil:
			b.unattributed(r, nil, semconv.ReasonNoLaunch)
		default:
			if s := b.scopes.find(l.Scope); s != nil {
				b.account(r, l, s)
			} else {
				b.unattributed(r, l, semconv.ReasonNoScope)
			}
		}
	}
	for i := range batch.Counters {
		b.makeRoomFor(batch.Counters[i].Kernel)
	}
	for _, end := range batch.ScopeEnds {
		b.scopes.plain.Take(end.ID)
		b.scopes.ranges.Take(end.ID)
	}
}
