package collate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxCalls bounds the calls that share a correlation. If there are more, none counts as the launch.
const maxCalls = 64

// A launch is what one correlation of a process has shown so far.
type launch struct {
	*process
	correlation uint64

	calls     []tracefile.Call // by start; none is inside another
	ambiguous bool

	kernel   activity.Record // the last one
	kernels  int
	previous activity.Record // of any kind, to tell a record that comes twice
	name     uint64          // of the previous record
}

// join moves the work to the sort by time. Work goes there at the time of its
// call, behind which the call's ranges are still open, or else at its own end.
func (r *Run) join(ctx context.Context) error {
	var group correlated
	r.unixTimes = r.haveClocks()
	rows := r.byLaunch.Rows()
	for rows.Next() {
		whole := r.processes[rows.Key[keyProcess]]
		if whole.leftOut {
			continue
		}
		if group.whole != whole || group.correlation != rows.Key[keyCorrelation] {
			group = correlated{whole: whole, correlation: rows.Key[keyCorrelation]}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.joinRow(&group, rows.Key[keyLaunchKind], rows.Data); err != nil {
			return err
		}
	}
	err := cmp.Or(rows.Err(), r.byLaunch.Close())
	if err != nil {
		return err
	}
	return r.dropRepeats(ctx)
}

func (r *Run) joinRow(group *correlated, kind uint64, row fields) error {
	part := row.next32()
	l := group.launch(part, kind == callRow)
	switch kind {
	case callRow:
		return r.joinCall(l, row)
	case collectiveRow:
		return r.joinCollective(l, row)
	case recordRow:
		return r.joinRecord(l, row)
	default:
		return r.joinSample(l, row.sample())
	}
}

// add takes a call. The driver's call inside the runtime's has the same correlation, and is left out. Calls of one
// correlation on two threads are of two processes, so neither is known to be the launch.
func (l *launch) add(c tracefile.Call) {
	n := len(l.calls)
	switch {
	case l.untimed(c.Start):
	case n > 0 && l.calls[0].Thread != c.Thread, n == maxCalls:
		l.ambiguous = true
	case n == 0 || c.Start >= l.calls[n-1].End:
		l.calls = append(l.calls, c)
	}
}

// call returns the launch of work that began at start, or nil.
func (l *launch) call(start int64) *tracefile.Call {
	if l.ambiguous {
		return nil
	}
	for i := range slices.Backward(l.calls) {
		if l.calls[i].Start <= start || i == 0 { // the device's clock may be behind
			return &l.calls[i]
		}
	}
	return nil
}

// place returns the key of work, and the beginning of its row. The middle of a
// call is inside its operator even where times were rounded to microseconds.
func (l *launch) place(row []byte, c *tracefile.Call, kind uint64, end int64) (extsort.Key, []byte) {
	key := extsort.Key{l.index, uint64(end), workMark, kind}
	if c == nil {
		return key, pack(row, oneIf(false), 0, 0)
	}
	key[keyTime] = uint64(c.Start + (c.End-c.Start)/2)
	return key, pack(row, oneIf(true), uint64(c.Start), uint64(c.Thread))
}

// launch reads what place wrote.
func (f *fields) launch() (l activity.Launch, ok bool) {
	ok = f.next() != 0
	l.Time = int64(f.next())
	l.Thread = f.next32()
	return l, ok
}

// joinRecord moves a record to the sort by time, or counts it as lost.
func (r *Run) joinRecord(l *launch, f fields) error {
	record, name := f.record()
	if l.untimed(record.Start) || record.End-record.Start > maxDuration {
		l.lost[semconv.ReasonInvalid]++
		return nil
	}
	if l.correlation != 0 && record == l.previous && name == l.name {
		l.lost[semconv.ReasonDuplicate]++
		return nil
	}
	l.previous = record
	l.name = name
	c := l.call(record.Start)
	if record.Kind == activity.Kernel {
		l.kernel = record
		l.kernels++
		if c != nil && c.Grid != [3]uint32{} {
			record.Grid = c.Grid
			record.Block = c.Block
		}
	}
	key, row := l.place(r.row[:0], c, recordRow, record.End)
	r.row = packRecord(row, &record, name)
	r.streams.check(l.process, &record, name)
	return r.addWork(l, key, work{
		start:   record.Start,
		end:     record.End,
		names:   [3]uint64{name},
		numbers: [4]uint64{uint64(record.Kind), uint64(record.Device), record.Stream, record.Bytes},
	})
}

// joinSample gives a sample the times of its kernel, by which the bridge finds it.
func (r *Run) joinSample(l *launch, s packedSample) error {
	if l.correlation != 0 && l.kernels == 1 && l.kernel.Device == s.Device {
		s.Start = l.kernel.Start
		s.End = l.kernel.End
	} else if l.untimed(s.Start) {
		s.Start = l.first
		s.End = l.first
	}
	key, row := l.place(r.row[:0], l.call(s.Start), sampleRow, s.End)
	r.row = s.pack(row)
	return r.addWork(l, key, work{
		start:   s.Start,
		end:     s.End,
		names:   [3]uint64{s.name, s.kernel, s.dimensions},
		numbers: [4]uint64{math.MaxUint64, uint64(s.Device), math.Float64bits(s.Value)},
	})
}
