package collective

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
)

const (
	// launchDelay is how long after its call has returned a collective may be launched, unless another is
	// called first. NCCL launches those of a non-blocking communicator on a thread of its own.
	launchDelay = int64(100 * time.Millisecond)

	// maxPeriods bounds the periods of a backlog.
	maxPeriods = 256
)

// A Hang says that a collective has not ended for too long, or that this is no longer so.
type Hang struct {
	// Unfinished has the communicator's collectives that have not been seen to end, oldest first. It is never empty.
	Unfinished []activity.Collective

	// Uncertain says that what hangs may not be the first of those, but any work that was launched at about its
	// time. At the level full, a kernel that does not end holds back the records of those just before it.
	Uncertain bool

	// Waited is the nanoseconds for which the first has not ended.
	Waited int64

	// Over says that the hang has ended: the collective did, or its communicator or its process.
	Over bool
}

// A wait is for a call that has not ended, as far as the process can tell.
type wait struct {
	call      *call
	since     int64
	uncertain bool // as in a [Hang]
}

// watch begins to follow a call until it ends.
func (st *Stage) watch(c *call) {
	st.calls++
	c.order = st.calls
	st.open = append(st.open, c)
	if len(st.open) > maxWaiting {
		st.open = slices.DeleteFunc(st.open, (*call).hasEnded)
		st.open = slices.Delete(st.open, 0, max(len(st.open)-maxWaiting/2, 0))
	}
}

// hasEnded reports whether a call is known to have ended. One rank's calls on a communicator run in their order.
func (c *call) hasEnded() bool {
	m := c.communicator
	return len(c.group.parts) > 0 || m.closed || m.counted && c.order <= m.finishedOrder
}

func (st *Stage) setBacklog(b *activity.Backlog) {
	st.backlog.Time = min(b.Time, st.Timeline.Now)
	st.backlog.Graph = b.Graph
	st.backlog.Launched = append(st.backlog.Launched[:0], b.Launched[:min(len(b.Launched), maxPeriods)]...)
}

// waitFor returns the wait for a call, or nil unless the process has said that work which it launched during the
// call has not ended. Only that makes a hang. A call may also lack a record because it launched nothing, because it
// was captured into a graph, or because the record was lost.
func (st *Stage) waitFor(c *call) *wait {
	returned := max(c.Time, c.group.returned)
	latestLaunch := returned + launchDelay
	if c.group.followed != 0 {
		latestLaunch = max(returned, min(latestLaunch, c.group.followed-1))
	}
	var isInBacklog, isCertain bool
	for _, p := range st.backlog.Launched {
		if p.From <= latestLaunch && c.Time <= p.Until {
			isInBacklog = true
			isCertain = isCertain || p.From == p.Until
		}
	}
	if !isInBacklog {
		return nil
	}
	w := &wait{call: c, since: c.Time, uncertain: !isCertain}
	// A call that was queued behind others has waited only since they ended.
	if c.communicator.counted {
		w.since = max(w.since, c.communicator.lastEnd)
	}
	// A thread whose collective is stuck soon stops, at a wait or at a full queue. While it goes on calling, what has
	// not ended is other work, such as a kernel that is meant to run for ever.
	if w.uncertain {
		w.since = max(w.since, st.lastCallOf(c.Thread))
	}
	return w
}

// lastCallOf returns the time of a thread's last call that has not been seen to end, or zero.
func (st *Stage) lastCallOf(thread uint32) int64 {
	for _, c := range slices.Backward(st.open) {
		if c.Thread == thread {
			return c.Time
		}
	}
	return 0
}

// findWaits gives each communicator the wait for its oldest collective that has not ended.
func (st *Stage) findWaits() {
	for _, m := range st.communicators.all {
		m.stuck = nil
	}
	for _, c := range st.open {
		if c.communicator.stuck == nil && st.Timeline.Plausible(c.Time) {
			c.communicator.stuck = st.waitFor(c)
		}
	}
	launched := st.backlog.Graph
	isAheadOfGraph := func(m *communicator) bool { return m.stuck != nil && m.stuck.call.Time < launched }
	if launched == 0 || !st.Timeline.Plausible(launched) || slices.ContainsFunc(st.communicators.all, isAheadOfGraph) {
		return
	}
	// A replay does not tell its communicators, so the unknown one waits for it.
	graph := st.newCall(&activity.Collective{Operation: activity.InGraph, Time: launched}, &group{})
	graph.communicator.stuck = &wait{call: graph, since: max(launched, st.lastGraphEnd)}
}

// Measure judges the collectives that have not ended, and emits the gauges.
func (st *Stage) Measure() {
	if len(st.communicators.all) == 0 {
		return
	}
	if st.Timeline.ExitedAt != 0 {
		st.backlog = activity.Backlog{}
	}
	isIdle := len(st.backlog.Launched) == 0
	st.open = slices.DeleteFunc(st.open, func(c *call) bool {
		return c.hasEnded() || isIdle && st.Timeline.Now-c.Time > limits.LaunchPatience
	})
	st.findWaits()
	for _, m := range st.communicators.all {
		st.judge(m)
	}
	st.communicators.measure()
}

// judge begins or ends the hang of a communicator. It goes by the time of the process's own word, so a process
// that has been stopped does not begin to hang.
func (st *Stage) judge(m *communicator) {
	m.waited = 0
	if m.stuck != nil {
		m.waited = max(st.backlog.Time-m.stuck.since, 0)
	}
	isHung := m.waited >= st.HangAfter
	switch {
	case isHung && m.hang == nil:
		m.hang = &Hang{Unfinished: st.unfinishedFrom(m.stuck.call), Uncertain: m.stuck.uncertain, Waited: m.waited}
		st.Hang(m.hang)
	case isHung:
		m.hang.Waited = m.waited
	case m.hang != nil:
		m.hang.Over = true
		st.Hang(m.hang)
		m.hang = nil
	}
}

// unfinishedFrom returns a call's collective, and the later ones of its communicator.
func (st *Stage) unfinishedFrom(first *call) []activity.Collective {
	list := []activity.Collective{first.Collective}
	for _, c := range st.open {
		if c.communicator == first.communicator && c.order > first.order {
			list = append(list, c.Collective)
		}
	}
	return list
}

// Close reports the collectives that have ended. Nothing hangs in a process that is no longer watched.
func (st *Stage) Close() {
	st.Flush()
	st.open = nil
	st.backlog = activity.Backlog{}
}
