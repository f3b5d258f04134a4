//go:build linux && gpu

package wrapped

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

// loopParents counts the kernels of conditional.cu's loops by whether their range is that of their graph.
type loopParents struct {
	bridge.NopObserver
	ranges             map[uint64]string
	right, wrong, none int
}

func (p *loopParents) ScopeBegan(s *bridge.Scope) { p.ranges[s.ID] = s.Name }

func (p *loopParents) Record(r *bridge.Record) {
	switch {
	case !strings.Contains(r.Name, "turn"):
	case r.Owner.Scope == 0:
		p.none++
	case p.ranges[r.Owner.Scope] == fmt.Sprint("grid ", r.Grid[0]):
		p.right++
	default:
		p.wrong++
	}
}

func TestKernelsInAConditionalNodeHaveTheirGraphsParent(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "conditional")
	build(t, "nvcc", "-arch=native", "-o", program, filepath.Join(testdata, "conditional.cu"))
	path := filepath.Join(cmp.Or(os.Getenv("OUT"), t.TempDir()), "conditional.otelgpu")
	startUntraced(t, otelgpu, "run", "--graph-nodes", "--record", path, "--", program).finish()

	parents := &loopParents{ranges: map[uint64]string{}}
	joiner, err := bridge.New(nil, bridge.Config{Observers: []bridge.Observer{parents}})
	require.NoError(t, err)
	reader, err := recording.Open(path)
	require.NoError(t, err)
	defer reader.Close()
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if !batch.Hardware {
			joiner.Process(&batch)
		}
	}
	joiner.Close()
	t.Logf("FIGURES: kernels of loops with the right parent %d, a wrong one %d, none %d",
		parents.right, parents.wrong, parents.none)
	assert.Zero(t, parents.wrong)

	// CUPTI reports only some of a loop's kernels when they come this fast. Of those, only the kernels of a graph that
	// is nothing but a loop may be in doubt, and only while its launches queue up.
	assert.GreaterOrEqual(t, parents.right, 100)
	assert.Greater(t, parents.right, parents.none)
}
