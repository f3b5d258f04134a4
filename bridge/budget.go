package bridge

import (
	"math"

	"github.com/otelgpu/opentelemetry-gpu/internal/aging"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// traceShare is the part of a trace's remaining budget that one summary may
// take, so that a trace with many host spans thins out before it runs out.
const traceShare = 8

// A budget deals out spans: per summary, per trace and per second.
type budget struct {
	config   Config
	traces   aging.Map[[16]byte, int] // spans used
	tokens   float64                  // up to one second's worth
	filledAt int64
}

func newBudget(config Config) budget {
	b := budget{config: config, tokens: float64(config.SpansPerSecond)}
	b.traces.Limit = generationSize
	return b
}

// A grant is what one summary gets.
type grant struct {
	spans     int    // with the summary itself; 1 means no children
	continued bool   // in a new trace
	degraded  string // the reason, if it is less than the detail allows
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
	left := b.config.SpansPerTrace
	share := left
	if s.host.span.Valid() {
		used, _ := b.traces.Get(s.host.span.TraceID)
		if g.continued = left-used < least; !g.continued && used > 0 {
			share = max((left-used)/traceShare, least)
		}
	}
	if share < g.spans {
		g.spans, g.degraded = share, semconv.ReasonTraceBudget
	}
	return g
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

func (b *budget) spend(t *Tree) {
	b.tokens = max(b.tokens-float64(t.Len()), 0)
	if !t.Root {
		used, _ := b.traces.Get(t.Host.TraceID())
		b.traces.Put(t.Host.TraceID(), used+t.Len())
	}
}
