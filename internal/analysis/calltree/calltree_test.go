package calltree

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

const t0 = int64(1_800_000_000e9)

// A process builds batches, and feeds them to a collector through a real bridge.
type process struct {
	*bridge.Bridge
	activity.Batch
	launched uint64
}

func newProcess(t *testing.T, c *Collector) *process {
	b, err := bridge.New(nil, bridge.Config{Observers: []bridge.Observer{c.NewObserver()}})
	require.NoError(t, err)
	return &process{Bridge: b}
}

func (p *process) scope(s activity.Scope) {
	s.Start = t0
	p.Scopes = append(p.Scopes, s)
}

func (p *process) kernel(name string, scope uint64, stack uint32, length int64) {
	p.launched++
	p.Launches = append(p.Launches, activity.Launch{Correlation: p.launched, Scope: scope, Stack: stack, Time: t0})
	p.Records = append(p.Records,
		activity.Record{Kind: activity.Kernel, Name: name, Correlation: p.launched, Start: t0, End: t0 + length})
}

func (p *process) send() {
	p.Time = t0 + 1e6
	p.Bridge.Process(&p.Batch)
	p.Reset()
}

func (p *process) end() {
	p.send()
	p.Close()
}

// contents returns the work of each path, which is followed by its labels.
func contents(tree *Tree) map[string]Amount {
	all := map[string]Amount{}
	for sample := range tree.Samples() {
		var names []string
		for _, frame := range slices.Backward(sample.Path) {
			names = append(names, frame.Name)
		}
		key := strings.Join(names, " > ") + " " + sample.Labels.Encoded(attribute.DefaultEncoder())
		all[strings.TrimSpace(key)] = sample.Amount
	}
	return all
}

func modelStack(id uint32, layer string, line uint32) activity.Stack {
	return activity.Stack{ID: id, Layer: layer, Operator: "aten::mm", Frames: []activity.Frame{
		{Function: "main", File: "serve.py", Line: 3},
		{Function: "forward", File: "model.py", Line: line},
		{Function: "linear", File: "torch/linear.py", Line: 9, Library: true},
	}}
}

func tenant(name string) []activity.Attribute {
	return []activity.Attribute{{Key: "tenant", Value: name}}
}

func TestEachShapeHasItsPath(t *testing.T) {
	for shape, want := range map[Shape]string{
		Whole:     "chat > step * > m > m.layers.* > m.layers.*.fc > main > forward > linear > aten::mm > gemm",
		ByLayer:   "chat > step * > m > m.layers.* > m.layers.*.fc > aten::mm > gemm",
		ByOwnCode: "chat > step * > main > forward > aten::mm > gemm",
		ByCode:    "chat > step * > main > forward > linear > aten::mm > gemm",
		Brief:     "m.layers.*.fc > forward > gemm",
	} {
		c := NewCollector(shape)
		for range 2 {
			p := newProcess(t, c)
			p.Stacks = []activity.Stack{modelStack(1, "m.layers.0.fc", 7), modelStack(2, "m.layers.11.fc", 7)}
			p.scope(activity.Scope{ID: 1, Operation: "chat", Attributes: tenant("acme")})
			p.scope(activity.Scope{ID: 2, Parent: 1, Kind: activity.ScopeRange, Name: "step 1"})
			p.scope(activity.Scope{ID: 3, Parent: 1, Kind: activity.ScopeRange, Name: "step 2, op_id = 4"})
			p.kernel("gemm", 2, 1, 10)
			p.kernel("gemm", 3, 2, 5)
			p.end()
		}
		assert.Equal(t, map[string]Amount{want + " tenant=acme": {Device: 30, Count: 4}}, contents(c.tree))
	}
}

func TestWorkWithNoStackOrNoScopeIsCounted(t *testing.T) {
	c := NewCollector(Whole)
	p := newProcess(t, c)
	p.scope(activity.Scope{ID: 1, Kind: activity.ScopeRange, Name: "train"})
	p.scope(activity.Scope{ID: 2, Parent: 1, Kind: activity.ScopeRange, Name: "forward"})
	p.kernel("a", 2, 0, 10)
	p.kernel("b", 0, 0, 5)
	p.end()
	assert.Equal(t, map[string]Amount{
		"train > forward > a":     {Device: 10, Count: 1},
		"(outside any scope) > b": {Device: 5, Count: 1},
	}, contents(c.tree))
	assert.Equal(t, [2]int64{t0, t0 + 10}, [2]int64{c.start, c.end})
}

func TestABatchIsSharedOutExactlyAndHeldTimeStaysApart(t *testing.T) {
	c := NewCollector(Whole)
	p := newProcess(t, c)
	p.scope(activity.Scope{ID: 1, Kind: activity.ScopeBatch, Name: "step", Members: []activity.Member{
		{Weight: 1, Attributes: tenant("a"), Phase: activity.PhasePrefill},
		{Weight: 1, Attributes: tenant("a"), Phase: activity.PhaseDecode},
		{Weight: 1, Attributes: append(tenant("b"), activity.Attribute{Key: "gpu.operation", Value: "chat"})},
	}})
	p.kernel("k", 1, 0, 100)
	p.Runs = []activity.Run{{
		Scope:    1,
		Launched: t0,
		Start:    t0,
		End:      t0 + 10,
		Tallies:  []activity.Tally{{Kind: activity.Kernel, Name: "k", Count: 3}},
	}}
	p.end()
	assert.Equal(t, map[string]Amount{
		"step > k gpu.phase=prefill,tenant=a":           {Device: 33},
		"step > k gpu.phase=decode,tenant=a":            {Device: 34, Count: 1},
		"chat > step > k tenant=b":                      {Device: 33},
		"step > (held time) gpu.phase=prefill,tenant=a": {Held: 3},
		"step > (held time) gpu.phase=decode,tenant=a":  {Held: 4},
		"chat > step > (held time) tenant=b":            {Held: 3},
	}, contents(c.tree))
}

func TestAPatternTakesTheWorkOfTheNamesThatItReplaces(t *testing.T) {
	tree := New(Whole)
	for _, name := range []string{"GET /ann", "GET /bob"} {
		tree.Add(Site{Operation: name, Kernel: "k"}, 0, Amount{Device: 1})
		tree.rename(name, "GET /*")
	}
	assert.Equal(t, map[string]Amount{"GET /* > k": {Device: 2}}, contents(tree))
}

func TestARankingSumsByTheInnermostFrame(t *testing.T) {
	c := NewCollector(Brief)
	p := newProcess(t, c)
	p.Stacks = []activity.Stack{modelStack(1, "m.fc", 7), modelStack(2, "m.norm", 7), modelStack(3, "", 8)}
	p.kernel("gemm", 0, 1, 10)
	p.kernel("bias", 0, 1, 2)
	p.kernel("norm", 0, 2, 11)
	p.kernel("argmax", 0, 3, 1)
	p.kernel("no stack", 0, 0, 50)
	p.end()
	assert.Equal(t, []Rank{
		{Frame{Kind: KindLayer, Name: "m.fc"}, Amount{Device: 12, Count: 2}, "gemm"},
		{Frame{Kind: KindLayer, Name: "m.norm"}, Amount{Device: 11, Count: 1}, "norm"},
	}, c.tree.Ranking(KindLayer))
	assert.Equal(t, []Rank{
		{Frame{KindCode, "forward", "model.py", 7}, Amount{Device: 23, Count: 3}, "norm"},
		{Frame{KindCode, "forward", "model.py", 8}, Amount{Device: 1, Count: 1}, "argmax"},
	}, c.tree.Ranking(KindCode, KindLibrary))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsBoundedAndTotalsStayExactWithManyStacks(t *testing.T) {
	const stacks = 100_000
	before := liveHeap()
	c := NewCollector(Whole)
	p := newProcess(t, c)
	p.scope(activity.Scope{ID: 1, Operation: "chat", Attributes: tenant("even")})
	p.scope(activity.Scope{ID: 2, Operation: "chat", Attributes: tenant("odd")})
	for i := range uint32(stacks) {
		stack := modelStack(2+i%1000, "m.fc", i)
		stack.Frames[1].Function = fmt.Sprint("generated_", i)
		p.Stacks = append(p.Stacks, stack)
		p.kernel("small", uint64(1+i%2), stack.ID, 3)
		if i%1000 == 999 {
			p.Stacks = append(p.Stacks, modelStack(1, "m.hot", 1))
			p.kernel("hot", 1, 1, 500)
			p.send()
		}
	}
	p.end()
	grown := liveHeap() - before
	t.Logf("the tree takes %d MiB", grown>>20)
	assert.Less(t, grown, int64(48<<20))

	all := contents(c.tree)
	assert.Less(t, len(all), stacks)
	assert.Equal(t, Amount{Device: 50_000, Count: 100},
		all["chat > m > m.hot > main > forward > linear > aten::mm > hot tenant=even"])
	byTenant := map[string]int64{}
	for path, amount := range all {
		_, name, _ := strings.Cut(path, "tenant=")
		byTenant[name] += amount.Device
	}
	assert.Equal(t, map[string]int64{"even": 3*stacks/2 + 50_000, "odd": 3 * stacks / 2}, byTenant)
	assert.EqualValues(t, 3*stacks, c.tree.Ranking(KindLayer)[0].Device)
}

func TestEverNewOperationsAndLabelsStayWithinBounds(t *testing.T) {
	const count = 2 * maxLabelSets
	tree := New(Whole)
	tree.limit = 2 << 20
	for i := range count {
		labels := tree.labelsOf(attribute.NewSet(attribute.Int("tenant", i)))
		tree.Add(Site{Operation: fmt.Sprint("operation ", i), Kernel: "k"}, labels, Amount{Device: 7, Count: 1})
		require.LessOrEqual(t, tree.bytes, tree.limit)
	}
	assert.Len(t, tree.labelSets, maxLabelSets)
	assert.Equal(t, Amount{Device: 7 * count, Count: count}, tree.Total())
	assert.Contains(t, contents(tree), "(others) otel.metric.overflow=true")
}
