package explain

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// adviceBehindStraggler replaces that of the finding communication, which would have the user tune the collectives.
const adviceBehindStraggler = "Deal with the straggler first, since this time includes the wait for it."

// AddRanks adds the comparison of ranks, with a finding for each straggler. A trace's requests are put in the order of
// their ranks, after those of the stragglers.
func (e *Explanation) AddRanks(c ranks.Comparison) {
	e.Comparison = c
	e.Findings = WithStragglers(e.Findings, c.Stragglers)

	place := func(r Request) int {
		i := slices.IndexFunc(c.Stragglers, func(s ranks.Straggler) bool { return r.Process.isOf(&s.Identity) })
		if i < 0 {
			return len(c.Stragglers)
		}
		return i
	}
	slices.SortStableFunc(e.Requests, func(a, b Request) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), a.Process.compare(b.Process))
	})
}

// isOf reports whether a process is that of a rank. It need not know the rank's number.
func (id Identity) isOf(rank *ranks.Identity) bool {
	return id.PID == rank.PID && (id.Rank == nil || rank.Rank != nil && *id.Rank == *rank.Rank)
}

// WithStragglers adds stragglers to a run's findings. They follow the failures, and go before all else: the other
// ranks' time in collectives is their effect, and is larger only because it is summed over those ranks.
func WithStragglers(findings []Finding, stragglers []ranks.Straggler) []Finding {
	place := 0
	for place < len(findings) && bridge.IsFailure(findings[place].Kind) {
		place++
	}
	for i := range findings {
		if findings[i].Kind == semconv.FindingCommunication && len(stragglers) > 0 {
			findings[i].Advice = adviceBehindStraggler
		}
	}
	for i, s := range stragglers {
		findings = slices.Insert(findings, place+i, Finding{
			Kind:        semconv.FindingStraggler,
			Lost:        s.Late,
			LostPerStep: s.LatePerStep,
			Message:     s.Message,
			Advice:      s.Advice,
			Operation:   s.Operation,
			Rank:        s.Rank.Rank,
			Cause:       s.Cause,
		})
	}
	return findings
}
