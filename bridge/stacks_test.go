package bridge

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A stackKeeper keeps the stack of each kernel, by the kernel's name.
type stackKeeper struct {
	NopObserver
	of map[string]*Stack
}

func (k *stackKeeper) Record(r *Record) { k.of[r.Name] = r.Stack }

func newStackRig(t *testing.T, config Config) (*rig, map[string]*Stack) {
	keeper := &stackKeeper{of: map[string]*Stack{}}
	config.Observers = []Observer{keeper}
	return newRig(t, config), keeper.of
}

// stackAt returns a stack in which a line of the program's own calls a library.
func stackAt(id, line uint32, layer string) activity.Stack {
	return activity.Stack{ID: id, Layer: layer, Frames: []activity.Frame{
		{Function: "main", File: "serve.py", Line: 90},
		{Function: "Model.forward", File: "model.py", Line: line},
		{Function: "Linear.forward", File: "torch/nn/modules/linear.py", Line: 134, Library: true},
	}}
}

// launchedFrom gives the batch's last launch a stack.
func launchedFrom(b *activity.Batch, stack uint32) { b.Launches[len(b.Launches)-1].Stack = stack }

func TestWorkHasTheStackOfItsLaunchOrOfItsNode(t *testing.T) {
	for _, imported := range []bool{false, true} {
		r, stacks := newStackRig(t, Config{Imported: imported})
		b := &activity.Batch{Stacks: []activity.Stack{
			stackAt(1, 12, "model.layers.7.mlp.fc2"),
			stackAt(2, 30, "Decoder_0.Block_11.Conv2d_3"),
			stackAt(3, 12, "model.layers.7.mlp.fc2"),
			stackAt(activity.MaxStackID+1, 1, "invalid"),
		}}
		for i, name := range []string{"none", "first", "second", "again", "unknown"} {
			r.kernel(b, 0, name, 1, 2, 3)
			launchedFrom(b, uint32(i))
		}
		r.kernel(b, 0, "invalid", 1, 2, 3)
		launchedFrom(b, activity.MaxStackID+1)
		r.kernel(b, 0, "node", 1, 2, 3).Stack = 2
		launchedFrom(b, 1)
		r.send(b, ms)

		require.Len(t, stacks, 7)
		first := stacks["first"]
		assert.Equal(t, "model.layers.*.mlp.fc2", first.Layer)
		assert.Equal(t, "model.layers.7.mlp.fc2", first.ExactLayer)
		assert.Equal(t, &activity.Frame{Function: "Model.forward", File: "model.py", Line: 12}, first.Own)
		assert.Equal(t, "Decoder_*.Block_*.Conv2d_*", stacks["second"].Layer)
		assert.Same(t, first, stacks["again"])
		assert.Same(t, first.Frames[0], stacks["second"].Frames[0])
		assert.Same(t, stacks["second"], stacks["node"])
		for _, name := range []string{"none", "unknown", "invalid"} {
			assert.Nil(t, stacks[name], name)
		}
	}
}

func TestAStackOutlivesTheReuseOfItsID(t *testing.T) {
	r, stacks := newStackRig(t, Config{})
	b := &activity.Batch{Stacks: []activity.Stack{stackAt(1, 12, "old")}}
	lateRecord := *r.kernel(b, 0, "late record", 1, 2, 3)
	launchedFrom(b, 1)
	r.kernel(b, 0, "early node", 4, 5, 6).Stack = 1
	lateLaunch := b.Launches[1]
	b.Launches = b.Launches[:1]
	b.Records = b.Records[1:]
	r.send(b, ms)

	b.Stacks = append(b.Stacks, stackAt(1, 13, "new"))
	b.Launches = append(b.Launches, lateLaunch)
	b.Records = append(b.Records, lateRecord)
	r.kernel(b, 0, "next", 7, 8, 9)
	launchedFrom(b, 1)
	r.send(b, 2*ms)
	assert.Equal(t, "old", stacks["late record"].Layer)
	assert.Equal(t, "old", stacks["early node"].Layer)
	assert.Equal(t, "new", stacks["next"].Layer)
}

func TestTheMemoryOfStacksIsBounded(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	r, stacks := newStackRig(t, Config{})
	before := heap()
	b := &activity.Batch{}
	padding := strings.Repeat("f", 200)
	for i := range uint32(100_000) {
		stack := stackAt(i%activity.MaxStackID+1, i, "layer")
		stack.Frames[0].Function = fmt.Sprint(padding, i)
		b.Stacks = append(b.Stacks, stack)
		if i%1000 == 999 {
			r.kernel(b, 0, "last", 1, 2, 3)
			launchedFrom(b, stack.ID)
			r.send(b, ms)
		}
	}
	assert.Less(t, heap()-before, int64(40<<20))
	assert.EqualValues(t, 99_999, stacks["last"].Own.Line)
	r.Close()
}

func TestSpansSayOnlyWhatAllTheirRecordsShareOfAStack(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{Stacks: []activity.Stack{
		stackAt(1, 12, "layers.0.mlp.up"),
		stackAt(2, 12, "layers.1.mlp.up"),
		stackAt(3, 13, "layers.1.mlp.up_gate"),
	}}
	b.Stacks[0].Operator = "aten::mm"
	scope := r.scope(b, sampled(1, 1), "")
	for i := range uint32(60) {
		r.kernel(b, scope, "one layer", 0, 0, 30)
		launchedFrom(b, 1+i%2)
		r.kernel(b, scope, "two layers", 0, 0, 20)
		launchedFrom(b, 2+i%2)
		r.kernel(b, scope, "partly known", 0, 0, 10)
		launchedFrom(b, i%2)
	}
	r.send(b, ms)
	r.Close()
	got := map[string]string{}
	for child := range r.trees[0].Children() {
		got[child.Name] = strings.Join(strings.Fields(fmt.Sprintln(
			text(child, semconv.Layer), text(child, semconv.ExactLayer), text(child, semconv.Operator),
			text(child, semconv.CodeFunction), text(child, semconv.CodeFile), number(child, semconv.CodeLine),
		)), " ")
	}
	assert.Equal(t, "layers.*.mlp.up layers.0.mlp.up aten::mm Model.forward model.py 12", got["one layer"])
	assert.Equal(t, "layers.*.mlp.up Model.forward model.py 12", got["one layer ×59"])
	assert.Equal(t, "layers.*.mlp 0", got["two layers ×59"])
	assert.Equal(t, "0", got["partly known ×59"])
	assert.Equal(t, "75% layers.*.mlp.up; 17% layers.*.mlp.up_gate", text(&r.trees[0].Summary, semconv.TopLayers))
}

func TestAFindingPointsToTheLineThatCostMost(t *testing.T) {
	const guilty, innocent = 1, 2
	faults := map[string]func(*hostThread){
		semconv.FindingSyncStall: func(h *hostThread) {
			for range 20 {
				h.launch(4, 400*us)
				h.wait()
				h.batch.Calls[len(h.batch.Calls)-1].Stack = guilty
				h.work(ms)
			}
		},
		semconv.FindingPageableCopy: func(h *hostThread) {
			for range 10 {
				h.upload(frameBytes, activity.Pageable)
				h.batch.Calls[len(h.batch.Calls)-1].Stack = guilty
				launchedFrom(&h.batch, guilty)
			}
		},
	}
	for kind, fault := range faults {
		s := newSimulation(t, activity.LevelFull)
		h := s.thread(1, ms)
		h.batch.Stacks = []activity.Stack{stackAt(guilty, 12, ""), stackAt(innocent, 99, "")}
		h.request(1, "work", func() {
			fault(h)
			// This wait is the longest, and costs nothing.
			h.launch(1, 15*ms)
			h.wait()
			h.batch.Calls[len(h.batch.Calls)-1].Stack = innocent
		})
		s.finish(t)
		findings := s.digest("work").Findings()
		require.Equal(t, kind, findings[0].Kind)
		assert.True(t, strings.HasSuffix(findings[0].Message(), "call is at model.py:12, in Model.forward."),
			findings[0].Message())
		span := &s.spansWith(semconv.Finding)[0].Summary
		assert.Equal(t, "model.py", text(span, semconv.CodeFile))
		assert.EqualValues(t, 12, number(span, semconv.CodeLine))
	}
}
