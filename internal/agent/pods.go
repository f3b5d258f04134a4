//go:build linux

package agent

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/hardware"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// podOf returns the attributes of a process's resource that name its place in Kubernetes, if it has any.
func podOf(res *resource.Resource) (pod []activity.Attribute) {
	for _, key := range []attribute.Key{semconv.K8sNamespaceName, semconv.K8sPodName, semconv.K8sContainerName} {
		value, ok := res.Set().Value(key)
		if ok {
			pod = append(pod, activity.Attribute{Key: string(key), Value: value.AsString()})
		}
	}
	return pod
}

// A podMonitor adds the pod to what the driver says of each traced process. Those readings are exported under the
// agent's resource, and the driver knows only a process id.
type podMonitor struct {
	*hardware.Monitor
	processes *processTable
}

// Read implements [pipeline.Monitor].
func (m podMonitor) Read(b *activity.Batch) bool {
	hasDevices := m.Monitor.Read(b)
	m.processes.addPods(b.Counters)
	return hasDevices
}

// addPods extends the dimensions of the samples that name a process of the table.
func (t *processTable) addPods(samples []activity.CounterSample) {
	for i := range samples {
		sample := &samples[i]
		for _, dimension := range sample.Dimensions {
			pid, isNumber := dimension.Value.(int64)
			if isNumber && dimension.Key == string(semconv.ProcessPID) {
				sample.Dimensions = slices.Concat(sample.Dimensions, t.podOfPID(pid))
			}
		}
	}
}

// podOfPID passes over the processes that the agent cannot see, whose own ids can equal another's by chance.
func (t *processTable) podOfPID(pid int64) []activity.Attribute {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.connected {
		pod := p.pod.Load()
		if p.visible && p.pid == pid && pod != nil {
			return *pod
		}
	}
	return nil
}
