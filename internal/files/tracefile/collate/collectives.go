package collate

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// This file has the way of a collective, which must reach the bridge no later than its kernel. It goes where that
// kernel goes in the sort by time, and its kind of row comes first.

func (s *Sink) Collective(id tracefile.Process, c *activity.Collective) error {
	p := s.process(id)
	if c.Correlation == 0 || c.Time < 0 || c.Time >= maxTime {
		return s.err
	}
	row := pack(s.rowOf(id), uint64(c.Time), uint64(c.Thread), s.name(clipName(c.Operation)))
	row = pack(row, c.Communicator, c.Sequence, c.Bytes, uint64(c.Rank), uint64(c.Ranks), c.Correlation)
	return s.add(&s.run.byLaunch, extsort.Key{p.index, c.Correlation, collectiveRow, uint64(c.Time)}, row)
}

func (r *Run) joinCollective(l *launch, row fields) error {
	rest := row
	time := int64(rest.next())
	key, placed := l.place(r.row[:0], l.call(time), collectiveRow, max(time, l.first))
	r.row = append(placed, row...)
	return r.byTime.Add(key, r.row)
}

func (s *Source) takeCollective(row fields) {
	launch, _ := row.launch()
	c := activity.Collective{
		Time:         int64(row.next()),
		Thread:       row.next32(),
		Operation:    s.run.names.get(row.next()),
		Communicator: row.next(),
		Sequence:     row.next(),
		Bytes:        row.next(),
		Rank:         row.next32(),
		Ranks:        row.next32(),
		Correlation:  row.next(),
	}
	if c.Time == 0 {
		c.Time = launch.Time
		c.Thread = launch.Thread
	}
	if c.Time != 0 {
		c.Time += timelineShift
	}
	s.batch.Collectives = append(s.batch.Collectives, c)
}
