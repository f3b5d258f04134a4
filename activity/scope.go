package activity

// An Attribute is a key with a string, bool, int64 or float64 value.
type Attribute struct {
	Key   string
	Value any
}

// A SpanContext identifies a host span, as in W3C Trace Context. The zero value
// stands for no span.
type SpanContext struct {
	TraceID [16]byte
	SpanID  [8]byte
	Sampled bool
	State   string // the tracestate header
}

// Valid reports whether c names a span.
func (c SpanContext) Valid() bool { return c.TraceID != [16]byte{} && c.SpanID != [8]byte{} }

// A Scope is a stretch of one thread's work for one host span. Its ID is the
// external correlation id, is never zero and is never used again.
type Scope struct {
	ID    uint64
	Span  SpanContext
	Start int64

	// Operation and Attributes label the scope's metrics.
	Operation  string
	Attributes []Attribute
}

// A ScopeEnd closes a [Scope]. Its records may still arrive afterwards.
type ScopeEnd struct {
	ID   uint64
	Time int64
}

// A HostSpan stands in for a span of the traced program, so that a recording
// replays as whole traces. Live capture leaves those spans to the program.
type HostSpan struct {
	Span       SpanContext
	Parent     [8]byte
	Name       string
	Kind       uint8 // as OTLP numbers span kinds
	Start, End int64
}
