package collate

import (
	"container/heap"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

const (
	// maxDepth bounds the open ranges of a thread. Further ranges are left out, and their work goes to those around
	// them.
	maxDepth = 200

	// maxOpen bounds the open ranges of all threads, in the same way.
	maxOpen = 1 << 14

	// maxRounding is how much too late a range may end, if its start and its length were each cut to microseconds.
	maxRounding = int64(time.Microsecond)
)

// A frame is a range that is open, or a group: the operators of one window that no
// annotation is around, which would otherwise be a trace each.
type frame struct {
	parent *frame
	number uint64 // counts the ranges of the run
	name   uint64 // a reference to the names
	thread uint32
	start  int64
	end    int64

	operator bool
	group    bool
	inferred bool // its parent is on another thread

	backward bool      // it is part of a backward pass
	forward  *function // the call of the forward pass that it belongs to, or nil

	until int64 // the last end among it and its children; it stays open until then
	due   int64 // what until was when the frame took its place in the heap

	choice
	scope uint64
	owns  bool // the scope is not its parent's
}

// A nesting follows the ranges of one process after another, in the order of time.
type nesting struct {
	window int64
	ended  func(*frame)

	threads map[uint32][]*frame // by start
	open    frames
	group   *frame // the present one, or nil
	count   uint64 // of the ranges so far
	refused uint64 // ranges that were past a limit

	workers map[uint32]worker
}

func newNesting(window time.Duration, ended func(*frame)) *nesting {
	return &nesting{
		window:  min(int64(window), maxDuration),
		ended:   ended,
		threads: map[uint32][]*frame{},
		workers: map[uint32]worker{},
	}
}

// advance ends the frames that end before now.
func (n *nesting) advance(now int64) {
	for len(n.open) > 0 && n.open[0].due < now {
		f := n.open[0]
		if f.due < f.until {
			f.due = f.until
			heap.Fix(&n.open, 0)
			continue
		}
		heap.Pop(&n.open)
		if f == n.group {
			n.group = nil
		} else if !f.group {
			n.leaveThread(f)
		}
		n.ended(f)
	}
}

func (n *nesting) leaveThread(f *frame) {
	stack := slices.DeleteFunc(n.threads[f.thread], func(g *frame) bool { return g == f })
	n.threads[f.thread] = stack
	if len(stack) == 0 {
		delete(n.threads, f.thread)
	}
}

// finish ends all frames.
func (n *nesting) finish() { n.advance(math.MaxInt64) }

// begin opens the range of a row, and returns nil if that is left out.
func (n *nesting) begin(p *process, row *extsort.Cursor) *frame {
	rest := fields(row.Data)
	n.count++
	f := &frame{
		number:   n.count,
		start:    int64(row.Key[keyTime]),
		end:      maxTime - int64(row.Key[keyEnd]),
		operator: row.Key[keyOperator] != 0,
		name:     rest.next(),
		thread:   rest.next32(),
		backward: rest.next() != 0,
	}
	detached := rest.next() != 0
	if p.untimed(f.start) {
		return nil
	}
	if len(n.threads[f.thread]) == maxDepth || len(n.open) >= maxOpen {
		n.refused++
		return nil
	}
	f.parent = around(n.threads[f.thread], f)
	if f.parent == nil {
		f.parent = n.delegator(p, f, f.backward)
		f.inferred = f.parent != nil
	}
	if f.parent == nil && f.operator {
		f.parent = n.groupOf(f)
	}
	for above := f.parent; above != nil && above.until < f.end; above = above.parent {
		above.until = f.end
	}
	if !detached {
		n.threads[f.thread] = append(n.threads[f.thread], f)
	}
	n.push(f, f.end)
	return f
}

func (n *nesting) push(f *frame, until int64) {
	f.until = until
	f.due = until
	heap.Push(&n.open, f)
}

// around returns the innermost of a thread's frames that holds f, or nil. A frame that sticks out of another
// by no more than rounding, and is mostly inside it, counts as held.
func around(stack []*frame, f *frame) *frame {
	for _, g := range slices.Backward(stack) {
		sticksOut := f.end - g.end
		inside := g.end - f.start
		if sticksOut <= 0 || sticksOut <= maxRounding && inside > sticksOut {
			return g
		}
	}
	return nil
}

// groupOf returns the group of an operator, and begins a new one for each window.
func (n *nesting) groupOf(f *frame) *frame {
	if n.group == nil || f.start-n.group.start > n.window {
		n.group = &frame{group: true, start: f.start}
		n.push(n.group, f.start+n.window)
	}
	n.group.end = max(n.group.end, f.end)
	return n.group
}

// at returns the innermost frame of a thread, or nil.
func (n *nesting) at(thread uint32, now int64) *frame {
	for _, f := range slices.Backward(n.threads[thread]) {
		if f.end >= now {
			return f
		}
	}
	return nil
}

// frames is a heap with the next to end first.
type frames []*frame

func (h frames) Len() int           { return len(h) }
func (h frames) Less(i, j int) bool { return h[i].due < h[j].due }
func (h frames) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *frames) Push(f any)        { *h = append(*h, f.(*frame)) }

func (h *frames) Pop() any {
	last := len(*h) - 1
	(*h)[last] = nil
	*h = (*h)[:last]
	return nil
}
