package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxOpenItems bounds the items of all the requests that are in no series yet. The bridge bounds those requests.
	maxOpenItems = 1 << 20

	// maxEnded is the number of requests that wait to be put in order. They end in the order in which their records
	// came, which is thread by thread.
	maxEnded = 256
)

// An Observer follows one process for a [Run], which gets the results when the process's bridge is closed.
type Observer struct {
	*explain.Observer // It finds the warm-up.
	run               *Run

	open   map[uint64]*request
	ended  []*request
	series map[operationKey]*series
	known  map[launchSite]itemID // spares the hot path the look-up by name
}

// A request is the sum of the stretches of one request, and of its work.
type request struct {
	amounts map[itemID]amount
	name    string
	end     int64
	isLight bool
	isBatch bool
}

type launchSite struct {
	name  *kernelname.Name
	stack *bridge.Stack
}

// Observer returns an observer for the bridge of one process.
func (r *Run) Observer() bridge.Observer {
	return &Observer{
		Observer: r.explained.Observer(),
		run:      r,
		open:     map[uint64]*request{},
		series:   map[operationKey]*series{},
		known:    map[launchSite]itemID{},
	}
}

// Record implements [bridge.Observer].
func (o *Observer) Record(r *bridge.Record) {
	o.Observer.Record(r)
	o.add(o.requestOf(r.Request), o.idOf(launchSite{r.Names, r.Stack}), amount{1, float64(r.End - r.Start)})
}

// Run implements [bridge.LightObserver]. A run says which kernels were launched, but not how long each took.
func (o *Observer) Run(r *bridge.Run) {
	o.Observer.Run(r)
	launcher := o.requestOf(r.Request)
	launcher.isLight = true
	for i, name := range r.Names {
		o.add(launcher, o.idOf(launchSite{name: name}), amount{count: float64(r.Tallies[i].Count)})
	}
}

// Measure implements [bridge.Observer].
func (o *Observer) Measure(m bridge.Measurement) {
	o.Observer.Measure(m)
	if m.Value > 0 && (m.Metric == semconv.MetricRecordsDropped || m.Metric == semconv.MetricCaptureInterruptions) {
		o.run.isIncomplete = true
	}
}

func (o *Observer) idOf(site launchSite) itemID {
	id, isKnown := o.known[site]
	if isKnown {
		return id
	}
	// A short name depends on the kernels that came earlier, and demanglers differ in their spaces.
	it := item{kernel: strings.ReplaceAll(cmp.Or(site.name.Full, site.name.Short), " ", "")}
	if site.stack != nil {
		it.layer = site.stack.ExactLayer
		it.foldedLayer = site.stack.Layer
	}
	id = o.run.idOf(it)
	if id != idOthers {
		o.run.kernelNames[it.kernel] = site.name.Short
	}
	if len(o.known) >= maxItems {
		clear(o.known)
	}
	o.known[site] = id
	return id
}

func (o *Observer) requestOf(id uint64) *request {
	r := o.open[id]
	if r == nil {
		r = &request{amounts: map[itemID]amount{}}
		o.open[id] = r
	}
	return r
}

func (o *Observer) add(r *request, id itemID, more amount) {
	id = fit(o.run, r.amounts, id, o.run.openItems >= maxOpenItems)
	sum, isKnown := r.amounts[id]
	if !isKnown {
		o.run.openItems++
	}
	sum.add(more)
	r.amounts[id] = sum
}

// Diagnosed implements [bridge.DiagnosisObserver].
func (o *Observer) Diagnosed(d *bridge.Diagnosis) {
	o.Observer.Diagnosed(d)
	if d.Request == 0 || d.Account.Total() == 0 && !d.Last {
		return
	}
	r := o.requestOf(d.Request)
	r.isLight = r.isLight || d.Level == activity.LevelLight
	r.isBatch = r.isBatch || d.Shared && d.Name != ""
	o.add(r, idWall, amount{time: float64(d.Account.Total())})
	findings := d.AllFindings()
	for i := range findings {
		o.addFinding(r, &findings[i])
	}
	if !d.Last {
		return
	}
	r.name = nameOf(d.Name)
	r.end = d.End
	delete(o.open, d.Request)
	o.ended = append(o.ended, r)
	if len(o.ended) >= maxEnded || o.run.openItems > maxOpenItems/2 {
		o.sumEarliest((len(o.ended) + 1) / 2)
	}
}

// sumEarliest adds so many of the requests that have ended to their series.
func (o *Observer) sumEarliest(count int) {
	slices.SortStableFunc(o.ended, func(a, b *request) int { return cmp.Compare(a.end, b.end) })
	for _, r := range o.ended[:count] {
		key := operationKey{name: r.name, isBatch: r.isBatch, level: activity.LevelFull}
		if r.isLight {
			key.level = activity.LevelLight
		}
		if r.amounts[idWall].time > 0 {
			entryOf(o.series, key).add(o.run, r.amounts)
		}
		o.run.openItems -= len(r.amounts)
	}
	o.ended = slices.Delete(o.ended, 0, count)
}

func (o *Observer) addFinding(r *request, f *bridge.Finding) {
	switch {
	case f.IsLimit():
		o.add(r, idSteady, amount{time: float64(f.Lost)})
	case f.Kind == semconv.FindingHostBound && len(f.Evidence.Causes) > 0:
		for _, cause := range f.Evidence.Causes {
			o.add(r, o.run.idOf(item{finding: f.Kind, cause: cause.Name}), amount{time: float64(cause.Time)})
		}
	default:
		o.add(r, o.run.idOf(item{finding: f.Kind}), amount{time: float64(f.Lost)})
	}
}

// nameOf returns an operation's name as package explain has it.
func nameOf(operation string) string { return clip.Text(cmp.Or(operation, explain.Unscoped), maxName) }

// RenameOperation implements [bridge.Observer].
func (o *Observer) RenameOperation(name, pattern string) {
	o.Observer.RenameOperation(name, pattern)
	o.sumEarliest(len(o.ended))
	for _, key := range sortedKeys(o.series) {
		if key.name == nameOf(name) {
			renamed := o.series[key]
			delete(o.series, key)
			key.name = nameOf(pattern)
			entryOf(o.series, key).merge(o.run, renamed)
		}
	}
}

// Closed implements [bridge.Observer].
func (o *Observer) Closed() {
	o.Observer.Closed()
	o.sumEarliest(len(o.ended))
	for _, key := range sortedKeys(o.series) {
		s := o.series[key]
		o.run.openRows -= len(s.rows)
		warmUp, isPrelude := o.WarmUpOf(key.name)
		if !isPrelude {
			entryOf(o.run.operations, key).add(o.run, s, warmUp)
		}
	}
	for _, r := range o.open {
		o.run.openItems -= len(r.amounts)
	}
}

func sortedKeys[V any](table map[operationKey]V) []operationKey {
	return slices.SortedFunc(maps.Keys(table), func(a, b operationKey) int {
		return cmp.Or(cmp.Compare(a.label(), b.label()), cmp.Compare(a.level, b.level))
	})
}

// label returns the name under which an operation is compared.
func (k operationKey) label() string {
	if k.isBatch {
		return k.name + " (batches)"
	}
	return k.name
}
