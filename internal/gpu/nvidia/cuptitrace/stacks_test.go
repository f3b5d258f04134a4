package cuptitrace

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

// descend calls a function below some frames of its own.
func descend(frames int, bottom func()) {
	if frames == 1 {
		bottom()
		return
	}
	descend(frames-1, bottom)
}

func sourceWithStacks(t *testing.T) (*Source, cuptitest.Fake) {
	f := cuptitest.Load(t)
	s := newSource(t, Options{Stacks: true})
	f.StartCUDA()
	require.NoError(t, s.SetCapture(true))
	return s, f
}

func TestALaunchHasTheStackOfItsGoroutine(t *testing.T) {
	s, f := sourceWithStacks(t)
	var all sync.WaitGroup
	for depth := 1; depth <= 40; depth++ {
		all.Go(func() {
			defer goroutine.Enter(uint64(5000 + depth)).Leave()
			for range 20 {
				descend(depth, func() { f.Launch(1) })
				runtime.GC() // It may move the stack.
			}
		})
	}
	all.Wait()
	got := cuptitest.ReadAll(t, s)
	stacks := map[uint32][]activity.Frame{}
	for _, stack := range got.Stacks {
		require.NotContains(t, stacks, stack.ID, "a stack is sent once")
		stacks[stack.ID] = stack.Frames
	}
	require.Len(t, got.Launches, 40*20)
	for _, launch := range got.Launches {
		require.Equal(t, int(launch.Scope-5000), strings.Count(fmt.Sprint(stacks[launch.Stack]), "cuptitrace.descend "))
	}
}

func TestAStackNamesItsLinesAndNeedsNoScope(t *testing.T) {
	s, f := sourceWithStacks(t)
	_, _, line, _ := runtime.Caller(0)
	f.Call("wait", 0)
	descend(100, func() { f.Launch(1) })
	got := cuptitest.ReadAll(t, s)
	frames := got.Stacks[got.Calls[0].Stack-1].Frames
	assert.Equal(t, activity.Frame{
		Function: "testing.tRunner", File: "testing/testing.go", Line: frames[0].Line, Library: true,
	}, frames[0])
	const here = "github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptitrace"
	assert.Equal(t, activity.Frame{
		Function: here + "." + t.Name(), File: here + "/stacks_test.go", Line: uint32(line + 1),
	}, frames[1])
	assert.Contains(t, got.Stacks[got.Launches[0].Stack-1].Frames[0].Function, "descend", "the outermost that is kept")
}

func BenchmarkALaunchAt60Frames(b *testing.B) {
	for _, stacks := range []bool{false, true} {
		b.Run(fmt.Sprint("stacks=", stacks), func(b *testing.B) {
			f := cuptitest.Load(b)
			s, err := NewSource(Options{Stacks: stacks})
			require.NoError(b, err)
			defer s.Close()
			f.StartCUDA()
			require.NoError(b, s.SetCapture(true))
			defer goroutine.Enter(1).Leave()
			descend(55, func() {
				for b.Loop() {
					f.Launch(1)
				}
			})
		})
	}
}
