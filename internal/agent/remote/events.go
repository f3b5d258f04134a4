package remote

import (
	"bytes"
	"math"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxMembers bounds the members of one batch scope.
	maxMembers = 8192
	// maxText bounds the bytes of a name, a log line, or an attribute's key or value.
	maxText = 1024
	// maxTexts bounds the texts that are remembered, so that a repeated name is not allocated again.
	maxTexts = 4096
	// maxAssumed bounds the threads that have an assumption.
	maxAssumed = 1 << 14
)

// events decodes the library's own events, whose layout is in layout.go.
type events struct {
	ring *ring.Ring

	resource        resource
	resourceChanged bool // since the last read

	// A scope's members and attribute sets come before the scope's beginning, and wait here.
	membersOf  uint64 // the id of the scope that begins next
	members    []activity.Member
	memberSets []uint32 // the number of each member's attribute set
	sets       sets

	assumed map[uint32]assumption // by thread
	texts   map[string]string

	light  lightEvents
	stacks *stackEvents // nil until the process sends one
}

// An assumption says which scope a thread's launches with no scope id are for. The thread had entered that scope
// before the vendor's tracer was there to be told.
type assumption struct {
	scope uint64
	from  int64
	until int64
}

func newEvents(r *ring.Ring, res resource) *events {
	return &events{
		ring:            r,
		resource:        res,
		resourceChanged: true,
		assumed:         map[uint32]assumption{},
		texts:           map[string]string{},
	}
}

// read adds all the events that are in the ring to b, and the counts in the ring's header.
func (e *events) read(b *activity.Batch) error {
	err := e.ring.Read(math.MaxInt, func(event []byte, _, _ string) {
		if len(event) >= headSize {
			e.add(b, event)
		}
	})
	e.light.finish(b)
	if e.resourceChanged {
		b.Resource = e.resource.appendTo(b.Resource)
		e.resourceChanged = false
	}
	b.Skipped = e.appendCount(b.Skipped, countUnannounced, semconv.ReasonQueueFull)
	b.Skipped = e.appendCount(b.Skipped, countRefused, semconv.ReasonShare)
	b.Skipped = e.appendCount(b.Skipped, countNoRoom, semconv.ReasonMemoryLimit)
	b.Interruptions = e.appendCount(b.Interruptions, countLent, semconv.ReasonOtherProfiler)
	b.Lost = e.appendCount(b.Lost, countLostRuns, semconv.ReasonRingFull)
	b.Interruptions = e.appendCount(b.Interruptions, countBypassed, semconv.ReasonBypassed)
	refused := e.ring.TakeLost(countNoWindow)
	if refused > 0 {
		b.Refusals = append(b.Refusals, activity.Refusal{Windows: min(refused, maxCount)})
	}
	return err
}

// appendCount takes one of the counts in the ring's header, and appends it unless it is zero.
func (e *events) appendCount(counts []activity.Count, kind int, reason string) []activity.Count {
	n := e.ring.TakeLost(kind)
	if n == 0 {
		return counts
	}
	return append(counts, activity.Count{Reason: reason, N: n})
}

// add decodes one event. It passes over an event of an unknown type.
func (e *events) add(b *activity.Batch, event []byte) {
	thread := order.Uint32(event[headThread:])
	id := order.Uint64(event[headID:])
	time := int64(order.Uint64(event[headTime:]))
	body := event[headSize:]
	switch order.Uint32(event[headType:]) {
	case eventBegin:
		if len(body) >= beginText {
			b.Scopes = append(b.Scopes, e.begin(activity.Scope{ID: id, Start: time, Thread: thread}, body))
		}
	case eventEnd:
		b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: id, Time: time})
	case eventMembers:
		e.addMembers(id, body)
	case eventSets:
		e.sets.add(id, body)
	case eventLog:
		b.Logs = append(b.Logs, activity.Log{
			Scope:  id,
			Time:   time,
			Thread: thread,
			Text:   e.text(body),
		})
	case eventThread:
		b.Threads = append(b.Threads, activity.Thread{ID: thread, Name: e.text(body)})
	case eventAssume:
		e.assume(thread, id, time)
	case eventSwitch:
		b.Switches = append(b.Switches, activity.Switch{Time: time, On: id != 0})
	case eventExit:
		b.Exits = append(b.Exits, activity.ProcessExit{Time: time})
	case eventResource:
		key, value, _ := strings.Cut(e.text(body), "=")
		changed := e.resource.setService(key, value)
		e.resourceChanged = e.resourceChanged || changed
	case eventRun:
		e.light.addRun(b, activity.Run{Scope: id, Thread: thread, Launched: time}, body)
	case eventSymbol:
		e.light.defineSymbol(id, body)
	case eventDevice:
		e.addDevice(b, id, body)
	case eventLaunch:
		addLaunch(b, activity.Launch{Scope: id, Thread: thread, Time: time}, body)
	case eventLevel:
		e.light.addLevel(b, id, time, body)
	case eventStep:
		addTrainingStep(b, id, body)
	case eventFailure:
		e.addFailure(b, activity.Failure{Scope: id, Thread: thread, Time: time}, body)
	case eventCall:
		e.addCall(b, activity.Call{Scope: id, Thread: thread, Start: time}, body)
	case eventCollective:
		addCollective(b, activity.Collective{Scope: id, Thread: thread, Time: time}, body)
	case eventProgress:
		addProgress(b, activity.Collective{Scope: id, Thread: thread, Time: time}, body)
	case eventBacklog:
		addBacklog(b, time, body)
	case eventFolders, eventCode, eventFrames, eventLayer, eventPlace, eventClone:
		if e.stacks == nil {
			e.stacks = newStackEvents()
		}
		e.stacks.add(order.Uint32(event[headType:]), id, body)
	}
}

func spanContext(data []byte) activity.SpanContext {
	return activity.SpanContext{
		TraceID: [16]byte(data[contextTraceID:]),
		SpanID:  [8]byte(data[contextSpanID:]),
		Sampled: data[contextFlags]&flagSampled != 0,
	}
}

// begin completes a scope from the body of its event, and from the members and the attributes that came before.
func (e *events) begin(scope activity.Scope, body []byte) activity.Scope {
	flags := body[beginContext+contextFlags]
	scope.Parent = order.Uint64(body[beginParent:])
	scope.Span = spanContext(body[beginContext:])
	scope.Inferred = flags&flagInferred != 0
	scope.Kind = activity.ScopeKind(body[beginKind])
	name, traceState, _ := bytes.Cut(body[beginText:], []byte{0})
	scope.Span.State = e.text(traceState)
	if scope.Kind == activity.ScopePlain && flags&flagNamedBySpan == 0 {
		scope.Operation = e.text(name)
	} else {
		if scope.Kind == activity.ScopeStep {
			name, scope.Step = cutStepNumber(name)
		}
		scope.Name = e.text(name)
	}

	// With some members missing, the others would get too large a share of the cost.
	memberCount := int(order.Uint16(body[beginMemberCount:]))
	if e.membersOf == scope.ID && len(e.members) == memberCount {
		scope.Members = e.members
	}
	attributeSets := e.sets.take(scope.ID)
	if len(attributeSets) > 0 {
		scope.Attributes = attributeSets[0]
		for i := range scope.Members {
			if number := e.memberSets[i]; number > 0 && number < uint32(len(attributeSets)) {
				label(&scope.Members[i], attributeSets[number])
			}
		}
	}
	e.forgetMembers()
	return scope
}

// forgetMembers does not reuse the list of members, since a scope may have taken it.
func (e *events) forgetMembers() {
	e.members = nil
	e.memberSets = e.memberSets[:0]
}

func (e *events) addMembers(scope uint64, data []byte) {
	if e.membersOf != scope {
		e.forgetMembers()
		e.membersOf = scope
	}
	for len(data) >= memberSize && len(e.members) < maxMembers {
		flags := order.Uint32(data[memberFlags:])
		e.members = append(e.members, activity.Member{
			Span:   spanContext(data),
			Weight: math.Float64frombits(order.Uint64(data[memberWeight:])),
			Phase:  phaseOf(flags),
			Tokens: flags >> tokensShift,
		})
		e.memberSets = append(e.memberSets, order.Uint32(data[memberSet:]))
		data = data[memberSize:]
	}
}

func phaseOf(memberFlags uint32) activity.Phase {
	switch {
	case memberFlags&flagPrefill != 0:
		return activity.PhasePrefill
	case memberFlags&flagDecode != 0:
		return activity.PhaseDecode
	default:
		return 0
	}
}

// assume begins an assumption for a thread at a time, or ends it if scope is zero.
func (e *events) assume(thread uint32, scope uint64, time int64) {
	if scope == 0 {
		if ended, known := e.assumed[thread]; known {
			ended.until = min(ended.until, time)
			e.assumed[thread] = ended
		}
		return
	}
	if len(e.assumed) == maxAssumed {
		clear(e.assumed)
	}
	e.assumed[thread] = assumption{scope: scope, from: time, until: math.MaxInt64}
}

// assumedScope returns the scope that was assumed for a thread at a time, or zero.
func (e *events) assumedScope(thread uint32, time int64) uint64 {
	assumed := e.assumed[thread]
	if assumed.from <= time && time < assumed.until {
		return assumed.scope
	}
	return 0
}

// text returns at most maxText bytes of data as a string, which it allocates only if it is new.
func (e *events) text(data []byte) string {
	// The process may change the bytes meanwhile, so a map must not look at them twice.
	var buffer [maxText]byte
	length := copy(buffer[:], data)
	data = buffer[:length]
	text, known := e.texts[string(data)]
	if !known {
		if len(e.texts) == maxTexts {
			clear(e.texts)
		}
		text = string(data)
		e.texts[text] = text
	}
	return text
}
