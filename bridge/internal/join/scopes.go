package join

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
)

const (
	// rangesGeneration is the size of a generation of ranges. It outlasts 2 s of PyTorch's, one for each operator.
	rangesGeneration = 1 << 18

	// generationAge is the time after which a generation of scopes, launches and traces ends, if it is not full.
	generationAge = int64(5 * time.Minute)
)

// A Scope is a scope that has begun. It has copied what it needs from its parent and does not point to it, so that
// no chain of scopes stays alive.
type Scope struct {
	summary.Scope

	// Outermost is the id of the scope at the top of its chain of parents.
	Outermost uint64

	// Ranges is the innermost range at the scope, or nil. It is set only if there is a listener.
	Ranges *naming.Range

	// Lane is that of the scope's goroutine, or zero.
	Lane uint32

	// Thread is the thread that began it.
	Thread uint32

	// Outside is set for a library's range with nothing of the program's around it. Its work has no scope.
	Outside bool

	announced  bool  // The listener has been told of its beginning.
	lastRecord int64 // when that came, or zero if none has
}

// noteWork notes that the scope has work now, and resolves its labels.
func (s *Scope) noteWork(now int64, namer *naming.Namer) {
	s.lastRecord = now
	if s.Labels.Operation == nil {
		namer.Resolve(s.Labels, now)
	}
}

// A Listener is told of the scopes of each batch: first of the ends of earlier scopes, and then of each new scope,
// directly followed by its end if that is known.
type Listener interface {
	ScopeBegan(given *activity.Scope, s *Scope)
	ScopeEnded(s *Scope)
}

// A Follower is told of each scope at once, when it has been placed in a trace and when it ends. The parent may be nil.
type Follower interface {
	BeginScope(given *activity.Scope, s, parent *Scope)
	EndScope(s *Scope)
}

// ScopesConfig sets up [Scopes].
type ScopesConfig struct {
	// ReadNames derives operations from the names of spans and ranges, and tells a library's ranges from the
	// program's. Without it, each scope must name its own operation.
	ReadNames bool

	// GoroutineLanes says that a thread past [activity.GoroutineLanes] is the lane of a goroutine.
	GoroutineLanes bool

	// Listener and Follower may be nil.
	Listener Listener
	Follower Follower
}

// Scopes follows the scopes of one process. It gives each its labels, and has the summary stage place it in a trace.
type Scopes struct {
	config    ScopesConfig
	timeline  *work.Timeline
	namer     *naming.Namer
	summaries *summary.Stage

	// Plain scopes are kept apart from the rest, so that no flood of ranges pushes them out.
	plain     aging.Map[uint64, *Scope]
	ranges    aging.Map[uint64, *Scope]
	rotatedAt int64

	dormant dormantScopes
	resting restingScopes

	rangeNames  naming.Ranges
	unlabelled  naming.Labels
	unannounced []newScope
}

type newScope struct {
	given *activity.Scope
	scope *Scope
}

// NewScopes returns an empty table.
func NewScopes(config ScopesConfig, timeline *work.Timeline, namer *naming.Namer, summaries *summary.Stage) *Scopes {
	t := &Scopes{
		config:    config,
		timeline:  timeline,
		namer:     namer,
		summaries: summaries,
	}
	isOpen := func(s *Scope) bool { return !s.Ended }
	t.plain = aging.Map[uint64, *Scope]{Limit: limits.GenerationSize, Keep: isOpen, Evict: t.abandon}
	t.ranges = aging.Map[uint64, *Scope]{Limit: rangesGeneration, Keep: isOpen, Evict: t.abandon}
	return t
}

// Process begins and ends the scopes of a batch.
func (t *Scopes) Process(batch *activity.Batch) {
	for i := range batch.Scopes {
		given := &batch.Scopes[i]
		if !beginsDormant(given) {
			t.begin(given)
		} else if t.FindAwake(given.ID) == nil {
			t.dormant.add(given, t.timeline.OrNow(given.Start))
		}
	}
	for _, end := range batch.ScopeEnds {
		if t.dormant.end(end.ID, t.timeline.OrNow(end.Time)) {
			continue
		}
		s := t.Find(end.ID)
		if s != nil && !s.Ended {
			t.end(s, t.timeline.OrNow(end.Time))
		}
	}
	t.announce()
}

// Find returns the scope with an id, or nil. A dormant scope begins now, and a resting one wakes, since something
// refers to it.
func (t *Scopes) Find(id uint64) *Scope {
	s := t.FindAwake(id)
	if s != nil {
		return s
	}
	dormant := t.dormant.take(id)
	if dormant == nil {
		return t.wake(id)
	}
	// While a batch's scopes begin, Process announces them, after their ends are known.
	isAnnounced := len(t.unannounced) == 0
	t.begin(&dormant.Scope)
	s = t.FindAwake(id)
	if dormant.ended {
		t.end(s, dormant.end)
	}
	if isAnnounced {
		t.announce()
	}
	return s
}

// FindAwake returns the scope with an id, or nil if that is unknown, dormant or resting.
func (t *Scopes) FindAwake(id uint64) *Scope {
	s, ok := t.plain.Get(id)
	if !ok {
		s, _ = t.ranges.Get(id)
	}
	return s
}

// AbandonRanges ends and forgets the scopes that may have a span of their own, so that those spans get emitted.
func (t *Scopes) AbandonRanges() { t.ranges.Clear() }

// AbandonPlain ends and forgets the remaining scopes.
func (t *Scopes) AbandonPlain() { t.plain.Clear() }

func (t *Scopes) begin(given *activity.Scope) {
	if given.ID == 0 || t.Find(given.ID) != nil {
		return
	}
	s := &Scope{Outermost: given.ID}
	s.ID = given.ID
	s.Start = t.timeline.OrNow(given.Start)
	s.Labels = &t.unlabelled
	s.Inferred = given.Inferred
	if t.config.GoroutineLanes && given.Thread > activity.GoroutineLanes {
		s.Lane = given.Thread
	}
	parent := t.Find(given.Parent)
	if parent != nil && !parent.Outside {
		s.InheritPlace(&parent.Scope)
		s.Outermost = parent.Outermost
		s.Labels = parent.Labels
		s.Inferred = given.Inferred || parent.Inferred && !given.Span.Valid()
	}
	var meaning naming.Meaning
	if t.config.ReadNames {
		meaning = t.namer.MeaningOf(given)
	}
	s.Labels = s.Labels.ForChild(given, meaning)
	s.Outside = isOutside(given, parent, meaning.Author)
	t.place(s, given, parent, meaning)
	if t.config.Listener != nil {
		if parent != nil {
			s.Ranges = parent.Ranges
		}
		s.Ranges = t.rangeNames.Of(given, s.Ranges)
		t.unannounced = append(t.unannounced, newScope{given, s})
	}
}

// place puts a new scope into its trace, its table and its request. The parent may be nil.
func (t *Scopes) place(s *Scope, given *activity.Scope, parent *Scope, meaning naming.Meaning) {
	s.Thread = given.Thread
	if s.Outside {
		t.summaries.BeginOutside(&s.Scope)
	} else {
		t.summaries.BeginScope(&s.Scope, given, meaning.Author)
	}
	if s.Outside || summary.AsksForSpan(given.Kind) {
		t.ranges.Put(s.ID, s)
	} else {
		t.plain.Put(s.ID, s)
	}
	if t.config.Follower != nil {
		t.config.Follower.BeginScope(given, s, parent)
	}
}

// isOutside reports whether neither a scope nor anything around it is the program's. The parent may be nil.
func isOutside(given *activity.Scope, parent *Scope, author opname.Author) bool {
	if given.Span.Valid() || len(given.Members) > 0 || given.Operation != "" || len(given.Attributes) > 0 {
		return false
	}
	if parent == nil {
		return author != opname.Program
	}
	return parent.Outside && (author != opname.Program || given.Kind == activity.ScopePlain)
}

func (t *Scopes) end(s *Scope, at int64) {
	s.Ended = true
	s.End = at
	t.summaries.EndScope(&s.Scope)
	if t.config.Follower != nil {
		t.config.Follower.EndScope(s)
	}
	if s.announced {
		t.config.Listener.ScopeEnded(s)
	}
}

// abandon ends a scope that is being forgotten, if the program has not ended it.
func (t *Scopes) abandon(s *Scope) {
	if !s.Ended {
		s.Unfinished = true
		t.end(s, t.timeline.Now)
	}
}

// announce tells the listener of the scopes that began in the present batch.
func (t *Scopes) announce() {
	for _, began := range t.unannounced {
		began.scope.announced = true
		t.config.Listener.ScopeBegan(began.given, began.scope)
		if began.scope.Ended {
			t.config.Listener.ScopeEnded(began.scope)
		}
	}
	clear(t.unannounced)
	t.unannounced = t.unannounced[:0]
}

// remove forgets a scope that has ended.
func (t *Scopes) remove(id uint64) {
	t.plain.Take(id)
	t.ranges.Take(id)
}

// rotateIfDue ends a generation of scopes, and of their spans and traces, if it is old enough.
// It reports whether it did.
func (t *Scopes) rotateIfDue() bool {
	if t.timeline.Now-t.rotatedAt < generationAge {
		return false
	}
	isFirstBatch := t.rotatedAt == 0
	t.rotatedAt = t.timeline.Now
	if isFirstBatch {
		return false
	}
	t.plain.Rotate()
	t.ranges.Rotate()
	t.dormant.rotate()
	t.summaries.Rotate()
	return true
}
