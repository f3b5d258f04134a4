package failure

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// retryPatience is how long a request that is still open has to recover from a refused allocation.
	retryPatience = int64(5 * time.Second)

	// maxRefusals bounds the refused allocations that wait for their verdict. At the bound, the oldest gets it.
	maxRefusals = 256
)

// A refusal is the latest of the allocations that were refused to one thread of a request.
//
// Allocators ask for what they may not get. PyTorch frees its cache and asks again, XLA asks for less, and cuDNN
// chooses an algorithm that needs no more memory than there is. So a refusal is forgiven if the thread then allocates
// or launches for the same request, unless the allocator has said that it has given up.
type refusal struct {
	sighting
	arrived int64 // when the latest came
}

// due returns the time of the verdict.
func (r *refusal) due() int64 {
	if r.Final || r.scope == nil {
		return r.arrived + patience
	}
	latest := r.arrived + retryPatience
	if !r.scope.Ended {
		return latest
	}
	return min(max(r.arrived, r.scope.End)+patience, latest)
}

// isOfThread reports whether the refusal is of a thread that works in a scope. A goroutine has its scope, and no
// thread of its own.
func (r *refusal) isOfThread(thread uint32, scope uint64) bool {
	return thread == r.Thread || r.scope != nil && r.scope.Lane != 0 && scope == r.Scope
}

func (j *Judge) addRefusal(seen *sighting) {
	// A framework raises its error on the thread that waited for the allocation, as in PyTorch's backward pass.
	i := slices.IndexFunc(j.refusals, func(r *refusal) bool {
		isSameThread := r.Final || seen.Final || r.isOfThread(seen.Thread, seen.Scope)
		return isSameThread && account.RequestID(r.scope) == account.RequestID(seen.scope)
	})
	if i >= 0 {
		j.refusals[i].merge(seen, j.Timeline.Now)
		return
	}
	if len(j.refusals) == maxRefusals {
		j.reportRefusal(j.refusals[0])
		j.refusals = slices.Delete(j.refusals, 0, 1)
	}
	j.refusals = append(j.refusals, &refusal{*seen, j.Timeline.Now})
}

// merge takes another error of the same request. What the allocator has said when it gave up goes before all else.
// A call that comes as an [activity.Failure] too has the same time, and tells less.
func (r *refusal) merge(seen *sighting, now int64) {
	if !r.Final && (seen.Final || seen.Time > r.Time) {
		r.sighting = *seen
		r.arrived = now
	}
}

// forgiveRetries forgets the refusals whose threads have gone on.
func (j *Judge) forgiveRetries(batch *activity.Batch) {
	j.refusals = slices.DeleteFunc(j.refusals, func(r *refusal) bool {
		isForgiven := !r.Final && j.hasGoneOn(r, batch)
		if isForgiven && r.scope != nil {
			r.scope.HoldSummaries(0)
		}
		return isForgiven
	})
}

func (j *Judge) hasGoneOn(r *refusal, batch *activity.Batch) bool {
	follows := func(thread uint32, scope uint64, at int64) bool {
		if at <= r.Time || !r.isOfThread(thread, scope) {
			return false
		}
		// Work outside any scope has no end, so only what follows soon is taken for the same request's.
		if r.scope == nil && at-r.Time > patience {
			return false
		}
		return account.RequestID(j.Scopes.FindForWork(scope)) == account.RequestID(r.scope)
	}
	return slices.ContainsFunc(batch.Calls, func(c activity.Call) bool {
		return c.Kind == activity.CallAllocate && c.Error == "" && follows(c.Thread, c.Scope, c.Start)
	}) || slices.ContainsFunc(batch.Launches, func(l activity.Launch) bool {
		return follows(l.Thread, l.Scope, l.Time)
	}) || slices.ContainsFunc(batch.Runs, func(run activity.Run) bool {
		return follows(run.Thread, run.Scope, run.Launched)
	})
}

func (j *Judge) judgeRefusals(now int64) {
	j.refusals = slices.DeleteFunc(j.refusals, func(r *refusal) bool {
		if now < r.due() {
			holdSummaries(r.scope, r.due())
			return false
		}
		j.reportRefusal(r)
		return true
	})
}

func (j *Judge) reportRefusal(r *refusal) {
	j.Report(j.newFailure(semconv.ErrorOutOfMemory, &r.Failure), r.scope)
}
