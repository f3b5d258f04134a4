package ranks

import (
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// All ranks leave a collective at about the same moment, whatever their clocks show. This file uses that to tell
// whether two ranks ran the same collectives, and how their clocks differ.

const (
	// maxMarks is the number of a communicator's numbered collectives that are kept.
	maxMarks = 128

	// leastMarks is the number of numbered collectives that two ranks must share.
	leastMarks = 3

	// maxEnds is the number of the latest collectives whose ends are kept. At least half as many always are.
	maxEnds = 1024

	// leastEnds is the number of ends that must coincide. They must also be leastEndShare of the shorter list.
	leastEnds     = 4
	leastEndShare = 0.25

	// leastStreamEnds is the number of ends from which a stream is matched by itself. Fewer might coincide by chance.
	leastStreamEnds = 16

	// endTolerance is how far apart two ends may be and still coincide, unless collectives follow each other closely.
	endTolerance = float64(500 * time.Microsecond)

	// Two ranks must agree on the time between two collectives within timeTolerance, plus driftTolerance of that time.
	timeTolerance  = float64(2 * time.Millisecond)
	driftTolerance = 0.001

	// probes is the number of ends for which a partner is sought. Each is judged by the probeLength that follow.
	probes      = 8
	probeLength = 24
)

// A match says that two ranks ran the same collectives.
type match struct {
	offset int64   // what the first rank's clock shows more than the second's
	misfit float64 // less is better
}

// excessDrift returns by what factor two clocks drifted further apart in some time than they may.
func excessDrift(drift, elapsed int64) float64 {
	return math.Abs(float64(drift)) / (timeTolerance + driftTolerance*math.Abs(float64(elapsed)))
}

// marks are the ends of a sample of a communicator's numbered collectives. All ranks choose the same sample.
type marks struct {
	list []mark
	mask uint64 // The sample has the collectives whose keys have none of these bits.
}

type mark struct {
	key uint64
	end int64
}

func (m *marks) areEnough() bool { return len(m.list) >= leastMarks }

func (m *marks) add(c *bridge.Collective) {
	key := scramble(c.Sequence)
	if c.Sequence == 0 || !endsTogether(c.Operation) || key&m.mask != 0 {
		return
	}
	// Only a damaged file repeats a number so often that no sample would be small enough.
	if slices.ContainsFunc(m.list, func(known mark) bool { return known.key == key }) {
		return
	}
	m.list = append(m.list, mark{key, c.End})
	for len(m.list) >= maxMarks {
		m.mask = m.mask<<1 | 1
		m.list = slices.DeleteFunc(m.list, func(known mark) bool { return known.key&m.mask != 0 })
	}
}

// endsTogether reports whether no rank can leave an operation before all have entered it.
func endsTogether(operation string) bool {
	rooted := []string{activity.Broadcast, activity.Reduce, activity.Gather, activity.Scatter}
	return !slices.Contains(rooted, operation) && !isTransfer(operation)
}

// scramble is the last stage of SplitMix64. It keeps a sample from falling in step with a job's own cycle.
func scramble(n uint64) uint64 {
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	n = (n ^ n>>27) * 0x94d049bb133111eb
	return n ^ n>>31
}

// matchMarks compares the collectives that have the same numbers. The ranks must also agree on the time between them,
// since some tools give the communicators of all jobs the same names.
func matchMarks(a, b *marks) (m match, ok bool) {
	endsOfB := make(map[uint64]int64, len(b.list))
	for _, mark := range b.list {
		endsOfB[mark.key] = mark.end
	}
	var ends, offsets []int64
	for _, mark := range a.list {
		if end, isShared := endsOfB[mark.key]; isShared {
			ends = append(ends, mark.end)
			offsets = append(offsets, mark.end-end)
		}
	}
	if len(ends) < leastMarks {
		return match{}, false
	}
	var misfits []float64
	half := len(ends) / 2
	for i := half; i < len(ends); i++ {
		misfits = append(misfits, excessDrift(offsets[i]-offsets[i-half], ends[i]-ends[i-half]))
	}
	m = match{offset: median(offsets), misfit: median(misfits)}
	return m, m.misfit <= 1
}

// recentEnds are the ends of the latest collectives, in order.
type recentEnds []int64

// add reports whether the end is new. The collectives of a group have one end.
func (r *recentEnds) add(end int64) bool {
	if len(*r) == maxEnds {
		*r = slices.Delete(*r, 0, maxEnds/2)
	}
	place, isKnown := slices.BinarySearch(*r, end)
	if !isKnown {
		*r = slices.Insert(*r, place, end)
	}
	return !isKnown
}

// gaps returns the times between the ends, of which there must be at least one.
func (r recentEnds) gaps() []float64 {
	gaps := make([]float64, len(r)-1)
	for i := range gaps {
		gaps[i] = float64(r[i+1] - r[i])
	}
	return gaps
}

// matchEnds looks for the offset at which most ends of two ranks coincide. It needs no numbers, and does not count on
// the ranks' having the same first collective, or on their having all of them.
func matchEnds(a, b recentEnds) (m match, ok bool) {
	shorter := min(len(a), len(b))
	if shorter < leastEnds {
		return match{}, false
	}
	w := walker{a: a, b: b, tolerance: min(endTolerance, median(a.gaps())/10, median(b.gaps())/10)}

	// Where steps are all alike, any offset of whole steps fits. These two then give the longest overlap.
	best := w.walkBothWays(0, 0)
	best = better(best, w.walkBothWays(len(a)-1, len(b)-1))
	for probe := range probes {
		j := probe * len(b) / probes
		best = better(best, w.walkBothWays(w.partnerOf(j), j))
	}
	m = match{offset: best.offset, misfit: 1 - best.score/float64(shorter)}
	return m, best.hits >= leastEnds && best.score >= leastEndShare*float64(shorter)
}

// matchStreams matches ranks that share the collectives of only one stream, such as replicas in different tensor
// groups. The streams' ids differ between processes, but their order does not.
func matchStreams(a, b *device) (m match, ok bool) {
	if len(a.streams) < 2 || len(a.streams) != len(b.streams) {
		return match{}, false
	}
	for i := range a.streams {
		if min(len(a.streams[i].ends), len(b.streams[i].ends)) < leastStreamEnds {
			continue
		}
		m, ok = matchEnds(a.streams[i].ends, b.streams[i].ends)
		if ok {
			return m, true
		}
	}
	return match{}, false
}

// A walker follows two lists of ends from a pair that is supposed to coincide.
type walker struct {
	a, b      recentEnds
	tolerance float64
}

// A walk is what a walker has found. Each hit adds up to one to the score, and more the closer it is.
type walk struct {
	hits   int
	score  float64
	offset int64 // at the last hit
	end    int64 // of the last hit, in the first list
}

func better(a, b walk) walk {
	if b.score > a.score {
		return b
	}
	return a
}

// partnerOf returns the end of the first list after which the lists agree best, if it is paired with one of the second.
func (w *walker) partnerOf(j int) (partner int) {
	var best float64
	for i := range w.a {
		if score := w.walk(i, j, 1, probeLength).score; score > best {
			best = score
			partner = i
		}
	}
	return partner
}

// walkBothWays walks all of the lists. It finds nothing if they keep together only by drifting as no clock does.
func (w *walker) walkBothWays(i, j int) walk {
	later := w.walk(i, j, 1, len(w.b))
	earlier := w.walk(i, j, -1, len(w.b))
	if excessDrift(later.offset-earlier.offset, later.end-earlier.end) > 1 {
		return walk{}
	}
	return walk{
		hits:   1 + earlier.hits + later.hits,
		score:  1 + earlier.score + later.score,
		offset: w.a[i] - w.b[j],
	}
}

// walk seeks partners for so many ends of the second list, in one direction. Each hit corrects the offset, so that
// clocks may drift.
func (w *walker) walk(i, j, direction, length int) walk {
	found := walk{offset: w.a[i] - w.b[j], end: w.a[i]}
	i += direction
	j += direction
	for length > 0 && i >= 0 && i < len(w.a) && j >= 0 && j < len(w.b) {
		ahead := float64(int64(direction) * (w.a[i] - w.b[j] - found.offset))
		if ahead <= -w.tolerance {
			i += direction
			continue
		}
		if ahead < w.tolerance {
			found.hits++
			found.score += 1 - math.Abs(ahead)/w.tolerance
			found.offset = w.a[i] - w.b[j]
			found.end = w.a[i]
			i += direction
		}
		j += direction
		length--
	}
	return found
}
