package nvml

import (
	"errors"
	"fmt"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/reading"
)

const (
	// lackingPause is the time until a query for what a device lacks is tried again. Permissions
	// and modes may have changed by then.
	lackingPause = int64(5 * time.Minute)

	// failingPause is the same for a query that failed maxFailures times in a row, or that is of a lost GPU.
	failingPause = int64(10 * time.Second)
	maxFailures  = 3
)

// A kind says what a device is to MIG.
type kind uint8

const (
	wholeGPU    kind = iota
	dividedGPU       // in MIG mode: its instances report what each has to itself
	migInstance      // the first compute instance of a GPU instance, which reports what they share
	migSibling       // a further one
)

// A place is where NVML keeps a device.
type place struct {
	kind           kind
	handle, parent uintptr
	gpuInstance    uint32
}

// A device is a GPU or a MIG instance.
type device struct {
	activity.Device
	place
	library   library
	announced bool // A batch has described the device.

	queries   []*query
	xids      xids
	gpm       gpm
	status    reading.Status
	pids      []uint32 // those that got a series in the last list of processes
	last      int64    // the time of the last reading
	lostUntil int64    // While the device counts as lost, only Xid errors are asked for.

	// Each link has a second source, which takes over for good.
	pcieFromCounters, nvlinkFromGPM bool

	wrappingCounters *linkCounters // those that Source.Follow reads, if any
}

// A query asks for one thing, and keeps what it needs between readings.
type query struct {
	reading.Outcome
	ask         func(*pass) error
	evenLost    bool // It is also run on a lost device.
	worked      bool // It has given a value, so an absence is a failure.
	failures    int  // in a row
	pausedUntil int64
}

func newQuery(subject string, ask func(*pass) error) *query {
	return &query{Outcome: reading.Outcome{Subject: subject}, ask: ask}
}

// newDevice takes the reading from which the next one counts.
func newDevice(l library, identity activity.Device, p place, now int64) *device {
	d := &device{
		Device:  identity,
		place:   p,
		library: l,
		last:    now,
	}
	d.status = initialStatus(l, identity.Model, p)
	add := func(queries ...*query) { d.queries = append(d.queries, queries...) }
	board := p.kind == wholeGPU || p.kind == dividedGPU
	if board {
		xids := newQuery("Xid errors", d.xids.read)
		xids.evenLost = true
		add(xids)
		add(boardQueries()...)
	}
	if p.kind == wholeGPU {
		add(utilizationQueries()...)
	}
	if p.kind == wholeGPU || p.kind == migInstance {
		add(newQuery("memory", readMemory))
	}
	if p.kind != dividedGPU {
		add(newQuery("processes", readProcesses))
	}
	if p.kind == wholeGPU {
		add(newQuery("utilisation by process", new(processShares).read))
	}
	gpm := newQuery("GPM", d.gpm.read)
	if board {
		add(nvlinkQuery(), gpm, pcieQuery(gpm))
	} else if p.kind == migInstance {
		add(gpm)
	}

	_ = d.read(new(activity.Batch), now) // What still fails at the next reading is reported then.
	d.lostUntil = 0
	return d
}

// read runs each query that is not paused, and returns the errors of those that failed.
func (d *device) read(b *activity.Batch, now int64) error {
	r := &pass{d, &reading.Reading{
		Batch: b,
		Of:    d.Index,
		Start: d.last,
		End:   now,
	}}
	d.last = now
	var errs []error
	for _, q := range d.queries {
		if now < q.pausedUntil {
			continue
		}
		lost := now < d.lostUntil
		if lost && !q.evenLost {
			q.Err = errLost
			continue
		}
		err := q.run(r)
		if errors.Is(err, errLost) {
			if lost {
				continue // The loss has been reported.
			}
			// A wait for events does not say which GPU it means.
			if !q.evenLost {
				d.lostUntil = now + failingPause
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s of %s: %w", q.Subject, d.ID, err))
		}
	}
	d.status.Failed = now < d.lostUntil
	r.Status(d.status)
	return errors.Join(errs...)
}

// run returns an error if the query failed, or no longer gets what it once did.
func (q *query) run(r *pass) error {
	began := time.Now()
	q.Err = q.ask(r)
	q.Took = time.Since(began)
	switch {
	case q.Err == nil:
		q.worked = true
		q.failures = 0
	case lacking(q.Err) && !q.worked:
		q.pausedUntil = r.End + lackingPause
		return nil
	default:
		q.failures++
		if q.failures >= maxFailures && !errors.Is(q.Err, errLost) {
			q.pausedUntil = r.End + failingPause
			q.worked = q.worked && !lacking(q.Err)
		}
	}
	return q.Err
}

func (d *device) close() error {
	return errors.Join(d.xids.close(d.library), d.gpm.close(d.library))
}

// A pass is one reading of one device, which each of its queries adds to.
type pass struct {
	*device
	*reading.Reading
}
