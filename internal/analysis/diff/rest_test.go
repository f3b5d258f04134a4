package diff

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
)

// unscoped returns work outside any scope, with so many launches of each item.
func unscoped(level activity.Level, launches map[item]float64) *side {
	s := newSide()
	s.level = level
	for it, count := range launches {
		work := amount{count: count, time: count * millisecond}
		s.work[it] = &groups{work}
		s.steady[0].add(work)
	}
	return s
}

func TestAKernelThatBothRunsHaveDoesNotComeWithAProfileWindow(t *testing.T) {
	inLayer := item{kernel: "gemm", layer: "up", foldedLayer: "up"}
	full := unscoped(activity.LevelFull, map[item]float64{inLayer: 100})
	light := unscoped(activity.LevelLight, map[item]float64{{kernel: "gemm"}: 100})
	c := &comparer{}
	c.compareRest(map[string][]*side{explain.Unscoped: {full}}, map[string][]*side{explain.Unscoped: {light, full}})

	assert.Len(t, c.Operations, 1)
	assert.Empty(t, c.Changes)
	assert.Contains(t, strings.Join(c.Notes, " "), "different levels")
}
