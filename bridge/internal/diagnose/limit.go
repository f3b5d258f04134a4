package diagnose

import (
	"fmt"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These rules say that the GPU was the limit. Exactly one of them finds any stretch that has work. Their time is that
// of the work, less what other findings have claimed of it. Where there are counters, the evidence has the time that
// they cover, and a cause for each unit with the time for which that unit was in full use.
var (
	computeRule = limitRule(semconv.FindingComputeBound,
		"Do less arithmetic: use a lower precision and shapes that suit the tensor cores, or a faster GPU.")
	memoryRule = limitRule(semconv.FindingMemoryBound,
		"Move fewer bytes: fuse kernels, quantise the weights, or use larger batches.")
	gpuRule = limitRule(semconv.FindingGPUBound,
		"Look at the longest kernels; with --counters compute,memory, otelgpu says what limits them.")
)

const (
	causeArithmetic = "arithmetic"
	causeBandwidth  = "memory bandwidth"

	// leastUse is the use that a unit must reach to be called the limit. Below it, the kernels are too small to say.
	leastUse = 0.1
)

func limitRule(kind, advice string) *rule {
	return &rule{
		kind:    kind,
		rank:    rankLimit,
		find:    func(_ *Examiner, s *Stretch, f *Finding) bool { return findLimit(s, f) == kind && f.Lost > 0 },
		message: describeLimit,
		advice:  func(*Finding) string { return advice },
	}
}

// findLimit returns the kind of limit that a stretch has. The unit that is used more decides, however little more.
func findLimit(s *Stretch, f *Finding) (kind string) {
	f.Lost = s.Account[PartOwn] + s.BetweenKernels
	f.Lost -= s.IdleWhileHeld + s.Slowed + s.Pageable.Lost + s.Communication.Lost
	f.Evidence.Count = s.Launches
	f.Evidence.IsEstimate = s.Level == activity.LevelLight
	memory, hasMemory := s.counters.Share(activity.RoleDRAM)
	tensor, hasTensor := s.counters.Share(activity.RoleTensor)
	issue, hasIssue := s.counters.Share(activity.RoleIssue)
	compute := max(tensor, issue)
	if !hasMemory || !hasTensor && !hasIssue {
		return semconv.FindingGPUBound
	}
	f.Evidence.Time = f.Lost
	f.Evidence.AddCause(Cause{Name: causeArithmetic, Time: int64(compute * float64(f.Lost))})
	f.Evidence.AddCause(Cause{Name: causeBandwidth, Time: int64(memory * float64(f.Lost))})
	switch {
	case max(memory, compute) < leastUse:
		return semconv.FindingGPUBound
	case memory >= compute:
		return semconv.FindingMemoryBound
	default:
		return semconv.FindingComputeBound
	}
}

// countersOf returns the counters that were sampled while a stretch's work ran on its first device. It returns none
// if other work had a part in them.
func (e *Examiner) countersOf(s *Stretch) cost.Tallies {
	if !e.process.Sampled() || len(s.Devices) == 0 || len(s.Devices[0].Ran) == 0 {
		return nil
	}
	e.records = append(e.records[:0], s.Devices[0].Ran...)
	survey := e.process.Survey(s.Devices[0].Device, e.records)
	if isOverlapped(&survey) {
		return nil
	}
	return survey.Counters
}

func describeLimit(f *Finding) string {
	message := "The GPU was the limit: it worked for " + lostText(f)
	causes := f.Evidence.Causes
	if f.Evidence.Time <= 0 || len(causes) < 2 {
		return message + "."
	}
	use := func(name string) float64 {
		i := max(slices.IndexFunc(causes, func(c Cause) bool { return c.Name == name }), 0)
		return 100 * float64(causes[i].Time) / float64(f.Evidence.Time)
	}
	return fmt.Sprintf("%s, using %.0f%% of its %s and %.0f%% of its %s.",
		message, use(causeBandwidth), causeBandwidth, use(causeArithmetic), causeArithmetic)
}
