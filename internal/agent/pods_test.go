//go:build linux

package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/reading"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestOnlyAProcessThatTheAgentSeesGivesItsPodToAReading(t *testing.T) {
	pod := []activity.Attribute{reading.Dimension(semconv.K8sPodName, "chat")}
	table := processTable{connected: []*process{{pid: 1, visible: true}, {pid: 2}, {pid: 3, visible: true}}}
	table.connected[0].pod.Store(&pod)
	table.connected[1].pod.Store(&pod)

	r := reading.Reading{Batch: &activity.Batch{}}
	r.Processes(4, map[uint32]uint64{1: 400, 2: 300, 3: 200, 4: 100})
	table.addPods(r.Batch.Counters)

	var got [][]activity.Attribute
	for _, sample := range r.Batch.Counters {
		got = append(got, sample.Dimensions)
	}
	pid := func(n int64) activity.Attribute { return reading.Dimension(semconv.ProcessPID, n) }
	assert.Equal(t, [][]activity.Attribute{nil, {pid(1), pod[0]}, {pid(2)}, {pid(3)}, {pid(4)}}, got)
}
