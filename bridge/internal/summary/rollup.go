package summary

import (
	"cmp"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// A RollupKey says which records a rollup sums.
type RollupKey struct {
	Kind activity.Kind
	Name *work.Name // nil for the kind's remaining names
}

// A Rollup sums records that get no spans of their own.
type Rollup struct {
	RollupKey
	interval.Interval
	Direction  activity.Direction
	HostMemory activity.HostMemory // zero unless all the records have the same
	Count      int64
	Duration   int64
	Bytes      int64

	// Layer is the innermost folded layer that has all the records in it, or empty.
	Layer string

	// Code is the line of all the records, or nil if they have several.
	Code *activity.Frame
}

// RollupOf returns the rollup of one record.
func RollupOf(item *work.Item) Rollup {
	return Rollup{
		RollupKey:  RollupKey{item.Kind, item.Names},
		Interval:   item.Interval(),
		Direction:  item.Direction,
		HostMemory: item.HostMemory,
		Count:      1,
		Duration:   item.Duration(),
		Bytes:      int64(item.Bytes),
		Layer:      layerOf(item),
		Code:       item.Stack.Code(),
	}
}

// Label returns the name of the work that the rollup sums.
func (r *Rollup) Label() string {
	if r.Name == nil {
		return "other " + r.Kind.String() + "s"
	}
	return r.Name.Short
}

// add sums other into r. Either may be empty.
func (r *Rollup) add(other *Rollup) {
	if other.Count == 0 {
		return
	}
	if r.Count == 0 {
		key := r.RollupKey
		*r = *other
		r.RollupKey = key
		return
	}
	r.Interval = r.Spanning(other.Interval)
	r.Count += other.Count
	r.Duration += other.Duration
	r.Bytes += other.Bytes
	r.keepCommon(other.HostMemory, other.Layer, other.Code)
}

// addRecord sums a record into a rollup that is not empty. Nearly every record of a large request comes here, so it
// spares the copy that [RollupOf] makes.
func (r *Rollup) addRecord(item *work.Item) {
	r.Interval = r.Spanning(item.Interval())
	r.Count++
	r.Duration += item.Duration()
	r.Bytes += int64(item.Bytes)
	r.keepCommon(item.HostMemory, layerOf(item), item.Stack.Code())
}

// keepCommon keeps only what the rollup's records have in common with some further ones.
func (r *Rollup) keepCommon(memory activity.HostMemory, layer string, code *activity.Frame) {
	if r.HostMemory != memory {
		r.HostMemory = 0
	}
	if r.Code != code {
		r.Code = nil
	}
	if r.Layer != "" {
		r.Layer = commonLayer(r.Layer, layer)
	}
}

// layerOf returns the folded layer of a record, or an empty text.
func layerOf(item *work.Item) string {
	if item.Stack == nil {
		return ""
	}
	return item.Stack.Layer
}

// commonLayer returns the innermost layer that has two layers in it. It is empty if there is none.
func commonLayer(a, b string) string {
	for a != "" {
		rest, isPrefix := strings.CutPrefix(b, a)
		if isPrefix && (rest == "" || rest[0] == '.') {
			break
		}
		a = a[:max(strings.LastIndexByte(a, '.'), 0)]
	}
	return a
}

// mergeSmallest merges the smallest rollups into one for each kind until limit remain, and returns those.
func mergeSmallest(rollups []Rollup, limit int) []Rollup {
	left := len(rollups)
	if left <= limit {
		return rollups
	}
	var perKind [limits.Kinds]int
	var others [limits.Kinds]*Rollup
	bySize := make([]*Rollup, left)
	for i := range rollups {
		r := &rollups[i]
		bySize[i] = r
		perKind[r.Kind]++
		if r.Name == nil {
			others[r.Kind] = r
		}
	}
	slices.SortFunc(bySize, smallerFirst)
	for _, r := range bySize {
		if left <= limit {
			break
		}
		if r.Name == nil || perKind[r.Kind] == 1 {
			continue
		}
		if others[r.Kind] == nil {
			r.Name = nil
			others[r.Kind] = r
		} else {
			others[r.Kind].add(r)
			r.Count = 0
			left--
		}
	}
	return slices.Clone(slices.DeleteFunc(rollups, func(r Rollup) bool { return r.Count == 0 }))
}

func largerFirst(a, b Rollup) int { return smallerFirst(&b, &a) }

func smallerFirst(a, b *Rollup) int {
	switch {
	case a.Duration != b.Duration:
		return cmp.Compare(a.Duration, b.Duration)
	case a.Duration == 0 && a.Count != b.Count: // The launches of runs have no duration.
		return cmp.Compare(a.Count, b.Count)
	case a.Start != b.Start:
		return cmp.Compare(a.Start, b.Start)
	default:
		return cmp.Compare(a.Label(), b.Label())
	}
}
