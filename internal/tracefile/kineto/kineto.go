// Package kineto reads the traces of PyTorch's profiler, from either vendor, and
// our own exports for Perfetto, which are in the same format.
package kineto

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

type reader struct{ processes tracefile.Process }

// New returns a reader that takes each file for one process. A pid would not do:
// ranks in containers share theirs, and each file counts its correlations anew.
func New() tracefile.Reader { return &reader{} }

var start = regexp.MustCompile(`^\s*(\{|\[\s*(\{|\]|$))`)

// Knows claims any JSON object, since any amount of metadata may come before the
// events. Read then refuses those that have none with [tracefile.ErrFormat].
func (*reader) Knows(head []byte) bool { return start.Match(head) }

func (*reader) Finish(tracefile.Sink) error { return nil }

// A trace is the state of one file.
type trace struct {
	*tracefile.JSON
	reader  *reader
	sink    tracefile.Sink
	process tracefile.Process
	known   bool // something has shown that it is a trace
	base    int64
	own     map[uint64]tracefile.Process // by pid, in one of our own exports

	event    event
	texts    map[string]string
	begun    map[track][]event
	open     int
	last     int64
	counters map[string]bool
	record   activity.Record
	identity
}

func (r *reader) Read(file tracefile.File, sink tracefile.Sink) error {
	r.processes++
	t := &trace{
		JSON: tracefile.NewJSON(file), reader: r, sink: sink, process: r.processes,
		texts: map[string]string{}, begun: map[track][]event{}, counters: map[string]bool{}, identity: newIdentity(),
	}
	open := false // Chrome's format lets a bare array stop after any event
	if t.Kind() == '[' {
		open = t.events() && t.Ended()
	} else {
		t.document()
	}
	if t.More() {
		t.Skip()
		t.Fail(errors.New("more follows the end of the trace; give each trace as a file of its own"))
	}
	if t.merged && t.own == nil {
		sink.Warn(fmt.Errorf("%s has the calls of several processes, whose work may get the wrong parents; give each rank's own file", file.Path))
	}
	if !t.known {
		return fmt.Errorf("%w: %s", tracefile.ErrFormat, cmp.Or(t.Err(), errors.New(`it is JSON with no "traceEvents"`)).Error())
	} else if err := cmp.Or(t.endOpen(), t.describe()); err != nil || open {
		return err
	}
	return t.Err()
}

func (t *trace) document() {
	for name := range t.Members() {
		switch string(name) {
		case "traceEvents":
			t.known = true
			t.events()
		case "deviceProperties":
			t.known = true
			t.deviceProperties()
		case "baseTimeNanoseconds":
			if t.base = t.Decimal(0); t.Err() == nil {
				t.Fail(t.sink.Base(t.process, t.base))
			}
		case "host_name":
			t.resource("host.name", t.Text())
		case "distributedInfo":
			t.distributedInfo()
		}
	}
}

// events reports whether the last was whole.
func (t *trace) events() bool {
	for range t.Elements() {
		if t.parse(&t.event); t.Err() != nil {
			t.known = t.known || t.event.phase != 0
			return false
		} else if !t.known && t.event.phase == 0 {
			t.Fail(errors.New(`the array's first object has no "ph"`))
			return false
		}
		t.known = true
		t.Fail(t.take(&t.event))
	}
	t.known = true
	return true
}

func (t *trace) resource(key string, value any) {
	if t.Err() == nil {
		t.Fail(t.sink.Resource(t.process, activity.Attribute{Key: key, Value: value}))
	}
}

func (t *trace) distributedInfo() {
	if t.Kind() != '{' {
		return
	}
	for name := range t.Members() {
		key := map[string]string{"rank": string(semconv.ProcessRank), "world_size": string(semconv.ProcessWorldSize)}[string(name)]
		if key != "" && t.Kind() != 'n' {
			t.resource(key, t.Decimal(0))
		}
	}
}

const (
	maxTexts = 1 << 12
	maxText  = 4 << 10 // longer names are not worth keeping
)

// intern spares an allocation for each event.
func (t *trace) intern(name []byte) string {
	text, known := t.texts[string(name)]
	if known {
		return text
	} else if len(t.texts) == maxTexts {
		clear(t.texts)
	}
	if text = string(name); len(text) <= maxText {
		t.texts[text] = text
	}
	return text
}

// maxOpen bounds the events that have begun and not ended.
const maxOpen = 1 << 12

func (t *trace) take(e *event) error {
	if e.phase == 'M' && string(e.name) == ownProcess {
		return t.beginOwn(e)
	} else if t.own != nil {
		if err := t.enterOwn(e); err != nil {
			return err
		}
	}
	t.last = max(t.last, e.start)
	switch e.phase {
	case 'X':
		return t.complete(e)
	case 'M':
		t.metadata(e)
	case 'B':
		begun := e.clone()
		if t.open += 1 + len(begun.values); t.open > maxOpen {
			return fmt.Errorf("more events and their counters have begun and not ended than the limit of %d", maxOpen)
		}
		t.begun[e.track] = append(t.begun[e.track], begun)
	case 'E':
		return t.end(e)
	case 0:
		if e.category != other {
			return errors.New(`the event has no "ph"`)
		}
	}
	return nil
}

// end completes the last event that began on e's track. One that began before the
// trace did has none.
func (t *trace) end(e *event) error {
	stack := t.begun[e.track]
	if len(stack) == 0 {
		if e.category.work() {
			t.sink.Lose(t.process, semconv.ReasonInvalid, 1)
		}
		return nil
	}
	begun := stack[len(stack)-1]
	if t.open, t.begun[e.track] = t.open-1-len(begun.values), stack[:len(stack)-1]; len(stack) == 1 {
		delete(t.begun, e.track)
	}
	begun.args.merge(&e.args)
	begun.length, begun.hasLength, begun.fault = e.start-begun.start, e.hasStart, cmp.Or(begun.fault, e.fault)
	return t.complete(&begun)
}

// endOpen ends the host's open events with the trace. Work with no end has no length.
func (t *trace) endOpen() (err error) {
	for _, stack := range t.begun {
		for _, e := range stack {
			if e.category.work() {
				t.sink.Lose(t.process, semconv.ReasonInvalid, 1)
			} else if e.fault == nil && e.hasStart {
				e.length, e.hasLength = t.last-e.start, true
				err = cmp.Or(err, t.complete(&e))
			}
		}
	}
	return err
}

func (t *trace) complete(e *event) error {
	switch {
	case e.category == other:
		return nil
	case e.fault != nil:
		return e.fault
	case !e.hasStart:
		return errors.New(`the event has no "ts"`)
	case !e.hasLength:
		return errors.New(`the event has no "dur"`)
	}
	end := int64(-1) // which the sink refuses
	if e.start >= 0 && e.length <= math.MaxInt64-e.start {
		end = e.start + e.length
	}
	name := t.intern(e.name)
	switch e.category {
	case annotation, operator:
		t.onHost(e, false)
		return t.sink.Range(t.process, tracefile.Range{
			Name: name, Thread: e.thread(), Start: e.start, End: end,
			// Old releases give annotations no category of their own.
			Operator:  e.category == operator && !bytes.HasPrefix(e.name, []byte("ProfilerStep#")),
			Delegated: e.category == operator && backward(name),
		})
	case call:
		t.onHost(e, true)
		return t.call(e, name, end)
	case counterRange:
		return t.counterRange(e, name, end)
	}
	return t.work(e, name, end)
}
