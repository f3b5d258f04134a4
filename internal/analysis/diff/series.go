package diff

const (
	// maxBlocks is the number of blocks in which a process's requests are summed while it runs.
	maxBlocks = 48

	// maxGroups is the number of groups that those blocks become when it has ended.
	maxGroups = 12

	// groupSize is the number of requests that a group should have, so that a cost which only every second or
	// third request pays is in each group.
	groupSize = 4
)

// A series sums the requests of one operation in one process. It keeps their order, in blocks of requests that follow
// each other, so that a warm-up or a slow spell stays in a few blocks. The zero value is empty.
type series struct {
	rows      map[itemID]*[maxBlocks]amount
	last      int // the block that is being filled
	doublings int // of the size of a block, which is one request at first
}

func (s *series) row(r *Run, id itemID) *[maxBlocks]amount {
	if s.rows == nil {
		s.rows = map[itemID]*[maxBlocks]amount{}
	}
	id = fit(r, s.rows, id, r.openRows >= maxRows)
	if s.rows[id] == nil {
		s.rows[id] = new([maxBlocks]amount)
		r.openRows++
	}
	return s.rows[id]
}

// add takes one request.
func (s *series) add(r *Run, amounts map[itemID]amount) {
	requests := s.row(r, idRequests)
	if int(requests[s.last].count) >= 1<<s.doublings {
		s.last++
	}
	if s.last == maxBlocks {
		s.joinNeighbours()
	}
	requests[s.last].count++
	for id, more := range amounts {
		s.row(r, id)[s.last].add(more)
	}
}

// joinNeighbours makes one block of each two.
func (s *series) joinNeighbours() {
	for _, row := range s.rows {
		var joined [maxBlocks]amount
		for block, sum := range row {
			joined[block/2].add(sum)
		}
		*row = joined
	}
	s.last /= 2
	s.doublings++
}

// merge takes over another series, block by block.
func (s *series) merge(r *Run, other *series) {
	r.openRows -= len(other.rows)
	for id, row := range other.rows {
		into := s.row(r, id)
		for block, sum := range row {
			into[block].add(sum)
		}
	}
	s.last = max(s.last, other.last)
}

// firstBlockAfter returns the first block that has none of the first so many requests, or else the last block.
func (s *series) firstBlockAfter(requests int64) int {
	block := 0
	for ; requests > 0 && block < s.last; block++ {
		requests -= int64(s.rows[idRequests][block].count)
	}
	return block
}

// groups has the sums of an item in each group of requests.
type groups [maxGroups]amount

// An operation sums the requests of one name in all processes, without their warm-up. The zero value is empty.
type operation struct {
	rows map[itemID]*groups
	next int // the group that the next process begins with, so that short processes fill all groups
}

// add takes the series of a process that has ended.
func (o *operation) add(r *Run, s *series, warmUpRequests int64) {
	if o.rows == nil {
		o.rows = map[itemID]*groups{}
	}
	first := s.firstBlockAfter(warmUpRequests)
	blocks := s.last + 1 - first
	var requests float64
	for _, sum := range s.rows[idRequests][first:] {
		requests += sum.count
	}
	used := min(blocks, maxGroups, max(int(requests)/groupSize, leastGroups))
	for id, row := range s.rows {
		id = fit(r, o.rows, id, r.rows >= maxRows)
		for block, sum := range row[first : s.last+1] {
			if sum == (amount{}) {
				continue
			}
			if o.rows[id] == nil {
				o.rows[id] = &groups{}
				r.rows++
			}
			o.rows[id][(o.next+block*used/blocks)%maxGroups].add(sum)
		}
	}
	o.next = (o.next + used) % maxGroups
}

func (g *groups) add(other *groups) {
	if other == nil {
		return
	}
	for i := range g {
		g[i].add(other[i])
	}
}

func (g *groups) total() amount {
	var total amount
	if g != nil {
		for _, sum := range g {
			total.add(sum)
		}
	}
	return total
}
