//go:build linux && gpu

package wrapped

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// queueServers are those of queue_servers.py that need no uvloop, with each way to batch and to answer.
var queueServers = []string{
	"one_future", "one_stream_priority", "one_unseen_simple_lazy", "one_three_workers", "dynamic_future_lazy",
	"dynamic_two_workers", "continuous_future", "continuous_event", "continuous_stream", "dispatching", "pipeline",
	"asyncio_one_lifo", "asyncio_dynamic_priority", "asyncio_in_executor", "asyncio_continuous_stream",
	"asyncio_dispatching", "asyncio_to_a_thread",
}

// A queueServer is what a server says that it did. All its launches are equally long.
type queueServer struct {
	Name     string
	Tenants  map[string]string // by the id of the request's span
	Launches [][]string        // the spans that each launch was for
}

// python/tests/test_queues.py runs the same program over the fakes.
func TestEnginesFollowItemsThroughQueues(t *testing.T) {
	for mode, timeKeys := range map[string][2]attribute.Key{
		"always": {semconv.ActivityDuration, semconv.ShareDuration},
		"light":  {semconv.Held, semconv.ShareHeld},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			arguments := append([]string{"torch"}, queueServers...)
			command := pythonScript("queue_servers.py", arguments...)
			p := startTraced(t, "--metric-attributes=tenant --mode="+mode, command...)
			servers := make([]queueServer, len(queueServers))
			for i := range servers {
				p.receive(&servers[i])
			}
			p.finish()

			spans := p.collector.forest()
			usages := usageByRequest(spans, timeKeys[0])
			for _, server := range servers {
				server.expectDeviceTime(t, usages)
			}
			expectSharesAddUp(t, spans, timeKeys[0], timeKeys[1])
			for _, tenant := range []string{"t0", "t1", "t2"} {
				assert.Positive(t, p.collector.Total(semconv.MetricCostTime.Name, attribute.String("tenant", tenant)))
			}
		})
	}
}

// A usage is a number of launches with their device time in nanoseconds.
type usage struct {
	launches, time float64
}

// usageByRequest returns what the spans give to each request's span. A batch's members get equal parts.
// Work with no parent is under the empty id.
func usageByRequest(spans forest, timeKey attribute.Key) map[string]usage {
	usages := map[string]usage{}
	for _, summary := range spans.ofType(semconv.TypeSummary) {
		requests := []string{summary.Parent}
		parts := 1.0
		batch := spans.parent(summary)
		if batch != nil && batch.Int(semconv.BatchSize) > 0 {
			requests = batch.LinkedSpans
			parts = float64(batch.Int(semconv.BatchSize))
		}
		for _, request := range requests {
			sum := usages[request]
			sum.launches += float64(summary.Int(semconv.KernelCount)) / parts
			sum.time += float64(summary.Int(timeKey)) / parts
			usages[request] = sum
		}
	}
	return usages
}

// expectDeviceTime checks where the server's device time went. A launch that no request got is taken to be as long as
// the server's other launches, or as those with no parent if they are longer.
func (s queueServer) expectDeviceTime(t *testing.T, got map[string]usage) {
	wanted := map[string]float64{}
	for _, requests := range s.Launches {
		for _, request := range requests {
			wanted[request] += 1 / float64(len(requests))
		}
	}
	var right usage
	var wrongTime float64
	for request := range s.Tenants {
		launches := min(got[request].launches, wanted[request])
		right.launches += launches
		right.time += launches * got[request].mean()
		wrongTime += (got[request].launches - launches) * got[request].mean()
	}
	missing := float64(len(s.Launches)) - right.launches
	all := right.time + missing*max(right.mean(), got[""].mean())
	t.Logf("FIGURES: %s: of %.1f ms in %d launches, %.2f%% went to the right requests and %.2f%% to wrong ones",
		s.Name, all/1e6, len(s.Launches), 100*right.time/all, 100*wrongTime/all)
	assert.GreaterOrEqual(t, right.time/all, 0.99, s.Name)
	assert.InDelta(t, 0, wrongTime, 1, "%s: the nanoseconds that went to wrong requests", s.Name)
}

// mean returns the time of one launch.
func (u usage) mean() float64 {
	if u.launches == 0 {
		return 0
	}
	return u.time / u.launches
}

// expectSharesAddUp allows for the batches with a member that is not traced, whose share has no span.
func expectSharesAddUp(t *testing.T, spans forest, timeKey, shareKey attribute.Key) {
	var whole, partial, shared int64
	for _, summary := range spans.ofType(semconv.TypeSummary) {
		batch := spans.parent(summary)
		switch {
		case batch == nil || batch.Int(semconv.BatchSize) == 0:
		case int64(len(batch.LinkedSpans)) == batch.Int(semconv.BatchSize):
			whole += summary.Int(timeKey)
		default:
			partial += summary.Int(timeKey)
		}
	}
	for _, share := range spans.ofType(semconv.TypeShare) {
		shared += share.Int(shareKey)
	}
	t.Logf("FIGURES: shares have %d ns; batches %d ns, and %d ns with an untraced member", shared, whole, partial)
	assert.GreaterOrEqual(t, shared, whole)
	assert.LessOrEqual(t, shared, whole+partial)
}
