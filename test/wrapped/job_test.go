//go:build linux && !gpu

package wrapped

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// The two ranks run one after the other, so nothing but NCCL's ranges can tell which of their steps are the same.
func TestRanksMatchTheirMarkedStepsByNCCLsCommunicator(t *testing.T) {
	t.Parallel()
	const steps = 4
	const twoRanks = `export WORLD_SIZE=2; echo "$1" | RANK=0 "$0" && echo "$2" | RANK=1 "$0"`
	train := func(rank int) string {
		allReduce := []string{beginAllReduce, "nccl kernel", endCall}
		commands := append([]string{"init", fmt.Sprint("nccl manage ncclCommInitRank 7 2 ", rank, " 0")}, allReduce...)
		for step := range steps {
			commands = append(commands, fmt.Sprint("push step ", step), "launch 1 1")
			commands = append(commands, allReduce...)
			commands = append(commands, "pop")
		}
		return strings.Join(commands, "\n")
	}
	c := newCollector(t, fakeNCCL(t))
	c.start(otelgpu, "run", "--", "sh", "-c", twoRanks, puppet, train(0), train(1)).succeed()

	roots := sharedSteps(t, c)
	require.Len(t, roots, steps-1)
	for i, root := range roots {
		assert.Equal(t, fmt.Sprint("step ", i+1), root.Name)
		assert.Equal(t, int64(2), root.Int(semconv.StepRanks))
	}

	c = newCollector(t, fakeNCCL(t), "NCCL_COMM_ID=127.0.0.1:1")
	c.start(otelgpu, "run", "--", "sh", "-c", twoRanks, puppet, train(0), train(1)).succeed()
	assert.Empty(t, sharedSteps(t, c), "the next run would have the same communicator")
}
