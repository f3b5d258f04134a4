// Package cost shares out the time and the energy of a machine's devices among the operations of its processes, and
// ties hardware counters to their work.
//
// A [Machine] is shared by all processes, and has the only lock. It takes the readings of the hardware (hardware.go).
// Each process has a [Process], which books the usage of its records to accounts, posts that to the machine, and
// collects what the machine has charged. For each device a ledger splits the time of overlapping work (ledger.go).
// Processes take turns on a device: turns.go finds those of the traced ones, and untraced.go what the others took.
// For each card, energy.go shares out the joules at the prices that price.go and idle.go find.
//
// [Process.Survey] reads the sampled counters for some work, and [KernelCounters] holds the exact ones.
// Start reading at process.go.
package cost

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// longRecord is the length past which a record counts toward maxLongRecords.
	longRecord = int64(100 * time.Millisecond)

	// maxLongRecords bounds the long records of a device between two measurements, because the machine's work grows
	// with a record's length. No real device runs that many. Further ones are merged, and go to the overflow series.
	maxLongRecords = 1024

	// devicesWithSeries is the number of devices on which a process has series of cost for all its operations.
	devicesWithSeries = 16
)

// Config sets up a [Process].
type Config struct {
	// MaxSeries is the number of operations that the process may have.
	MaxSeries int

	// MaxBacklog is the number of records that may wait on a device for the records that overlap them.
	// Past it, the older half do not wait.
	MaxBacklog int
}

// A Process keeps the accounts of one process. It is not safe for concurrent use.
type Process struct {
	config    Config
	machine   *Machine
	meter     *meter.Meter
	alignment alignment
	owner
	captureIsOff bool

	devices  []*deviceAccounts // by [work.Device.Slot]; nil for a device that has had no work
	accounts int               // of operations, over all devices
	sampled  bool

	// These fields are working memory.
	merger  interval.Merger
	amounts []amount
}

// deviceAccounts are the accounts of a process on one device.
type deviceAccounts struct {
	identity work.Identity
	client   *client

	// The cost of runs rests on held time, so it has series apart from that of records.
	light, full levelAccounts

	inflated *meter.Series

	unposted    []usage
	longRecords int // since the last measurement
}

// levelAccounts are the accounts of a process on one device, for the work of one capture level.
type levelAccounts struct {
	client *client
	labels []attribute.KeyValue // of all its series: the device and the level

	byOperation map[*meter.Operation]*account
	unscoped    *account
	overflow    *account
	stopped     *account

	// The next record is most often of the same operation as the last.
	lastOperation *meter.Operation
	lastAccount   *account

	excess []interval.Interval // the long records past maxLongRecords
}

// A seriesShare is the fraction of an account's cost that goes to one series of time and one of energy.
type seriesShare struct {
	time     *meter.Series
	energy   *meter.Series
	fraction work.Fraction
}

// NewProcess returns the accounts of a process on a machine. They add the cost to series of m.
func NewProcess(config Config, machine *Machine, m *meter.Meter) *Process {
	return &Process{config: config, machine: machine, meter: m, owner: owner{name: unnamedProcess}}
}

// Add books a record, or at the light level a run. The labels are those of its scope, and must be resolved; they are
// nil if it has no scope. The split is that of its request batch, or nil.
func (p *Process) Add(
	ran interval.Interval, level activity.Level, device *work.Device, labels *naming.Labels, split *Split,
) {
	d := p.existing(device)
	if d == nil {
		d = p.openDevice(device)
	}
	accounts := &d.full
	if level == activity.LevelLight {
		accounts = &d.light
	}
	if ran.Length() > longRecord {
		d.longRecords++
		if d.longRecords > maxLongRecords {
			accounts.excess = append(accounts.excess, ran)
			return
		}
	}
	var charged *account
	switch {
	case labels == nil:
		charged = accounts.unscoped
	case split != nil:
		charged = p.accountOfSplit(split, labels, accounts)
	case labels.Operation == accounts.lastOperation:
		charged = accounts.lastAccount
	default:
		charged = p.accountOf(labels.Operation, accounts)
		accounts.lastOperation = labels.Operation
		accounts.lastAccount = charged
	}
	d.unposted = append(d.unposted, usage{ran, charged})
}

// existing returns the accounts on a device, or nil if it has had no work.
func (p *Process) existing(device *work.Device) *deviceAccounts {
	if device.Slot >= len(p.devices) {
		return nil
	}
	return p.devices[device.Slot]
}

func (p *Process) openDevice(device *work.Device) *deviceAccounts {
	d := &deviceAccounts{identity: device.Identity, client: &client{}}
	d.inflated = meter.NewSeries(semconv.MetricCostInflatedTime, d.identity.IDAttribute())
	d.light = d.openLevel(activity.LevelLight)
	d.full = d.openLevel(activity.LevelFull)
	for len(p.devices) <= device.Slot {
		p.devices = append(p.devices, nil)
	}
	p.devices[device.Slot] = d
	return d
}

func (d *deviceAccounts) openLevel(level activity.Level) levelAccounts {
	l := levelAccounts{
		client:      d.client,
		labels:      []attribute.KeyValue{d.identity.IDAttribute(), meter.LevelAttribute(level)},
		byOperation: map[*meter.Operation]*account{},
	}
	l.stopped = l.newAccount(semconv.CostRemainder.String(semconv.RemainderStopped))
	l.unscoped = l.newAccount(semconv.CostRemainder.String(semconv.RemainderUnscoped))
	l.overflow = l.newAccount(semconv.Overflow.Bool(true))
	return l
}

// newAccount returns an account whose whole cost goes to the series with some attributes, beside the level's own.
func (l *levelAccounts) newAccount(attributes ...attribute.KeyValue) *account {
	attributes = append(attributes, l.labels...)
	whole := seriesShare{
		time:     meter.NewSeries(semconv.MetricCostTime, attributes...),
		energy:   meter.NewSeries(semconv.MetricCostEnergy, attributes...),
		fraction: work.Fraction{From: 0, To: 1},
	}
	return &account{client: l.client, shares: []seriesShare{whole}, stopped: l.stopped}
}

func (p *Process) accountOf(o *meter.Operation, l *levelAccounts) *account {
	a := l.byOperation[o]
	if a != nil {
		return a
	}
	if o.IsOverflow || p.accounts/devicesWithSeries == p.config.MaxSeries {
		return l.overflow
	}
	p.accounts++
	a = l.newAccount(o.Attributes().ToSlice()...)
	l.byOperation[o] = a
	return a
}

// Post hands the machine the records that have been booked. It takes the process's present, and the offset from
// that to Unix time.
func (p *Process) Post(now, offset int64) {
	p.alignment = p.machine.advance(p.alignment, now, offset)
	for _, d := range p.devices {
		if d != nil {
			p.postDevice(d)
		}
	}
}

func (p *Process) postDevice(d *deviceAccounts) {
	for _, l := range [...]*levelAccounts{&d.light, &d.full} {
		excess, _ := p.merger.Merge(l.excess)
		for _, ran := range excess {
			d.unposted = append(d.unposted, usage{ran, l.overflow})
		}
		l.excess = nil
	}
	for i := range d.unposted {
		d.unposted[i].Interval = d.unposted[i].Moved(p.alignment.skew)
	}
	sampled := p.machine.post(d.client, &p.owner, d.identity, d.unposted, p.config.MaxBacklog)
	p.sampled = p.sampled || sampled
	clear(d.unposted)
	d.unposted = d.unposted[:0]
}

// Sampled reports whether counters have been sampled on a device that the process has worked on.
func (p *Process) Sampled() bool { return p.sampled }

// Collect adds what the machine has charged to the series of cost. With flush, work does not wait any longer for
// the records that may overlap it.
func (p *Process) Collect(flush bool) {
	for _, d := range p.devices {
		if d != nil {
			d.longRecords = 0
			p.amounts = p.machine.collect(d.client, flush, p.amounts)
			p.countAmounts(d)
		}
	}
}

// CloseDevice ends the process's part in a device, and collects what is left. Later work opens new accounts.
// It takes the process's present, and the offset from that to Unix time.
func (p *Process) CloseDevice(device *work.Device, now, offset int64) {
	p.alignment = p.machine.advance(p.alignment, now, offset)
	d := p.existing(device)
	if d == nil {
		return
	}
	p.postDevice(d)
	p.amounts = p.machine.detach(d.client, p.amounts)
	p.countAmounts(d)
	p.devices[device.Slot] = nil
}

// countAmounts moves the amounts that have been collected on a device into their series.
func (p *Process) countAmounts(d *deviceAccounts) {
	p.meter.Add(d.inflated, p.machine.takeInflated(d.client))
	for _, a := range p.amounts {
		for _, share := range a.shares {
			p.meter.Add(share.time, share.fraction.Of(a.nanoseconds))
			p.meter.Add(share.energy, share.fraction.Of(a.nanojoules))
		}
	}
	clear(p.amounts)
	p.amounts = p.amounts[:0]
}
