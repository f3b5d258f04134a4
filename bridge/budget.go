package bridge

import (
	"crypto/rand"
	"math"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/internal/aging"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// traceFraction is the part of a trace's remaining budget that one summary may
// take, so that a trace with many host spans thins out before it runs out.
const traceFraction = 8

// A budget deals out spans: per summary, per trace and per second.
type budget struct {
	config   Config
	traces   aging.Map[[16]byte, *traceUse] // by the host span's trace
	tokens   float64                        // up to one second's worth
	filledAt int64
}

func newBudget(config Config) budget {
	b := budget{config: config, tokens: float64(config.SpansPerSecond)}
	b.traces.Limit = generationSize
	return b
}

// A traceUse is the trace that a host trace's summaries now go to: at first
// itself, then one continuation after another.
type traceUse struct {
	id        trace.TraceID
	spans     int
	continued bool
}

// A grant is what one summary gets.
type grant struct {
	spans    int       // with the summary itself; 1 means no children
	into     *traceUse // nil if no trace's budget applies
	degraded string    // the reason, if it is less than the detail allows
}

// want is the spans that s would take if only its own budget bound it.
func (b *budget) want(s *summary) int {
	if b.config.Detail == DetailAll {
		return 1 + s.children.len()
	}
	return min(1+s.children.len(), b.config.SpansPerSummary)
}

// grant decides for s, which shares this moment's rate with others more.
func (b *budget) grant(s *summary, others int, now int64) grant {
	g := grant{spans: b.want(s)}
	least := min(1+s.kindCount(), g.spans)
	if share := b.rateShare(others, now); share < g.spans {
		if share < least {
			share, least = 1, 1
		}
		if share < g.spans {
			g.spans, g.degraded = share, semconv.ReasonRate
		}
	}
	if b.config.Detail == DetailAll {
		return g
	}
	share := b.config.SpansPerTrace
	if s.host.span.Valid() {
		g.into, share = b.traceShare(s.host.span.TraceID, least, min(g.spans, share))
	}
	if share < g.spans {
		g.spans, g.degraded = share, semconv.ReasonTraceBudget
	}
	return g
}

// traceShare finds a trace with room for a summary, and says how much. Only the
// host's own trace is worth thinning out for.
func (b *budget) traceShare(host trace.TraceID, least, want int) (*traceUse, int) {
	use, known := b.traces.Get(host)
	if !known {
		use = &traceUse{id: host}
		b.traces.Put(host, use)
	}
	switch left := b.config.SpansPerTrace - use.spans; {
	case left < least, use.continued && left < want:
		// Ratio samplers decide by the low half, so that is kept.
		*use = traceUse{id: host, continued: true}
		_, _ = rand.Read(use.id[:8])
	case !use.continued && use.spans > 0:
		return use, max(left/traceFraction, least)
	}
	return use, want
}

func (b *budget) rateShare(others int, now int64) int {
	rate := float64(b.config.SpansPerSecond)
	if rate <= 0 {
		return math.MaxInt
	}
	b.tokens = min(b.tokens+rate*seconds(now-b.filledAt), rate)
	b.filledAt = now
	return int(b.tokens) / (others + 1)
}

func (b *budget) spend(g grant, spans int) {
	b.tokens = max(b.tokens-float64(spans), 0)
	if g.into != nil {
		g.into.spans += spans
	}
}
