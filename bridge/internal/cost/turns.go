package cost

import (
	"cmp"
	"slices"
	"time"
)

// This file finds out which process had a GPU while the work of several overlapped.
//
// A GPU runs one process at a time, and stops it in the middle of a kernel when its turn is over. That kernel's record
// then covers the other processes' turns too. But a kernel can only start or end in its own process's turn, so the
// edges of the records show most of each turn.

const (
	// turnLength is how long a process keeps a GPU that others want, with the switch to it. H100 and H200 take this.
	turnLength = int64(2260 * time.Microsecond)

	// usualSwitch is the part of a turn that those take to switch, in which no work runs.
	usualSwitch = int64(170 * time.Microsecond)

	// Of the changes from one process's edges to another's, one in copiesAmongSwitches may be too quick for a switch,
	// since copies run beside any process's turn.
	copiesAmongSwitches = 20

	// shortestSwitch is less than any switch between processes takes. Edges of two processes that are closer together
	// show that both ran at once, as they do under MPS and on AMD GPUs.
	shortestSwitch = int64(100 * time.Microsecond)

	// longestPause is the longest gap in a process's work during which the GPU cannot have served another process.
	longestPause = 3 * shortestSwitch
)

// An edge is the start or the end of a usage.
type edge struct {
	at      int64
	account *account
	party   int // an index of turnSplitter.parties
	change  int // in the party's running usages: 1 at a start, and -1 at an end
	running int // the party's running usages after the edge
}

// A party is one process among those whose work overlaps.
type party struct {
	client  *client
	running int
	earned  float64 // by each usage that has run since the first edge
}

// A turn is a series of one party's edges, between which no other party can have had its turn.
type turn []edge

func (t turn) start() int64 { return t[0].at }
func (t turn) end() int64   { return t[len(t)-1].at }
func (t turn) party() int   { return t[0].party }

// hiddenTime returns how much of a whole turn lies before the first edge or after the last.
func (t turn) hiddenTime() float64 {
	hidden := turnLength - usualSwitch - (t.end() - t.start())
	// A party that runs out of work takes less than a whole turn. Its hidden kernel is taken to be like the others.
	if len(t) > 1 && t[len(t)-1].running == 0 {
		var longest int64
		for i := 1; i < len(t); i++ {
			longest = max(longest, t[i].at-t[i-1].at)
		}
		hidden = min(hidden, longest)
	}
	return float64(max(hidden, shortestSwitch))
}

// A turnSplitter splits the time of overlapping work among processes. The zero value is ready for use.
type turnSplitter struct {
	parties    []party
	edges      []edge
	freeShare  float64
	given      float64
	switchTime float64 // zero if the parties do not seem to take turns
}

// isOfSeveralProcesses reports whether some usages have more than one client.
func isOfSeveralProcesses(usages []usage) bool {
	first := usages[0].account.client
	return slices.ContainsFunc(usages, func(u usage) bool { return u.account.client != first })
}

// divide adds to each account's sweptTime its part of the usages' time before until, of which a share was still free.
// Nobody gets the switches, or the gaps in the work of the process whose turn it is, since nothing runs in them.
// It returns the time that it has given out.
func (s *turnSplitter) divide(usages []usage, until int64, freeShare float64) float64 {
	s.given = 0
	s.freeShare = freeShare
	s.listEdges(usages, until)
	s.switchTime = 0
	if showTurns(s.edges) {
		s.switchTime = float64(usualSwitch)
	}
	var previous turn
	for rest := s.edges; len(rest) > 0; {
		current := firstTurn(rest)
		rest = rest[len(current):]
		if previous != nil {
			s.passBetween(previous, current)
		}
		s.passWithin(current, isExclusive(previous, current, rest))
		previous = current
	}
	clear(s.edges)
	clear(s.parties)
	return s.given
}

func (s *turnSplitter) listEdges(usages []usage, until int64) {
	s.parties = s.parties[:0]
	s.edges = s.edges[:0]
	for _, u := range usages {
		i := slices.IndexFunc(s.parties, func(p party) bool { return p.client == u.account.client })
		if i < 0 {
			i = len(s.parties)
			s.parties = append(s.parties, party{client: u.account.client})
		}
		s.edges = append(s.edges,
			edge{at: u.Start, account: u.account, party: i, change: 1},
			edge{at: min(u.End, until), account: u.account, party: i, change: -1})
	}
	slices.SortFunc(s.edges, func(a, b edge) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(b.change, a.change))
	})
	// Each start has its end, so this leaves all the parties' counts at zero.
	for i := range s.edges {
		e := &s.edges[i]
		s.parties[e.party].running += e.change
		e.running = s.parties[e.party].running
	}
}

// showTurns reports whether the edges of different parties are far enough apart for switches between them. It ignores
// edges at the same moment, which are where the usages have been cut.
func showTurns(edges []edge) bool {
	var changes, tooQuick int
	for i := 1; i < len(edges); i++ {
		gap := edges[i].at - edges[i-1].at
		if edges[i].party == edges[i-1].party || gap == 0 {
			continue
		}
		changes++
		if gap < shortestSwitch {
			tooQuick++
		}
	}
	return tooQuick*copiesAmongSwitches <= changes
}

// firstTurn returns the turn with which some edges begin.
func firstTurn(edges []edge) turn {
	for i := 1; i < len(edges); i++ {
		before := &edges[i-1]
		limit := turnLength
		if before.running == 0 {
			limit = longestPause
		}
		if edges[i].party != before.party || edges[i].at-before.at >= limit {
			return edges[:i]
		}
	}
	return edges
}

// isExclusive reports whether a turn looks as if its party had the GPU to itself. The previous turn may be nil.
func isExclusive(previous, current turn, following []edge) bool {
	if previous != nil && current.start()-previous.end() < shortestSwitch {
		return false
	}
	if len(following) > 0 && following[0].at-current.end() < shortestSwitch {
		return false
	}
	return current.end()-current.start() < 2*turnLength
}

// passWithin splits the time from a turn's first edge to its last. A usage gets what its party has earned by
// the usage's end, less what it had earned by its start.
func (s *turnSplitter) passWithin(t turn, exclusive bool) {
	holder := &s.parties[t.party()]
	at := t.start()
	for _, e := range t {
		if exclusive {
			s.give(holder, float64(e.at-at))
		} else {
			s.splitEvenly(float64(e.at-at), nil)
		}
		at = e.at
		holder.running = e.running
		e.account.sweptTime -= float64(e.change) * holder.earned
	}
}

// passBetween splits the time between two turns, which has no edges.
func (s *turnSplitter) passBetween(before, after turn) {
	length := float64(after.start() - before.end())
	leaving := &s.parties[before.party()]
	coming := &s.parties[after.party()]
	running := s.runningParties()
	if leaving != coming && length < float64(2*turnLength) {
		length = max(length-s.switchTime, 0)
	}
	switch {
	case running < 2 || leaving.running == 0 || coming.running == 0:
		// There is no kernel on either side to tell more.
	case leaving == coming:
		// If there was time for only one round, each of the others had a whole turn in it.
		if length < float64(int64(running+1)*turnLength) {
			ofOthers := min(length, float64(int64(running-1)*turnLength))
			s.splitEvenly(max(ofOthers-float64(running-1)*s.switchTime, 0), leaving)
			s.give(leaving, max(length-ofOthers-s.switchTime, 0))
			return
		}
	case running == 2 && after.start()-before.end() >= shortestSwitch:
		// The more of a turn its edges show, the less of it can lie here.
		hidden := before.hiddenTime() + after.hiddenTime()
		ofBoth := min(length, hidden)
		s.give(leaving, ofBoth*before.hiddenTime()/hidden)
		s.give(coming, ofBoth*after.hiddenTime()/hidden)
		length -= ofBoth
	}
	s.splitEvenly(length, nil)
}

func (s *turnSplitter) runningParties() (n int) {
	for i := range s.parties {
		n += min(s.parties[i].running, 1)
	}
	return n
}

// splitEvenly splits some time among the parties that have work running, but for one, which may be nil.
func (s *turnSplitter) splitEvenly(length float64, except *party) {
	sharing := s.runningParties()
	if except != nil {
		sharing--
	}
	for i := range s.parties {
		if &s.parties[i] != except {
			s.give(&s.parties[i], length/float64(max(sharing, 1)))
		}
	}
}

// give splits some time evenly among a party's running usages, if it has any.
func (s *turnSplitter) give(p *party, length float64) {
	if p.running > 0 {
		p.earned += s.freeShare * length / float64(p.running)
		s.given += s.freeShare * length
	}
}
