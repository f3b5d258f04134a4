package cuptitrace

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
)

const (
	// recordsPerRead bounds a batch.
	recordsPerRead = 1 << 14

	// leakyGraphs is how many whole graphs make CUPTI's leak worth a message. Only a user who
	// asked for whole graphs gets that far.
	leakyGraphs = 250_000
)

// NewDecoder decodes the ring of another process. It needs no CUPTI itself.
func NewDecoder(r *ring.Ring) ring.Decoder {
	reader := newRingReader(r)
	return func(batch *activity.Batch) (bool, error) {
		more, readErr := reader.read(batch)
		// The other process counts what its CUPTI drops in the ring.
		lossErr := reader.addLosses(batch, 0)
		notices := reader.finish(batch, cuptiabi.Version(r.Version()))
		return more, errors.Join(cmp.Or(readErr, lossErr), notices)
	}
}

// A ringReader adds the records of one ring to batches.
type ringReader struct {
	ring       *ring.Ring
	translator *Translator
	counters   *kernelCounters // nil until the first report

	definitions uint64 // the ring's count of them at the last kernel

	unknown     uint64 // records of unknown kinds since the last call of addLosses
	wholeGraphs uint64
	toldOfLeak  bool
}

func newRingReader(r *ring.Ring) *ringReader {
	return &ringReader{ring: r, translator: NewTranslator()}
}

// read adds up to recordsPerRead records, and reports whether more may be ready.
func (r *ringReader) read(batch *activity.Batch) (more bool, err error) {
	taken := 0
	err = r.ring.Read(recordsPerRead, func(record []byte, first, second string) {
		taken++
		r.add(batch, record, first, second)
	})
	return taken == recordsPerRead, err
}

// finish ends a read, and returns what the user should know of exact counters and of leaks.
func (r *ringReader) finish(batch *activity.Batch, version cuptiabi.Version) error {
	leak := r.leakNotice(version)
	if r.counters == nil {
		return leak
	}
	reportsLost := r.ring.TakeLost(capture.KindReport) > 0
	return errors.Join(leak, r.counters.finish(batch, reportsLost))
}

func (r *ringReader) leakNotice(version cuptiabi.Version) error {
	if r.toldOfLeak || r.wholeGraphs < leakyGraphs || !version.LeaksWholeGraphs() {
		return nil
	}
	r.toldOfLeak = true
	return fmt.Errorf("CUPTI %v leaks about 130 bytes of the program's memory for each graph launch "+
		"that it traces whole, and there have been %d; "+
		"leave OTELGPU_GRAPH_NODES and WithGraphNodes at their default, or use CUPTI 13", version, r.wholeGraphs)
}
