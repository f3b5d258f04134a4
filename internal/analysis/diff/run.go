// Package diff compares two runs, request by request, and ranks what changed.
//
// Start with [Run]. An observer (observer.go) follows one process, and sums its requests in a few blocks (series.go).
// [Compare] (compare.go) pairs the operations of two runs, and tells change from noise (noise.go). It then shares
// each change out to layers and kernels (device.go), to findings (findings.go) and to ranks (stragglers.go). The result
// is a [Comparison], which is what `otelgpu diff --json` prints, and which print.go puts into text.
package diff

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
)

const (
	// maxOperations is the number of operations that are compared apart.
	maxOperations = 256

	// maxItems is the number of a run's pairs of a layer and a kernel that are told apart.
	maxItems = 1 << 15

	// maxRows bounds the rows of all the series of a run's open processes, and again those of its operations.
	maxRows = 1 << 16

	// maxName is the length in bytes to which a name is cut.
	maxName = 256
)

// An item is something that a request spends time on. Two runs have equal items for the same thing.
type item struct {
	// finding is the kind of a finding, and cause what the host was doing, if the finding says so.
	finding, cause string

	// kernel identifies a kernel, a graph, a copy or a set. The layers are empty if they are not known.
	kernel, layer, foldedLayer string
}

// An itemID stands for an item in one run.
type itemID int32

// These ids are the same in each run, and have no item.
const (
	idRequests itemID = iota // only counts
	idWall
	idSteady // the part of the wall time that does not depend on the host's speed
	idOthers // the work that did not fit a table
	firstItemID
)

// An amount is the launches and the nanoseconds of an item.
type amount struct{ count, time float64 }

func (a *amount) add(other amount) {
	a.count += other.count
	a.time += other.time
}

// An operationKey names the requests that are summed together.
type operationKey struct {
	name    string
	isBatch bool
	level   activity.Level
}

// A Run gathers one side of a comparison, in bounded memory. It is not safe for concurrent use.
type Run struct {
	explained explain.Run // for the warm-up and the failures
	ranks     ranks.Run   // for the stragglers

	ids         map[item]itemID
	items       []item            // from firstItemID on
	kernelNames map[string]string // what is shown for item.kernel

	operations map[operationKey]*operation
	rows       int // of the operations
	openRows   int // of the series of open processes
	openItems  int // of the requests that have not ended

	isIncomplete bool
}

// NewRun returns an empty run.
func NewRun() *Run {
	return &Run{ids: map[item]itemID{}, kernelNames: map[string]string{}, operations: map[operationKey]*operation{}}
}

// IsEmpty reports whether the run has no GPU work.
func (r *Run) IsEmpty() bool { return len(r.operations) == 0 }

// idOf finds or makes the id of an item. A finding always gets one, since there are few.
func (r *Run) idOf(it item) itemID {
	id, isKnown := r.ids[it]
	if isKnown {
		return id
	}
	if len(r.items) >= maxItems && it.finding == "" {
		return idOthers
	}
	id = firstItemID + itemID(len(r.items))
	r.ids[it] = id
	r.items = append(r.items, it)
	return id
}

// itemOf returns the item of an id from idOthers on.
func (r *Run) itemOf(id itemID) item {
	if id == idOthers {
		return item{kernel: explain.OtherOperations}
	}
	return r.items[id-firstItemID]
}

// fit returns the id under which a table takes an item. One that is full takes no further kernel.
func fit[V any](r *Run, table map[itemID]V, id itemID, isFull bool) itemID {
	if !isFull || id < firstItemID || r.itemOf(id).finding != "" {
		return id
	}
	if _, isKnown := table[id]; isKnown {
		return id
	}
	return idOthers
}

// entryOf finds or makes the entry of an operation. A table that is full sums further operations under one name.
func entryOf[V any](table map[operationKey]*V, key operationKey) *V {
	if table[key] == nil && len(table) >= maxOperations {
		key.name = explain.OtherOperations
	}
	if table[key] == nil {
		table[key] = new(V)
	}
	return table[key]
}
