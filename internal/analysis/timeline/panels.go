package timeline

import (
	"cmp"
	"slices"
)

// These are the lengths of the panels' lists.
const (
	listedKernels = 30
	listedLogs    = 200
)

// Panels returns the lists that go with a view.
func (s *Snapshot) Panels(v View) (*Panels, error) {
	during, err := s.viewInterval(v)
	if err != nil {
		return nil, err
	}
	panels := &Panels{
		Version: s.status.Version,
		Logs:    s.lastLogs(v.Search),
		Losses:  s.losses,
		Outside: s.diagnosesOutsideRequests(),
		Ranks:   s.compareRanks(),
	}
	panels.Kernels, panels.KernelTime = s.topKernels(during)

	listed := interval{int64(v.List.From), int64(v.List.To)}
	if v.List.All || v.From == 0 && v.To == 0 {
		listed = allTime
	} else if listed == (interval{}) {
		listed = during
	}
	panels.Requests, err = s.listRequests(&v, listed)
	if err != nil {
		return nil, err
	}
	return panels, nil
}

// A kernelSum sums the device records of one name.
type kernelSum struct {
	count      int64
	time       int64 // only what lies inside the interval
	wholeTime  int64
	longest    int64
	longestRef itemRef
}

func (k *kernelSum) merge(other *kernelSum) {
	if k.count == 0 || other.longest > k.longest {
		k.longest = other.longest
		k.longestRef = other.longestRef
	}
	k.count += other.count
	k.time += other.time
	k.wholeTime += other.wholeTime
}

// topKernels returns the names that took the most device time in an interval, and the time of all names.
func (s *Snapshot) topKernels(during interval) (kernels []Kernel, totalTime int64) {
	sums := s.sumKernels(during)
	for name, sum := range sums {
		totalTime += sum.time
		kernels = append(kernels, Kernel{
			Name:    name,
			Count:   sum.count,
			Time:    sum.time,
			Mean:    sum.wholeTime / sum.count,
			Longest: sum.longest,
		})
	}
	slices.SortFunc(kernels, func(a, b Kernel) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name))
	})
	kernels = kernels[:min(len(kernels), listedKernels)]
	for i := range kernels {
		kernels[i].Item = sums[kernels[i].Name].longestRef.id().String()
	}
	return kernels, totalTime
}

// sumKernels sums the device records in an interval by short name. It first sums each segment by the indexes of
// its names, so that no record needs a lookup in a map.
func (s *Snapshot) sumKernels(during interval) map[string]*kernelSum {
	byName := map[string]*kernelSum{}
	chunks := s.chunksBySegment(streamLane, during)
	var byIndex []kernelSum
	for _, segment := range s.segments {
		if chunks[segment] == nil {
			continue
		}
		byIndex = append(byIndex[:0], make([]kernelSum, len(segment.names))...)
		for _, c := range chunks[segment] {
			sumChunk(byIndex, c, during)
		}
		for i := range byIndex {
			if byIndex[i].count == 0 {
				continue
			}
			name := segment.names[i].short
			sum := byName[name]
			if sum == nil {
				sum = &kernelSum{}
				byName[name] = sum
			}
			sum.merge(&byIndex[i])
		}
	}
	return byName
}

// sumChunk adds the records of a chunk that overlap an interval to the sums of their names.
func sumChunk(byIndex []kernelSum, c chunkRef, during interval) {
	items := c.items
	for i := range items {
		it := &items[i]
		if !it.overlaps(during) {
			continue
		}
		sum := &byIndex[it.name]
		length := it.length()
		if length > sum.longest || sum.count == 0 {
			sum.longest = length
			sum.longestRef = itemRef{c, i}
		}
		sum.count++
		sum.time += min(it.end, during.end) - max(it.start, during.start)
		sum.wholeTime += length
	}
}

// lastLogs returns the last log lines of the whole window that have the search in them, oldest first.
func (s *Snapshot) lastLogs(search string) []Log {
	type logChunk struct {
		chunkRef
		process *groupView
	}
	type logLine struct {
		itemRef
		process *groupView
	}

	var chunks []logChunk
	for l, c := range chunksOf(logLane, s.groups...) {
		chunks = append(chunks, logChunk{c, l.groupView})
	}
	slices.SortStableFunc(chunks, func(a, b logChunk) int { return cmp.Compare(a.end, b.end) })

	matcher := newMatcher(Filter{Search: search})
	var lines []logLine // the latest first
	for _, c := range slices.Backward(chunks) {
		if len(lines) == listedLogs && c.end < lines[listedLogs-1].item().start {
			break
		}
		for i := range slices.Backward(c.items) {
			ref := itemRef{c.chunkRef, i}
			if matcher.foundIn(ref.log().text) {
				lines = append(lines, logLine{ref, c.process})
			}
		}
		slices.SortStableFunc(lines, func(a, b logLine) int { return cmp.Compare(b.item().start, a.item().start) })
		lines = lines[:min(len(lines), listedLogs)]
	}

	var logs []Log
	for _, line := range slices.Backward(lines) {
		logs = append(logs, Log{
			Time:    Time(line.item().start),
			Process: line.process.name,
			Thread:  line.process.threadName(line.log().thread),
			Text:    line.log().text,
			Request: line.owner().ID,
		})
	}
	return logs
}
