package cuptitrace

import (
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

func TestGoroutinesThatShareThreadsKeepTheirScopes(t *testing.T) {
	s, f := capturingSource(t)
	var all sync.WaitGroup
	for scope := range 200 { // the first has none
		all.Go(func() {
			if scope > 0 {
				defer goroutine.Enter(uint64(scope)).Leave()
			}
			for range 50 {
				f.Launch(scope + 1)
				runtime.Gosched()
			}
		})
	}
	all.Wait()
	got := cuptitest.ScopesByGrid(t, s)
	for scope := range uint64(200) {
		require.Equal(t, slices.Repeat([]uint64{scope}, 50), got[uint32(scope+1)])
	}
}

func TestACallGetsTheScopeOfItsGoroutine(t *testing.T) {
	s, f := capturingSource(t)
	entry := goroutine.Enter(2001)
	f.Call("wait", 0)
	entry.Leave()
	f.Call("wait", 0)
	want := []string{"wait cuCtxSynchronize 2001 5 ", "wait cuCtxSynchronize 0 5 "}
	assert.Equal(t, want, describeCalls(cuptitest.ReadAll(t, s).Calls))
}

func TestAPushedIDWinsOverTheGoroutinesScope(t *testing.T) {
	s, f := capturingSource(t)
	defer goroutine.Enter(1001).Leave()
	require.NoError(t, s.Push(5))
	f.Launch(1)
	require.NoError(t, s.Pop())
	f.Launch(1)
	assert.Equal(t, []uint64{5, 1001}, cuptitest.ScopesByGrid(t, s)[1])
}

func TestALaunchWhoseNoteFoundNoRoomHasNoScope(t *testing.T) {
	const room, first = 1 << 16, 1 << 20
	s, f := capturingSource(t)
	for i := range room + 10 {
		entry := goroutine.Enter(uint64(first + i))
		f.Launch(1)
		entry.Leave()
	}
	want := make([]uint64, room+10)
	for i := range room {
		want[i] = uint64(first + i)
	}
	assert.Equal(t, want, cuptitest.ScopesByGrid(t, s)[1])
}

func TestNotesServeLateLaunchesAndStayBounded(t *testing.T) {
	const second = capture.ScopeNoteLife
	n := newScopeNotes()
	n.add([]capture.ScopeNote{
		{Time: 101, Scope: 1, Thread: 9},
		{Time: 201, Scope: 2, Thread: 9},
		{Time: 50*second + 1, Scope: 3, Thread: 9},
	})
	for _, step := range []struct {
		why    string
		thread uint32
		time   int64
		want   uint64
	}{
		{"at a note", 9, 201, 2},
		{"out of order", 9, 151, 1},
		{"marked as having no scope", 9, 202, 0},
		{"before all notes", 9, 99, 0},
		{"on another thread", 8, 201, 0},
		{"after the note's life", 9, 2*second + 1, 0},
		{"much later", 9, 50*second + 3, 3},
		{"whose note is forgotten", 9, 201, 0},
	} {
		launches := []activity.Launch{{Thread: step.thread, Time: step.time}}
		n.fill(launches)
		assert.Equal(t, step.want, launches[0].Scope, "a launch %s", step.why)
	}
	for thread := range uint64(maxScopeNotes + 1) { // threads that never have a launch
		n.add([]capture.ScopeNote{{Time: 60*second + 1, Scope: 4, Thread: uint32(10 + thread/8)}})
	}
	assert.LessOrEqual(t, n.count, maxScopeNotes)
}

func TestScopesNeedNoCallbackIntoGoHoweverAProgramIsBuilt(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds two programs")
	}
	library := cuptitest.Build(t)
	for _, flag := range []string{"-buildmode=exe", "-buildmode=pie"} {
		output, err := exec.Command("go", "run", flag, "./testdata/nocallback", library).CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, "7 0 7 0 ", string(output), "with %s", flag)
	}
}
