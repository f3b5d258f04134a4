//go:build linux

package wrapped

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// sharedSteps returns the roots of the steps that two ranks share, and checks that each has both ranks.
func sharedSteps(t *testing.T, c *collector) []*receiver.Span {
	t.Helper()
	roots := slices.DeleteFunc(c.Spans(), func(s *receiver.Span) bool {
		return s.Attributes[semconv.SpanType] != semconv.TypeJobStep || s.Name == semconv.BetweenStepsName
	})
	for _, root := range roots {
		var names []string
		for _, child := range root.Children {
			names = append(names, child.Name)
		}
		assert.Empty(t, root.Parent)
		assert.ElementsMatch(t, []string{"rank 0", "rank 1"}, names, root.Name)
	}
	return roots
}
