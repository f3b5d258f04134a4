package cost

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// This file estimates how much of a process's time was really that of processes which the machine does not trace.
// A process that only has the device open takes nothing.
//
// The driver gives two things. Its utilisation is exact, and shows how much of the time that traced work left free
// the others wanted. That says about how much of the rest they wanted, and they had half of that. The driver's
// share of each process assumes nothing, but rests on about six looks a second: a steady 20% reads as anything from
// 0% to 50%. So the shares only correct the first estimate, and the more of them there are, the more they count.

const (
	// readingLag is by how much the driver's utilisation is late.
	readingLag = lateSlices * counterStep

	// reportDelay is how long after a reading the records of its time have come.
	reportDelay = int64(300 * time.Millisecond)

	// assessmentDelay is the longest that work waits for the assessment of the reading that shows it.
	assessmentDelay = int64(time.Second) + readingLag + reportDelay

	// readingLifetime is how long the last reading stands for the time after it.
	readingLifetime = assessmentDelay

	// sightingLifetime is how long after the driver has seen an untraced process work that still counts as active.
	sightingLifetime = int64(5 * time.Second)

	// leastShare is the share of the time from which an untraced process counts.
	leastShare = 0.02

	// leastUnconfirmedShare is the same where only the utilisation shows that process.
	leastUnconfirmedShare = 0.1

	// leastFreeShare is the share of the time that traced work must leave free for the utilisation to tell anything.
	leastFreeShare = 0.05

	// overlapOdds is by how much the odds that others want the GPU are higher during traced work than outside it, since
	// work that shares the GPU lasts longer. It is 1.6 for two tenants on an H100, and at most 2 in theory.
	overlapOdds = 1.6

	// fullUtilization is what the driver reads for a GPU that is never idle, at least.
	fullUtilization = 0.98

	// freeTimeWorth is how many seconds of the driver's shares the first estimate is worth, if all the time is free.
	freeTimeWorth = 40

	// correctionMemory is the seconds in which the driver's shares lose most of their weight.
	correctionMemory = 120

	// mostTaken bounds an estimate, since work that has ended cannot have had no time.
	mostTaken = 0.9

	// maxUnassessed bounds the readings that wait for their records.
	maxUnassessed = 64
)

// An intrusion says, reading by reading, what untraced processes did to one client.
type intrusion struct {
	taken    sampleHistory // the share of the client's time that they took
	measured sampleHistory // 1 where the driver gave the client's own share, and otherwise 0

	// These are fading sums, in seconds, over the readings with the client's share: the time that its work seemed to
	// take, and how much more of that was others' by the driver than by the first estimate.
	seeming, surplus float64
}

// during returns the share that untraced processes took of the client's time in an interval, and whether the driver
// measured it.
func (in *intrusion) during(when interval.Interval) (taken float64, measured bool) {
	return in.taken.recentMean(when, readingLifetime), in.measured.recentMean(when, readingLifetime) > 0.5
}

// A scene is what is known about the time of one reading. All its numbers are shares of that time.
type scene struct {
	interval.Interval
	utilization float64
	byPID       map[int64]float64 // empty if the driver does not say
	traced      float64           // the utilisation that traced work explains
	others      float64           // of the processes that are certainly not traced, by the driver
	hasGaps     bool              // A traced process has also worked uncaptured.
}

// hasUntraced reports whether the driver counts more processes on the device than the traced ones that have worked.
func (g *gpu) hasUntraced() bool { return g.processes > g.clients }

// delayOfCost returns how long work waits before it is charged.
func (g *gpu) delayOfCost() int64 {
	if g.hasUntraced() {
		return assessmentDelay
	}
	return settleDelay
}

// noteReading queues a reading of the device's utilisation for assessment.
func (g *gpu) noteReading(reading point) {
	if reading.Length() > 0 && len(g.unassessed) < maxUnassessed {
		g.unassessed = append(g.unassessed, reading)
	}
}

// assess works out the clients' intrusions for the readings that ended by a time.
func (g *gpu) assess(until int64) {
	for len(g.unassessed) > 0 && g.unassessed[0].End <= until {
		s := g.sceneOf(g.unassessed[0])
		g.unassessed = slices.Delete(g.unassessed, 0, 1)
		g.assessedUntil = s.End - readingLag
		if s.others >= leastShare {
			g.othersSeenAt = s.End
		}
		demand := g.demandOfUntraced(&s)
		for _, c := range g.recent {
			c.assess(&s, demand)
		}
	}
}

func (g *gpu) sceneOf(reading point) scene {
	s := scene{
		Interval:    reading.Interval,
		utilization: reading.value,
		byPID:       g.listed.sharesIn(reading.Interval),
		traced:      g.tracedShare(reading.Interval),
	}
	if s.utilization >= fullUtilization {
		s.utilization = 1
	}
	others := maps.Clone(s.byPID)
	unlisted := 0
	for _, c := range g.recent {
		s.hasGaps = s.hasGaps || c.lastGap >= s.Start-readingLag
		if g.listed[c.pid] == nil {
			unlisted++
		}
		delete(others, c.pid)
	}
	// A traced process that the driver lists under another id may have any of the shares, even the largest.
	shares := slices.Sorted(maps.Values(others))
	for _, share := range shares[:max(len(shares)-unlisted, 0)] {
		s.others += share
	}
	return s
}

// tracedShare returns the utilisation that the traced work in an interval explains.
func (g *gpu) tracedShare(during interval.Interval) float64 {
	var share float64
	for _, c := range g.recent {
		_, counted := c.presence.shares(during)
		share += counted
	}
	return min(share, 1)
}

// demandOfUntraced estimates the share of a scene in which untraced processes wanted the GPU.
func (g *gpu) demandOfUntraced(s *scene) float64 {
	free := 1 - s.traced
	unexplained := s.utilization - s.traced
	if !s.hasGaps && free >= leastFreeShare && g.isOfOthers(s, unexplained) {
		ofFree := clampShare(unexplained / free)
		return ofFree * overlapOdds / (ofFree*overlapOdds + 1 - ofFree)
	}
	if s.others < leastShare {
		return 0
	}
	return clampShare(s.others / (1 - s.traced/2))
}

// isOfOthers reports whether some utilisation that traced work does not explain is that of untraced processes.
func (g *gpu) isOfOthers(s *scene, unexplained float64) bool {
	if s.End-g.othersSeenAt <= sightingLifetime {
		return unexplained >= leastShare
	}
	processes, _ := g.ledger.processes.levelAt(s.End)
	// The reading holds the work just before its start, and lacks that at its end.
	before := g.tracedShare(interval.New(s.Start-readingLag, s.Start))
	atEnd := g.tracedShare(interval.New(s.End-readingLag, s.End))
	late := max(before-atEnd, 0) * float64(readingLag) / float64(s.Length())
	isLongEnough := s.Length() >= 2*readingLag
	return int(processes) > g.clients && isLongEnough && unexplained-late >= leastUnconfirmedShare
}

// assess notes what untraced processes took from the client, if they wanted the GPU for a share of a scene.
func (c *client) assess(s *scene, demand float64) {
	in := &c.intrusion
	seeming, _ := c.presence.shares(s.Interval)
	own, isListed := s.byPID[c.pid]
	taken := demand / 2
	var measured float64
	if isListed && !s.hasGaps {
		measured = 1
		if taken > 0 && seeming > 0 {
			seconds := interval.Seconds(s.Length())
			fading := math.Exp(-seconds / correctionMemory)
			// A run of light mode also covers the gaps in its own work, which are not the others' time.
			byDriver := min(seeming-own, s.others)
			in.surplus = fading*in.surplus + seconds*(byDriver-taken*seeming)
			in.seeming = fading*in.seeming + seconds*seeming
			taken += in.surplus / (in.seeming + freeTimeWorth*max(1-s.traced, leastFreeShare))
		}
	}
	shown := s.Moved(-readingLag)
	in.taken.add(point{shown, min(max(taken, 0), mostTaken)})
	in.measured.add(point{shown, measured})
}

// deductUntraced returns a client's part of some time that its work seemed to take during an interval. It deducts
// what untraced processes took only if the driver measured that, and otherwise counts the time as inflated.
func (c *client) deductUntraced(seeming float64, during interval.Interval) float64 {
	taken, measured := c.intrusion.during(during)
	if measured {
		return seeming * (1 - taken)
	}
	if taken > 0 {
		c.inflated += seeming
	}
	return seeming
}
