// Package kineto reads the traces of PyTorch's profiler, from either vendor, and
// our own exports for Perfetto, which are in the same format.
//
// Start at [reader.Read]. Each event is parsed (event.go), paired if it has a begin and an end (take.go), and given to
// the sink (work.go, stalls.go, collectives.go). The other files deal with what real traces add to that:
//
//   - damage.go and loose.go read on after text that is not JSON.
//   - ranks.go, pid.go and owners.go tell apart the processes of a file that merges several.
//   - producers.go refuses the traces of other tools that use Chrome's format.
//   - identity.go describes the processes and devices, and own.go does so for our own exports.
package kineto

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

type reader struct{ processes tracefile.Process }

// New returns a reader that gives each file processes of its own. A pid would not do:
// ranks in containers share theirs, and each file counts its correlations anew.
func New() tracefile.Reader { return &reader{} }

func (r *reader) newProcess() tracefile.Process {
	r.processes++
	return r.processes
}

// jsonStart matches the start of an object, or of an array of objects.
var jsonStart = regexp.MustCompile(`^\s*(\{|\[\s*(\{|\]|$))`)

// Recognises claims any JSON object, since any amount of metadata may come before the
// events. Read then refuses those that have none with [tracefile.ErrFormat].
func Recognises(head []byte) bool { return jsonStart.Match(head) }

func (*reader) Finish(tracefile.Sink) error { return nil }
func (*reader) Close() error                { return nil }

// A trace is the state of one file.
type trace struct {
	*tracefile.JSON
	reader  *reader
	sink    tracefile.Sink
	process tracefile.Process
	path    string
	known   bool                         // something has shown that it is a trace
	base    int64                        // the Unix time from which the events' times count
	own     map[uint64]tracefile.Process // by pid, in one of our own exports

	event    event                         // the one that is being read
	texts    map[string]string             // the interned names
	python   map[string]tracefile.Function // by the name of their events
	pids     map[uint64]labelledPID
	begun    map[track][]event // the events that have begun and not ended, innermost last
	open     int               // how many those are, with their counters
	last     int64             // the latest time of any event
	counters map[string]bool   // those that the sink has been told of
	record   activity.Record   // a buffer

	functions apiname.Cache

	identity
	ranks
	producers
	damage
}

func (r *reader) Read(file tracefile.File, sink tracefile.Sink) error {
	first := r.newProcess()
	t := &trace{
		JSON:     tracefile.NewJSON(file),
		reader:   r,
		sink:     sink,
		process:  first,
		path:     file.Path,
		texts:    map[string]string{},
		pids:     map[uint64]labelledPID{},
		begun:    map[track][]event{},
		counters: map[string]bool{},
		identity: newIdentity(),
		ranks:    newRanks(),
	}
	open := t.read()
	refusal := t.refusal()
	if refusal != nil {
		for p := first; p <= r.processes; p++ {
			sink.Discard(p)
		}
		return refusal
	}
	t.warnOfDamage()
	t.warnOfUnreadWork()
	err := cmp.Or(t.endOpen(), t.describe())
	if err != nil || open {
		return err
	}
	if t.unfinished && errors.Is(t.Err(), tracefile.ErrCutOff) {
		t.leaveOut(&t.event)
		return fmt.Errorf("%w in 1 event, which is left out", t.Err())
	}
	return t.Err()
}

// read reads the whole text, and goes on after each place that is not JSON. It reports whether the text is a bare
// array that stops after a whole event, as Chrome's format allows.
func (t *trace) read() (open bool) {
	bare := t.Kind() == '['
	for {
		if bare {
			open = t.events() && t.Ended()
		} else {
			t.document()
		}
		if t.More() {
			t.Skip()
			t.Fail(errors.New("more follows the end of the trace; give each trace as a file of its own"))
		}
		if !t.Malformed() || !t.resume(bare) {
			return open
		}
	}
}

// document reads the object at the top level.
func (t *trace) document() {
	for name := range t.Members() {
		t.Mark()
		switch string(name) {
		case "traceEvents":
			t.known = true
			t.events()
		case "deviceProperties":
			t.known = true
			t.note(pyTorch)
			t.deviceProperties()
		case "schemaVersion":
			t.note(pyTorch)
		case "baseTimeNanoseconds":
			t.note(pyTorch)
			t.baseTime()
		case "host_name":
			t.hostName = clip.Text(t.Text(), maxLabel)
		case "distributedInfo":
			t.distributedInfo()
		}
	}
}

func (t *trace) baseTime() {
	base := t.Decimal(0)
	if t.Err() == nil {
		t.base = base
		t.Fail(t.sink.Base(t.process, base))
	}
}

// events reads an array of events, and reports whether the last one was whole.
func (t *trace) events() bool {
	t.inEvents = t.Kind() == '['
	for range t.MarkedElements() {
		e := &t.event
		t.parse(e)
		if e.phase == phaseComplete && !e.hasLength {
			t.Kind() // A quote and a brace in its name may have ended the event early, and what follows shows that.
		}
		t.unfinished = t.Err() != nil
		if t.unfinished {
			t.known = t.known || e.phase != phaseMissing
			return false
		}
		if !t.known && e.phase == phaseMissing {
			t.Fail(errors.New(`the array's first object has no "ph"`))
			return false
		}
		t.known = true
		t.Fail(t.take(e))
	}
	t.inEvents = t.inEvents && t.Err() != nil
	t.known = t.known || !t.Malformed()
	return true
}

func (t *trace) distributedInfo() {
	if t.Kind() != '{' {
		return
	}
	for name := range t.Members() {
		switch string(name) {
		case "rank":
			t.rank = t.integer()
		case "world_size":
			t.worldSize = t.integer()
		}
	}
}

// integer reads an int64, and returns nil for null or after an error.
func (t *trace) integer() any {
	if t.Kind() == 'n' {
		return nil
	}
	n := t.Decimal(0)
	if t.Err() != nil {
		return nil
	}
	return n
}

const (
	maxTexts = 1 << 12 // interned names
	maxText  = 4 << 10 // bytes of a name that is worth interning
)

// intern returns a name as a string that earlier events may share. That spares an allocation for each event.
func (t *trace) intern(name []byte) string {
	text, known := t.texts[string(name)]
	if known {
		return text
	}
	if len(t.texts) == maxTexts {
		clear(t.texts)
	}
	text = string(name)
	if len(text) <= maxText {
		t.texts[text] = text
	}
	return text
}
