package rocprof

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/amd/amdgpu"
)

// An agent is a CPU or a GPU.
type agent struct {
	handle       uint64
	node         uint64
	logical      uint64
	gpu          bool
	uuid         uint64
	domain       uint64
	location     uint64
	product      string
	architecture string
}

// A CSV file's reference to an agent is its number, with one of these styles in the bits above it.
const (
	byNode    = iota << 32 // 2
	byLogical              // Agent 2
	byGPU                  // GPU 0
	byCPU                  // CPU 0
)

// findAgents takes the agent table that goes with the process: its own, or else one
// of the same folder, which is of the same machine.
func (c *process) findAgents(parts []*part) {
	own := &process{}
	nearestFirst := []func(table, p *part) bool{
		func(table, p *part) bool { return table == p || !table.isWhole() && same(table.guid, p.guid) },
		func(table, p *part) bool { return same(table.stem, p.stem) },
		func(table, p *part) bool { return !p.compute && !table.isWhole() && table.folder == p.folder },
	}
	for _, near := range nearestFirst {
		for _, table := range parts {
			own.parts = []*part{table}
			if len(table.agents) > 0 && anyPair(own, c, near) {
				c.agents = slices.DeleteFunc(slices.Clone(table.agents), func(a agent) bool { return !a.gpu })
				slices.SortStableFunc(c.agents, func(a, b agent) int { return cmp.Compare(a.node, b.node) })
				return
			}
		}
	}
}

// device returns the GPU that a part's reference means. Its index is its place among
// the machine's GPUs, or with no agent table the number that the file has.
func (c *process) device(p *part, reference uint64) activity.Device {
	number := uint64(uint32(reference))
	find := func(match func(agent) bool) int { return slices.IndexFunc(c.agents, match) }
	at := -1
	style := reference - number
	switch {
	case p.isWhole():
		at = find(func(a agent) bool { return a.handle == reference })
	case style == byGPU && number < uint64(len(c.agents)):
		at = int(number)
	case style == byLogical:
		at = find(func(a agent) bool { return a.logical == number })
	}
	if at < 0 && !p.isWhole() && reference < byGPU {
		at = find(func(a agent) bool { return a.node == number })
	}
	if at < 0 {
		id := fmt.Sprint("agent-", number) // CPUs are counted too
		if style == byGPU {
			id = fmt.Sprint("gpu-", number)
		}
		return activity.Device{Index: uint32(number) + uint32(len(c.agents)), ID: id, Vendor: amdgpu.Vendor}
	}
	a := c.agents[at]
	if a.product == "unknown" { // to libdrm, as new chips are
		a.product = ""
	}
	id := amdgpu.ID(a.uuid, uint32(a.domain), uint32(a.location))
	if p.database != nil && a.uuid == 0 && a.domain == 0 && a.location == 0 {
		id = fmt.Sprint("agent-", a.node)
	}
	return activity.Device{
		Index:  uint32(at),
		ID:     id,
		Vendor: amdgpu.Vendor,
		Model:  cmp.Or(a.product, a.architecture),
	}
}

func (r *reader) addAgent(p *part, a agent) error {
	if len(p.agents) == maxAgents {
		return fmt.Errorf("a machine's agents are over the limit of %d", maxAgents)
	}
	p.agents = append(p.agents, a)
	r.budget.spend(entrySize + len(a.product) + len(a.architecture))
	return r.budget.err()
}
