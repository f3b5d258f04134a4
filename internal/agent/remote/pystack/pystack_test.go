package pystack

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// test/wrapped compares the lines and frames with those of each real Python.

func TestFilesAreNamedFromTheirPackageOrFolder(t *testing.T) {
	folders := []string{"/", "/home/u", "/home/u/project", ""}
	for file, want := range map[string]activity.Frame{
		"/opt/v/lib/python3.12/site-packages/torch/nn/a.py": {File: "torch/nn/a.py", Library: true},
		"/usr/lib/python3/dist-packages/numpy/a.py":         {File: "numpy/a.py", Library: true},
		"/usr/lib64/python3.9/asyncio/events.py":            {File: "asyncio/events.py", Library: true},
		"/tmp/torchinductor_u/ab/cabc.py":                   {File: "cabc.py", Library: true},
		"/home/u/.cache/x/otelgpu/_backward.py":             {File: ".cache/x/otelgpu/_backward.py", Library: true},
		"<frozen runpy>":                                    {File: "<frozen runpy>", Library: true},
		"<eval_with_key>.0 from /home/u/a.py:9 in forward":  {File: "<eval_with_key>.0", Library: true},
		"<doctest /home/u/a.py[0]>":                         {File: "<doctest>", Library: true},
		`C:\Users\u\a.py`:                                   {File: "a.py"},
		"file:///home/u/project/a.py":                       {File: "a.py"},
		"<string>":                                          {File: "<string>"},
		"/home/u/project/./models/llama.py":                 {File: "models/llama.py"},
		"/home/user/private/a.py":                           {File: "a.py"},
		"../private/a.py":                                   {File: "a.py"},
		"models/llama.py":                                   {File: "models/llama.py"},
	} {
		var got activity.Frame
		got.File, got.Library = shortName(file, folders)
		assert.Equal(t, want, got, file)
	}
}

// addFrames adds frames of functions that have these first lines, outermost first. Each line is its code's key too.
func addFrames(c *Catalog, key uint64, lines ...uint32) {
	raw := make([]RawFrame, len(lines))
	for i, line := range lines {
		c.AddCode(uint64(line), Code{Function: "f", File: "a.py", FirstLine: line, Version: 9})
		raw[len(lines)-1-i].Code = uint64(line)
	}
	c.AddFrames(key, raw)
}

func linesOf(stack *Stack) (lines []uint32) {
	for _, frame := range stack.frames {
		lines = append(lines, frame.Line)
	}
	return lines
}

func TestPlacesResolveToWhatIsKnown(t *testing.T) {
	c := NewCatalog()
	addFrames(c, 1, 10, 20, 30)
	addFrames(c, 2, 10, 20, 40)
	addFrames(c, 3, 10, 20, 40)
	c.AddFrames(4, []RawFrame{{Code: 10}, {Code: 99}})

	assert.Equal(t, []uint32{10, 20}, linesOf(c.Resolve(Place{Earlier: 1, Frames: 2, Between: true})))
	assert.Same(t, c.Resolve(Place{Frames: 2}), c.Resolve(Place{Frames: 3}), "stacks that read the same")
	assert.Nil(t, c.Resolve(Place{Frames: 4}), "frames with unknown code")
	assert.Equal(t, &Stack{backward: true}, c.Resolve(Place{Backward: true}))

	assert.Empty(t, c.Resolve(Place{Frames: 1, Layer: 7}).layer)
	c.AddLayer(7, "mlp")
	assert.Equal(t, "mlp", c.Resolve(Place{Frames: 1, Layer: 7}).layer, "a layer that is named late")
}

func TestAnIDHasOneMeaningInABatch(t *testing.T) {
	var ids IDs
	var batch activity.Batch
	stacks := make([]Stack, activity.MaxStackID+1)
	ids.BeginBatch()
	for i := range activity.MaxStackID {
		require.Equal(t, uint32(i+1), ids.Of(&stacks[i], &batch))
	}
	last := &stacks[activity.MaxStackID]
	assert.Zero(t, ids.Of(last, &batch))

	batch.Reset()
	ids.BeginBatch()
	assert.Equal(t, uint32(1), ids.Of(&stacks[0], &batch))
	assert.Empty(t, batch.Stacks)
	assert.Equal(t, uint32(2), ids.Of(last, &batch))
	assert.Equal(t, uint32(3), ids.Of(&stacks[1], &batch), "the stack that has lost its id")
	assert.Len(t, batch.Stacks, 2)
}

func TestMemoryStaysBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	c := NewCatalog()
	var ids IDs
	var batch activity.Batch
	raw := make([]RawFrame, 60)
	heapAfter := func(first, end uint32) uint64 {
		for line := first; line < end; line++ {
			c.AddCode(uint64(line), Code{Function: "f", File: "a.py", FirstLine: line, Version: 9})
			raw[0].Code = uint64(line)
			c.AddFrames(uint64(line), raw)
			batch.Reset()
			ids.BeginBatch()
			require.NotZero(t, ids.Of(c.Resolve(Place{Frames: uint64(line)}), &batch))
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	c.AddCode(0, Code{Function: "outer", File: "a.py"})
	// By then each table has been full, and is at the same point of its cycle again.
	const cycle = 2 * maxStacks
	before := heapAfter(1, cycle)
	after := heapAfter(cycle, 2*cycle)
	t.Logf("%d MiB after %d stacks of 60 frames, and %d MiB after twice as many", before>>20, cycle, after>>20)
	assert.InEpsilon(t, before, after, 0.2)
	runtime.KeepAlive(c)
	runtime.KeepAlive(&ids)
}

func FuzzLineTables(f *testing.F) {
	f.Add([]byte{0xf0, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x80}, uint32(2))
	f.Add([]byte{2}, uint32(0))
	f.Fuzz(func(t *testing.T, table []byte, offset uint32) {
		for version := 9; version <= 11; version++ {
			code := Code{Version: version, LineTable: table}
			assert.NotPanics(t, func() { code.lineAt(offset) })
		}
	})
}
