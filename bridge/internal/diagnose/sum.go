package diagnose

import (
	"cmp"
	"slices"
)

const (
	// KeptBlockers is the number of blockers that a sum keeps, and shownBlockers the number that it tells of.
	KeptBlockers  = 8
	shownBlockers = 4

	// notableShare is the share of the examined time from which a fault is reported, unless its rule has another.
	notableShare = 0.1

	// leastLimitShare is the share of the examined time that the GPU must work for, to be called the limit.
	leastLimitShare = 0.2
)

// A Sum adds up stretches of time, with all their findings. Whether a finding matters is decided only for the whole,
// so the result does not depend on how the time was cut up. The zero value is empty.
type Sum struct {
	Launches int64
	Account  Account

	behind   []Blocker // longest first
	findings []Finding // one of each kind
}

// Add adds another sum, which it does not keep.
func (s *Sum) Add(other *Sum) {
	if s.findings == nil {
		s.findings = make([]Finding, 0, len(other.findings))
		s.behind = slices.Grow(s.behind, len(other.behind))
	}
	s.Launches += other.Launches
	s.Account.Add(&other.Account)
	for _, blocker := range other.behind {
		s.addBlocker(blocker)
	}
	for i := range other.findings {
		s.addFinding(&other.findings[i])
	}
}

func (s *Sum) addFinding(f *Finding) {
	for i := range s.findings {
		if s.findings[i].Kind == f.Kind {
			s.findings[i].Merge(f)
			return
		}
	}
	s.findings = append(s.findings, f.Clone())
}

func (s *Sum) addBlocker(blocker Blocker) {
	i := slices.IndexFunc(s.behind, func(b Blocker) bool { return b.Request == blocker.Request })
	if i < 0 {
		s.behind = append(s.behind, blocker)
	} else {
		s.behind[i].Time += blocker.Time
	}
	slices.SortFunc(s.behind, func(a, b Blocker) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Request, b.Request))
	})
	s.behind = s.behind[:min(len(s.behind), KeptBlockers)]
}

// Behind returns the few requests that were waited for most, longest first.
func (s *Sum) Behind() []Blocker { return s.behind[:min(len(s.behind), shownBlockers)] }

// BlameTrace makes a trace the one to blame for all that was not the fault of other requests.
func (s *Sum) BlameTrace(trace [16]byte) {
	for i := range s.findings {
		f := &s.findings[i]
		if f.Kind != queuedRule.kind {
			f.Traces = f.Traces[:0]
			f.blame(Blame{trace, f.Lost})
		}
	}
}

// ShortenedTo returns a sum that has less time in all, and the same share of it in each part and finding.
func (s *Sum) ShortenedTo(total int64) *Sum {
	share := float64(total) / float64(s.Account.Total())
	short := &Sum{}
	short.Add(s)
	rest := total
	for part, time := range s.Account {
		short.Account[part] = min(int64(share*float64(time)), rest)
		rest -= short.Account[part]
	}
	short.Account[slices.Index(s.Account[:], slices.Max(s.Account[:]))] += rest
	for i := range short.findings {
		short.findings[i].Lost = int64(share * float64(short.findings[i].Lost))
	}
	return short
}

// Findings returns the findings that matter, worst first.
//
// A fault matters if it cost a notable share of the time. The GPU's own limit matters if no fault cost more. The
// largest of them all always matters, so there is no share of the time at which an answer gives way to silence.
func (s *Sum) Findings() []Finding {
	var largestFault int64
	limit := s.limit()
	for i := range s.findings {
		if ruleOf(s.findings[i].Kind).rank == rankFault {
			largestFault = max(largestFault, s.findings[i].Lost)
		}
	}
	wall := s.Account.Total()
	var findings []Finding
	for i := range s.findings {
		f := s.findings[i]
		f.Evidence.Wall = wall
		isLargest := f.Lost == largestFault && f.Lost > limit.Lost
		if !f.IsLimit() && (isLargest || f.isNotable()) {
			findings = append(findings, f.Clone())
		}
	}
	if limit.Lost > 0 && limit.Lost >= largestFault && float64(limit.Lost) >= leastLimitShare*float64(wall) {
		limit.Evidence.Wall = wall
		findings = append(findings, limit)
	}
	SortFindings(findings)
	return findings
}

// limit returns all the time for which the GPU was the limit, under the kind that has most of it.
func (s *Sum) limit() Finding {
	var all Finding
	var most int64
	for i := range s.findings {
		f := &s.findings[i]
		if !f.IsLimit() {
			continue
		}
		all.Merge(f)
		if f.Lost > most {
			most = f.Lost
			all.Kind = f.Kind
		}
	}
	return all
}

func (f *Finding) isNotable() bool {
	r := ruleOf(f.Kind)
	share := notableShare
	if r.notableShare != nil {
		share = r.notableShare(f)
	}
	return r.rank != rankFault || f.Lost > 0 && float64(f.Lost) >= share*float64(f.Evidence.Wall)
}
