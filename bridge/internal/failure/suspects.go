package failure

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

// A device does not say which kernel has faulted. That kernel is among the work that never got its times: a run
// without a time, or a launch without a valid record. But so may be work that had ended just before, since its times
// die with the context. Work is therefore cleared by a later wait that has succeeded.

const (
	// maxKernels and maxSuspects bound what a failure lists.
	maxKernels  = 32
	maxSuspects = 64

	// maxUntimed bounds the kernels of runs without a time that are kept. At the bound, the older half are forgotten.
	maxUntimed = 1 << 12

	// waitsGeneration is the size of a generation of the threads, and of the scopes, whose last waits are kept.
	waitsGeneration = 1 << 10

	// longestFlight is how long before a fault its kernel may have been launched.
	longestFlight = int64(time.Minute)

	// longestNamelessFlight is the same for a launch that has no record.
	longestNamelessFlight = int64(2 * time.Second)
)

// A history has what tells, after a fault, which work was in flight.
type history struct {
	untimed []join.Unfinished // oldest first

	// These have the start of the last wait that has succeeded.
	byThread aging.Map[uint32, int64]
	byScope  aging.Map[uint64, int64]
}

func newHistory() history {
	var h history
	h.byThread.Limit = waitsGeneration
	h.byScope.Limit = waitsGeneration
	return h
}

// noteCall takes a call that has succeeded. A copy waits for the work before it, unless it is asynchronous.
func (h *history) noteCall(call *activity.Call) {
	waits := call.Kind == activity.CallWait || call.Kind == activity.CallCopy && !strings.Contains(call.Name, "Async")
	if !waits {
		return
	}
	h.byThread.Put(call.Thread, call.Start)
	if call.Scope != 0 {
		h.byScope.Put(call.Scope, call.Start)
	}
}

// wasAwaited reports whether a wait has succeeded that began after a launch, on its thread or in its scope.
func (h *history) wasAwaited(u join.Unfinished) bool {
	byThread, _ := h.byThread.Get(u.Thread)
	var byScope int64
	if u.Scope != nil {
		byScope, _ = h.byScope.Get(u.Scope.ID)
	}
	return max(byThread, byScope) > u.Launched
}

// AddUntimed takes a run that has no time.
func (j *Judge) AddUntimed(run *join.Run) {
	h := &j.history
	if len(h.untimed) >= maxUntimed {
		h.untimed = slices.Delete(h.untimed, 0, len(h.untimed)/2)
	}
	for i := range run.Tallies {
		kind := run.Tallies[i].Kind
		if kind != activity.Kernel && kind != activity.Graph {
			continue
		}
		h.untimed = append(h.untimed, join.Unfinished{
			Scope:    run.Scope,
			Thread:   run.Thread,
			Launched: run.Launched,
			Name:     run.Names[i].Short,
			Device:   run.Run.Device,
		})
	}
}

// inFlight returns the work that may have caused a fault, in the order of its launches.
func (j *Judge) inFlight(in *incident) []join.Unfinished {
	since := in.first.Time - longestFlight
	all := j.Joiner.AppendUnfinished(slices.Clone(j.history.untimed), since, in.first.Time)
	all = slices.DeleteFunc(all, func(u join.Unfinished) bool {
		return u.Launched < since || u.Launched >= in.first.Time || u.Name != "" && !in.mayBeOn(u.Device)
	})
	slices.SortStableFunc(all, func(a, b join.Unfinished) int { return cmp.Compare(a.Launched, b.Launched) })

	// A launch that has no record, and so no name, may never have run, as in the capture of a graph.
	named := without(all, func(u join.Unfinished) bool { return u.Name == "" })
	recent := without(all, func(u join.Unfinished) bool { return in.first.Time-u.Launched > longestNamelessFlight })
	for _, flights := range [][]join.Unfinished{named, recent} {
		notAwaited := without(flights, j.history.wasAwaited)
		if len(notAwaited) > 0 {
			return notAwaited
		}
	}
	return named // The waits were for other streams.
}

func without(list []join.Unfinished, isUnwanted func(join.Unfinished) bool) []join.Unfinished {
	return slices.DeleteFunc(slices.Clone(list), isUnwanted)
}

// suspects returns the requests that had work in flight, each with its own error if it got one. If there are none,
// it returns the first request to get the error.
func (in *incident) suspects(flights []join.Unfinished) (suspects []sighting) {
	for _, flight := range flights {
		if indexOfRequest(suspects, flight.Scope) >= 0 || len(suspects) == maxSuspects {
			continue
		}
		suspect := sighting{activity.Failure{Time: in.first.Time}, flight.Scope}
		i := indexOfRequest(in.witnesses, flight.Scope)
		if i >= 0 {
			suspect.Failure = in.witnesses[i].Failure
		}
		suspects = append(suspects, suspect)
	}
	switch {
	case len(suspects) > 0:
		return suspects
	case len(in.witnesses) > 0:
		return in.witnesses[:1]
	default:
		return []sighting{{Failure: in.first}}
	}
}

func indexOfRequest(list []sighting, s *join.Scope) int {
	wanted := account.RequestID(s)
	return slices.IndexFunc(list, func(seen sighting) bool { return account.RequestID(seen.scope) == wanted })
}

// placeOnDevice gives an incident the device of its work, if no error has named one and all the work was on one.
func (in *incident) placeOnDevice(flights []join.Unfinished) {
	devices := map[uint32]bool{}
	for _, flight := range flights {
		if flight.Name != "" {
			devices[flight.Device] = true
		}
	}
	if len(devices) != 1 {
		return
	}
	for device := range devices {
		in.noteError(&activity.Failure{Time: in.first.Time, Device: device, HasDevice: true})
	}
}

// kernelNames returns each name once.
func kernelNames(flights []join.Unfinished) (names []string) {
	for _, flight := range flights {
		if flight.Name != "" && len(names) < maxKernels && !slices.Contains(names, flight.Name) {
			names = append(names, flight.Name)
		}
	}
	return names
}
