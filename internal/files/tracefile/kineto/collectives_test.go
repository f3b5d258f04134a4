package kineto

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKernelsArgumentsTellItsCollective(t *testing.T) {
	kernels := []struct{ name, group, elementType, more, want string }{
		{"allreduce", "0", "Float", `"In msg nelems":100,"Seq":12`, "all_reduce #12 of 400"},
		{"_allgather_base", "0", "BFloat16", `"In msg nelems":10,"Out msg nelems":40`, "all_gather #0 of 20"},
		{"_reduce_scatter_base", "1", "Float8_e5m2", `"In msg nelems":8,"Out msg nelems":2`, "reduce_scatter #0 of 2"},
		{"all_to_allv", "0", "Long", `"In msg nelems":40`, "all_to_all #0 of 80"},
		{"recv", "0", "Half", `"Out msg nelems":3,"Seq":2`, "recv #0 of 6"},
		{"new", "0", "New", `"In msg nelems":"many","dtype":[1]`, " #0 of 0"},
	}
	events := []string{`{"ph":"X","cat":"kernel","name":"gemm","ts":1,"dur":1,"args":{"correlation":99}}`}
	for i, k := range kernels {
		events = append(events, fmt.Sprintf(`{"ph":"X","cat":"kernel","name":"ncclDevKernel_Generic",
			"ts":1,"dur":1,"args":{
			"correlation":%d,"Collective name":%q,"Process Group Name":%q,"dtype":%q,"Group size":4,%s}}`,
			i+1, k.name, k.group, k.elementType, k.more))
	}
	collectives := read(t, `{"traceEvents":[`+strings.Join(events, ",")+`]}`).Collectives

	require.Len(t, collectives, len(kernels))
	for i, c := range collectives {
		assert.Equal(t, kernels[i].want, fmt.Sprintf("%s #%d of %d", c.Operation, c.Sequence, c.Bytes))
		assert.Equal(t, uint64(i+1), c.Correlation)
		assert.Equal(t, uint32(4), c.Ranks)
		assert.False(t, c.HasRank())
		assert.Equal(t, kernels[i].group == "0", c.Communicator == collectives[0].Communicator)
	}
}
