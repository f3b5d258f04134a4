package diagnose

import (
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These name the causes of long gaps. Each completes the words "the host was".
const (
	causeCollection = "collecting Python's garbage"
	causeData       = "waiting for the data loader"
	causeBefore     = "in other code before the first launch"
	causeBetween    = "in other code between launches"
	causeAfter      = "in other code after the last kernel"
)

// shownHostCauses is the number of causes that a message names at most. Each must have a tenth of the time lost.
const shownHostCauses = 2

var hostCauses = []struct {
	part Part
	name string
}{
	{PartCollection, causeCollection},
	{PartData, causeData},
	{PartBefore, causeBefore},
	{PartHost, causeBetween},
	{PartAfter, causeAfter},
}

// hostRule finds that the device idled in long gaps. Its evidence has a cause for each thing that the host did.
var hostRule = &rule{
	kind: semconv.FindingHostBound,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		for _, cause := range hostCauses {
			stall := &s.Stalls[cause.part]
			if stall.Lost > 0 {
				f.Lost += stall.Lost
				f.Evidence.AddCause(Cause{Name: cause.name, Count: stall.Count, Time: stall.Lost})
			}
		}
		f.Evidence.IsEstimate = s.IdleWhileHeld > 0
		return f.Lost > 0
	},
	// Every request runs some code of its own, but a cause that has a name can be removed.
	notableShare: func(f *Finding) float64 {
		cause := f.chiefCause().Name
		if cause == causeCollection || cause == causeData {
			return notableShare
		}
		return 0.2
	},
	message: describeHost,
	advice:  adviseOnHost,
}

func describeHost(f *Finding) string {
	var causes []string
	for i, cause := range f.Evidence.Causes {
		if i == 0 || i < shownHostCauses && cause.Time >= f.Lost/10 {
			times := "once"
			if cause.Count > 1 {
				times = countText(cause.Count, "time", "times")
			}
			causes = append(causes, fmt.Sprintf("%s (%s, %s)", cause.Name, times, durationText(cause.Time)))
		}
	}
	if len(causes) == 0 {
		return fmt.Sprintf("The GPU idled in long gaps for %s.", lostText(f))
	}
	return fmt.Sprintf("The GPU idled for %s while the host was %s.", lostText(f), strings.Join(causes, " and "))
}

func adviseOnHost(f *Finding) string {
	switch f.chiefCause().Name {
	case causeCollection:
		return "Call gc.freeze() after start-up, raise gc.set_threshold, or keep fewer Python objects alive."
	case causeData:
		return "Give the data loader more workers and let it prefetch, or make each sample cheaper to load."
	default:
		return "Profile the host's code in those gaps, and shorten it or run it while the GPU has work queued."
	}
}
