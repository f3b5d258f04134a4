package cost

import (
	"maps"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// This file estimates, from the driver's readings, how much of a process's time was really that of processes which
// the machine does not trace. A process that only has the device open takes nothing.

const (
	// reportDelay is how long after a reading the records of its time have come.
	reportDelay = int64(350 * time.Millisecond)

	// readingLifetime is how long the last reading stands for the time after it.
	readingLifetime = int64(1500 * time.Millisecond)

	// leastMeasuredShare is the share of the time from which a neighbour counts, if the driver gives that share.
	leastMeasuredShare = 0.03

	// leastUnexplainedShare is the same for the utilisation that traced work leaves unexplained, which is rougher.
	leastUnexplainedShare = 0.1

	// maxUnassessed bounds the readings that wait for their records.
	maxUnassessed = 64
)

// An intrusion says, reading by reading, what untraced processes did to one client.
type intrusion struct {
	taken    sampleHistory // the share of the client's time that they took
	measured sampleHistory // 1 where that rests on the client's own share by the driver, and otherwise 0
}

// during returns the share that untraced processes took of the client's time in an interval, and whether the driver
// measured it.
func (in *intrusion) during(when interval.Interval) (taken float64, measured bool) {
	return in.taken.recentMean(when, readingLifetime), in.measured.recentMean(when, readingLifetime) > 0.5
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
		reading := g.unassessed[0]
		g.unassessed = slices.Delete(g.unassessed, 0, 1)
		shares := g.listed.sharesIn(reading.Interval)
		g.ledger.awaitsReadings = false
		for _, c := range g.recent {
			taken, measured := g.takenFrom(c, reading, shares)
			c.intrusion.taken.add(point{reading.Interval, taken})
			c.intrusion.measured.add(point{reading.Interval, oneIf(measured)})
			g.ledger.awaitsReadings = g.ledger.awaitsReadings || taken > 0
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// takenFrom returns the share of a client's time in a reading that untraced processes took. The shares are those of
// the driver's processes.
func (g *gpu) takenFrom(c *client, reading point, shares map[int64]float64) (taken float64, measured bool) {
	seeming, _ := c.presence.shares(reading.Interval)
	own, measured := shares[c.pid]
	if seeming == 0 {
		return 0, measured
	}
	if !measured {
		// While both want the GPU, each has it for half of the time.
		return g.demandOfUntraced(reading, shares) / 2, false
	}
	var others float64
	for pid, share := range shares {
		if !slices.ContainsFunc(g.recent, func(traced *client) bool { return traced.pid == pid }) {
			others += share
		}
	}
	if others < leastMeasuredShare {
		return 0, true
	}
	return clampShare(min(seeming-own, others) / seeming), true
}

// demandOfUntraced estimates the share of a reading's time in which untraced processes wanted the GPU, without
// knowing which of the driver's processes are the traced ones. It assumes that they work independently of those.
func (g *gpu) demandOfUntraced(reading point, shares map[int64]float64) float64 {
	var traced float64
	working := 0
	hasGaps := false
	for _, c := range g.recent {
		_, counted := c.presence.shares(reading.Interval)
		traced += counted
		working += int(oneIf(counted > 0))
		hasGaps = hasGaps || c.lastGap >= reading.Start-lateSlices*counterStep
	}
	traced = min(traced, 1)

	// At least the smaller shares, for which there are too few traced processes, are those of others.
	var others float64
	sorted := slices.Sorted(maps.Values(shares))
	for _, share := range sorted[:max(len(sorted)-len(g.recent), 0)] {
		others += share
	}
	var demand float64
	if others >= leastMeasuredShare {
		demand = others / (1 - traced/2)
	}

	// The utilisation may also hold the work just before the reading, and work that ran while capture was off.
	late := interval.New(reading.Start-lateSlices*counterStep, reading.Start)
	unexplained := reading.value - traced
	processes, _ := g.ledger.processes.levelAt(reading.End)
	hasOthers := int(processes) > max(g.clients, working)
	if hasOthers && !hasGaps && unexplained-g.tracedTime(late)/float64(reading.Length()) >= leastUnexplainedShare {
		demand = max(demand, unexplained/(1-traced))
	}
	return clampShare(demand)
}

// tracedTime returns the nanoseconds that the driver's utilisation would count for the traced work in an interval.
func (g *gpu) tracedTime(during interval.Interval) float64 {
	var share float64
	for _, c := range g.recent {
		_, counted := c.presence.shares(during)
		share += counted
	}
	return min(share, 1) * float64(during.Length())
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
