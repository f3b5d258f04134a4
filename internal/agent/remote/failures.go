package remote

import (
	"bytes"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// addFailure completes a failure from the body of its event. It passes over a failure of an unknown kind.
func (e *events) addFailure(b *activity.Batch, failure activity.Failure, body []byte) {
	if len(body) < failureText {
		return
	}
	failure.Kind = activity.FailureKind(min(order.Uint16(body[failureKind:]), math.MaxUint8))
	if !failure.Kind.Valid() {
		return
	}
	flags := order.Uint16(body[failureFlags:])
	failure.Final = flags&flagFinal != 0
	failure.HasDevice = flags&flagHasDevice != 0
	failure.Device = order.Uint32(body[failureDevice:])
	failure.Bytes = order.Uint64(body[failureBytes:])
	failure.Free = order.Uint64(body[failureFree:])
	failure.Total = order.Uint64(body[failureTotal:])
	errorName, call, _ := bytes.Cut(body[failureText:], []byte{0})
	failure.Error = e.text(errorName)
	failure.Call = e.text(call)
	b.Failures = append(b.Failures, failure)
}
