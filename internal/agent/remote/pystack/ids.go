package pystack

import "github.com/otelgpu/opentelemetry-gpu/activity"

// IDs gives stacks their ids in the batches of one process. When it has run out, it takes the ids in turn from the
// stacks that have them. The zero value is ready for use.
type IDs struct {
	holders []holder // by id, less one
	turn    int      // the index of the next holder to lose its id

	batch     uint64 // counts the batches
	usedCount int    // of the ids that the present batch uses
}

// A holder is the stack that has an id.
type holder struct {
	stack     *Stack
	lastBatch uint64 // that has used the id
}

// BeginBatch says that the following calls are for a new batch.
func (ids *IDs) BeginBatch() {
	ids.batch++
	ids.usedCount = 0
}

// Of returns the id of a stack, and adds the stack to b unless an earlier batch had it. It returns zero for nil, and
// if b already uses every id.
func (ids *IDs) Of(stack *Stack, b *activity.Batch) uint32 {
	if stack == nil {
		return 0
	}
	if stack.id == 0 {
		if ids.usedCount == activity.MaxStackID {
			return 0
		}
		ids.assign(stack)
		b.Stacks = append(b.Stacks, stack.describe())
	}
	holder := &ids.holders[stack.id-1]
	if holder.lastBatch != ids.batch {
		holder.lastBatch = ids.batch
		ids.usedCount++
	}
	return stack.id
}

// assign gives a stack an id that the present batch does not use.
func (ids *IDs) assign(stack *Stack) {
	if len(ids.holders) < activity.MaxStackID {
		ids.holders = append(ids.holders, holder{stack: stack})
		stack.id = uint32(len(ids.holders))
		return
	}
	for ids.holders[ids.turn].lastBatch == ids.batch {
		ids.turn = (ids.turn + 1) % len(ids.holders)
	}
	ids.holders[ids.turn].stack.id = 0
	ids.holders[ids.turn].stack = stack
	stack.id = uint32(ids.turn + 1)
	ids.turn = (ids.turn + 1) % len(ids.holders)
}

func (s *Stack) describe() activity.Stack {
	frames := make([]activity.Frame, len(s.frames))
	for i, frame := range s.frames {
		frames[i] = *frame
	}
	return activity.Stack{ID: s.id, Frames: frames, Layer: s.layer, Backward: s.backward}
}
