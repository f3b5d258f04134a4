package timeline

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
)

func TestRanksAreComparedAsTheyComeAtBothLevels(t *testing.T) {
	for _, light := range []bool{false, true} {
		// The window is too small for the whole job, and the comparison does not depend on what it still holds.
		w, err := New(Config{Memory: LeastMemory})
		require.NoError(t, err)
		ranksPanel := func() *Ranks {
			panels, err := w.Snapshot().Panels(View{Width: 100})
			require.NoError(t, err)
			return panels.Ranks
		}
		assert.Nil(t, ranksPanel())

		delay := jobtest.Delay{Rank: 0, Data: 20 * time.Millisecond}
		simulation := jobtest.Job{Steps: 300, Light: light, Delays: []jobtest.Delay{delay}}.Simulate()
		for rank := range 2 {
			b, err := bridge.New(nil, bridge.Config{Observers: []bridge.Observer{w.NewObserver()}})
			require.NoError(t, err)
			for _, batch := range simulation.Batches(rank) {
				b.Process(batch)
			}
			b.Close()
			require.Len(t, ranksPanel().Rows, rank+1)
			require.Len(t, ranksPanel().Findings, rank)
		}
		assert.Positive(t, w.Status().Evicted)
		slow := ranksPanel().Rows[0]
		assert.True(t, slow.Straggler)
		assert.InEpsilon(t, 20e6, slow.LatePerStep, 0.01)
		assert.InEpsilon(t, 300*100e6, slow.Compute, 0.01)
		assert.Contains(t, ranksPanel().Findings[0].Message, "data loader")
	}
}
