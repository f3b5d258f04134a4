//go:build linux && gpu

package wrapped

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// tenantArguments are those of testdata/tenant.cu. The kernels take about 0.3 ms and 1.5 ms.
var tenantArguments = [2][]string{{"small", "0.2", "140000"}, {"large", "0.6", "700000"}}

// A tenantBill compares what a tenant was billed with what its work takes alone. The times are in seconds.
type tenantBill struct {
	billed, inflated, alone float64
	marked                  map[string]int // its spans, by gpu.neighbour
}

// keptRecording returns the flag that records in $OUT, or else in a folder that the test removes.
func keptRecording(t *testing.T, name string) string {
	path := filepath.Join(cmp.Or(os.Getenv("OUT"), t.TempDir()), "tenants-"+name+".otelgpu")
	_ = os.Remove(path)
	return "--record=" + path
}

// billTenants makes two tenants work at once, ends them, calls export, and returns their bills.
func billTenants(t *testing.T, tenants [2]*gpuProgram, export func()) (bills [2]tenantBill) {
	for _, p := range tenants {
		p.call("calibrate", nil)
	}
	for _, p := range tenants {
		p.send("work")
	}
	for i, p := range tenants {
		var answer struct{ Seconds float64 }
		p.receive(&answer)
		bills[i].alone = answer.Seconds
	}
	for _, p := range tenants {
		p.finish()
	}
	export()
	for i, p := range tenants {
		name := tenantArguments[i][0]
		bill := &bills[i]
		bill.billed = p.collector.Total(semconv.MetricCostTime.Name, attribute.String("tenant", name))
		bill.inflated = p.collector.Total(semconv.MetricCostInflatedTime.Name)
		bill.marked = map[string]int{}
		for _, s := range p.collector.Spans() {
			neighbour, _ := s.Attributes[semconv.Neighbour].(string)
			bill.marked[neighbour]++
		}
		t.Logf("FIGURES: %s: billed %.3f s for work of %.3f s; %.3f s are said to be inflated; spans by neighbour: %v",
			name, bill.billed, bill.alone, bill.inflated, bill.marked)
	}
	t.Logf("FIGURES: billed 1 to %.2f", bills[1].billed/bills[0].billed)
	return bills
}

// It needs the GPU to itself.
func TestTwoTenantsAreBilledOneToThree(t *testing.T) {
	program := compileCUDA(t, "tenant.cu")
	start := func(c *collector, prefix []string, tenant int) *gpuProgram {
		j := c.start(slices.Concat(prefix, []string{program}, tenantArguments[tenant])...)
		return &gpuProgram{job: j, collector: c, limit: answerLimit}
	}
	for _, mode := range []string{"always", "light"} {
		t.Run("one agent, "+mode, func(t *testing.T) {
			c := newCollector(t)
			socket := "--socket=" + socketPath(t)
			agent := c.start(otelgpu, "agent", socket, "--detail=summary", keptRecording(t, "agent-"+mode))
			agent.awaitMessage("listening")
			env := strings.Fields("env " + c.start(otelgpu, "env", socket, "--mode="+mode).succeed())
			bills := billTenants(t, [2]*gpuProgram{start(c, env, 0), start(c, env, 1)}, func() {
				require.NoError(t, agent.Process.Signal(syscall.SIGTERM))
				agent.succeed()
			})
			assert.InEpsilon(t, 3, bills[1].billed/bills[0].billed, 0.1)
			assert.Positive(t, bills[0].marked[semconv.NeighbourTraced])
			assert.Zero(t, bills[0].inflated)
		})
		t.Run("a run each, "+mode, func(t *testing.T) {
			var tenants [2]*gpuProgram
			for i := range tenants {
				record := keptRecording(t, "run-"+mode+"-"+tenantArguments[i][0])
				run := []string{otelgpu, "run", "--mode=" + mode, "--detail=summary", record, "--"}
				tenants[i] = start(newCollector(t), run, i)
			}
			bills := billTenants(t, tenants, func() {})
			assert.Positive(t, bills[0].marked[semconv.NeighbourUntraced])

			// Only the driver can tell a run what the other took.
			// If it does not, the bill must say that it is inflated.
			if bills[0].inflated > bills[0].billed/2 {
				t.Log("FIGURES: the driver does not give these processes' shares")
				return
			}
			assert.InEpsilon(t, 3, bills[1].billed/bills[0].billed, 0.1)
		})
	}
}
