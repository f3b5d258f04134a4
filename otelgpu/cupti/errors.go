package cupti

import (
	"errors"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

var (
	// ErrNotSupported means that the build, the machine, the CUPTI version or
	// the chip lacks a feature.
	ErrNotSupported = activity.ErrNotSupported

	// ErrInUse means that the activity buffers or the subscriber slot have an owner.
	ErrInUse = activity.ErrInUse

	// ErrClosed means that a Session or Subscriber was used after Close.
	ErrClosed = errors.New("cupti: closed")

	// ErrTooLate means that a setting is safe only before CUDA has started.
	ErrTooLate = errors.New("CUDA has already started in this process")
)

// A Result is a CUptiResult.
type Result int32

// The results that callers tend to tell apart.
const (
	ResultInvalidParameter       Result = 1
	ResultNotImplemented         Result = 11
	ResultNotCompatible          Result = 14
	ResultNotInitialized         Result = 15
	ResultQueueEmpty             Result = 18
	ResultInvalidKind            Result = 21
	ResultHardwareBusy           Result = 26
	ResultNotSupported           Result = 27
	ResultVirtualizedDevice      Result = 33
	ResultInsufficientPrivileges Result = 35
	ResultLegacyProfiler         Result = 38
	ResultMultipleSubscribers    Result = 39
	ResultConfidentialComputing  Result = 41
	ResultMiningDevice           Result = 42
	ResultMIGDevice              Result = 43
	ResultSLIDevice              Result = 44
	ResultWSLDevice              Result = 45
	ResultHardwareTraceUnderMPS  Result = 47
	ResultUnknown                Result = 999
)

// An Error is a failure that CUPTI reported. It matches [ErrNotSupported] or
// [ErrInUse] where its result means that.
type Error struct {
	Op     string // the CUPTI function, or what was being done
	Result Result
	Name   string // the result's name
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%d)", e.Op, e.Name, e.Result) }

// Unwrap returns [ErrNotSupported], [ErrInUse] or nil.
func (e *Error) Unwrap() error {
	switch e.Result {
	case ResultNotImplemented, ResultNotSupported, ResultVirtualizedDevice, ResultLegacyProfiler, ResultConfidentialComputing,
		ResultMiningDevice, ResultMIGDevice, ResultSLIDevice, ResultWSLDevice, ResultHardwareTraceUnderMPS:
		return ErrNotSupported
	case ResultHardwareBusy, ResultMultipleSubscribers:
		return ErrInUse
	}
	return nil
}
