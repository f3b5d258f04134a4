//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpclient"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpsink"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// addRecentFaults adds faults to a run of eight minutes: some in its last two minutes, some that
// ended over five minutes ago, and some that deserve no alert.
func addRecentFaults(left time.Duration, hardware, process *activity.Batch) {
	add := func(samples ...activity.CounterSample) { hardware.Counters = append(hardware.Counters, samples...) }
	lose := func(reason string, n uint64) {
		process.Lost = append(process.Lost, activity.Count{Reason: reason, N: n})
	}
	now := hardware.Time
	if left%time.Second == 0 {
		hot := float64(0)
		if left < 2*time.Minute {
			hot = 1
		}
		add(reading(semconv.MetricThrottled, now, hot, semconv.ThrottleReason.String("thermal_hardware")))
	}
	addFindings(left, hardware, process)
	switch left {
	case 7 * time.Minute:
		add(reading(semconv.MetricXidErrors, now, 1, semconv.Xid.Int(13)),
			reading(semconv.MetricXidErrors, now, 1, semconv.Xid.Int(31)))
		lose(semconv.ReasonVendor, 5000)
		process.Interruptions = []activity.Count{{Reason: semconv.ReasonBypassed, N: 1}}
	case time.Minute:
		add(reading(semconv.MetricXidErrors, now, 1, semconv.Xid.Int(31)),
			reading(semconv.MetricXidErrors, now, 1, semconv.Xid.Int(79)))
		add(reading(semconv.MetricErrors, now, 1, semconv.HWType.String("gpu"),
			semconv.ErrorType.String("uncorrected")))
		lose(semconv.ReasonRingFull, 500)
		lose(semconv.ReasonOutsideCapture, 500)
		lose(semconv.ReasonInvalid, 1)
	}
}

// addFindings adds a leak, an untraced neighbour in the last four minutes, and a request that runs out of memory.
func addFindings(left time.Duration, hardware, process *activity.Batch) {
	leaked := activity.Allocation{Address: uint64(left), Bytes: 1e6, Time: process.Time - tick}
	process.Allocations = append(process.Allocations, leaked)
	if left == time.Minute {
		process.Failures = append(process.Failures, activity.Failure{
			Kind:   activity.OutOfMemory,
			Scope:  process.Scopes[0].ID,
			Thread: 1,
			Time:   process.Scopes[0].Start + ms,
			Error:  "cudaErrorMemoryAllocation",
			Final:  true,
		})
	}
	i := slices.IndexFunc(hardware.Counters, func(s activity.CounterSample) bool {
		return s.Name == semconv.MetricUtilization.Name
	})
	if i >= 0 && left < 4*time.Minute {
		hardware.Counters[i].Value = 1
		hardware.Counters = append(hardware.Counters, reading(semconv.MetricProcessCount, hardware.Time, 2))
	}
}

func TestAlertsFireOnMadeUpFaults(t *testing.T) {
	s := startStack(t)
	s.sendOnce(t, semconv.MetricSpansDropped, 64, semconv.Reason.String(semconv.ReasonExportFailed))
	end := s.replay(t, madeUp{name: "troubled", length: 8 * time.Minute, works: true, alter: addRecentFaults}.write(t),
		madeUp{name: "agent", length: 8 * time.Minute, alter: addRecentFaults}.write(t))
	var got []string
	for _, r := range s.rules(t) {
		if r.Type == "alerting" && !slices.Contains(alertsOfRanks, r.Name) {
			assert.NotEmpty(t, r.Alerts, "%s has not been seen to fire", r.Name)
		}
		for _, a := range r.Alerts {
			l := a.Labels
			line := fmt.Sprintln(r.Name, a.State, l["gpu_throttle_reason"], l["gpu_xid"], l["otelgpu_reason"],
				l["error_type"], l["gpu_operation"], l["gpu_finding"])
			got = append(got, strings.Join(strings.Fields(line), " "))
			summary := a.Annotations["summary"]
			assert.True(t, strings.HasPrefix(summary, l["hw_id"]+l["job"]+" "), "%s says %q", r.Name, summary)
		}
	}
	want := []string{
		"GPUMemoryGrowing firing",
		"GPURequestsFailed firing out_of_memory",
		"GPUThrottled firing thermal_hardware",
		"GPUTimeLost firing embed noisy_neighbour",
		"GPUTimeLost firing infer noisy_neighbour",
		"GPUUncorrectedECCError firing",
		"GPUXidError firing 31",
		"GPUXidError firing 79",
		"OtelgpuLightModeBypassed firing",
		"OtelgpuRecordsDropped firing ring_full",
		"OtelgpuSpansDropped firing export_failed",
	}
	slices.Sort(got)
	assert.Equal(t, want, got)
	s.expect(t, "Xid errors", end, nil, 0.05, map[string]float64{
		"13 " + madeUpGPU: 0,
		"31 " + madeUpGPU: 1,
		"79 " + madeUpGPU: 1,
	})
	// The neighbour is taken to have had 54% of each kernel's time, and the millisecond for which it waited.
	// It is not seen around the loss of records, a minute before the end.
	steady := end.Add(-90 * time.Second)
	s.expect(t, "Share of the requests' time that faults cost", steady, nil, 0.05, map[string]float64{
		"infer: noisy_neighbour": (0.54*60 + 1) / 62,
		"embed: noisy_neighbour": (0.54*20 + 1) / 22,
	})
	s.expect(t, "Cost that a neighbour has inflated", steady, nil, 0.05, map[string]float64{"made-up": 0.8})
	s.expect(t, "Failed requests", end, nil, 0, map[string]float64{"infer out_of_memory": 1})
	s.expect(t, "Device memory that keeps growing", end, nil, 0.05, map[string]float64{"made-up": 4e9})
	s.expect(t, "ECC errors", end, nil, 0.05, map[string]float64{"uncorrected": 1})
	s.expect(t, "Records dropped", end, nil, 0, map[string]float64{
		"vendor":          0,
		"ring_full":       500,
		"outside_capture": 500,
		"invalid":         1,
	})
	s.expect(t, "Spans dropped", end, nil, 0, map[string]float64{"export_failed": 64})
}

// sendOnce exports one point of a metric that no replay can cause.
func (s *stack) sendOnce(t *testing.T, m *semconv.Metric, value float64, with attribute.KeyValue) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+s.collector["OTLP_GRPC"])
	network, err := otlpclient.DialNetwork(func(err error) { t.Error(err) })
	require.NoError(t, err)
	sink := otlpsink.New(t.Context(), network, resource.NewSchemaless(attribute.String("service.name", "made-up")))
	sink.Measure(bridge.Measurement{Metric: m, Attributes: attribute.NewSet(with), Value: value, Time: time.Now()})
	_, err = sink.Close()
	require.NoError(t, err)
	require.NoError(t, network.Close())
}
