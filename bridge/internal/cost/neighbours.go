package cost

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxEndedClients bounds the processes that have ended, and whose work on a device is still remembered.
const maxEndedClients = 64

// A Neighbour is another process that took some of a device's time from some work.
type Neighbour struct {
	// Name is the service and the process id of a traced process. It is empty for all the untraced ones together,
	// whose times are estimates.
	Name string

	// OfRunning is what it took of the time in which the work seemed to run, and OfWaiting of the time before that.
	OfRunning, OfWaiting int64
}

// Neighbours returns the other processes that took time from some of the process's work on a device. The lists say
// when that work ran, and when it waited for the device. Each is sorted and disjoint.
func (p *Process) Neighbours(device *work.Device, ran, waited []interval.Interval) []Neighbour {
	d := p.existing(device)
	if d == nil || len(ran)+len(waited) == 0 {
		return nil
	}
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	if d.client.gpu == nil {
		return nil
	}
	w := ownWork{client: d.client, ran: ran, waited: waited, skew: p.alignment.skew}
	neighbours := w.tracedNeighbours()
	untraced := w.untracedNeighbours(neighbours)
	if untraced.OfRunning+untraced.OfWaiting > 0 {
		neighbours = append(neighbours, untraced)
	}
	return neighbours
}

// NeighbourDuring returns the value of gpu.neighbour for the process's work in an interval, or "" if no other process
// is known to have used the device then.
func (p *Process) NeighbourDuring(device *work.Device, during interval.Interval) string {
	d := p.existing(device)
	if d == nil {
		return ""
	}
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	c := d.client
	if c.gpu == nil {
		return ""
	}
	during = during.Moved(p.alignment.skew)
	taken, _ := c.intrusion.during(during)
	if taken > 0 {
		return semconv.NeighbourUntraced
	}
	for _, other := range c.gpu.recent {
		if other != c && len(other.presence.within(during)) > 0 {
			return semconv.NeighbourTraced
		}
	}
	return ""
}

// AssessedUntil returns the time up to which it is known what untraced processes took of the process's devices, or
// zero if those have no such process. It does not wait for a driver that has stopped giving readings.
func (p *Process) AssessedUntil() (until int64) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	for _, d := range p.devices {
		if d == nil || d.client.gpu == nil || !d.client.gpu.hasUntraced() {
			continue
		}
		ofDevice := max(d.client.gpu.assessedUntil, p.machine.now-assessmentDelay) - p.alignment.skew
		until = min(cmp.Or(until, ofDevice), ofDevice)
	}
	return until
}

// forgetEndedClients drops the clients whose work can no longer overlap any that is yet to be examined.
func (g *gpu) forgetEndedClients(now int64) {
	excess := len(g.recent) - g.clients - maxEndedClients
	g.recent = slices.DeleteFunc(g.recent, func(c *client) bool {
		forget := c.gpu == nil && (excess > 0 || now-c.presence.end() > presenceTime)
		if forget {
			excess--
		}
		return forget
	})
}

// ownWork is some work of a client. Its intervals are on the process's timeline, and skew moves them to the machine's.
type ownWork struct {
	client      *client
	ran, waited []interval.Interval
	skew        int64
}

// extent returns the interval that spans the work, on the machine's timeline.
func (w *ownWork) extent() interval.Interval {
	extent := interval.New(math.MaxInt64, math.MinInt64)
	for _, list := range [...][]interval.Interval{w.ran, w.waited} {
		if len(list) > 0 {
			extent = extent.Spanning(interval.New(list[0].Start, list[len(list)-1].End))
		}
	}
	return extent.Moved(w.skew)
}

// tracedNeighbours finds what the other traced processes took together, and splits that by how much each worked.
func (w *ownWork) tracedNeighbours() []Neighbour {
	extent := w.extent()
	var neighbours []Neighbour
	var weights []int64
	var theirs []usage
	var sum int64
	for _, other := range w.client.gpu.recent {
		bursts := other.presence.within(extent)
		if other == w.client || len(bursts) == 0 {
			continue
		}
		// The splitter tells parties apart by their clients, and charges nothing.
		stand := &account{client: other}
		var weight int64
		for _, b := range bursts {
			theirs = append(theirs, usage{b.Moved(-w.skew), stand})
			weight += b.Overlap(extent)
		}
		neighbours = append(neighbours, Neighbour{Name: other.name})
		weights = append(weights, weight)
		sum += weight
	}
	if sum == 0 {
		return nil
	}
	ofWaiting := w.waitBehind(theirs)
	ofRunning := w.timeLostAmong(theirs)
	for i, weight := range weights {
		share := float64(weight) / float64(sum)
		neighbours[i].OfRunning = int64(share * ofRunning)
		neighbours[i].OfWaiting = int64(share * ofWaiting)
	}
	return neighbours
}

// waitBehind returns how long the work waited while some other usages ran.
func (w *ownWork) waitBehind(theirs []usage) float64 {
	var all []interval.Interval
	for _, u := range theirs {
		all = append(all, u.Interval)
	}
	all, _ = new(interval.Merger).Merge(all)
	var sum int64
	for _, wait := range w.waited {
		for len(all) > 0 && all[0].End <= wait.Start {
			all = all[1:]
		}
		for i := 0; i < len(all) && all[i].Start < wait.End && wait.Length() >= shortestSwitch; i++ {
			sum += all[i].Overlap(wait)
		}
	}
	return float64(sum)
}

// timeLostAmong returns how much of the time in which the work seemed to run was that of some other usages.
func (w *ownWork) timeLostAmong(theirs []usage) float64 {
	own := &account{client: w.client}
	var seeming int64
	for _, ran := range w.ran {
		theirs = append(theirs, usage{ran, own})
		seeming += ran.Length()
	}
	w.client.gpu.ledger.turns.divide(theirs, math.MaxInt64, 1)
	return max(float64(seeming)-own.sweptTime, 0)
}

// untracedNeighbours estimates what the untraced processes took of the time that the traced ones left.
func (w *ownWork) untracedNeighbours(traced []Neighbour) Neighbour {
	taken, _ := w.client.intrusion.during(w.extent())
	if taken == 0 {
		return Neighbour{}
	}
	var running, waiting int64
	for _, ran := range w.ran {
		running += ran.Length()
	}
	// Work reaches a free device within microseconds, so a longer wait was for a turn.
	for _, wait := range w.waited {
		if wait.Length() >= shortestSwitch {
			waiting += wait.Length()
		}
	}
	for _, n := range traced {
		running -= n.OfRunning
		waiting -= n.OfWaiting
	}
	// The work would also be rid of the switches, which its bill includes.
	taken = min(taken*float64(turnLength)/float64(turnLength-usualSwitch), mostTaken)
	return Neighbour{OfRunning: int64(taken * float64(max(running, 0))), OfWaiting: max(waiting, 0)}
}
