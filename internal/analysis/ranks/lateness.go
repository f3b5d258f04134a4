package ranks

import (
	"cmp"
	"math"
	"slices"
)

const (
	// leastLateShare is the share of the time by which a straggler must be late.
	leastLateShare = 0.05

	// leastToldShare is the share of the time from which a rank's lateness is worth a word.
	leastToldShare = 0.01

	// falseAlarms bounds the chance that jitter alone makes any rank of a job seem late.
	falseAlarms = 0.01

	// longRound is how many times the usual time the steps of a round must take to be unusual.
	longRound = 1.5

	// maxWarmUpRounds is the number of rounds at the start that may be the warm-up, if they are at most a third of all.
	maxWarmUpRounds = 8
)

// A standing is how one member compares with the others of its job.
type standing struct {
	*member
	usage usage

	rounds []round   // in which it was compared
	late   []float64 // in each of those: how much less it waited than the median of the others

	// These are sums over the rounds.
	time, steps int64
	total       float64

	spell spell

	// isLate says that jitter does not explain its lateness, though that may be too little for a straggler.
	isLate      bool
	isStraggler bool
}

// share returns the share of the time by which the member was late. It is negative for one that was early.
func (s *standing) share() float64 { return s.total / float64(max(s.time, 1)) }

// judge compares a job's members in its rounds, and returns their standings in the order of the members.
func (j *job) judge(rounds []round) []standing {
	var lengths []float64
	for _, r := range rounds {
		lengths = append(lengths, r.stepLength())
	}
	usual := median(lengths)
	isLong := func(r round) bool { return r.stepLength() > longRound*usual }
	warmUp := 0
	for i, r := range rounds[:min(maxWarmUpRounds, len(rounds)/3)] {
		if isLong(r) || r.stepLength() < usual/longRound {
			warmUp = i + 1
		}
	}
	rounds = rounds[warmUp:]
	all := j.compare(rounds)
	if hasStraggler(all) || !slices.ContainsFunc(rounds, isLong) {
		return all
	}
	// A few long stalls, as for a checkpoint, may hide a rank that is late in all the other steps.
	if steady := j.compare(slices.DeleteFunc(slices.Clone(rounds), isLong)); hasStraggler(steady) {
		return steady
	}
	return all
}

func hasStraggler(standings []standing) bool {
	return slices.ContainsFunc(standings, func(s standing) bool { return s.isStraggler })
}

func (j *job) compare(rounds []round) []standing {
	standings := make([]standing, len(j.members))
	waits := make([][]float64, len(j.members))
	captured := make([][]bool, len(j.members))
	for i, m := range j.members {
		standings[i].member = m
		standings[i].usage = m.device.usage
		periods := m.periodsOf(rounds)
		waits[i] = m.device.waits.within(periods)
		captured[i] = m.capturedIn(periods)
	}
	for index, r := range rounds {
		var sorted []float64
		for i := range standings {
			if captured[i][index] {
				sorted = append(sorted, waits[i][index])
			}
		}
		slices.Sort(sorted)
		for i := range standings {
			if captured[i][index] && len(sorted) > 1 {
				standings[i].add(r, lateness(sorted, waits[i][index]))
			}
		}
	}
	findStragglers(standings)
	return standings
}

// lateness returns how much less one member waited than the median of the others. The sorted waits include its own.
func lateness(sorted []float64, own float64) float64 { return medianWithout(sorted, own) - own }

func (s *standing) add(r round, late float64) {
	s.rounds = append(s.rounds, r)
	s.late = append(s.late, late)
	s.time += r.length()
	s.steps += r.steps
	s.total += late
}

// findStragglers marks the members that were late by much, more than once, and by more than jitter explains.
// A long spell of lateness is enough too.
func findStragglers(standings []standing) {
	var compared []*standing
	for i := range standings {
		if len(standings[i].rounds) > 0 {
			compared = append(compared, &standings[i])
		}
	}
	if len(compared) < 2 {
		return
	}
	limit := jitterLimit(compared)
	removeCommonLateness(compared)
	findSpells(compared)
	for _, s := range compared {
		s.isLate = s.isLateBy(leastToldShare) && s.total > limit*math.Sqrt(float64(len(s.rounds)))
		hasLongSpell := s.isLateBy(leastToldShare) && s.spell.inARow >= leastSpellRounds
		s.isStraggler = s.isLate && s.isLateBy(leastLateShare) || hasLongSpell
	}
}

// isLateBy reports whether a member was late by a share of the time, and by half of that without its worst round.
func (s *standing) isLateBy(share float64) bool {
	least := share * float64(s.time)
	return s.total >= least && s.total-slices.Max(s.late) >= least/2
}

// removeCommonLateness takes from each member what most others have too. Where every rank stalls now and then, as for
// garbage collection, each is late on average, and none is to blame.
func removeCommonLateness(standings []*standing) {
	var shares []float64
	for _, s := range standings {
		shares = append(shares, s.share())
	}
	slices.Sort(shares)
	for _, s := range standings {
		s.total -= max(medianWithout(shares, s.share()), 0) * float64(s.time)
	}
}

// jitterLimit returns by how much jitter may make a member seem late in one round. Over several rounds, that grows
// with the root of their number. It is Student's test, with the variance pooled over all members.
func jitterLimit(standings []*standing) float64 {
	var squares, samples float64
	for _, s := range standings {
		for i, late := range s.late {
			residue := late - s.share()*float64(s.rounds[i].length())
			squares += residue * residue
		}
		samples += float64(len(s.late) - 1)
	}
	if samples == 0 {
		return math.Inf(1)
	}
	// Members are measured against each other, so one of them tells nothing new.
	members := float64(len(standings))
	freedom := samples * (members - 1) / members
	// This bounds the quantile of the normal distribution, and then widens it to that of Student's.
	normalSquared := 2 * math.Log(members/falseAlarms)
	quantile := math.Sqrt(freedom * math.Expm1(normalSquared/freedom))
	return quantile * math.Sqrt(squares/samples)
}

// latestFirst orders standings by the share of the time by which they were late.
func latestFirst(a, b *standing) int { return cmp.Compare(b.share(), a.share()) }
