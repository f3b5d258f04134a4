package cost

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
)

// settleDelay is how long work waits for the records that overlap it, which other threads and processes report later.
const settleDelay = int64(time.Second)

// A ledger shares out the time of one device, and books it for a share of the energy.
//
// One process's work that runs at once splits the time evenly, and processes get their own turns (turns.go). A record
// that comes after its time has been shared out gets only the time that was free. Time in which work was stopped
// goes to a remainder. So the shares always add up to the union of all work.
type ledger struct {
	backlog   backlog
	settled   interval.Union
	settledAt int64

	energy    *energy // of the card, which the device may be a partition of
	cardShare float64 // how much of the card the device is

	utilization sampleHistory // by the driver, of all processes
	processes   sampleHistory // how many have the device open
	neighbours  bool          // Some of those processes are not traced.

	// These fields hold the result of the last sweep.
	busy  []interval.Interval // the union of its work
	swept []*account

	// These fields are working memory.
	gains []int64
	byEnd []usage
	turns turnSplitter
}

// add takes usages to wait in the backlog. If more than limit would wait, the older half are settled at once.
func (l *ledger) add(usages []usage, limit int) {
	l.backlog.add(usages)
	if l.backlog.len() > limit {
		l.settle(l.backlog.median())
	}
	if l.backlog.len() > limit {
		l.settle(math.MaxInt64)
	}
}

// settleDue shares out the work that has waited for a delay. All of a device's processes ask for that, and one
// answer serves them for a while.
func (l *ledger) settleDue(now, delay int64) {
	if now-l.settledAt >= limits.MeasureEvery/2 {
		l.settledAt = now
		l.settle(now - delay)
	}
}

// drawFrom makes the ledger's work pay for the energy of a card, of which the device is a share.
func (l *ledger) drawFrom(card *energy, share float64) {
	l.cardShare = share
	if l.energy == card {
		return
	}
	if l.energy != nil {
		l.energy.ledgers = slices.DeleteFunc(l.energy.ledgers, func(other *ledger) bool { return other == l })
	}
	l.energy = card
	card.ledgers = append(card.ledgers, l)
}

// settle shares out the work before horizon. A price depends on the work of all of a card's partitions, so their
// ledgers are settled together.
func (l *ledger) settle(horizon int64) {
	for _, partition := range l.energy.ledgers {
		partition.book(horizon)
	}
	l.energy.charge(horizon)
}

// book shares out the time before horizon, and notes it in the slices of the card's energy. Work before and after
// the slices that can still be booked gets its time, and no energy.
func (l *ledger) book(horizon int64) {
	l.backlog.sort()
	e := l.energy
	bookable := e.bookable()
	if bookable.first < bookable.end {
		l.advance(min(e.sliceStart(bookable.first), horizon), false)
	}
	for number := bookable.first; number < bookable.end; number++ {
		if e.sliceStart(number) >= horizon || l.backlog.len() == 0 {
			break
		}
		l.advance(min(e.sliceStart(number+1), horizon), true)
	}
	l.advance(horizon, false)
}

// advance shares out the work before until, a step at a time. With getsEnergy, all of it must lie in one slice.
func (l *ledger) advance(until int64, getsEnergy bool) {
	for {
		reached := l.backlog.unpack(until)
		rest := l.shareOut(l.backlog.ready, reached, getsEnergy)
		l.backlog.keepLast(len(rest))
		if reached == until {
			return
		}
	}
}

// shareOut charges for the time before until of usages that are in order. It returns the tail of the same list,
// which then holds the time that is left.
func (l *ledger) shareOut(usages []usage, until int64, getsEnergy bool) []usage {
	// Late work is shared out by itself, or its overlap with settled time would reduce the share of punctual work.
	settledEnd := l.settled.End()
	if len(usages) > 0 && usages[0].Start < settledEnd && settledEnd < until {
		usages = l.shareOut(usages, settledEnd, getsEnergy)
	}
	begun := sort.Search(len(usages), func(i int) bool { return usages[i].Start >= until })
	l.sweep(usages[:begun], until)

	var swept interval.Interval
	var slice *workSlice
	if len(l.busy) > 0 {
		swept = interval.New(l.busy[0].Start, l.busy[len(l.busy)-1].End)
		if getsEnergy {
			slice = l.energy.book(swept, begun)
		}
	}
	for _, a := range l.swept {
		if a.sweptTime > 0 {
			own := a.client.deductUntraced(a.sweptTime, swept)
			a.charge(own, 0)
			a.chargeStopped(a.sweptTime - own)
			if slice != nil {
				slice.add(a, own*l.cardShare)
			}
		}
		a.sweptTime = 0
		a.isSwept = false
	}

	// The usages that go on past until are cut, and moved up to those that have not begun.
	rest := begun
	for _, u := range slices.Backward(usages[:begun]) {
		if u.End > until {
			rest--
			usages[rest] = usage{interval.New(until, u.End), u.account}
		}
	}
	return usages[rest:]
}

// sweep adds the time of usages before until to the settled time, and gives each account its part of the growth.
func (l *ledger) sweep(usages []usage, until int64) {
	clear(l.swept)
	l.swept = l.swept[:0]
	l.busy = l.busy[:0]
	for _, u := range usages {
		last := len(l.busy) - 1
		if last >= 0 && u.Start < l.busy[last].End {
			l.busy[last].End = max(l.busy[last].End, min(u.End, until))
		} else if u.End > u.Start {
			l.busy = append(l.busy, interval.New(u.Start, min(u.End, until)))
		}
		if !u.account.isSwept {
			u.account.isSwept = true
			l.swept = append(l.swept, u.account)
		}
	}
	l.gains = l.gains[:0]
	l.settled.Add(l.busy, &l.gains)
	for i, busy := range l.busy {
		overlapping := 1
		for overlapping < len(usages) && usages[overlapping].Start < busy.End {
			overlapping++
		}
		gain := float64(l.gains[i])
		switch {
		case overlapping == 1:
			usages[0].account.sweptTime += gain
		case isOfSeveralProcesses(usages[:overlapping]):
			given := l.turns.divide(usages[:overlapping], until, gain/float64(busy.Length()))
			usages[0].account.chargeStopped(gain - given)
		default:
			l.divide(usages[:overlapping], until, gain/float64(busy.Length()))
		}
		usages = usages[overlapping:]
	}
}

// divide splits the time of usages that overlap, of which a share was still free. While k of them run, each earns
// 1/k of the free time. So a usage gets the running total of those earnings at its end, less that at its start.
func (l *ledger) divide(byStart []usage, until int64, freeShare float64) {
	l.byEnd = append(l.byEnd[:0], byStart...)
	slices.SortFunc(l.byEnd, func(a, b usage) int { return cmp.Compare(a.End, b.End) })
	at := byStart[0].Start
	running := 0
	earned := 0.0
	moveTo := func(next int64) {
		if running > 0 {
			earned += freeShare * float64(next-at) / float64(running)
		}
		at = next
	}
	for _, ending := range l.byEnd {
		for len(byStart) > 0 && byStart[0].Start <= ending.End {
			moveTo(byStart[0].Start)
			running++
			byStart[0].account.sweptTime -= earned
			byStart = byStart[1:]
		}
		moveTo(min(ending.End, until))
		running--
		ending.account.sweptTime += earned
	}
	clear(l.byEnd)
}
