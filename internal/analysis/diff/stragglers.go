package diff

import (
	"fmt"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// stragglerNoise is the share of a straggler's lateness by which that may differ between two runs, and mean nothing.
const stragglerNoise = 0.25

// RankObserver returns a second observer for the bridge of one process, with which stragglers are compared too.
func (r *Run) RankObserver() bridge.Observer { return r.ranks.Observer() }

// compareStragglers lists the stragglers that came, went, or are late by more or less than before.
func (c *comparer) compareStragglers(before, after ranks.Comparison) {
	var listed []ranks.Straggler
	for _, s := range slices.Concat(after.Stragglers, before.Stragglers) {
		if slices.ContainsFunc(listed, func(other ranks.Straggler) bool { return isSameRank(&other.Rank, &s.Rank) }) {
			continue
		}
		listed = append(listed, s)
		earlier, wasCompared := latenessOf(&s.Rank, &before)
		later, isCompared := latenessOf(&s.Rank, &after)
		if wasCompared && isCompared && math.Abs(later-earlier) > stragglerNoise*max(earlier, later) {
			c.addStraggler(&s, int64(earlier), int64(later))
		}
	}
}

// isSameRank goes by the numbers of ranks and GPUs, since two runs have other pids, and may have other hosts.
func isSameRank(a, b *ranks.Rank) bool {
	return pointToEqual(a.Rank, b.Rank) && pointToEqual(a.GPU, b.GPU)
}

func pointToEqual[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// latenessOf returns the most by which a rank of that number was late in each step of a run.
func latenessOf(wanted *ranks.Rank, run *ranks.Comparison) (late float64, isCompared bool) {
	for i := range run.Ranks {
		if r := &run.Ranks[i]; r.Steps > 0 && isSameRank(r, wanted) {
			late = max(late, float64(r.LatePerStep))
			isCompared = true
		}
	}
	return late, isCompared
}

func (c *comparer) addStraggler(s *ranks.Straggler, before, after int64) {
	change := Change{
		Kind:      KindFinding,
		Name:      semconv.FindingStraggler,
		Finding:   semconv.FindingStraggler,
		Operation: s.Operation,
		Before:    before,
		After:     after,
		Change:    after - before,
		Message:   fmt.Sprintf("This is the wait for %s. Run otelgpu explain for the cause.", s.Name),
		rank:      rankStraggler,
		impact:    math.Abs(float64(after - before)),
	}
	followed := VerdictSlower
	if after < before {
		followed = VerdictFaster
	}
	isUnfelt := func(o Operation) bool { return o.Name == s.Operation && o.Verdict != followed }
	if slices.ContainsFunc(c.Operations, isUnfelt) {
		change.rank = rankUnfelt
	}
	c.Changes = append(c.Changes, change)
}
