package remote

import (
	"bytes"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// addCall completes a call from the body of its event. It passes over a call of an unknown kind, and one that ends
// before it starts.
func (e *events) addCall(b *activity.Batch, call activity.Call, body []byte) {
	if len(body) < callText {
		return
	}
	call.Kind = activity.CallKind(min(order.Uint32(body[callKind:]), math.MaxUint8))
	call.End = int64(order.Uint64(body[callEnd:]))
	if !call.Kind.Valid() || call.End < call.Start {
		return
	}
	name, errorName, _ := bytes.Cut(body[callText:], []byte{0})
	call.Name = e.text(name)
	call.Error = e.text(errorName)
	call.Bytes = order.Uint64(body[callBytes:])
	b.Calls = append(b.Calls, call)
}
