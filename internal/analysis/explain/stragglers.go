package explain

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// AddRanks adds the comparison of a run's ranks, with a finding for each straggler.
func (e *Explanation) AddRanks(c ranks.Comparison) {
	e.Comparison = c
	e.Findings = WithStragglers(e.Findings, c.Stragglers)
}

// WithStragglers adds stragglers to a run's findings. They follow the failures, and go before all else: the other
// ranks' time in collectives is their effect, and is larger only because it is summed over those ranks.
func WithStragglers(findings []Finding, stragglers []ranks.Straggler) []Finding {
	place := 0
	for place < len(findings) && isFailure(findings[place].Kind) {
		place++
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
