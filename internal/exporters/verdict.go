package exporters

import (
	"context"
	"errors"
	"net"
	"net/url"
	"reflect"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// An Outcome is what became of a request.
type Outcome int

// The outcomes. A request is worth another try after Busy and Unreachable.
const (
	Accepted    Outcome = iota // but for [Verdict.Rejected]
	Failed                     // for good
	Busy                       // the server asks for another try
	Unreachable                // no connection, or no answer in time
)

// A Verdict is the meaning of an exporter's error.
type Verdict struct {
	Outcome  Outcome
	Rejected int64         // spans or points, in a partial success
	Delay    time.Duration // what a busy server asked for, if anything
}

// Settled reports whether the request needs no further try.
func (v Verdict) Settled() bool { return v.Outcome == Accepted || v.Outcome == Failed }

// Judge reads the result of an export by the rules of the OTLP specification.
func Judge(err error) Verdict {
	if err == nil {
		return Verdict{Outcome: Accepted}
	}
	if rejected, ok := field(err, "PartialSuccess", "RejectedItems"); ok {
		return Verdict{Outcome: Accepted, Rejected: max(rejected, 0)}
	}
	var grpcErr interface{ GRPCStatus() *status.Status }
	if errors.As(err, &grpcErr) {
		return judgeStatus(grpcErr.GRPCStatus())
	}
	var urlErr *url.Error
	var netErr *net.OpError
	if errors.As(err, &urlErr) || errors.As(err, &netErr) || errors.Is(err, context.DeadlineExceeded) {
		return Verdict{Outcome: Unreachable}
	}
	if delay, ok := field(err, "retryableError", "throttle"); ok { // HTTP 429, 502, 503 and 504
		return Verdict{Outcome: Busy, Delay: time.Duration(delay)}
	}
	return Verdict{Outcome: Failed}
}

func judgeStatus(s *status.Status) Verdict {
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok && (s.Code() == codes.ResourceExhausted || s.Code() == codes.Unavailable) {
			return Verdict{Outcome: Busy, Delay: info.GetRetryDelay().AsDuration()}
		}
	}
	switch s.Code() {
	case codes.DeadlineExceeded:
		return Verdict{Outcome: Unreachable}
	case codes.Unavailable:
		// Only the text tells gRPC's own failure to connect from a server's answer.
		for _, sign := range []string{"connection error", "name resolver error", "produced zero addresses", "dns: "} {
			if strings.Contains(s.Message(), sign) {
				return Verdict{Outcome: Unreachable}
			}
		}
		return Verdict{Outcome: Busy}
	case codes.Canceled, codes.Aborted, codes.OutOfRange, codes.DataLoss:
		return Verdict{Outcome: Busy}
	default:
		return Verdict{Outcome: Failed}
	}
}

// field finds an integer in an error of the named type anywhere in err's tree.
// The exporters keep these types internal, each its own copy.
func field(err error, typeName, name string) (int64, bool) {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Struct && v.Type().Name() == typeName {
		if f := v.FieldByName(name); f.CanInt() {
			return f.Int(), true
		}
	}
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk of the tree
	case interface{ Unwrap() error }:
		return field(wrapper.Unwrap(), typeName, name)
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			if value, ok := field(inner, typeName, name); ok {
				return value, true
			}
		}
	}
	return 0, false
}
