package collate

import (
	"encoding/binary"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// The keys of the sorts have these parts.
//
//	by launch:         process, correlation, kind of row, start
//	by time, a range:  process, start, maxTime minus its end, 1 for an operator
//	by time, a stack's: like a range, with a mark of stacks.go in the last part
//	by time, work:     process, time, workMark, kind of row
const (
	keyProcess = 0

	keyCorrelation = 1
	keyLaunchKind  = 2

	keyTime     = 1
	keyEnd      = 2
	keyOperator = 3
	keyWorkKind = 3
)

// The kinds of row. Those of one launch come in this order.
const (
	callRow = iota
	collectiveRow
	recordRow
	sampleRow
)

// workMark sorts work after the ranges that start at the same time.
const workMark = math.MaxUint64

// isWork reports whether a key of the sort by time is that of work or a call, and not of a range.
func isWork(key *extsort.Key) bool { return key[keyEnd] == workMark }

func oneIf(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// pack appends numbers to a row, as varints.
func pack(row []byte, fields ...uint64) []byte {
	for _, field := range fields {
		row = binary.AppendUvarint(row, field)
	}
	return row
}

// fields reads what is left of a row, in the order in which it was packed.
type fields []byte

func (f *fields) next() uint64 {
	value, n := binary.Uvarint(*f)
	*f = (*f)[n:]
	return value
}

func (f *fields) next32() uint32 { return uint32(f.next()) }

func (f *fields) times() (start, end int64) {
	start = int64(f.next())
	return start, start + int64(f.next())
}

func (f *fields) size() [3]uint32 { return [3]uint32{f.next32(), f.next32(), f.next32()} }

func packSize(row []byte, size [3]uint32) []byte {
	return pack(row, uint64(size[0]), uint64(size[1]), uint64(size[2]))
}

func packTimes(row []byte, start, end int64) []byte {
	return pack(row, uint64(start), uint64(end-start))
}

func packCall(row []byte, c *tracefile.Call) []byte {
	row = packTimes(row, c.Start, c.End)
	row = pack(row, uint64(c.Thread))
	row = packSize(row, c.Grid)
	return packSize(row, c.Block)
}

func (f *fields) call() (c tracefile.Call) {
	c.Start, c.End = f.times()
	c.Thread = f.next32()
	c.Grid = f.size()
	c.Block = f.size()
	return c
}

func packRecord(row []byte, r *activity.Record, name uint64) []byte {
	row = packTimes(row, r.Start, r.End)
	row = pack(row, name, uint64(r.Kind), uint64(r.Direction), uint64(r.HostMemory))
	row = pack(row, uint64(r.Device), r.Stream, r.Correlation)
	row = pack(row, uint64(r.Registers), uint64(r.SharedMemory), r.Bytes, r.Graph, r.Node)
	row = packSize(row, r.Grid)
	return packSize(row, r.Block)
}

func (f *fields) record() (r activity.Record, name uint64) {
	r.Start, r.End = f.times()
	name = f.next()
	r.Kind = activity.Kind(f.next())
	r.Direction = activity.Direction(f.next())
	r.HostMemory = activity.HostMemory(f.next())
	r.Device = f.next32()
	r.Stream = f.next()
	r.Correlation = f.next()
	r.Registers = f.next32()
	r.SharedMemory = f.next32()
	r.Bytes = f.next()
	r.Graph = f.next()
	r.Node = f.next()
	r.Grid = f.size()
	r.Block = f.size()
	return r, name
}

// A packedSample is a counter sample that has references in place of its texts.
type packedSample struct {
	activity.CounterSample
	name       uint64
	kernel     uint64
	dimensions uint64
}

func (s *packedSample) pack(row []byte) []byte {
	row = packTimes(row, s.Start, s.End)
	return pack(row, uint64(s.Device), s.Correlation, s.name, s.kernel, s.dimensions, math.Float64bits(s.Value))
}

func (f *fields) sample() (s packedSample) {
	s.Start, s.End = f.times()
	s.Device = f.next32()
	s.Correlation = f.next()
	s.name = f.next()
	s.kernel = f.next()
	s.dimensions = f.next()
	s.Value = math.Float64frombits(f.next())
	return s
}

// maxDimensions bounds the dimensions of a counter sample.
const maxDimensions = 16

func packText(row []byte, text string) []byte { return append(pack(row, uint64(len(text))), text...) }

func (f *fields) text() string {
	n := f.next()
	text := string((*f)[:n])
	*f = (*f)[n:]
	return text
}

// packAttributes returns a text that fits among the names.
func packAttributes(list []activity.Attribute) string {
	var row []byte
	for _, a := range list[:min(len(list), maxDimensions)] {
		row = packText(row, clipName(a.Key))
		switch value := a.Value.(type) {
		case string:
			row = packText(pack(row, 's'), clipName(value))
		case int64:
			row = pack(row, 'i', uint64(value))
		case float64:
			row = pack(row, 'f', math.Float64bits(value))
		default:
			row = pack(row, 'b', oneIf(value == true))
		}
	}
	return string(row)
}

func (f *fields) attributes() (list []activity.Attribute) {
	for len(*f) > 0 {
		a := activity.Attribute{Key: f.text()}
		switch f.next() {
		case 's':
			a.Value = f.text()
		case 'i':
			a.Value = int64(f.next())
		case 'f':
			a.Value = math.Float64frombits(f.next())
		default:
			a.Value = f.next() != 0
		}
		list = append(list, a)
	}
	return list
}
