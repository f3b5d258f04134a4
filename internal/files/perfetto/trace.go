// Package perfetto writes traces in the JSON format of Chrome and Kineto, which Perfetto opens and package kineto
// reads back.
//
// Start with [Trace]. It is filled either by an observer of a bridge (feed.go) or from the viewer's window
// ([Export]). Both ways lead to events.go, which turns records, runs, scopes, calls, logs and samples into rows
// (row.go).
//
// The slices of one track must nest, and Perfetto reads times as doubles. So the rows are first sorted, in bounded
// memory. That tells the writer (write.go) which slices need a further track, and gives it a base time that is near
// enough to keep nanoseconds.
package perfetto

import (
	"errors"
	"io"
	"iter"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

// A Trace gathers events until it is written. The zero value is empty. It is not safe for concurrent use.
type Trace struct {
	rows      extsort.Sorter
	encoded   []byte // reused for each row
	processes uint64
	hasEvents bool
	firstTime int64 // the time of the earliest event, if there is one
	err       error // the first error, which Write returns
}

// Close removes the temporary file of the sort.
func (t *Trace) Close() error { return t.rows.Close() }

// Export writes what a viewer's window holds.
func Export(w io.Writer, processes iter.Seq[*timeline.Process]) error {
	var t Trace
	for from := range processes {
		p := t.newProcess()
		p.describe(from.Name, from.Hardware, from.Resource, from.Devices)
		for _, thread := range from.Threads {
			p.nameThread(thread)
		}
		forEach(from.Scopes, p.addScope)
		forEach(from.Records, p.addRecord)
		forEach(from.Runs, p.addRun)
		forEach(from.Logs, p.addLog)
		forEach(from.Samples, p.addSample)
	}
	err := t.Write(w)
	return errors.Join(err, t.Close())
}

// forEach treats a nil sequence as an empty one.
func forEach[T any](items iter.Seq[T], add func(T)) {
	if items == nil {
		return
	}
	for item := range items {
		add(item)
	}
}

// A process adds the events of one process to a trace. All times that it gets are Unix times.
type process struct {
	trace *Trace
	index uint64 // from 1
	event object // reused for each event
}

func (t *Trace) newProcess() *process {
	t.processes++
	return &process{trace: t, index: t.processes}
}

// addRow gives a row of the process to the sort.
func (p *process) addRow(r row) {
	t := p.trace
	r.process = p.index
	if !r.kind.isEvent() {
		r.start = math.MinInt64 // A name sorts before the events that need it.
	} else if !t.hasEvents || r.start < t.firstTime {
		t.firstTime = r.start
		t.hasEvents = true
	}
	if t.err == nil {
		t.encoded = r.appendData(t.encoded[:0])
		t.err = t.rows.Add(r.sortKey(), t.encoded)
	}
}
