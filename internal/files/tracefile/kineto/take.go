package kineto

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxOpen bounds the events that have begun and not ended.
const maxOpen = 1 << 12

// take acts on an event by its phase.
func (t *trace) take(e *event) error {
	t.noteEvent(e)
	if e.phase == phaseMetadata && string(e.name) == ownProcess {
		return t.beginOwn(e)
	}
	if t.own != nil {
		if err := t.enterOwn(e); err != nil {
			return err
		}
	}
	t.last = max(t.last, e.start)
	switch e.phase {
	case phaseComplete:
		return t.complete(e)
	case phaseMetadata:
		t.metadata(e)
	case phaseBegin:
		return t.begin(e)
	case phaseInstant:
		t.instant(e)
	case phaseFlowStart, phaseFlowEnd:
		return t.link(e)
	case phaseEnd:
		return t.end(e)
	case phaseMissing:
		if e.category != other {
			return errors.New(`the event has no "ph"`)
		}
	}
	return nil
}

// begin keeps an event until its end comes.
func (t *trace) begin(e *event) error {
	begun := e.clone()
	t.open += 1 + len(begun.values)
	if t.open > maxOpen {
		return fmt.Errorf("more events and their counters have begun and not ended than the limit of %d", maxOpen)
	}
	t.begun[e.track] = append(t.begun[e.track], begun)
	return nil
}

// end completes the last event that began on e's track. If that was before the trace began, there is none.
func (t *trace) end(e *event) error {
	stack := t.begun[e.track]
	if len(stack) == 0 {
		if e.category.isRecord() {
			t.sink.Lose(t.process, semconv.ReasonInvalid, 1)
		}
		return nil
	}
	begun := stack[len(stack)-1]
	t.open -= 1 + len(begun.values)
	t.begun[e.track] = stack[:len(stack)-1]
	if len(stack) == 1 {
		delete(t.begun, e.track)
	}
	begun.args.merge(&e.args)
	begun.length = e.start - begun.start
	begun.hasLength = e.hasStart
	begun.fault = cmp.Or(begun.fault, e.fault)
	return t.complete(&begun)
}

// endOpen ends the host's open events with the trace. Work with no end has no length.
func (t *trace) endOpen() (err error) {
	for _, stack := range t.begun {
		for _, e := range stack {
			if e.category.isRecord() {
				t.sink.Lose(t.process, semconv.ReasonInvalid, 1)
			} else if e.fault == nil && e.hasStart {
				e.length = t.last - e.start
				e.hasLength = true
				err = cmp.Or(err, t.complete(&e))
			}
		}
	}
	return err
}

// complete gives the sink an event that has its start and its length.
func (t *trace) complete(e *event) error {
	switch {
	case e.isPython && string(e.name) != pythonCollection:
		return t.function(e)
	case e.category == other:
		return t.stallAmongOthers(e)
	case e.fault != nil:
		return e.fault
	case !e.hasStart:
		return errors.New(`the event has no "ts"`)
	case !e.hasLength:
		return errors.New(`the event has no "dur"`)
	}
	end := e.end()
	name := t.intern(e.name)
	to, err := t.destination(e, name, end)
	if err != nil {
		return err
	}
	switch e.category {
	case annotation, operator:
		if err := t.stallInRange(to, e, name, end); err != nil {
			return err
		}
		return t.sink.Range(to, tracefile.Range{
			Name: name, Thread: e.thread(), Start: e.start, End: end,
			// Old releases give annotations no category of their own.
			Operator:  e.category == operator && !bytes.HasPrefix(e.name, []byte("ProfilerStep#")),
			Delegated: e.category == operator && tracefile.IsBackward(name),
		})
	case call:
		t.noteVendor(name)
		return t.call(to, e, name, end)
	case counterRange:
		return t.counterRange(to, e, name, end)
	}
	return t.work(to, e, name, end)
}
