package collate

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// This file gives launches and calls their stacks. The functions and the links go through the sort by time, and
// touch neither the scopes nor the times of the batches.

const (
	// maxFunctionDepth bounds the open functions of a thread. Deeper ones are left out.
	maxFunctionDepth = 256

	// maxStackThreads bounds the threads whose functions are followed.
	maxStackThreads = 1 << 10

	// The forward pass of a link is remembered for one to two generations. A generation ends after this many links,
	// or this many functions.
	linksGeneration     = 1 << 16
	functionsGeneration = 1 << 18
)

// These are the values of a key's keyOperator in the rows of this file.
const (
	functionMark = 2 + iota
	linkMark
)

func isOfStacks(key *extsort.Key) bool { return !isWork(key) && key[keyOperator] >= functionMark }

func (s *Sink) Function(id tracefile.Process, f tracefile.Function) error {
	if f.Start <= 0 || f.End < f.Start || f.End >= maxTime {
		return s.err
	}
	key := extsort.Key{s.process(id).index, uint64(f.Start), uint64(maxTime - f.End), functionMark}
	row := pack(s.run.row[:0], uint64(f.Thread), s.name(clipName(f.Module)))
	row = pack(row, s.name(clipName(f.Frame.Function)), s.name(clipName(f.Frame.File)))
	row = pack(row, uint64(f.Frame.Line), oneIf(f.Frame.Library))
	return s.add(&s.run.byTime, key, row)
}

func (s *Sink) Link(id tracefile.Process, l tracefile.Link) error {
	if l.Time <= 0 || l.Time >= maxTime {
		return s.err
	}
	// A link comes after the ranges that start with it, and before the work.
	key := extsort.Key{s.process(id).index, uint64(l.Time), workMark - 1, linkMark}
	return s.add(&s.run.byTime, key, pack(s.run.row[:0], uint64(l.Thread), l.ID, oneIf(l.Backward)))
}

// A function is a call with those around it. It never changes.
type function struct {
	caller *function
	depth  int
	end    int64
	place  place
}

// A place says which function or module was called. Its texts are references to the names.
type place struct {
	module, name, file uint64
	line               uint32
	library            bool
	callers            uint64 // a hash of the places around it
}

// A stackKey tells the stacks of a process apart.
type stackKey struct {
	place    place
	operator uint64
	backward bool
}

// stacks follows the functions of one process, and numbers its stacks.
type stacks struct {
	process uint64
	seed    maphash.Seed

	innermost map[uint32]*function // by thread; it may have ended
	forward   aging.Map[uint64, *function]
	begun     int // functions so far

	ids map[stackKey]uint32
}

func newStacks(process uint64) *stacks {
	return &stacks{
		process:   process,
		seed:      maphash.MakeSeed(),
		innermost: map[uint32]*function{},
		forward:   aging.Map[uint64, *function]{Limit: linksGeneration},
		ids:       map[stackKey]uint32{},
	}
}

// at returns the innermost function of a thread that lasts until a time, or nil.
func (all *stacks) at(thread uint32, until int64) *function {
	f := all.innermost[thread]
	for f != nil && f.end < until {
		f = f.caller
	}
	return f
}

func (all *stacks) begin(start, end int64, row fields) {
	thread := row.next32()
	f := &function{caller: all.at(thread, start+1), end: end}
	f.place = place{
		module:  row.next(),
		name:    row.next(),
		file:    row.next(),
		line:    row.next32(),
		library: row.next() != 0,
	}
	if f.caller != nil {
		f.depth = f.caller.depth + 1
		f.place.callers = maphash.Comparable(all.seed, f.caller.place)
	}
	_, isFollowed := all.innermost[thread]
	if f.depth == maxFunctionDepth || !isFollowed && len(all.innermost) == maxStackThreads {
		return
	}
	all.innermost[thread] = f
	all.begun++
	if all.begun%functionsGeneration == 0 {
		all.forward.Rotate()
	}
}

// makeRoom begins the ids anew if a batch might run out of them. It is called between batches.
func (all *stacks) makeRoom() {
	if len(all.ids)+batchSize > activity.MaxStackID {
		clear(all.ids)
	}
}

// takeOfStacks takes the present row, which is a function or a link.
func (s *Source) takeOfStacks() {
	key := &s.rows.Key
	row := fields(s.rows.Data)
	all := s.stacksOf(key[keyProcess])
	now := int64(key[keyTime])
	if key[keyOperator] == functionMark {
		all.begin(now, maxTime-int64(key[keyEnd]), row)
		return
	}
	thread := row.next32()
	id := row.next()
	isBackward := row.next() != 0
	if !isBackward {
		all.forward.Put(id, all.at(thread, now))
		return
	}
	// The engine's range around the operator also adds up the operator's results.
	f := s.nesting.at(thread, now)
	if f != nil && f.parent != nil && f.parent.backward && f.parent.thread == thread {
		f = f.parent
	}
	if f != nil {
		f.backward = true
		f.forward, _ = all.forward.Take(id)
	}
}

func (s *Source) stacksOf(process uint64) *stacks {
	if s.stacks == nil || s.stacks.process != process {
		s.stacks = newStacks(process)
	}
	return s.stacks
}

// stackAt returns the id of a thread's stack at the time of the present row, or zero. It adds a new stack to the batch.
func (s *Source) stackAt(thread uint32) uint32 {
	all := s.stacksOf(s.rows.Key[keyProcess])
	innermost := all.at(thread, s.next())
	var key stackKey
	for f := s.nesting.at(thread, s.next()); f != nil && f.thread == thread; f = f.parent {
		if key.operator == 0 && f.operator {
			key.operator = f.name
		}
		key.backward = key.backward || f.backward
		if f.forward != nil {
			innermost = f.forward
			break
		}
	}
	if innermost != nil {
		key.place = innermost.place
	}
	id, known := all.ids[key]
	if known || key == (stackKey{}) {
		return id
	}
	id = uint32(len(all.ids) + 1)
	all.ids[key] = id
	stack := s.run.names.stackOf(innermost)
	stack.ID = id
	stack.Operator = s.run.names.get(key.operator)
	stack.Backward = key.backward
	s.batch.Stacks = append(s.batch.Stacks, stack)
	return id
}

// stackOf returns the frames and the layer of a function, which may be nil.
func (n *names) stackOf(innermost *function) (stack activity.Stack) {
	var modules []string
	for f := innermost; f != nil; f = f.caller {
		p := &f.place
		if p.module != 0 {
			modules = append(modules, n.get(p.module))
			continue
		}
		frame := activity.Frame{Function: n.get(p.name), File: n.get(p.file), Line: p.line, Library: p.library}
		stack.Frames = append(stack.Frames, frame)
	}
	slices.Reverse(stack.Frames)
	slices.Reverse(modules)
	stack.Layer = strings.Join(modules, ".")
	return stack
}
