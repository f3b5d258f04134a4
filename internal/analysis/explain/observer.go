package explain

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxDevices is the number of a process's devices whose wall time is kept.
	maxDevices = 256

	// maxOpenRequests is the number of a process's requests whose further stretches are awaited. Past it, each
	// stretch of a new request counts as a request.
	maxOpenRequests = 1 << 16
)

// An Observer follows one process for a [Run], which gets the results when the process's bridge is closed.
type Observer struct {
	bridge.NopObserver
	run *Run

	process *Process
	devices map[uint32]period // from the first work on each to the last

	series    map[string]*series // by operation
	setUp     *series            // the work outside any scope that began before the first request
	ofProcess bridge.Digest      // of the findings that belong to no request

	warmUpRequests map[string]int64 // by operation, once the process has ended

	firstRequest int64 // when the earliest request began
	hasMembers   bool  // some requests are members of request batches

	open   map[uint64]*request           // the requests whose last stretch is still to come
	labels aging.Map[[16]byte, []string] // by trace
}

// A period is the time from a start to an end.
type period struct{ start, end int64 }

func (p period) including(start, end int64) period {
	return period{min(p.start, start), max(p.end, end)}
}

// A request is the sum of the stretches of one request.
type request struct {
	name     string
	trace    [16]byte
	account  bridge.Account
	launches int64
	labels   []string // known once it has ended

	// isEarly says that its series holds the request, to decide at the end whether it was warm-up.
	isEarly bool

	hasEnded bool
}

// Observer returns an observer for the bridge of one process.
func (r *Run) Observer() *Observer {
	return &Observer{
		run:          r,
		process:      &Process{},
		devices:      map[uint32]period{},
		series:       map[string]*series{},
		setUp:        newSeries(),
		firstRequest: math.MaxInt64,
		open:         map[uint64]*request{},
		labels:       aging.Map[[16]byte, []string]{Limit: maxLabelledTraces},
	}
}

// Batch implements [bridge.Observer].
func (o *Observer) Batch(b *activity.Batch, _ bridge.Clock) {
	for _, a := range b.Resource {
		text, _ := a.Value.(string)
		number, isNumber := a.Value.(int64)
		switch {
		case a.Key == "service.name":
			o.process.Service = clip.Text(text, maxName)
		case a.Key == string(semconv.ProcessPID):
			o.process.PID = number
		case a.Key == string(semconv.ProcessRank) && isNumber:
			o.process.Rank = &number
		}
	}
}

// Record implements [bridge.Observer].
func (o *Observer) Record(r *bridge.Record) { o.addWork(r.Device, r.Start, r.End) }

// Run implements [bridge.LightObserver].
func (o *Observer) Run(r *bridge.Run) {
	if r.End > r.Start {
		o.addWork(r.Device, r.Start, r.End)
	}
}

func (o *Observer) addWork(device uint32, start, end int64) {
	worked, isKnown := o.devices[device]
	if isKnown {
		o.devices[device] = worked.including(start, end)
	} else if len(o.devices) < maxDevices {
		o.devices[device] = period{start, end}
	}
}

// Measure implements [bridge.Observer].
func (o *Observer) Measure(m bridge.Measurement) {
	if m.Metric == semconv.MetricBusyTime || m.Metric == semconv.MetricHeldTime {
		o.process.GPU += int64(math.Round(m.Value * 1e9))
	}
}

// Diagnosed implements [bridge.DiagnosisObserver].
func (o *Observer) Diagnosed(d *bridge.Diagnosis) {
	if o.run.focus != nil {
		o.run.focus.add(o, d)
	}
	switch {
	case d.Name != "" && isEvent(d):
		for i := range d.Findings {
			o.run.findings.add(&d.Findings[i], nameOf(d.Name), o.process.Rank)
		}
	case d.Request == 0 || isEvent(d):
		o.ofProcess.Add(d)
	case d.Name == "":
		o.addUnscoped(d)
	default:
		o.addToRequest(d)
	}
}

// isEvent reports whether a diagnosis tells of something that took no time, such as a failure.
func isEvent(d *bridge.Diagnosis) bool { return d.Account.Total() == 0 && len(d.Findings) > 0 }

func (o *Observer) addUnscoped(d *bridge.Diagnosis) {
	if d.Start < o.firstRequest {
		o.setUp.add(d, nil)
	} else {
		o.seriesOf(Unscoped).add(d, nil)
	}
}

func (o *Observer) addToRequest(d *bridge.Diagnosis) {
	o.firstRequest = min(o.firstRequest, d.Start)
	o.hasMembers = o.hasMembers || d.Member

	r := o.open[d.Request]
	if r == nil {
		r = &request{name: nameOf(d.Name), trace: d.Trace}
		o.open[d.Request] = r
	}
	r.account.Add(&d.Account)
	r.launches += d.Launches
	o.seriesOf(r.name).add(d, r)
	if d.Last || len(o.open) > maxOpenRequests {
		o.endRequest(d.Request)
	}
}

func (o *Observer) endRequest(id uint64) {
	r := o.open[id]
	delete(o.open, id)
	r.hasEnded = true
	r.labels = o.labelsOf(r.trace)
	if !r.isEarly {
		o.seriesOf(r.name).times.add(r)
	}
}

// nameOf returns the name under which an operation is shown.
func nameOf(operation string) string { return clip.Text(cmp.Or(operation, Unscoped), maxName) }

func (o *Observer) seriesOf(name string) *series {
	name = fitName(o.series, name)
	if o.series[name] == nil {
		o.series[name] = newSeries()
	}
	return o.series[name]
}

// RenameOperation implements [bridge.Observer].
func (o *Observer) RenameOperation(name, pattern string) {
	name = nameOf(name)
	pattern = nameOf(pattern)
	renamed := o.series[name]
	if renamed == nil {
		return
	}
	delete(o.series, name)
	o.seriesOf(pattern).merge(renamed)
	for _, r := range o.open {
		if r.name == name {
			r.name = pattern
		}
	}
}

// Closed implements [bridge.Observer].
func (o *Observer) Closed() {
	for _, id := range slices.Sorted(maps.Keys(o.open)) {
		o.endRequest(id)
	}
	for _, worked := range o.devices {
		o.process.Wall += worked.end - worked.start
	}
	o.process.GPUs = len(o.devices)

	o.setWarmUpAside()
	o.addFindings()
	for _, name := range slices.Sorted(maps.Keys(o.series)) {
		o.run.operation(name).merge(&o.series[name].operation)
	}
	if len(o.devices) > 0 {
		o.process = o.run.addProcess(o.process)
	}
}
