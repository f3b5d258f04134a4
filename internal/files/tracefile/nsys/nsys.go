// Package nsys reads the SQLite export of NVIDIA's Nsight Systems.
//
// Each table is read in the order of the file: the device's work (work.go), the NVTX ranges (ranges.go) and the calls
// (calls.go). NCCL's ranges and launches also give collectives (nccl.go). The processes that all those have shown are
// then described (describe.go). An export has only the tables that it needs, and later schemas add columns, so nearly
// all of both may be absent.
package nsys

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// stringTable has the texts to which other tables refer. It also has the program's output, so it is only
	// ever read by id.
	stringTable = "StringIds"

	// idBits is the width of the thread's id at the low end of a global id, and of the process's id above it.
	// The bits above those tell the machine.
	idBits = 24
	idMask = 1<<idBits - 1

	// earliestUnix is a Unix time in 2001. No session lasts that long.
	earliestUnix = 1e18

	// maxEntries bounds what is kept in memory of one file: its processes, devices, domains and the like.
	maxEntries = 1 << 17
)

// Recognises reports whether a database is an export.
func Recognises(db *sqlite.DB) bool { return db.Has(stringTable) }

type reader struct {
	processes tracefile.Process // the number of the last
	workers   []*process        // those that have work on a device
}

// New returns the reader of one run.
func New() tracefile.Reader { return &reader{} }

// An export is the reading of one file.
type export struct {
	run  *reader
	db   *sqlite.DB
	path string
	sink tracefile.Sink

	strings      *sqlite.Cache[string]
	sessionStart int64 // in Unix time, or zero
	last         int64 // the last end so far

	processes   map[uint64]*process // by their global id without the thread
	namedByNVTX map[uint64]bool     // the global ids of threads
	entries     int
}

// A process is one that has work, calls or ranges.
type process struct {
	id  tracefile.Process
	pid int64

	devices    map[uint32]bool // those that have its work
	lastDevice uint32
	hasRank    bool

	largestCommunicator communicator // the first of that size
}

func (r *reader) Read(file tracefile.File, sink tracefile.Sink) error {
	e := &export{
		run:         r,
		db:          file.Database,
		path:        file.Path,
		sink:        sink,
		strings:     file.Database.Texts(stringTable, "value"),
		processes:   map[uint64]*process{},
		namedByNVTX: map[uint64]bool{},
	}
	e.readSessionStart()
	e.readWork()
	nccl := e.newNCCLTrace()
	defer nccl.sorter.Close()
	e.readRanges(nccl)
	e.readCalls(nccl)
	nccl.finish()
	e.describe()
	return e.db.Err()
}

// Finish takes the ranks from NCCL if nothing else has told any, and one communicator is exactly the run's processes.
// A rank in any other communicator need not be the rank in the job.
func (r *reader) Finish(sink tracefile.Sink) error {
	for _, p := range r.workers {
		c := p.largestCommunicator
		if p.hasRank || c.id != r.workers[0].largestCommunicator.id || c.ranks < 2 || int(c.ranks) != len(r.workers) {
			return nil
		}
	}
	for _, p := range r.workers {
		rank := activity.Attribute{Key: string(semconv.ProcessRank), Value: int64(p.largestCommunicator.rank)}
		if err := sink.Resource(p.id, rank); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) Close() error { return nil }

func (e *export) readSessionStart() {
	t := e.db.Table("TARGET_INFO_SESSION_START_TIME")
	unix := t.Need("utcEpochNs")
	for t.Next() {
		if unix.Int() >= earliestUnix {
			e.sessionStart = unix.Int()
		}
	}
}

// time returns the Unix time of a column, if the file has the session's start. Times count from there, and may be
// negative, unless the export was made with --ts-normalize.
func (e *export) time(column sqlite.Column) int64 {
	time := column.Int()
	if time >= earliestUnix {
		return time
	}
	return e.sessionStart + time
}

// A period is the columns that say when something began and ended.
type period struct{ start, end sqlite.Column }

func periodOf(t *sqlite.Table) period { return period{t.Need("start"), t.Need("end")} }

// times reports whether a row has both its times. CUPTI gives zero for both if it could not take them.
func (e *export) times(p period) (start, end int64, known bool) {
	start = e.time(p.start)
	end = e.time(p.end)
	known = p.start.IsNumber() && p.end.IsNumber() && (start != e.sessionStart || end != e.sessionStart)
	if known {
		e.last = max(e.last, end)
	}
	return start, end, known
}

func threadOf(globalID uint64) uint32 { return uint32(globalID & idMask) }

// knownProcess returns the process of a global id, or nil.
func (e *export) knownProcess(globalID uint64) *process { return e.processes[globalID>>idBits] }

// process returns the process of a global id, and makes it if it is new.
func (e *export) process(globalID uint64) *process {
	p := e.knownProcess(globalID)
	if p == nil {
		e.run.processes++
		p = &process{id: e.run.processes, pid: int64(globalID >> idBits & idMask), devices: map[uint32]bool{}}
		put(e, e.processes, globalID>>idBits, p)
	}
	return p
}

// put stores a value, which counts towards the limit if its key is new.
func put[K comparable, V any](e *export, into map[K]V, key K, value V) {
	before := len(into)
	into[key] = value
	e.entries += len(into) - before
	if e.entries > maxEntries {
		e.db.Fail(fmt.Errorf("more processes, devices, domains and the like than the limit of %d", maxEntries))
	}
}
