// Package rocprof reads what AMD's rocprofv3 writes, as rocpd, JSON or CSV, and the wide
// tables of rocprof-compute.
//
// Which process a record is of, and what its ids stand for, may be told later in
// its file or by another. So Read only checks and spools, and Finish fills the sink.
//
// Start at [reader.Read] and [reader.Finish].
//
//   - Read turns a database (rocpd.go), JSON (json.go) or CSV (csv.go, over table.go) into events (spool.go). The
//     events of one file and one process make a part (part.go).
//   - Finish leaves out the parts that repeat others (repeats.go), groups the rest into processes (group.go), and
//     gives their events to the sink (emit.go).
package rocprof

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// The limits of docs/dev/importers.md.
const (
	maxRow     = 4 << 20 // bytes
	maxColumns = 1 << 15
	maxValues  = 1 << 16 // of counters, for one dispatch in JSON
	maxParts   = 1 << 12 // each process counts once for each file that it is in
	maxAgents  = 1 << 10
	maxTables  = 128 << 20 // bytes of names, ids and descriptions
)

type reader struct {
	spool  spool
	budget memoryBudget
	names  names
	parts  []*part
}

// New returns the reader of one run.
func New() tracefile.Reader {
	r := &reader{budget: memoryBudget{limit: maxTables}}
	r.names = names{budget: &r.budget, ids: map[string]uint64{"": 0}, list: []string{""}}
	return r
}

var toolMember = regexp.MustCompile(`"` + tool + `"\s*:`)

func isJSON(head []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) }

// Recognises reports whether a file that begins with head is one of the profiler's.
func Recognises(head []byte) bool {
	if isJSON(head) {
		return toolMember.Match(head)
	}
	_, found := findHeader(head)
	return found
}

func (r *reader) Read(file tracefile.File, sink tracefile.Sink) error {
	if file.Database != nil {
		return r.readDatabase(file.Database, file.Path)
	}
	text := bufio.NewReaderSize(file, tracefile.HeadSize)
	head, err := text.Peek(tracefile.HeadSize)
	var from io.Reader = text
	if err != nil {
		from = io.MultiReader(bytes.NewReader(head), failingReader{err})
	}
	if isJSON(head) {
		return r.readJSON(from, file.Path)
	}
	header, found := findHeader(head)
	if !found {
		return fmt.Errorf("none of the first %d lines is the header of one of rocprofv3's tables", maxPreamble)
	}
	return r.readCSV(newTable(from, header), file.Path, sink)
}

// failingReader repeats the error that a look at the head has used up.
type failingReader struct{ err error }

func (f failingReader) Read([]byte) (int, error) { return 0, f.err }

func (r *reader) Finish(sink tracefile.Sink) error {
	err := r.leaveOutRepeats(sink)
	if err == nil {
		err = r.emit(group(r.parts, sink), sink)
	}
	return errors.Join(err, r.Close())
}

func (r *reader) Close() error { return r.spool.Close() }

// add spools an event of a part.
func (r *reader) add(p *part, e *event) error {
	e.part = p.index
	p.note(e, &r.budget)
	if err := r.budget.err(); err != nil {
		return err
	}
	return r.spool.write(e)
}

// scan visits the events of some kinds that are not left out, with their ids looked up.
func (r *reader) scan(visit func(*part, *event) error, kinds ...kind) error {
	var wanted [kindCount]bool
	some := false
	for _, k := range kinds {
		wanted[k] = true
		for _, p := range r.parts {
			some = some || p.has(k)
		}
	}
	if !some {
		return nil
	}
	return r.spool.read(func(e *event) error {
		p := r.parts[e.part]
		if wanted[e.kind] && p.has(e.kind) && r.resolve(p, e) {
			return visit(p, e)
		}
		return nil
	})
}

// resolve fills in what an event's ids stand for, and reports whether it is of use.
func (r *reader) resolve(p *part, e *event) bool {
	if p.json != nil {
		return p.json.resolve(e)
	}
	e.text = r.names.list[e.name]
	if p.database != nil {
		e.info = p.database.counters[e.counter]
	} else {
		e.info = counterInfo{name: r.names.list[e.counter]}
	}
	return true
}
