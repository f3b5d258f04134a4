package ranks

import "math"

// A rank may be late in only some steps, as while its GPU is throttled. An average over all steps then understates
// the delay, or hides it. This file finds those steps.

const (
	// spreadPerMedian is the standard deviation of a normal distribution, over the median distance from its mean.
	spreadPerMedian = 1.48

	// leastSpreads is by how many standard deviations of the jitter a member must be late in a round of a spell.
	leastSpreads = 3

	// leastSpellRounds is the number of such rounds in a row that make a straggler, whatever its average.
	leastSpellRounds = 5

	// A spell explains a member's lateness if it has at least leastSpellLateness of that in at most mostSpellSteps of
	// the steps.
	leastSpellLateness = 0.8
	mostSpellSteps     = 0.7
)

// A spell is the rounds in which a member was clearly late. They need not follow each other.
type spell struct {
	steps  int64
	late   float64
	inARow int // the most of its rounds that do follow each other
}

// findSpells gives each member its spell. The jitter is judged by its median, which the spells hardly move.
func findSpells(standings []*standing) {
	var distances []float64
	for _, s := range standings {
		for _, late := range s.late {
			distances = append(distances, math.Abs(late))
		}
	}
	limit := leastSpreads * spreadPerMedian * median(distances)
	for _, s := range standings {
		inARow := 0
		for i, r := range s.rounds {
			if s.late[i] < max(limit, leastLateShare*float64(r.length())) {
				inARow = 0
				continue
			}
			inARow++
			s.spell.steps += r.steps
			s.spell.late += s.late[i]
			s.spell.inARow = max(s.spell.inARow, inARow)
		}
	}
}

// isLateInSpellOnly reports whether a straggler was on time outside its spell, for a good part of the steps.
func (s *standing) isLateInSpellOnly() bool {
	return s.spell.late >= leastSpellLateness*s.total && float64(s.spell.steps) <= mostSpellSteps*float64(s.steps)
}
