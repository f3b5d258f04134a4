package bridge

import (
	"math/bits"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// A duplicateFilter remembers fingerprints of roughly the last 16,000 records.
type duplicateFilter [1 << 12][8]uint64

// seen reports whether r came before. Records with no launch are let through:
// two of those can be alike in every field and still be two.
func (f *duplicateFilter) seen(r *activity.Record) bool {
	if r.Correlation == 0 {
		return false
	}
	mark := uint64(r.Device)<<8 | uint64(r.Kind)
	for _, field := range [...]uint64{r.Correlation, uint64(r.Start), uint64(r.End), r.Stream, r.Node, r.Bytes} {
		hi, lo := bits.Mul64(mark^0x243f6a8885a308d3, 0x9e3779b97f4a7c15)
		mark = (hi ^ lo) + field
	}
	bucket := &f[mark*0x9e3779b97f4a7c15>>52]
	for _, known := range bucket {
		if known == mark {
			return true
		}
	}
	copy(bucket[1:], bucket[:])
	bucket[0] = mark
	return false
}
