package ranks

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxChapters is the number of parts in which a process's findings are kept.
	maxChapters = 16

	// insideShare is the share of a chapter that must have been compared, for it to count as that time's.
	insideShare = 0.9

	// leastCauseShare is the share of a rank's lateness that a finding must account for, to be named as its cause.
	leastCauseShare = 1.0 / 3
)

// A history has a process's findings in a few parts, so that those of its start-up can be left out.
type history struct {
	chapters []chapter
	size     int // the number of diagnoses after which a new chapter begins
}

// A chapter sums some diagnoses that follow each other.
type chapter struct {
	period
	diagnoses int
	wall      int64
	findings  []bridge.Finding // one of each kind, however small
}

func (h *history) add(d *bridge.Diagnosis) {
	if len(h.chapters) == 0 || h.chapters[len(h.chapters)-1].diagnoses >= h.size {
		if len(h.chapters) == maxChapters {
			h.mergePairs()
		}
		h.chapters = append(h.chapters, chapter{})
	}
	h.chapters[len(h.chapters)-1].merge(chapterOf(d))
}

func chapterOf(d *bridge.Diagnosis) *chapter {
	return &chapter{period{d.Start, d.End}, 1, d.Account.Total(), d.AllFindings()}
}

func (h *history) mergePairs() {
	for i := range maxChapters / 2 {
		h.chapters[i] = h.chapters[2*i]
		h.chapters[i].merge(&h.chapters[2*i+1])
	}
	h.chapters = slices.Delete(h.chapters, maxChapters/2, maxChapters)
	h.size = h.chapters[0].diagnoses
}

// merge adds another chapter, of which it keeps nothing.
func (c *chapter) merge(other *chapter) {
	c.period = c.including(other.period)
	c.diagnoses += other.diagnoses
	c.wall += other.wall
	for i := range other.findings {
		f := &other.findings[i]
		known := slices.IndexFunc(c.findings, func(known bridge.Finding) bool { return known.Kind == f.Kind })
		if known < 0 {
			c.findings = append(c.findings, f.Clone())
		} else {
			c.findings[known].Merge(f)
		}
	}
}

func (h *history) clone() history {
	clone := history{chapters: make([]chapter, len(h.chapters)), size: h.size}
	for i := range h.chapters {
		clone.chapters[i].merge(&h.chapters[i])
	}
	return clone
}

// during sums the chapters that lie in some periods, or if there are none, those that reach into them.
func (h *history) during(periods []period) chapter {
	var inside, partly chapter
	for i := range h.chapters {
		c := &h.chapters[i]
		var overlap int64
		for _, p := range periods {
			overlap += c.overlap(p)
		}
		if float64(overlap) >= insideShare*float64(c.length()) {
			inside.merge(c)
		} else if overlap > 0 {
			partly.merge(c)
		}
	}
	if inside.wall == 0 {
		return partly
	}
	return inside
}

// shareLike returns the share of a chapter's time that went to findings like one. The GPU's own limits are all alike,
// since only some ranks may have the counters that tell them apart.
func (c *chapter) shareLike(f *bridge.Finding) float64 {
	var lost int64
	for i := range c.findings {
		if other := &c.findings[i]; other.Kind == f.Kind || other.IsLimit() && f.IsLimit() {
			lost += other.Lost
		}
	}
	return float64(lost) / float64(max(c.wall, 1))
}

// A findingSource returns a member's findings in some rounds.
type findingSource func(*member, []round) chapter

// findingsIn is the [findingSource] of a whole run.
func (m *member) findingsIn(rounds []round) chapter {
	return m.process.history.during(m.periodsOf(rounds))
}

// cause returns the finding that sets a straggler apart from the other members, or nil. Its worst finding would not
// do, since all ranks may have that. A fault goes before the GPU's own limit, which it may have raised.
func (s *standing) cause(findingsOf findingSource) *bridge.Finding {
	own := findingsOf(s.member, s.rounds)
	var others []chapter
	for _, m := range s.job.members {
		if m.process != s.process {
			others = append(others, findingsOf(m, s.rounds))
		}
	}
	others = slices.DeleteFunc(others, func(c chapter) bool { return c.wall == 0 })
	if len(others) == 0 {
		return nil // Findings are of whole processes, and so do not tell the GPUs of one apart.
	}

	var cause *bridge.Finding
	var largest float64
	for i := range own.findings {
		f := &own.findings[i]
		var shares []float64
		for i := range others {
			shares = append(shares, others[i].shareLike(f))
		}
		excess := own.shareLike(f) - median(shares)
		if f.Kind == semconv.FindingCommunication || excess < leastCauseShare*s.share() {
			continue
		}
		isBetter := excess > largest
		if cause != nil && cause.IsLimit() != f.IsLimit() {
			isBetter = cause.IsLimit()
		}
		if isBetter {
			cause = f
			largest = excess
		}
	}
	if cause != nil {
		cause.Evidence.Wall = own.wall
	}
	return cause
}
