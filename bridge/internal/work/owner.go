package work

import "github.com/otelgpu/opentelemetry-gpu/activity"

// An Owner is what a scope's work is done for. The zero value stands for no scope.
type Owner struct {
	Scope     uint64
	Operation string
	Inferred  bool

	// Group is the scope of the request batch that shares out the work. For work that has no span of the program's,
	// it is the outermost scope. Otherwise it is zero.
	Group uint64

	// Span is the program's span. If there is a group, it is the nearest span that the bridge makes or knows.
	Span activity.SpanContext

	// Above is the program's span around a request batch, if there is one.
	Above activity.SpanContext
}
