package recording

import "github.com/otelgpu/opentelemetry-gpu/activity"

// This file lays a batch out in format 3. The same functions write and read, so the two cannot disagree.
//
// A frame is a row of sections, each with a tag and a length. Most sections hold one list of the batch, whose items
// each have a length too. A reader skips a section whose tag it does not know, and what an item has after the
// fields that it knows. Fields that an item lacks at its end are zero. So the format grows without a new version:
//
//   - A new list gets the next tag, and a case in [codec.section].
//   - A new field goes at the end of its item. Its zero value must mean what its absence meant.
//   - A new time or id gets a base of its own in [bases], because a reader that skips it cannot follow its value.
//   - No tag or field is ever removed, moved or given another meaning.

// A tag says what a section holds. Files store these numbers.
type tag uint64

const (
	tagStrings       tag = 1 // the strings that the frame adds to the table; it comes first
	tagBatch         tag = 2 // the fields of the batch that are not lists
	tagResource      tag = 3
	tagClocks        tag = 4
	tagDevices       tag = 5
	tagSwitches      tag = 6
	tagScopes        tag = 7
	tagScopeEnds     tag = 8
	tagLaunches      tag = 9
	tagRecords       tag = 10
	tagAllocations   tag = 11
	tagCounters      tag = 12
	tagHostSpans     tag = 13
	tagLost          tag = 14
	tagSkipped       tag = 15
	tagThreads       tag = 16
	tagLogs          tag = 17
	tagInterruptions tag = 18
	tagCatalog       tag = 19
	tagExits         tag = 20
	tagLevels        tag = 21
	tagRuns          tag = 22
	tagRefusals      tag = 23
	tagTrainingSteps tag = 24
	tagCalls         tag = 25
	tagFailures      tag = 26
	tagStacks        tag = 27
	tagCollectives   tag = 28
	tagProgress      tag = 29
	tagBacklogs      tag = 30

	lastTag = tagBacklogs
)

// bases has the last value of each field that is stored as a difference. They carry over from frame to frame.
type bases struct {
	batch      struct{ time int64 }
	clock      struct{ time, unix int64 }
	switches   struct{ time int64 }
	scope      struct{ id, start, parent int64 }
	scopeEnd   struct{ id, time int64 }
	launch     struct{ correlation, scope, time int64 }
	record     struct{ correlation, start int64 }
	allocation struct{ time int64 }
	sample     struct{ correlation, start int64 }
	hostSpan   struct{ start int64 }
	log        struct{ scope, time int64 }
	exit       struct{ time int64 }
	level      struct{ time int64 }
	run        struct{ scope, launched, start int64 }
	step       struct{ scope int64 }
	call       struct{ scope, start, correlation int64 }
	failure    struct{ scope, time int64 }
	collective collectiveBases
	progress   collectiveBases
	backlog    struct{ time, from int64 }
}

type collectiveBases struct {
	time, scope, correlation int64
}

// section moves the contents of one section. It does nothing for an unknown tag.
func (c *codec) section(t tag, b *activity.Batch) {
	switch t {
	case tagStrings:
		c.readStrings()
	case tagBatch:
		c.batch(b)
	case tagResource:
		items(c, &b.Resource, c.attribute)
	case tagClocks:
		items(c, &b.Clocks, c.clock)
	case tagDevices:
		items(c, &b.Devices, c.device)
	case tagSwitches:
		items(c, &b.Switches, c.captureSwitch)
	case tagScopes:
		items(c, &b.Scopes, c.scope)
	case tagScopeEnds:
		items(c, &b.ScopeEnds, c.scopeEnd)
	case tagLaunches:
		items(c, &b.Launches, c.launch)
	case tagRecords:
		items(c, &b.Records, c.record)
	case tagAllocations:
		items(c, &b.Allocations, c.allocation)
	case tagCounters:
		items(c, &b.Counters, c.counterSample)
	case tagHostSpans:
		items(c, &b.HostSpans, c.hostSpan)
	case tagLost:
		items(c, &b.Lost, c.count)
	case tagSkipped:
		items(c, &b.Skipped, c.count)
	case tagThreads:
		items(c, &b.Threads, c.thread)
	case tagLogs:
		items(c, &b.Logs, c.log)
	case tagInterruptions:
		items(c, &b.Interruptions, c.count)
	case tagCatalog:
		items(c, &b.Catalog, c.counter)
	case tagExits:
		items(c, &b.Exits, c.exit)
	case tagLevels:
		items(c, &b.Levels, c.levelChange)
	case tagRuns:
		items(c, &b.Runs, c.run)
	case tagRefusals:
		items(c, &b.Refusals, c.refusal)
	case tagTrainingSteps:
		items(c, &b.TrainingSteps, c.trainingStep)
	case tagCalls:
		items(c, &b.Calls, c.call)
	case tagFailures:
		items(c, &b.Failures, c.failure)
	case tagStacks:
		items(c, &b.Stacks, c.stack)
	case tagCollectives:
		items(c, &b.Collectives, c.collective)
	case tagProgress:
		items(c, &b.Progress, c.progress)
	case tagBacklogs:
		items(c, &b.Backlogs, c.backlog)
	}
}

func (c *codec) batch(b *activity.Batch) {
	delta(c, &b.Time, &c.last.batch.time)
	number(c, &b.Process)
	c.flag(&b.Last)
	c.flag(&b.Hardware)
}

func (c *codec) clock(k *activity.Clock) {
	delta(c, &k.Time, &c.last.clock.time)
	delta(c, &k.Unix, &c.last.clock.unix)
}

func (c *codec) device(d *activity.Device) {
	number(c, &d.Index)
	c.text(&d.ID)
	c.text(&d.Vendor)
	c.text(&d.Model)
}

func (c *codec) captureSwitch(s *activity.Switch) {
	delta(c, &s.Time, &c.last.switches.time)
	c.flag(&s.On)
}

func (c *codec) exit(e *activity.ProcessExit) {
	delta(c, &e.Time, &c.last.exit.time)
}

func (c *codec) scope(s *activity.Scope) {
	delta(c, &s.ID, &c.last.scope.id)
	c.spanContext(&s.Span)
	delta(c, &s.Start, &c.last.scope.start)
	c.text(&s.Operation)
	list(c, &s.Attributes, c.attribute)
	delta(c, &s.Parent, &c.last.scope.parent)
	number(c, &s.Kind)
	c.text(&s.Name)
	number(c, &s.Thread)
	c.flag(&s.Inferred)
	list(c, &s.Members, c.member)
	number(c, &s.Step)
}

func (c *codec) member(m *activity.Member) {
	c.spanContext(&m.Span)
	c.float(&m.Weight)
	list(c, &m.Attributes, c.attribute)
	number(c, &m.Phase)
	number(c, &m.Tokens)
}

// spanContext moves four fields of the item that has the context. A fifth would go at the end of that item.
func (c *codec) spanContext(s *activity.SpanContext) {
	c.bytes(s.TraceID[:])
	c.bytes(s.SpanID[:])
	c.flag(&s.Sampled)
	c.text(&s.State)
}

func (c *codec) scopeEnd(e *activity.ScopeEnd) {
	delta(c, &e.ID, &c.last.scopeEnd.id)
	delta(c, &e.Time, &c.last.scopeEnd.time)
}

func (c *codec) trainingStep(s *activity.TrainingStep) {
	delta(c, &s.Scope, &c.last.step.scope)
	number(c, &s.Number)
	c.flag(&s.Skipped)
	c.flag(&s.Mistaken)
	c.after(&s.Duration, 0)
	for part := range s.Parts {
		c.after(&s.Parts[part], 0)
	}
}

func (c *codec) launch(l *activity.Launch) {
	delta(c, &l.Correlation, &c.last.launch.correlation)
	delta(c, &l.Scope, &c.last.launch.scope)
	delta(c, &l.Time, &c.last.launch.time)
	number(c, &l.Thread)
	c.flag(&l.Many)
	number(c, &l.Stack)
}

func (c *codec) stack(s *activity.Stack) {
	number(c, &s.ID)
	list(c, &s.Frames, c.stackFrame)
	c.text(&s.Layer)
	c.text(&s.Operator)
	c.flag(&s.Backward)
}

func (c *codec) stackFrame(f *activity.Frame) {
	c.text(&f.Function)
	c.text(&f.File)
	number(c, &f.Line)
	c.flag(&f.Library)
}

func (c *codec) record(r *activity.Record) {
	number(c, &r.Kind)
	number(c, &r.Direction)
	number(c, &r.Device)
	number(c, &r.Stream)
	delta(c, &r.Correlation, &c.last.record.correlation)
	delta(c, &r.Start, &c.last.record.start)
	c.after(&r.End, r.Start)
	c.text(&r.Name)
	for i := range r.Grid {
		number(c, &r.Grid[i])
		number(c, &r.Block[i])
	}
	number(c, &r.Registers)
	number(c, &r.SharedMemory)
	number(c, &r.Bytes)
	number(c, &r.Graph)
	number(c, &r.Node)
	number(c, &r.HostMemory)
	number(c, &r.Stack)
}

func (c *codec) call(k *activity.Call) {
	number(c, &k.Kind)
	number(c, &k.Thread)
	delta(c, &k.Scope, &c.last.call.scope)
	c.text(&k.Name)
	delta(c, &k.Start, &c.last.call.start)
	c.after(&k.End, k.Start)
	delta(c, &k.Correlation, &c.last.call.correlation)
	number(c, &k.Bytes)
	c.text(&k.Error)
	number(c, &k.Stack)
}

func (c *codec) failure(f *activity.Failure) {
	number(c, &f.Kind)
	delta(c, &f.Time, &c.last.failure.time)
	delta(c, &f.Scope, &c.last.failure.scope)
	number(c, &f.Thread)
	number(c, &f.Device)
	c.flag(&f.HasDevice)
	c.text(&f.Error)
	c.text(&f.Call)
	c.flag(&f.Final)
	number(c, &f.Bytes)
	number(c, &f.Free)
	number(c, &f.Total)
}

func (c *codec) collective(k *activity.Collective) {
	c.collectiveFields(k, &c.last.collective)
}

// collectiveFields moves ten fields of the item that has the collective. An eleventh would go at the end of that item.
func (c *codec) collectiveFields(k *activity.Collective, last *collectiveBases) {
	number(c, &k.Communicator)
	c.text(&k.Operation)
	number(c, &k.Sequence)
	number(c, &k.Bytes)
	number(c, &k.Rank)
	number(c, &k.Ranks)
	delta(c, &k.Time, &last.time)
	number(c, &k.Thread)
	delta(c, &k.Scope, &last.scope)
	delta(c, &k.Correlation, &last.correlation)
}

func (c *codec) progress(p *activity.Progress) {
	c.collectiveFields(&p.Latest, &c.last.progress)
	c.after(&p.Returned, p.Latest.Time)
	number(c, &p.Entered)
	c.flag(&p.Counted)
	c.flag(&p.Closed)
}

func (c *codec) backlog(b *activity.Backlog) {
	delta(c, &b.Time, &c.last.backlog.time)
	list(c, &b.Launched, c.period)
	c.after(&b.Graph, 0)
}

func (c *codec) period(p *activity.Period) {
	delta(c, &p.From, &c.last.backlog.from)
	c.after(&p.Until, p.From)
}

func (c *codec) levelChange(l *activity.LevelChange) {
	delta(c, &l.Time, &c.last.level.time)
	number(c, &l.Level)
	c.after(&l.Pause, 0)
}

func (c *codec) run(r *activity.Run) {
	delta(c, &r.Scope, &c.last.run.scope)
	number(c, &r.Thread)
	number(c, &r.Device)
	number(c, &r.Stream)
	delta(c, &r.Launched, &c.last.run.launched)
	delta(c, &r.Start, &c.last.run.start)
	c.after(&r.End, r.Start)
	c.flag(&r.Untimed)
	list(c, &r.Tallies, c.tally)
}

func (c *codec) tally(t *activity.Tally) {
	number(c, &t.Kind)
	number(c, &t.Direction)
	number(c, &t.Count)
	c.text(&t.Name)
	number(c, &t.Bytes)
	number(c, &t.HostMemory)
}

func (c *codec) refusal(r *activity.Refusal) {
	number(c, &r.Windows)
}

func (c *codec) allocation(a *activity.Allocation) {
	number(c, &a.Device)
	number(c, &a.Address)
	number(c, &a.Bytes)
	delta(c, &a.Time, &c.last.allocation.time)
	c.flag(&a.Freed)
}

func (c *codec) counterSample(s *activity.CounterSample) {
	c.text(&s.Name)
	c.text(&s.Kernel)
	number(c, &s.Device)
	delta(c, &s.Correlation, &c.last.sample.correlation)
	delta(c, &s.Start, &c.last.sample.start)
	c.after(&s.End, s.Start)
	c.float(&s.Value)
	list(c, &s.Dimensions, c.attribute)
}

func (c *codec) hostSpan(h *activity.HostSpan) {
	c.spanContext(&h.Span)
	c.bytes(h.Parent[:])
	c.text(&h.Name)
	number(c, &h.Kind)
	delta(c, &h.Start, &c.last.hostSpan.start)
	c.after(&h.End, h.Start)
}

func (c *codec) count(n *activity.Count) {
	c.text(&n.Reason)
	number(c, &n.N)
}

func (c *codec) thread(t *activity.Thread) {
	number(c, &t.ID)
	c.text(&t.Name)
}

func (c *codec) log(l *activity.Log) {
	delta(c, &l.Scope, &c.last.log.scope)
	delta(c, &l.Time, &c.last.log.time)
	number(c, &l.Thread)
	c.text(&l.Text)
}

func (c *codec) counter(k *activity.Counter) {
	c.text(&k.Name)
	c.text(&k.Unit)
	c.text(&k.Description)
	c.text(&k.Block)
	list(c, &k.Dimensions, c.dimension)
	c.flag(&k.Summable)
	number(c, &k.Role)
}

func (c *codec) dimension(d *activity.Dimension) {
	c.text(&d.Name)
	number(c, &d.Size)
}

// A valueType says what an attribute's value is. Files store these numbers.
type valueType uint64

const (
	noValue    valueType = 0
	textValue  valueType = 1
	flagValue  valueType = 2
	intValue   valueType = 3
	floatValue valueType = 4
)

func typeOf(value any) valueType {
	switch value.(type) {
	case string:
		return textValue
	case bool:
		return flagValue
	case int64:
		return intValue
	case float64:
		return floatValue
	default:
		return noValue
	}
}

// attribute reads an attribute whose type is unknown as one with no value.
func (c *codec) attribute(a *activity.Attribute) {
	c.text(&a.Key)
	kind := typeOf(a.Value)
	number(c, &kind)
	switch kind {
	case noValue:
	case textValue:
		boxed(c, &a.Value, c.text)
	case flagValue:
		boxed(c, &a.Value, c.flag)
	case intValue:
		boxed(c, &a.Value, func(n *int64) { c.after(n, 0) })
	case floatValue:
		boxed(c, &a.Value, c.float)
	default:
		c.skipRest()
	}
}
