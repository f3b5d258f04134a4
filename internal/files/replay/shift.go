package replay

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Shift moves recordings in time and gives their spans other ids. The zero
// value changes nothing.
type Shift struct {
	by int64 // nanoseconds

	// An id is changed by an exclusive or with its mask, so equal ids stay equal.
	traceMask [16]byte
	spanMask  [8]byte
}

// ToNow returns the shift that makes the last of the recordings end now, with
// fresh ids. Traces that span several recordings stay whole.
func ToNow(paths []string) (Shift, error) {
	end, err := lastEnd(paths)
	return endingNow(end), err
}

func endingNow(end int64) Shift {
	s := Shift{by: time.Now().UnixNano() - end}
	_, _ = rand.Read(s.traceMask[:])
	_, _ = rand.Read(s.spanMask[:])
	return s
}

// lastEnd returns the Unix time at which the last of the recordings ends.
func lastEnd(paths []string) (end int64, err error) {
	for _, path := range paths {
		reader, err := recording.Open(path)
		if err != nil {
			return 0, err
		}
		var batch activity.Batch
		offsets := aging.Map[uint64, int64]{Limit: maxProcesses} // of each process, to Unix time
		for reader.Read(&batch) == nil {
			offset, _ := offsets.Get(batch.Process)
			offset = lastOffset(batch.Clocks, offset)
			offsets.Put(batch.Process, offset)
			end = max(end, batch.Time+offset)
			batch.Reset()
		}
		_ = reader.Close() // It was only read.
	}
	return end, nil
}

// lastOffset returns how far the wall clock is ahead of the timeline after some calibrations, which may be none.
func lastOffset(clocks []activity.Clock, before int64) int64 {
	if n := len(clocks); n > 0 {
		return clocks[n-1].Unix - clocks[n-1].Time
	}
	return before
}

// start gives a process's first batch the calibration that having none implies,
// since calibrations are what a shift changes.
func (s Shift) start(first *activity.Batch) {
	if len(first.Clocks) == 0 {
		first.Clocks = append(first.Clocks, activity.Clock{})
	}
}

// apply moves a batch, and changes the ids of its spans.
func (s Shift) apply(b *activity.Batch) {
	for i := range b.Clocks {
		b.Clocks[i].Unix += s.by
	}
	for i := range b.Scopes {
		s.rename(&b.Scopes[i].Span)
		for j := range b.Scopes[i].Members {
			s.rename(&b.Scopes[i].Members[j].Span)
		}
	}
	s.renameJob(b)
	for i := range b.HostSpans {
		host := &b.HostSpans[i]
		s.rename(&host.Span)
		if host.Parent != [8]byte{} {
			subtle.XORBytes(host.Parent[:], host.Parent[:], s.spanMask[:])
		}
	}
}

// renameJob changes what the ranks of a job derive the ids of their steps' traces from.
func (s Shift) renameJob(b *activity.Batch) {
	mask := binary.BigEndian.Uint64(s.spanMask[:])
	if mask == 0 {
		return
	}
	for i, a := range b.Resource {
		if a.Key == string(semconv.JobID) {
			b.Resource[i].Value = fmt.Sprintf("%v-%x", a.Value, mask)
		}
	}
	rename := func(c *activity.Collective) {
		if c.Communicator != 0 {
			c.Communicator ^= mask
		}
	}
	for i := range b.Collectives {
		rename(&b.Collectives[i])
	}
	for i := range b.Progress {
		rename(&b.Progress[i].Latest)
	}
}

func (s Shift) rename(span *activity.SpanContext) {
	if span.Valid() {
		subtle.XORBytes(span.TraceID[:], span.TraceID[:], s.traceMask[:])
		subtle.XORBytes(span.SpanID[:], span.SpanID[:], s.spanMask[:])
	}
}
