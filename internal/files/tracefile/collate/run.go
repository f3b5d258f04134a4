// Package collate turns what the readers of trace files find, in whatever order,
// into batches for an importing bridge. Its memory does not grow with the files.
//
// A [Run] passes the data through sorts on disk, whose rows are laid out in rows.go. "Work" means the records and the
// counter samples.
//
//  1. A [Sink] adds calls and work to the sort by launch, and ranges to the sort by time (sink.go).
//  2. The join finds the call of each record and sample, and moves it to the sort by time (join.go). On the way, work
//     that several files have is kept once (repeats.go). Calls that may explain a gap move there too (calls.go).
//  3. If not all ranges get spans, a first pass over the sort by time chooses the operators that do (choose.go).
//  4. A [Source] makes batches of the sort by time (source.go). The ranges nest as they go by (nest.go), and so
//     do the program's functions, which give the launches their stacks (stacks.go).
package collate

import (
	"errors"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

const (
	maxProcesses    = 1 << 14 // of one run
	maxDescriptions = 1 << 17 // of devices, threads, counters and resources together
	maxText         = 256     // bytes of a name, other than a kernel's

	// maxTime bounds a time that makes sense. The sum of two such times does not overflow.
	maxTime = 1 << 62

	// earliestUnix is a Unix time in 2001. A clock that shows a later time does not count from a boot.
	earliestUnix = 1e18
)

// A Run gathers the files of one replay.
type Run struct {
	warn func(error)

	processes []*process
	catalog   map[string]activity.Counter
	described int // towards maxDescriptions
	names     names
	row       []byte // a buffer for the row that is being made

	byLaunch extsort.Sorter
	byTime   extsort.Sorter
	work     int64 // the records and samples so far

	// byWork brings together the work that several files may have. It is used only if two files have an origin.
	byWork    extsort.Sorter
	origins   map[string]bool // the paths of those files
	unixTimes bool            // the keys of byWork are Unix times

	streams streams
}

// A process is what is known of one traced process.
type process struct {
	index uint64
	sink  *Sink

	resource []activity.Attribute
	devices  map[uint32]activity.Device
	threads  map[uint32]activity.Thread
	lost     map[string]uint64

	first    int64 // the first start that is not zero
	last     int64 // the last end
	base     int64 // the Unix time at which its clock was zero, if known
	anchored bool  // base is made up
	used     bool  // it has ranges or work
	leftOut  bool  // its rows are passed over

	parts    map[uint32]assignment
	launch   launch // the one that the join is at
	unsure   bool   // it gathers the work of a merged file that could not be given to a rank
	path     string // empty if it has no origin
	merged   bool   // its file has several processes
	items    int64  // records and samples, counted by the join
	ranges   int64
	repeats  repeats
	overlong overlong
}

// NewRun returns an empty run.
func NewRun(warn func(error)) *Run {
	return &Run{
		warn:    warn,
		catalog: map[string]activity.Counter{},
		origins: map[string]bool{},
		streams: streams{},
	}
}

// Work returns how many records and samples the run has been given.
func (r *Run) Work() int64 { return r.work }

// Close frees the temporary files.
func (r *Run) Close() error {
	return errors.Join(r.byLaunch.Close(), r.byTime.Close(), r.byWork.Close(), r.names.spool.Close())
}

// maxDuration is the length of the longest record that the bridge takes.
const maxDuration = int64(7 * 24 * time.Hour)
