package bridge

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// The node's work grows with a record's length. No device runs more than
	// maxLongRecords between two measurements, so further ones pay together.
	longRecord     = int64(100 * time.Millisecond)
	maxLongRecords = 1024

	// A process has series of cost for all its operations on this many devices.
	costDevices = 16
)

// A tab collects what the node has charged for one operation, or one batch, on
// one device.
type tab struct {
	// The bridge sets these once.
	account *account
	payers  []payer

	// The node's lock guards these.
	time, joules   float64
	part           float64 // in the ledger's present sweep
	owing, touched bool
}

// A payer bears a part of a tab.
type payer struct {
	time, energy *series
	part
}

func (t *tab) owe(nanoseconds, joules float64) {
	t.time, t.joules = t.time+nanoseconds, t.joules+joules
	if !t.owing {
		t.owing, t.account.owing = true, append(t.account.owing, t)
	}
}

// An account is a process's dealings with the node about one device.
type account struct {
	gpu      *gpu // once the process has worked on it
	charges  []charge
	long     int
	excess   []interval // past maxLongRecords
	tabs     map[*operation]*tab
	lastTab  *tab
	lastFor  *operation
	unscoped *tab
	overflow *tab
	owing    []*tab // under the node's lock
}

func (a *account) newTab(attributes ...attribute.KeyValue) *tab {
	return &tab{account: a, payers: []payer{{
		newSeries(semconv.MetricCostTime, attributes...), newSeries(semconv.MetricCostEnergy, attributes...), part{0, 1},
	}}}
}

func newAccount(id attribute.KeyValue) *account {
	a := &account{tabs: map[*operation]*tab{}}
	a.unscoped = a.newTab(id, semconv.CostRemainder.String("unscoped"))
	a.overflow = a.newTab(id, semconv.Overflow.Bool(true))
	return a
}

// charge books a record of a scope, which may be nil.
func (b *Bridge) charge(s *scope, d *device, e *entry) {
	if e.duration() > longRecord {
		if d.account.long++; d.account.long > maxLongRecords {
			d.account.excess = append(d.account.excess, interval{e.Start, e.End})
			return
		}
	}
	t := d.account.unscoped
	if s != nil && s.batch != nil && s.batch.stakes != nil {
		t = b.batchTab(s, d)
	} else if s != nil {
		if a, o := d.account, s.labels.operation; a.lastFor != o {
			a.lastTab, a.lastFor = b.tab(o, d), o
		}
		t = d.account.lastTab
	}
	d.account.charges = append(d.account.charges, charge{interval{e.Start, e.End}, t})
}

func (b *Bridge) tab(o *operation, d *device) *tab {
	t := d.account.tabs[o]
	if t == nil {
		if o == b.meter.otherOperation || b.meter.tabs/costDevices == b.meter.maxSeries {
			return d.account.overflow
		}
		b.meter.tabs++
		t = d.account.newTab(append(o.activities.attributes.ToSlice(), d.identity[0])...)
		d.account.tabs[o] = t
	}
	return t
}

// post hands the node the work that has been booked.
func (b *Bridge) post() {
	n := b.node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.follow(&b.feed, b.now, b.timeline.offset(b.now))
	for _, d := range b.devices {
		b.postAccount(d)
	}
}

func (b *Bridge) postAccount(d *device) {
	a := d.account
	excess, _ := b.union(a.excess)
	for _, work := range excess {
		a.charges = append(a.charges, charge{work, a.overflow})
	}
	if a.excess = nil; a.gpu == nil && len(a.charges) == 0 {
		return
	} else if a.gpu == nil {
		a.gpu = b.node.gpu(d.identity)
		a.gpu.traced++
	}
	sampled := len(a.gpu.tracks) > 0
	b.counted = b.counted || sampled
	for i := range a.charges {
		c := &a.charges[i]
		if c.interval = c.moved(b.feed.skew); sampled {
			a.gpu.load.add(c.interval, b.node.shared)
		}
	}
	limit := maxCharges
	if b.config.Imported {
		limit = importedCharges
	}
	a.gpu.ledger.add(a.charges, limit)
	clear(a.charges)
	a.charges = a.charges[:0]
}

// collect takes what the node has charged. With all, work does not wait for
// records that may overlap it.
func (b *Bridge) collect(all bool) {
	b.node.mu.Lock()
	defer b.node.mu.Unlock()
	for _, d := range b.devices {
		a := d.account
		if a.long = 0; a.gpu == nil {
			continue
		} else if all {
			a.gpu.ledger.settle(math.MaxInt64)
		} else {
			a.gpu.ledger.settleDue(b.node.shared)
		}
		b.collectAccount(a)
	}
}

func (b *Bridge) collectAccount(a *account) {
	for _, t := range a.owing {
		spent, energy := math.Round(t.time), int64(math.Round(t.joules*1e9))
		for _, p := range t.payers {
			b.meter.add(p.time, p.of(int64(spent)))
			b.meter.add(p.energy, p.of(energy))
		}
		t.time, t.joules, t.owing = t.time-spent, 0, false
	}
	clear(a.owing)
	a.owing = a.owing[:0]
}

// closeAccount ends the process's part in a device.
func (b *Bridge) closeAccount(d *device) {
	n, a := b.node, d.account
	n.mu.Lock()
	defer n.mu.Unlock()
	n.follow(&b.feed, b.now, b.timeline.offset(b.now))
	if b.postAccount(d); a.gpu == nil {
		return
	}
	a.gpu.ledger.settle(math.MaxInt64)
	a.gpu.ledger.energy.close(a)
	b.collectAccount(a)
	if a.gpu.traced--; a.gpu.traced == 0 && !a.gpu.described {
		delete(n.gpus, a.gpu.identity[0].Value.AsString())
	}
	a.gpu = nil
}
