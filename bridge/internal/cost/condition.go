package cost

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxThrottleReasons bounds the reasons for throttling that are kept of a device.
	maxThrottleReasons = 16

	// maxXids is the number of a device's latest Xid errors that are kept.
	maxXids = 64
)

// A condition holds what the driver has lately said about the health of a device.
type condition struct {
	peakClock float64 // the highest that the multiprocessors' clock has been
	throttles []throttleHistory
	xids      []xid // oldest first

	usedMemory  sampleHistory // in bytes
	totalMemory float64
}

// A throttleHistory holds the share of the time in which the clocks were held down for one reason.
type throttleHistory struct {
	reason string
	sampleHistory
}

// An xid is an Xid error, which came at some time within the interval.
type xid struct {
	interval.Interval
	code int64
}

func (c *condition) addThrottle(p point, dimensions []activity.Attribute) {
	reason := dimension(dimensions, semconv.ThrottleReason)
	i := slices.IndexFunc(c.throttles, func(t throttleHistory) bool { return t.reason == reason })
	if i < 0 {
		if p.value <= 0 || len(c.throttles) == maxThrottleReasons {
			return
		}
		i = len(c.throttles)
		c.throttles = append(c.throttles, throttleHistory{reason: reason})
	}
	c.throttles[i].add(point{p.Interval, clampShare(p.value)})
}

func (c *condition) addXid(p point, dimensions []activity.Attribute) {
	code := numberIn(dimensions, semconv.Xid)
	if p.value == 0 || code <= 0 {
		return
	}
	if len(c.xids) == maxXids {
		c.xids = slices.Delete(c.xids, 0, 1)
	}
	c.xids = append(c.xids, xid{p.Interval, code})
}

// A Throttle is a reason for which a device's clocks were held down.
type Throttle struct {
	Reason string  // a value of gpu.throttle.reason
	Share  float64 // of the time
	Speed  float64 // the clock then, as a share of the highest that has been seen
}

// withDevice calls use with the machine's side of a device, under the lock, if the machine knows that device.
func (p *Process) withDevice(device *work.Device, use func(*gpu)) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	g := p.machine.gpus[device.Identity.ID()]
	if g != nil {
		use(g)
	}
}

// Throttles returns the reasons for which a device's clocks were held down during an interval.
func (p *Process) Throttles(device *work.Device, during interval.Interval) (throttles []Throttle) {
	during = during.Moved(p.alignment.skew)
	p.withDevice(device, func(g *gpu) {
		for i := range g.condition.throttles {
			history := &g.condition.throttles[i]
			share := history.recentMean(during, readingLifetime)
			if share == 0 || g.condition.peakClock == 0 {
				continue
			}
			// The clock is read at the same moment as the reasons, so take it from the last reading that had this one.
			clock, _ := g.energy.clock.levelAt(history.endOfLastPositive(during.End))
			throttles = append(throttles, Throttle{history.reason, share, clampShare(clock / g.condition.peakClock)})
		}
	})
	return throttles
}

// Xids returns the codes of the Xid errors that a device may have had during an interval. The driver does not say
// which process caused an error.
func (p *Process) Xids(device *work.Device, during interval.Interval) (codes []int64) {
	during = during.Moved(p.alignment.skew)
	p.withDevice(device, func(g *gpu) {
		for _, x := range g.condition.xids {
			if x.Start <= during.End && x.End >= during.Start {
				codes = append(codes, x.code)
			}
		}
	})
	return codes
}

// MemoryBefore returns the driver's last reading of a device's memory up to a time, unless that is too old.
func (p *Process) MemoryBefore(device *work.Device, at int64) (reading work.MemoryReading, isKnown bool) {
	skew := p.alignment.skew
	p.withDevice(device, func(g *gpu) {
		history := &g.condition.usedMemory
		i := history.firstAfter(at+skew) - 1
		if i < 0 || g.condition.totalMemory <= 0 {
			return
		}
		last := history.points[i]
		reading = work.MemoryReading{Time: last.End - skew, Used: int64(last.value)}
		reading.Total = int64(g.condition.totalMemory)
		isKnown = at-reading.Time <= readingLifetime
	})
	return reading, isKnown
}

// MemoryByDriver returns the device memory that the process holds by the driver's latest readings, with their time.
// If the driver lists it under another id, that is known only where it has a device to itself. The time is zero if
// there is no reading.
func (p *Process) MemoryByDriver() (bytes, at int64) {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	for _, d := range p.devices {
		if d == nil || d.client.gpu == nil {
			continue
		}
		g := d.client.gpu
		var reading point
		if listed := g.listed[p.pid]; listed != nil {
			reading = listed.memory
		} else if g.processes == 1 {
			reading = g.memory
		}
		if reading.End == 0 {
			return 0, 0
		}
		bytes += int64(reading.value)
		at = max(at, reading.End-p.alignment.skew)
	}
	return bytes, at
}
