package cost

import (
	"math"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// A Machine holds what the processes of one machine share: the readings and counters of its devices, and the ledgers
// of their time and energy. It is safe for concurrent use.
//
// Its times are on a timeline of its own, which is Unix time without the steps of the wall clock.
type Machine struct {
	// mu guards the other fields, and every gpu, client and account.
	mu sync.Mutex

	now      int64
	wallStep int64 // how far the wall clock is ahead of the machine's timeline
	gpus     map[string]*gpu
	hardware hardware
}

// A gpu is one device as all processes see it.
type gpu struct {
	identity  work.Identity
	described bool // by the hardware's batches

	// namedIdentity adds hw.name and hw.driver_version. It is nil until they are known.
	namedIdentity work.Identity

	clients   int // the traced processes that have worked on it and not ended
	processes int // all that use it, by the driver's count

	recent    []*client // those clients, and the ones that have ended lately
	listed    processReadings
	memory    point // the latest reading of the bytes in use
	condition condition

	// These fields serve the assessment of untraced processes.
	unassessed    []point // readings of the utilisation
	assessedUntil int64
	othersSeenAt  int64 // the end of the last reading in which the driver saw one of them work

	ledger ledger
	energy energy // by its own readings; a further partition of a card has none

	tracks        []*track
	hasNewSamples bool // A track has a sample that no gauge has seen.
	load          load
}

// An alignment ties the timeline of a process, or that of the hardware, to the machine's. Neither timeline steps,
// so the distance between them is found once.
type alignment struct {
	skew  int64 // what to add to get a time on the machine's timeline
	known bool
}

// NewMachine returns a machine that hands the metrics of its devices to out. If out is nil, the machine must not be
// given batches of the hardware, and cost is the time of its processes alone.
func NewMachine(out Output) *Machine {
	return &Machine{gpus: map[string]*gpu{}, hardware: newHardware(out)}
}

// advance moves the machine's present on, from a source's present and its offset to Unix time.
// It takes the source's alignment, and returns it once that is known.
func (m *Machine) advance(a alignment, now, offset int64) alignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.advanceLocked(a, now, offset)
}

func (m *Machine) advanceLocked(a alignment, now, offset int64) alignment {
	if now <= 0 {
		return a
	}
	if !a.known {
		a = alignment{skew: offset - m.wallStep, known: true}
	}
	m.wallStep = offset - a.skew
	m.now = max(m.now, now+a.skew)
	return a
}

// findOrAdd returns the device with an id. The caller holds the lock.
func (m *Machine) findOrAdd(identity work.Identity) *gpu {
	g := m.gpus[identity.ID()]
	if g == nil {
		g = &gpu{identity: identity}
		g.ledger.drawFrom(&g.energy, 1)
		m.gpus[identity.ID()] = g
	}
	return g
}

// post takes a client's work, which is on the machine's timeline. It reports whether the device's counters
// are sampled.
func (m *Machine) post(c *client, of *owner, identity work.Identity, usages []usage, maxBacklog int) (sampled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.gpu == nil {
		c.gpu = m.findOrAdd(identity)
		c.gpu.clients++
		c.gpu.recent = append(c.gpu.recent, c)
	}
	c.owner = *of
	c.presence.add(usages)
	c.gpu.forgetEndedClients(m.now)
	if of.isDrained {
		c.gpu.assess(math.MaxInt64)
	} else {
		c.gpu.assess(m.now - reportDelay)
	}
	sampled = len(c.gpu.tracks) > 0
	if sampled {
		for _, u := range usages {
			c.gpu.load.add(u.Interval, m.now)
		}
	}
	c.gpu.ledger.add(usages, maxBacklog)
	return sampled
}

// collect settles the work that is due, or with flush all work, and appends what a client has been charged.
func (m *Machine) collect(c *client, flush bool, amounts []amount) []amount {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.gpu == nil {
		return amounts
	}
	if flush {
		c.gpu.ledger.settle(math.MaxInt64)
	} else {
		c.gpu.ledger.settleDue(m.now, c.gpu.delayOfCost())
	}
	return c.takeAmounts(amounts)
}

// takeInflated returns the nanoseconds of a client's charges since the last call that hold untraced processes' time.
func (m *Machine) takeInflated(c *client) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	inflated := int64(math.Round(c.inflated))
	c.inflated = 0
	return inflated
}

// detach ends a client that has posted work, and appends the rest of what it has been charged.
func (m *Machine) detach(c *client, amounts []amount) []amount {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := c.gpu
	g.assess(math.MaxInt64)
	g.ledger.settle(math.MaxInt64)
	g.ledger.energy.closeClient(c)
	g.clients--
	if g.clients == 0 && !g.described {
		delete(m.gpus, g.identity.ID())
	}
	c.gpu = nil
	return c.takeAmounts(amounts)
}
