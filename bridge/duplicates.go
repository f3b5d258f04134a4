package bridge

import (
	"math/bits"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const recentMarks = 1 << 14

// A duplicateFilter remembers fingerprints of roughly the last 16,000 records. A record
// that is the latest of its stream is new, as nearly all are. Those only go in a log,
// which spares them a cache miss in the table until another record needs looking up.
type duplicateFilter struct {
	latest        [256]int64 // starts, by a hash of device and stream
	log           [recentMarks]uint64
	logged, filed uint64
	table         [recentMarks / 4][8]uint64
}

// seen reports whether r came before. Records with no launch are let through:
// two of those can be alike in every field and still be two.
func (f *duplicateFilter) seen(r *activity.Record) bool {
	if r.Correlation == 0 {
		return false
	}
	stream := mix(uint64(r.Device), r.Stream)
	mark := mix(mix(mix(stream, uint64(r.Kind)), r.Correlation), uint64(r.Start))
	mark = mix(mix(mix(mark, uint64(r.End)), r.Node), r.Bytes)
	if latest := &f.latest[stream*golden>>56]; r.Start > *latest {
		*latest, f.log[f.logged%recentMarks] = r.Start, mark
		f.logged++
		return false
	}
	for f.filed = f.logged - min(f.logged-f.filed, recentMarks); f.filed < f.logged; f.filed++ {
		f.file(f.log[f.filed%recentMarks])
	}
	return f.file(mark)
}

// file reports whether the table had mark already.
func (f *duplicateFilter) file(mark uint64) bool {
	bucket := &f.table[mark*golden>>52]
	for _, known := range bucket {
		if known == mark {
			return true
		}
	}
	copy(bucket[1:], bucket[:])
	bucket[0] = mark
	return false
}

const golden = 0x9e3779b97f4a7c15

func mix(mark, field uint64) uint64 {
	hi, lo := bits.Mul64(mark^0x243f6a8885a308d3, golden)
	return (hi ^ lo) + field
}
