package activity

// An Attribute is a key with a string, bool, int64 or float64 value.
type Attribute struct {
	Key   string
	Value any
}

// A SpanContext identifies a span of the traced program, as in W3C Trace Context. The zero value
// stands for no span.
type SpanContext struct {
	TraceID [16]byte
	SpanID  [8]byte
	Sampled bool
	State   string // the tracestate header
}

// Valid reports whether c names a span.
func (c SpanContext) Valid() bool { return c.TraceID != [16]byte{} && c.SpanID != [8]byte{} }

// A ScopeKind says whether a [Scope] is itself a span, and of what sort.
type ScopeKind uint8

// The kinds of scope. Recordings store these numbers.
const (
	// ScopePlain has no span of its own: the program made the span.
	ScopePlain ScopeKind = iota
	// ScopeSample is a CPU sample.
	ScopeSample
	// ScopeAggregate is a CPU sample that shares one span with its repeats
	// under the same parent.
	ScopeAggregate
	// ScopeRange is a range of an annotation library, such as NVTX.
	ScopeRange
	// ScopeBatch is a request batch: one step that serves several requests, which are its members.
	ScopeBatch
	// ScopeStep is a training step, which begins a trace. A [TrainingStep] says more when it ends.
	ScopeStep
)

// A Scope is a stretch of one thread's work for one span. Its ID is the
// external correlation id, is never zero and is never used again.
type Scope struct {
	ID    uint64
	Span  SpanContext
	Start int64

	// Operation and Attributes label the scope's metrics.
	Operation  string
	Attributes []Attribute

	// Parent is zero, or an earlier scope, which may end before this one does.
	// It supplies the span and the labels that this scope lacks, and its members.
	Parent uint64

	Kind ScopeKind

	// Name is the name of the scope's own span. For a plain scope it is the name of the program's span.
	// If there is no Operation, the name of a range or of the program's span gives one, without its numbers and ids.
	Name string

	Thread uint32 // zero if unknown; see also [GoroutineLanes]

	// Inferred says that the program did not name Span as the cause of this
	// work, which was deduced.
	Inferred bool

	// Members are the requests that share the scope's device time. If one has the attribute gpu.operation, that is
	// taken for the name of its span, and gives the operation of its cost and tokens.
	Members []Member

	// Step is the number that a scope of the kind [ScopeStep] will have if it turns out to be a step. The ranks of
	// a job match their steps by it. It is zero if it is unknown, or if another loop of the process has used it.
	Step uint64
}

// GoroutineLanes is added to a small number to give the Thread of a Go service's [Scope]. Such a scope
// moves between OS threads with its goroutine, so it is shown in a lane of that goroutine's, with its
// launches. Linux gives no thread an id this large.
const GoroutineLanes = 1 << 30

// A Member is one request of a request batch. One with no valid span still takes its
// share. If no member has a positive weight, all weigh the same.
type Member struct {
	Span   SpanContext
	Weight float64

	// Attributes label the cost of its share, over those of the batch's scope.
	Attributes []Attribute

	// Phase is zero unless the batch is a step of a language model.
	Phase Phase

	// Tokens are those that the step runs through the model for this request, in that phase. Of the ranks that run
	// one step, all but one leave them zero.
	Tokens uint32
}

// A Phase says what a step of a language model does for a [Member].
type Phase uint8

// The phases. Recordings store these numbers.
const (
	// PhasePrefill reads the prompt, or computes again what a preemption has discarded.
	PhasePrefill Phase = iota + 1
	// PhaseDecode continues from tokens that the model has generated.
	PhaseDecode
)

var phaseNames = [...]string{"unknown", "prefill", "decode"}

// Valid reports whether p is one of the phases above.
func (p Phase) Valid() bool { return p > 0 && int(p) < len(phaseNames) }

// String returns the value of the gpu.phase attribute.
func (p Phase) String() string {
	if !p.Valid() {
		return phaseNames[0]
	}
	return phaseNames[p]
}

// A Log is text that the program logged in a scope, or in none if Scope is zero.
type Log struct {
	Scope  uint64
	Time   int64
	Thread uint32
	Text   string
}

// A Thread gives an OS thread a name.
type Thread struct {
	ID   uint32
	Name string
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
