package bridge

import "time"

const (
	// Scopes, parked launches and trace budgets are remembered for one to two
	// generations. A generation ends at this age or size.
	generationAge  = int64(5 * time.Minute)
	generationSize = 1 << 16

	// A table of more than crowd scopes, hosts or launches forgets those that have had work and have
	// then been over for doneAfter. Otherwise a busy process's memory would grow for ten minutes.
	crowd     = 1 << 11
	doneAfter = launchPatience
	thinEvery = int64(5 * time.Second)
)

func (b *Bridge) forget() {
	if b.now-b.rotatedAt >= generationAge {
		if b.rotatedAt != 0 {
			b.scopes.plain.Rotate()
			b.scopes.ranges.Rotate()
			b.hosts.Rotate()
			b.launches.parked.Rotate()
			b.budget.traces.Rotate()
		}
		b.rotatedAt = b.now
	}
	// An import's times say nothing of when its records come.
	if b.now-b.thinnedAt < thinEvery || b.config.Imported {
		return
	}
	b.thinnedAt = b.now
	longAgo := func(t int64) bool { return t != 0 && b.now-t > doneAfter }
	over := func(s *scope) bool { return s.ended && longAgo(s.end) }
	done := func(s *scope) bool { return longAgo(s.worked) && over(s) }
	if b.scopes.plain.Len()+b.scopes.ranges.Len() > crowd {
		for i := range b.launches.recent {
			if l := &b.launches.recent[i]; l.scope != nil && done(l.scope) {
				l.scope = nil // or it would stay alive
			}
		}
	}
	b.scopes.plain.Thin(crowd, done)
	b.scopes.ranges.Thin(crowd, done)
	b.hosts.Thin(crowd, func(h *host) bool { return longAgo(h.worked) && h.scopes == 0 })
	b.launches.parked.Thin(crowd, func(l *launch) bool { return longAgo(l.worked) && (l.scope == nil || over(l.scope)) })
}
