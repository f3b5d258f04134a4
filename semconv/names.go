// Package semconv holds the names of otelgpu's spans, attributes and metrics.
//
// This file has the names of spans, attributes.go the keys of attributes, and values.go their values. The metrics
// are in metrics.go and devices.go. The page docs/semconv.md is generated from the metrics' descriptions and from
// the comments in attributes.go and values.go, so those comments are written for users.
package semconv

//go:generate go -C ../tools run ./semconvdoc ../semconv ../docs/semconv.md

// ScopeName is the instrumentation scope of all spans and metrics.
const ScopeName = "github.com/otelgpu/opentelemetry-gpu"

// SummaryName is the name of a summary span.
const SummaryName = "gpu"

// ShareName is the name of a request's share of request batches.
const ShareName = "gpu share"

// BatchName is the name of a request batch that was given none.
const BatchName = "batch"

// MembersName is the name of a span that holds further links of a request batch.
const MembersName = "batch members"

// BetweenStepsName is the name of a span that began as a training step, and ended without an optimizer's step.
const BetweenStepsName = "between steps"

// RankNamePrefix comes before the rank in the name of a rank's span in a step of a distributed job.
const RankNamePrefix = "rank "

// LogName is the name of a span that carries logged text.
const LogName = "log"

// FailureEventName is the name of the event that says why a request has failed on a GPU.
const FailureEventName = "gpu.failure"

// HangName is the name of a span that tells of a collective which has not ended.
const HangName = "gpu hang"

// ThreadTraceName is the name of a span around a thread trace.
const ThreadTraceName = "gpu thread trace"

// UnnamedOperation is the operation of a scope that was given none.
const UnnamedOperation = "unnamed"

// CounterPrefix goes before a counter's name in the metric and the span attribute
// that hold its samples of a whole device.
const CounterPrefix = "gpu.counter."

// KernelCounterPrefix goes before a counter's name in the metric and the span attribute
// that hold its exact values by kernel.
const KernelCounterPrefix = "gpu.kernel.counter."

// DimensionPrefix goes before a part of the chip, such as xcc, shader_engine or
// instance, in the attribute that says which of them a counter's value is of.
const DimensionPrefix = "gpu.dimension."
