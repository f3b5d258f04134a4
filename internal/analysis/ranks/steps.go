package ranks

import (
	"regexp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// maxStepKinds is the number of kinds of request that are kept as possible steps.
	maxStepKinds = 16

	// maxRounds is the number of rounds into which a job's time is cut.
	maxRounds = 96

	// leastRepeats is how often a request must come to be taken for a step, unless its name says that it is one.
	leastRepeats = 8

	// leastStepShare is the share of a rank's collectives that must lie between the ends of its first and last step.
	leastStepShare = 0.25

	// mostUnseen is the share of a round in which a member may not have been captured, and still be compared.
	mostUnseen = 0.03
)

var stepName = regexp.MustCompile(`(?i)step|iter`)

// A stepKind is the requests of one name, which may be a job's steps.
type stepKind struct {
	name string
	time int64  // that all of them took
	ends series // counts their ends
}

// A stepTable has the kinds that have taken most time.
type stepTable []stepKind

// find finds or makes a kind. If the table is full, the kind with the least time makes room.
func (t *stepTable) find(name string) *stepKind {
	name = clip.Text(name, maxName)
	least := 0
	for i := range *t {
		if (*t)[i].name == name {
			return &(*t)[i]
		}
		if (*t)[i].time < (*t)[least].time {
			least = i
		}
	}
	if len(*t) < maxStepKinds {
		least = len(*t)
		*t = append(*t, stepKind{})
	}
	(*t)[least] = stepKind{name: name}
	return &(*t)[least]
}

func (t *stepTable) add(d *bridge.Diagnosis) {
	kind := t.find(d.Name)
	kind.time += d.Account.Total()
	if d.Last {
		kind.ends.add(entry{period{d.End, d.End}, 1}, maxRounds)
	}
}

// rename moves the requests of one name to a pattern.
func (t *stepTable) rename(name, pattern string) {
	i := slices.IndexFunc(*t, func(k stepKind) bool { return k.name == name })
	if i < 0 {
		return
	}
	renamed := (*t)[i]
	*t = slices.Delete(*t, i, i+1)
	kind := t.find(pattern)
	kind.time += renamed.time
	for _, e := range renamed.ends.entries {
		kind.ends.add(e, maxRounds)
	}
}

func (t stepTable) clone() stepTable {
	clone := slices.Clone(t)
	for i := range clone {
		clone[i].ends = clone[i].ends.clone()
	}
	return clone
}

// stepKind returns the kind of request that repeats among a member's collectives and takes most of its time, or nil.
func (m *member) stepKind() (kind *stepKind) {
	for i := range m.process.requests {
		k := &m.process.requests[i]
		repeats := k.ends.total >= leastRepeats || k.ends.total > 1 && stepName.MatchString(k.name)
		if !repeats || kind != nil && k.time <= kind.time {
			continue
		}
		collectives := &m.device.ends
		if collectives.within([]period{k.ends.extent()})[0] >= leastStepShare*float64(collectives.total) {
			kind = k
		}
	}
	return kind
}

// A round is one step of a job, or in a long run several, on the job's clock.
type round struct {
	period
	steps int64
}

func (r round) stepLength() float64 { return float64(r.length()) / float64(r.steps) }

// A stepping is how a job's time is cut into steps.
type stepping struct {
	// One of these says what a step is: a request of a name, or a cycle of so many collectives.
	name        string
	collectives int

	rounds []round
}

// stepping cuts a job's time at the ends of the steps of the member that was captured for longest. That leaves out
// the first step, in which ranks arrive from their start-up at any time.
func (j *job) stepping() (s stepping) {
	var longest int64
	for _, m := range j.members {
		kind := m.stepKind()
		if kind == nil {
			continue
		}
		rounds := m.roundsBetween(kind.ends.entries)
		var length int64
		for _, r := range rounds {
			length += r.length()
		}
		if length > longest {
			longest = length
			s = stepping{name: kind.name, rounds: rounds}
		}
	}
	if longest == 0 {
		return j.inferStepping()
	}
	return s
}

// roundsBetween returns the rounds between some ends of steps in which the member was captured.
func (m *member) roundsBetween(ends []entry) []round {
	var rounds []round
	last := ends[0].end
	for _, e := range ends[1:] {
		if e.end > last {
			rounds = append(rounds, round{period{last, e.end}.shifted(m.offset), e.amount})
			last = e.end
		}
	}
	var captured []round
	for i, isCaptured := range m.capturedIn(m.periodsOf(rounds)) {
		if isCaptured {
			captured = append(captured, rounds[i])
		}
	}
	return captured
}

// periodsOf returns the times of some rounds on a member's own clock.
func (m *member) periodsOf(rounds []round) []period {
	periods := make([]period, len(rounds))
	for i, r := range rounds {
		periods[i] = r.shifted(-m.offset)
	}
	return periods
}

// capturedIn reports for each of some periods whether the member's collectives in it are known.
func (m *member) capturedIn(periods []period) []bool {
	seen := m.process.seen.including(m.device.extent)
	if !m.process.hasEnded {
		// Collectives are reported later than other work.
		seen.end = m.device.extent.end
	}
	captured := make([]bool, len(periods))
	for i, gaps := range m.process.gaps.within(periods) {
		unseen := gaps + float64(periods[i].length()-periods[i].overlap(seen))
		captured[i] = unseen <= mostUnseen*float64(periods[i].length())
	}
	return captured
}
