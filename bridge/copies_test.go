package bridge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestCopiesHaveTheirRateAndTheHostMemoryThatTheyShare(t *testing.T) {
	const copies = 1000 // More than get spans of their own.
	for want, memories := range map[string][2]activity.HostMemory{
		"pinned":   {activity.Pinned, activity.Pinned},
		"pageable": {activity.Pageable, activity.Pageable},
		"":         {activity.Pinned, activity.Pageable},
	} {
		r := newRig(t, Config{})
		b := &activity.Batch{}
		scope := r.scope(b, sampled(1, 2), "upload")
		for i := range int64(copies) {
			upload := r.kernel(b, scope, "", 1000*i, 1000*i+10, 1000*i+510)
			upload.Kind = activity.Memcpy
			upload.Direction = activity.HostToDevice
			upload.HostMemory = memories[i%2]
			upload.Bytes = 4000
		}
		r.send(b, 2*ms)
		r.Close()

		require.Len(t, r.trees, 1)
		var ofRollups []string
		for child := range r.trees[0].Children() {
			assert.Equal(t, 8e9, value(child, semconv.MemcpyRate).AsFloat64())
			if text(child, semconv.SpanType) == semconv.TypeRollup {
				ofRollups = append(ofRollups, text(child, semconv.MemcpyHostMemory))
			} else {
				assert.True(t, has(child, semconv.MemcpyHostMemory))
			}
		}
		assert.Equal(t, []string{want}, ofRollups)
	}
}
