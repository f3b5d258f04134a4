package timeline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// launchTolerance is how many nanoseconds a launch may seem to lie outside its scope. The two are timed by different
// readings of the clock.
const launchTolerance = 1e6

// Details describes the item with an id.
func (s *Snapshot) Details(item string) (*Details, error) {
	id, err := parseItemID(item)
	if err != nil {
		return nil, err
	}
	for _, kind := range selectableKinds {
		for ref := range itemsOf(kind, instant(id.start), s.groups...) {
			if ref.id() == id {
				return s.describeItem(ref), nil
			}
		}
	}
	return nil, errors.New("that item has left the window")
}

func (s *Snapshot) describeItem(ref itemRef) *Details {
	l := ref.row.lane
	g := s.groups[slices.IndexFunc(s.groups, func(g *groupView) bool { return g.id == l.group.id })]
	details := &Details{
		Item:     ref.id().String(),
		Kind:     ref.kindName(),
		Name:     ref.name().short,
		Group:    g.id,
		Process:  g.name,
		Lane:     l.id,
		LaneName: l.title(&g.description),
		Depth:    ref.row.depth,
		Start:    Time(ref.item().start),
		Length:   ref.item().length(),
		Open:     ref.open,
	}
	if full := ref.name().full; full != details.Name {
		details.FullName = full
	}
	if r := ref.request(); r != nil {
		details.Request = s.describeRequest(r)
	}
	switch l.kind {
	case threadLane:
		details.Attributes = scopeAttributes(ref)
	case runLane:
		describeRun(details, g, ref)
	default:
		record := ref.record()
		details.Attributes = recordAttributes(g, ref)
		details.Counters = kernelCounters(g, ref)
		details.Launch = describeLaunch(g, ref, record.launched, record.thread, record.scope)
	}
	return details
}

// A fieldList builds the attributes of an item, with the names that they have on spans.
type fieldList []Field

func (f *fieldList) add(key attribute.Key, value any, unit string) {
	*f = append(*f, Field{Key: string(key), Value: fmt.Sprint(value), Unit: unit})
}

// addIfSet leaves out a zero value, as spans do.
func (f *fieldList) addIfSet(key attribute.Key, value any) {
	text := fmt.Sprint(value)
	if text != "" && text != "0" && text != "false" {
		f.add(key, text, "")
	}
}

func (f *fieldList) addDevice(device activity.Device) {
	f.addIfSet(semconv.HWID, device.ID)
	f.addIfSet(semconv.HWVendor, device.Vendor)
	f.addIfSet(semconv.HWModel, device.Model)
}

// addStack adds where some work was launched. The stack may be nil.
func (f *fieldList) addStack(stack *bridge.Stack) {
	if stack == nil {
		return
	}
	f.addIfSet(semconv.Layer, stack.Layer)
	if stack.ExactLayer != stack.Layer {
		f.add(semconv.ExactLayer, stack.ExactLayer, "")
	}
	f.addIfSet(semconv.Operator, stack.Operator)
	f.addIfSet(semconv.Backward, stack.Backward)
	if code := stack.Code(); code != nil {
		f.addIfSet(semconv.CodeFunction, code.Function)
		f.addIfSet(semconv.CodeFile, code.File)
		f.addIfSet(semconv.CodeLine, code.Line)
	}
}

func scopeAttributes(ref itemRef) []Field {
	scope := ref.scope()
	var fields fieldList
	fields.addIfSet(semconv.Operation, ref.text(scope.operation))
	fields.addIfSet(semconv.ThreadID, ref.row.lane.number)
	fields.addIfSet(semconv.Inferred, scope.inferred)
	fields.addIfSet(semconv.Unfinished, scope.unfinished)
	if r := ref.request(); r != nil && r.isBatchOfScope(scope.id) {
		fields.addIfSet(semconv.BatchSize, r.batchSize)
	}
	return append(fields, parseAttributes(ref.text(scope.attributes))...)
}

func recordAttributes(g *groupView, ref itemRef) []Field {
	record := ref.record()
	stream := ref.row.lane

	var fields fieldList
	switch record.kind {
	case activity.Kernel:
		for axis, key := range []attribute.Key{semconv.GridX, semconv.GridY, semconv.GridZ} {
			fields.addIfSet(key, record.grid[axis])
		}
		for axis, key := range []attribute.Key{semconv.BlockX, semconv.BlockY, semconv.BlockZ} {
			fields.addIfSet(key, record.block[axis])
		}
		fields.addIfSet(semconv.Registers, record.registers)
		fields.add(semconv.SharedMemory, record.sharedMemory, "By")
	case activity.Memcpy:
		fields.addIfSet(semconv.MemcpyDirection, record.direction)
		fields.add(semconv.Bytes, record.bytes, "By")
	case activity.Memset:
		fields.add(semconv.Bytes, record.bytes, "By")
	}
	fields.addStack(ref.segment.sites[record.site].Stack)
	fields.add(semconv.StreamID, stream.number, "")
	fields.addIfSet(semconv.Correlation, record.correlation)
	fields.addIfSet(semconv.GraphID, record.graph)
	fields.addIfSet(semconv.Correction, record.correction)
	fields.addIfSet(semconv.Communication, record.communication)
	fields.addIfSet(semconv.Inferred, record.inferred)
	fields.addDevice(g.device(stream.device))
	return fields
}

// describeLaunch describes the launch of a record, or the first of a run. It returns nil if that is unknown.
func describeLaunch(g *groupView, ref itemRef, launched int64, thread uint32, scope uint64) *Launch {
	if launched == 0 {
		return nil
	}
	launch := &Launch{
		Time:   Time(launched),
		Wait:   max(ref.item().start-launched, 0),
		Thread: g.threadName(thread),
	}
	for _, l := range g.lanes {
		if thread != 0 && l.laneKey == threadLaneKey(thread) {
			launch.Lane = l.id
		}
	}
	around := interval{launched - launchTolerance, launched + launchTolerance}
	for candidate := range itemsOf(threadLane, around, g) {
		if candidate.scope().id == scope {
			launch.Scope = candidate.id().String()
			launch.ScopeName = candidate.name().short
		}
	}
	return launch
}

// kernelCounters returns the exact counters of a kernel. A summable counter is summed over its dimensions, and any
// other is averaged.
func kernelCounters(g *groupView, kernel itemRef) []Field {
	if kernel.record().kind != activity.Kernel {
		return nil
	}
	type counterSum struct {
		name     string
		unit     string
		sum      float64
		averaged float64 // the number of samples, if the counter is averaged
	}
	var sums []counterSum
	for _, c := range chunksOf(kernelCounterLane, g) {
		samples := c.extras.([]kernelCounterExtra)
		for i := range c.items {
			sample := &samples[i]
			if !sample.isOfKernel(c.items[i].start, kernel) {
				continue
			}
			name := c.text(c.items[i].name)
			index := slices.IndexFunc(sums, func(s counterSum) bool { return s.name == name })
			if index < 0 {
				index = len(sums)
				sums = append(sums, counterSum{name: name, unit: c.text(sample.unit)})
			}
			sums[index].sum += sample.value
			if !sample.summable {
				sums[index].averaged++
			}
		}
	}

	var fields []Field
	for _, s := range sums {
		value := s.sum / max(s.averaged, 1)
		fields = append(fields, Field{Key: s.name, Value: strconv.FormatFloat(value, 'f', -1, 64), Unit: s.unit})
	}
	return fields
}

// isOfKernel reports whether a counter sample that begins at start measured a kernel.
func (e *kernelCounterExtra) isOfKernel(start int64, kernel itemRef) bool {
	record := kernel.record()
	if e.correlation != record.correlation || e.device != kernel.row.lane.device {
		return false
	}
	if e.byStart {
		return start == kernel.item().start
	}
	// The nodes of a graph share one launch, so the counters of that launch belong to no single node.
	return e.correlation != 0 && record.node == 0
}
