package work

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// An Origin tells the batches of one process from those of any other, by the process's first resource and its first
// offset to the wall clock. A replay has the origin of the live run, unless it is moved in time.
type Origin struct {
	resource [sha256.Size]byte
	offset   int64
}

func (o *Origin) learn(batch *activity.Batch) {
	if len(batch.Resource) > 0 && o.resource == [sha256.Size]byte{} {
		o.resource = sha256.Sum256(fmt.Append(nil, batch.Resource))
	}
	if len(batch.Clocks) > 0 && o.offset == 0 {
		o.offset = batch.Clocks[0].Unix - batch.Clocks[0].Time
	}
}

// TraceID returns the id of a trace that begins with a numbered span at a time. The id looks random, and is the same
// in each replay, so that a trace which the live run exported can be found in its recording.
func (o *Origin) TraceID(span uint64, start int64) [16]byte {
	var seed [sha256.Size + 3*8]byte
	filled := append(seed[:0], o.resource[:]...)
	for _, number := range []uint64{uint64(o.offset), span, uint64(start)} {
		filled = binary.BigEndian.AppendUint64(filled, number)
	}
	sum := sha256.Sum256(filled)
	return [16]byte(sum[:16])
}
