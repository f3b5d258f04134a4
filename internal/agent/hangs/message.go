package hangs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A description has the two parts of the message about a hang.
type description struct {
	headline       string // what hangs
	ranks          string // what is known of the ranks
	allHaveEntered bool
}

// describe describes the hang of a communicator.
func describe(c *communicator, hung []*member) description {
	hang := hung[0].hang
	if hang.Unfinished[0].Operation == activity.InGraph {
		return describeGraph(hung[0])
	}
	// A process that has stopped counting cannot be compared with the others.
	compared, _ := partition(c.members, func(m *member) bool { return m.hang != nil || m.progress.Counted })
	stuck := awaited(compared, hang.Unfinished)
	entered, missing := partition(compared, func(m *member) bool {
		return m.hang != nil || m.progress.Entered >= stuck.Sequence
	})

	what := fmt.Sprintf("%s of %d bytes%s", nameOf(&stuck), stuck.Bytes, inCommunicator(&stuck))
	// A rank that is missing settles which work it is that waits.
	if hang.Uncertain && len(missing) == 0 {
		what += ", or other work that was launched at that time,"
	}
	d := description{headline: fmt.Sprintf("%s has not ended for %v", what, waited(hang))}
	if stuck.Sequence == 0 {
		d.ranks = subject(hung, "waits", "wait") + " in it, and it has no number by which to compare the ranks"
		return d
	}
	d.ranks = strings.Join(compareRanks(&stuck, entered, missing), "; ")
	d.allHaveEntered = len(missing) == 0
	return d
}

// compareRanks returns the clauses that say how the ranks stand towards a collective that has a number.
func compareRanks(stuck *activity.Collective, entered, missing []*member) []string {
	clauses := []string{subject(entered, "has", "have") + " entered it"}
	if len(missing) > 0 {
		clauses[0] += ", and " + subject(missing, "has", "have") + " not"
	}
	clauses = append(clauses, explainMissing(missing)...)
	for _, m := range entered {
		other := &m.progress.Latest
		if other.Sequence == stuck.Sequence && differ(other, stuck) {
			clauses = append(clauses, fmt.Sprintf("%s called %s of %d bytes in its place",
				listRanks([]*member{m}), other.Operation, other.Bytes))
			break
		}
	}
	switch unseen := int(stuck.Ranks) - len(entered) - len(missing); {
	case unseen > 0:
		clauses = append(clauses, fmt.Sprintf("this reader does not see %d of the %d ranks, for which look at %s",
			unseen, stuck.Ranks, semconv.MetricCollectiveEntered.Name))
	case stuck.Ranks == 0:
		clauses = append(clauses,
			"for any ranks that this reader does not see, look at "+semconv.MetricCollectiveEntered.Name)
	case len(missing) == 0:
		clauses = append(clauses,
			"no rank is missing, so check the network, the devices, and that all made the same calls")
	}
	return clauses
}

// describeGraph describes the hang of a graph. Its collectives are not known, so the ranks that it may be waiting for
// are those that share any communicator with its process, and are not waiting themselves.
func describeGraph(waiter *member) description {
	var idle []*member
	isListed := map[*process]bool{waiter.process: true}
	for _, own := range waiter.process.members {
		for _, m := range own.communicator.members {
			if !own.progress.Closed && !isListed[m.process] && m.process.busySince == 0 {
				isListed[m.process] = true
				idle = append(idle, m)
			}
		}
	}
	clauses := []string{listRanks([]*member{waiter}) + " waits in it"}
	if len(idle) > 0 {
		clauses[0] += ", and of its peers " + subject(idle, "waits", "wait") + " in nothing"
	}
	clauses = append(clauses, explainMissing(idle)...)
	return description{
		headline: fmt.Sprintf("a graph that may hold collectives has not ended for %v", waited(waiter.hang)),
		ranks:    strings.Join(clauses, "; "),
	}
}

// awaited returns the unfinished collective that the ranks wait in. That is the first one which some rank has not
// entered, since those before it may only lack their records. A rank that may be waiting too tells nothing, because a
// host runs ahead of its device by any number of calls.
func awaited(members []*member, unfinished []activity.Collective) activity.Collective {
	for _, collective := range unfinished {
		holdsItUp := func(m *member) bool { return !m.mayWait() && m.progress.Entered < collective.Sequence }
		if slices.ContainsFunc(members, holdsItUp) {
			return collective
		}
	}
	return unfinished[0]
}

// differ reports whether two ranks' calls cannot be parts of one collective. Ranks may group sends and receives with
// a collective as they like.
func differ(a, b *activity.Collective) bool {
	isMixed := a.Operation == activity.MixedGroup || b.Operation == activity.MixedGroup
	return !isMixed && (a.Operation != b.Operation || a.Bytes != b.Bytes)
}

// explainMissing returns what is known of why some ranks have not entered a collective.
func explainMissing(missing []*member) (clauses []string) {
	exited, rest := partition(missing, func(m *member) bool { return m.process.hasExited })
	closed, rest := partition(rest, func(m *member) bool { return m.progress.Closed })
	busy, _ := partition(rest, func(m *member) bool { return m.process.busySince != 0 })
	if len(exited) > 0 {
		clauses = append(clauses, subject(exited, "has", "have")+" exited")
	}
	if len(closed) > 0 {
		clauses = append(clauses, subject(closed, "has", "have")+" closed the communicator")
	}
	if len(busy) > 0 {
		clauses = append(clauses, subject(busy, "has", "have")+" other work on the GPU that has not ended")
	}
	return clauses
}

func describeEnd(m *member, hang *bridge.Hang) string {
	return fmt.Sprintf("%s no longer waits%s, after %v",
		listRanks([]*member{m}), inCommunicator(&hang.Unfinished[0]), waited(hang))
}

func waited(hang *bridge.Hang) time.Duration { return time.Duration(hang.Waited).Round(time.Second) }

// nameOf returns a text such as "all_reduce #12".
func nameOf(c *activity.Collective) string {
	if c.Sequence == 0 {
		return c.Operation
	}
	return fmt.Sprintf("%s #%d", c.Operation, c.Sequence)
}

func inCommunicator(c *activity.Collective) string {
	if c.Communicator == 0 {
		return ""
	}
	return " in communicator " + bridge.FormatCommunicator(c.Communicator)
}

func partition(members []*member, test func(*member) bool) (passed, failed []*member) {
	for _, m := range members {
		if test(m) {
			passed = append(passed, m)
		} else {
			failed = append(failed, m)
		}
	}
	return passed, failed
}

// subject returns some ranks with the form of a verb that fits their number.
func subject(members []*member, singular, plural string) string {
	if len(members) == 1 {
		return listRanks(members) + " " + singular
	}
	return listRanks(members) + " " + plural
}

// listRanks returns a text such as "ranks 0-2, 5". If one of the processes has no rank, it lists their ids.
func listRanks(members []*member) string {
	nouns := [2]string{"rank", "ranks"}
	number := rankOf
	if slices.ContainsFunc(members, func(m *member) bool { return rankOf(m) < 0 }) {
		nouns = [2]string{"process", "processes"}
		number = func(m *member) int64 { return m.process.pid }
	}
	byNumber := func(a, b *member) int { return cmp.Compare(number(a), number(b)) }
	sorted := slices.SortedFunc(slices.Values(members), byNumber)
	var parts []string
	for len(sorted) > 0 {
		from := number(sorted[0])
		length := 1
		for length < len(sorted) && number(sorted[length]) == from+int64(length) {
			length++
		}
		part := strconv.FormatInt(from, 10)
		if length > 1 {
			part += "-" + strconv.FormatInt(number(sorted[length-1]), 10)
		}
		parts = append(parts, part)
		sorted = sorted[length:]
	}
	return nouns[min(len(members), 2)-1] + " " + strings.Join(parts, ", ")
}

// rankOf returns a process's rank in its job, or else in the communicator, or a negative number.
func rankOf(m *member) int64 {
	if m.process.rank < 0 && m.progress.Latest.HasRank() {
		return int64(m.progress.Latest.Rank)
	}
	return m.process.rank
}
