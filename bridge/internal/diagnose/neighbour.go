package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// untracedCause is the name of the cause that stands for all the processes that are not traced.
const untracedCause = "a process that is not traced"

// shownNeighbours is the number of neighbours that a message names.
const shownNeighbours = 2

// neighbourRule finds that other processes had the GPU. Its evidence has the time by which they inflate that of the
// request's work, and a cause for each of them.
var neighbourRule = &rule{
	kind: semconv.FindingNoisyNeighbour,
	rank: rankFault,
	find: findNeighbour,
	// It also inflates what is measured, so it matters sooner than other faults.
	notableShare: func(*Finding) float64 { return 0.05 },
	message:      describeNeighbour,
	advice: func(*Finding) string {
		return "Give the processes separate GPUs or MIG instances, or run their work in one process."
	},
}

// timeOfNeighbours returns how much of a stretch other processes took: of the time in which the request's work
// seemed to run, and of the time in which it waited for an idle device. The account moves both to [PartNeighbour],
// from [PartOwn] and from [PartLatency], before any rule sees it.
func (e *Examiner) timeOfNeighbours(s *Stretch) (ofRunning, ofWaiting int64) {
	// A request waits for its slowest device, so the device that lost most counts.
	s.neighbours = nil
	for _, d := range s.Devices {
		neighbours := e.process.Neighbours(d.Device, d.Ran, d.Waited)
		var running, waiting int64
		for _, n := range neighbours {
			running += n.OfRunning
			waiting += n.OfWaiting
		}
		if running+waiting > ofRunning+ofWaiting {
			s.neighbours = neighbours
			ofRunning = running
			ofWaiting = waiting
		}
	}
	return ofRunning, ofWaiting
}

func findNeighbour(_ *Examiner, s *Stretch, f *Finding) bool {
	// A GPU of its own would not make the host launch any faster.
	f.Lost = min(s.Account[PartNeighbour], s.Length()-max(s.Launching, s.IdleWhileHeld))
	for _, n := range s.neighbours {
		f.Evidence.Time += n.OfRunning
		f.Evidence.AddCause(Cause{Name: cmp.Or(n.Name, untracedCause), Count: 1, Time: n.OfRunning + n.OfWaiting})
	}
	return f.Lost > 0
}

func describeNeighbour(f *Finding) string {
	var names []string
	about := ""
	for _, cause := range f.Evidence.Causes[:min(len(f.Evidence.Causes), shownNeighbours)] {
		names = append(names, cause.Name)
		if cause.Name == untracedCause {
			about = "an estimated "
		}
	}
	message := fmt.Sprintf("The GPU was shared with %s, which cost %s%s",
		cmp.Or(strings.Join(names, " and "), "another process"), about, lostText(f))
	if f.Evidence.Time > 0 {
		message += " and inflates the measured GPU time by " + durationText(f.Evidence.Time)
	}
	var taken int64
	for _, cause := range f.Evidence.Causes {
		taken += cause.Time
	}
	if taken > 2*f.Lost {
		message += "; the GPU was away for " + durationText(taken) + ", but mostly while the host was still launching"
	}
	return message + "."
}

// AppendNeighbour appends the attribute that marks a span whose device another process used, if one did.
func (e *Examiner) AppendNeighbour(
	list []attribute.KeyValue, d *work.Device, during interval.Interval,
) []attribute.KeyValue {
	neighbour := e.process.NeighbourDuring(d, during)
	if neighbour == "" {
		return list
	}
	return append(list, semconv.Neighbour.String(neighbour))
}
