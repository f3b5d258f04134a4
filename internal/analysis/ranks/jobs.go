package ranks

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// nearMembers is the number of members just before one, and at the start of its list, with which it is compared.
const nearMembers = 4

// A member is a rank while it is being compared.
type member struct {
	process *process
	device  *device

	job    *job
	offset int64 // what to add to its times to get the job's
}

// compareMembers orders members by rank, and puts those with none last.
func compareMembers(a, b *member) int {
	rankOf := func(m *member) int64 {
		if rank := m.rank(); rank != nil {
			return *rank
		}
		return math.MaxInt64
	}
	return cmp.Or(
		cmp.Compare(rankOf(a), rankOf(b)),
		cmp.Compare(a.process.identity.Host, b.process.identity.Host),
		cmp.Compare(a.process.identity.PID, b.process.identity.PID),
		cmp.Compare(a.device.index, b.device.index),
	)
}

// rank returns the process's rank, or else the member's place in its largest communicator, or nil.
func (m *member) rank() *int64 {
	if m.process.identity.Rank != nil {
		return m.process.identity.Rank
	}
	c := m.largestCommunicator()
	if c == nil || !c.hasRank {
		return nil
	}
	// Each smaller group of a job has a rank 0 of its own.
	if m.job != nil && int(c.ranks) < len(m.job.members) {
		return nil
	}
	return new(int64(c.rank))
}

// largestCommunicator returns nil if the size of none is known.
func (m *member) largestCommunicator() (largest *communicator) {
	for _, c := range m.device.communicators {
		if c.ranks > 0 && (largest == nil || c.ranks > largest.ranks) {
			largest = c
		}
	}
	return largest
}

// A job is members that are tied together by the collectives that they share.
type job struct {
	members []*member

	// These are zero if no member tells them.
	id        string
	worldSize int64

	// seats say which process has each rank. No rank of a job has two.
	seats map[seat]*process
}

// A seat is a rank of a communicator, or of the job if the communicator is zero.
type seat struct {
	communicator uint64
	rank         int64
}

func newJob(m *member) *job {
	j := &job{members: []*member{m}, id: m.process.jobID, worldSize: m.process.worldSize, seats: map[seat]*process{}}
	for _, c := range m.device.communicators {
		if c.hasRank {
			j.seats[seat{c.id, int64(c.rank)}] = m.process
		}
	}
	// A process may have inherited its rank from a launcher, so its communicators know better.
	if rank := m.process.identity.Rank; rank != nil && len(j.seats) == 0 {
		j.seats[seat{rank: *rank}] = m.process
	}
	return j
}

// findJobs sorts members, which are in order, into jobs. A member that matches no other is a job by itself.
func findJobs(members []*member) []*job {
	byCommunicator := map[uint64][]*member{}
	for _, m := range members {
		m.job = newJob(m)
		for _, c := range m.device.communicators {
			if c.marks.areEnough() {
				byCommunicator[c.id] = append(byCommunicator[c.id], m)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byCommunicator)) {
		link(byCommunicator[id], func(a, b *device) (match, bool) {
			return matchMarks(&a.findCommunicator(id).marks, &b.findCommunicator(id).marks)
		})
	}
	link(members, func(a, b *device) (match, bool) { return matchEnds(a.collectiveEnds, b.collectiveEnds) })
	link(members, func(a, b *device) (match, bool) { return matchEnds(a.transferEnds, b.transferEnds) })
	link(members, matchStreams)

	var jobs []*job
	for _, m := range members {
		m.job.members = nil
	}
	for _, m := range members {
		if m.job.members == nil {
			jobs = append(jobs, m.job)
		}
		m.job.members = append(m.job.members, m)
	}
	for _, j := range jobs {
		slices.SortStableFunc(j.members, compareMembers)
	}
	return jobs
}

// link joins the jobs of the members that match. Where a member matches two jobs that exclude each other, it goes to
// the one that fits better.
func link(members []*member, matches func(a, b *device) (match, bool)) {
	type candidate struct {
		*member
		match
	}
	for i, m := range members {
		var matched []candidate
		for _, place := range placesToTry(i) {
			other := members[place]
			isMatched := slices.ContainsFunc(matched, func(c candidate) bool { return c.job == other.job })
			if isMatched || !other.job.mayJoin(m.job) {
				continue
			}
			if found, ok := matches(other.device, m.device); ok {
				matched = append(matched, candidate{other, found})
			}
		}
		slices.SortStableFunc(matched, func(a, b candidate) int { return cmp.Compare(a.misfit, b.misfit) })
		for _, c := range matched {
			join(c.job, m.job, c.member.offset+c.match.offset-m.offset)
		}
	}
}

// placesToTry returns the earlier places of a list with which one is compared. Comparing all pairs would take too
// long. The ranks of a group are next to each other or evenly spaced, mostly by a power of two, and there is a path
// through the first ranks for many that are not.
func placesToTry(place int) []int {
	var places []int
	for distance := 1; distance <= place; distance++ {
		places = append(places, place-distance)
		if distance >= nearMembers {
			distance = 2*distance - 1
		}
	}
	for first := range min(place, nearMembers) {
		if !slices.Contains(places, first) {
			places = append(places, first)
		}
	}
	return places
}

// mayJoin reports whether another job could be a part of the same one, by what their processes say of themselves.
func (j *job) mayJoin(other *job) bool {
	return j != other && agree(j.id, other.id) && agree(j.worldSize, other.worldSize)
}

// agree reports whether two values are equal, or one is unknown.
func agree[T comparable](a, b T) bool {
	var unknown T
	return a == b || a == unknown || b == unknown
}

// join makes one job of two, unless they cannot be one. Adding the offset to the second's times gives the first's.
func join(into, from *job, offset int64) {
	if len(from.members) > len(into.members) {
		join(from, into, -offset)
		return
	}
	if !into.mayJoin(from) {
		return
	}
	for s, p := range from.seats {
		if !agree(into.seats[s], p) {
			return
		}
	}
	maps.Copy(into.seats, from.seats)
	into.id = cmp.Or(into.id, from.id)
	into.worldSize = cmp.Or(into.worldSize, from.worldSize)
	for _, m := range from.members {
		m.job = into
		m.offset += offset
	}
	into.members = append(into.members, from.members...)
}
