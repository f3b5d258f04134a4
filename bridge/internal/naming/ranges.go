package naming

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
)

const (
	// maxRangeDepth is the number of nested ranges that are told apart. Deeper ones count as the one around them.
	maxRangeDepth = 32

	// rangesGeneration is the size of a generation of the ranges that are recognized when they come again.
	rangesGeneration = 1 << 12
)

// A Range stands for all the ranges, CPU samples, steps or request batches that have one name and equal ones around
// them. It never changes, so anyone may keep the pointer.
type Range struct {
	Name  string // with its ids folded
	Outer *Range // nil for an outermost one
	depth int
}

// Ranges makes the [Range] of each scope of one process. The zero value is ready for use.
type Ranges struct {
	byGivenName aging.Map[rangeKey, *Range]
	byName      aging.Map[rangeKey, *Range]
}

type rangeKey struct {
	outer *Range
	name  string
}

// Of returns the innermost range at a scope, given that at its parent. Either may be nil.
func (t *Ranges) Of(s *activity.Scope, outer *Range) *Range {
	if s.Kind == activity.ScopePlain || s.Name == "" || outer != nil && outer.depth == maxRangeDepth {
		return outer
	}
	t.byGivenName.Limit = rangesGeneration
	t.byName.Limit = rangesGeneration

	given := rangeKey{outer, opname.WithoutCallDetails(clip.Text(s.Name, limits.MaxText))}
	r, known := t.byGivenName.Get(given)
	if !known {
		r = t.intern(rangeKey{outer, opname.Fold(given.name)})
		t.byGivenName.Put(given, r)
	}
	return r
}

func (t *Ranges) intern(key rangeKey) *Range {
	r, known := t.byName.Get(key)
	if known {
		return r
	}
	r = &Range{Name: key.name, Outer: key.outer, depth: 1}
	if key.outer != nil {
		r.depth += key.outer.depth
	}
	t.byName.Put(key, r)
	return r
}
