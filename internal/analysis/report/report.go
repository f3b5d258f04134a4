// Package report sums a run into the text that otelgpu prints at its end: the findings, a table of operations with
// their top kernels, what each operation cost, and what was lost. Light mode has a table of its own (light.go),
// and so have the ranks of a job (ranks.go).
// The text of `otelgpu explain` (explanation.go) comes from the same report.
//
// Start with [Report]. Its observer (observer.go) fills it from one bridge, [Report.Merge] adds up the reports of
// several processes, and [Report.Print] (print.go) writes the text.
package report

import (
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
)

// A Report counts every record, sampled or not. The zero value is empty. It is not safe for concurrent use.
type Report struct {
	run   explain.Run // the findings, and where the time of the requests went
	ranks ranks.Run   // the collectives of each rank

	total      work // all device records
	graphs     work // the graph launches whose kernels were not recorded
	operations operationTable
	costs      costTable
	phases     phaseTable
	counters   tally // the sums of the kernels' own counters, by name

	light    lightPart
	windows  profileWindows
	overhead overhead
	unscoped unscopedThreads

	inflatedSeconds   float64 // of the cost, by processes that are not traced
	busySeconds       float64 // the time in which at least one record ran
	captureOnSeconds  float64
	captureOffSeconds float64
	corrected         float64 // the number of records that were moved so as not to start before their launch
	correctionSeconds float64 // the sum of those moves

	// These count by reason.
	dropped       tally // records
	unattributed  tally // records with no scope
	skipped       tally // scopes
	folded        tally // scopes that were folded into their parents
	interruptions tally

	incomplete bool // see MarkIncomplete
}

// Merge adds what other has counted. It keeps no part of other that may still change.
func (r *Report) Merge(other *Report) {
	r.run.Merge(&other.run)
	r.ranks.Merge(&other.ranks)
	r.total.add(other.total)
	r.graphs.add(other.graphs)
	r.operations.merge(&other.operations)
	r.costs.merge(other.costs)
	r.phases.merge(other.phases)
	r.counters.merge(other.counters)
	r.light.merge(&other.light)
	r.windows.merge(other.windows)
	r.overhead.merge(other.overhead)
	r.unscoped.merge(&other.unscoped)
	r.inflatedSeconds += other.inflatedSeconds
	r.busySeconds += other.busySeconds
	r.captureOnSeconds += other.captureOnSeconds
	r.captureOffSeconds += other.captureOffSeconds
	r.corrected += other.corrected
	r.correctionSeconds += other.correctionSeconds
	r.dropped.merge(other.dropped)
	r.unattributed.merge(other.unattributed)
	r.skipped.merge(other.skipped)
	r.folded.merge(other.folded)
	r.interruptions.merge(other.interruptions)
	r.incomplete = r.incomplete || other.incomplete
}

const (
	// maxTallyKeys is the number of keys that a tally keeps apart.
	maxTallyKeys = 64

	// otherKey is the key under which a full tally sums all further keys.
	otherKey = "other"
)

// A tally sums values by key, in bounded memory. The zero value is empty.
type tally map[string]float64

func (t *tally) add(key string, value float64) {
	if *t == nil {
		*t = tally{}
	}
	if _, known := (*t)[key]; !known && len(*t) >= maxTallyKeys {
		key = otherKey
	}
	(*t)[key] += value
}

func (t *tally) merge(other tally) {
	for key, value := range other {
		t.add(key, value)
	}
}
