package cuptitrace

import (
	"cmp"
	"slices"
	"sort"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
)

const (
	// maxScopeNotes is more than the launches that fit the buffers which CUPTI may hold back.
	maxScopeNotes = 1 << 19

	// A note is kept until its thread has a launch that is this much later, since CUPTI can
	// deliver buffers out of order. The bridge waits as long for a launch.
	scopeNoteKept = 30 * capture.ScopeNoteLife
)

// scopeNotes gives launches the scopes and the stacks of the goroutines that made them.
// internal/gpu/capture/cupti_scope_notes.c explains how the notes come about.
type scopeNotes struct {
	byThread map[uint32]*threadNotes
	count    int
	stacks   uint32 // the highest id of a stack in a note
	sent     uint32 // the highest id of a stack that has gone into a batch
	buffer   [1024]capture.ScopeNote
}

// threadNotes are the notes of one thread, oldest first.
type threadNotes struct {
	notes []capture.ScopeNote
	next  int // the note after the one that the last launch had
}

func newScopeNotes() *scopeNotes { return &scopeNotes{byThread: map[uint32]*threadNotes{}} }

// fetch takes the notes that wait. Those of all calls that CUPTI has delivered are among them.
func (n *scopeNotes) fetch() {
	for {
		taken := capture.TakeScopeNotes(n.buffer[:])
		n.add(n.buffer[:taken])
		if taken < len(n.buffer) {
			return
		}
	}
}

func (n *scopeNotes) add(notes []capture.ScopeNote) {
	for _, note := range notes {
		thread := n.byThread[note.Thread]
		if thread == nil {
			thread = &threadNotes{}
			n.byThread[note.Thread] = thread
		}
		thread.notes = append(thread.notes, note)
		n.stacks = max(n.stacks, note.Stack)
	}
	n.count += len(notes)
	if n.count > maxScopeNotes {
		n.forgetOlderHalf()
	}
}

// appendNewStacks appends the stacks that the notes have brought since the last call.
func (n *scopeNotes) appendNewStacks(stacks []activity.Stack) []activity.Stack {
	for n.sent < n.stacks {
		n.sent++
		stacks = append(stacks, activity.Stack{ID: n.sent, Frames: goroutine.Frames(capture.GoroutineStack(n.sent))})
	}
	return stacks
}

// forgetOlderHalf also removes what threads that have ended left behind.
func (n *scopeNotes) forgetOlderHalf() {
	for id, thread := range n.byThread {
		n.forget(thread, (len(thread.notes)+1)/2)
		if len(thread.notes) == 0 {
			delete(n.byThread, id)
		}
	}
}

// forget drops a thread's oldest notes. A launch that needed one of them gets no scope.
func (n *scopeNotes) forget(thread *threadNotes, count int) {
	thread.notes = slices.Delete(thread.notes, 0, count)
	thread.next = 0
	n.count -= count
}

// fill sets the scope and the stack of each launch that has a note. An id that was pushed on CUPTI's stack wins.
func (n *scopeNotes) fill(launches []activity.Launch) {
	var thread *threadNotes
	var threadID uint32
	for i := range launches {
		launch := &launches[i]
		if !hasNote(launch.Time) {
			continue
		}
		if thread == nil || launch.Thread != threadID {
			threadID = launch.Thread
			thread = n.byThread[threadID]
		}
		if thread == nil || len(thread.notes) == 0 {
			continue
		}
		note := thread.noteAt(launch.Time)
		launch.Scope = cmp.Or(launch.Scope, note.Scope)
		launch.Stack = note.Stack
		// Notes are dropped many at a time, since that moves the others.
		if thread.notes[0].Time < launch.Time-scopeNoteKept*5/4 {
			n.forget(thread, thread.firstAfter(launch.Time-scopeNoteKept))
		}
	}
}

// fillCalls does for calls what fill does for launches. It comes first, since fill drops old notes.
func (n *scopeNotes) fillCalls(calls []activity.Call) {
	for i := range calls {
		call := &calls[i]
		thread := n.byThread[call.Thread]
		if hasNote(call.Start) && thread != nil {
			note := thread.noteAt(call.Start)
			call.Scope = cmp.Or(call.Scope, note.Scope)
			call.Stack = note.Stack
		}
	}
}

// hasNote reports whether a note holds for the call that began at a time. The clock gives such a call an odd time.
func hasNote(start int64) bool { return start%2 != 0 }

// firstAfter returns the index of the first note that is later than a time.
func (t *threadNotes) firstAfter(time int64) int {
	return sort.Search(len(t.notes), func(i int) bool { return t.notes[i].Time > time })
}

// noteAt returns the note that holds at a time, or the zero value.
func (t *threadNotes) noteAt(time int64) capture.ScopeNote {
	sameAsLast := t.next > 0 && t.notes[t.next-1].Time <= time &&
		(t.next == len(t.notes) || time < t.notes[t.next].Time)
	if !sameAsLast {
		t.next = t.firstAfter(time)
	}
	if t.next == 0 || time-t.notes[t.next-1].Time >= capture.ScopeNoteLife {
		return capture.ScopeNote{}
	}
	return t.notes[t.next-1]
}
