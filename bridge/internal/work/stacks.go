package work

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// maxFrames bounds the frames of a stack. A deeper one keeps its innermost frames.
	maxFrames = 256

	// knownGeneration is the size of a generation of the stacks, and of the frames, that are recognized when they
	// come again.
	knownGeneration = 1 << 14

	// maxFrameBytes bounds the frames that the stacks with an id have brought. Past it, a new stack has no frames.
	maxFrameBytes = 32 << 20

	// frameOverhead is the size in bytes of a frame without its text.
	frameOverhead = 48
)

// A Stack is where in the program some work was launched. It never changes, so anyone may keep the pointer.
//
// Equal stacks, and equal frames, have the same pointer unless very many others have come between them.
type Stack struct {
	Frames []*activity.Frame // outermost first

	// Own is the innermost frame that is not a library's. It is nil if there is none.
	Own *activity.Frame

	// Layer is the path of the module that was running, with repeated layers folded: model.layers.*.mlp.down_proj.
	// ExactLayer is the path as the model has it. Both are empty outside a model.
	Layer      string
	ExactLayer string

	// Operator is the framework's operator, such as aten::addmm, or empty.
	Operator string

	// Backward says that the work is part of a backward pass. The other fields are then those of the forward call.
	Backward bool
}

// Code returns the frame that a reader should look at first: the program's own innermost, or else the innermost.
// It returns nil for a nil stack, and for one without frames.
func (s *Stack) Code() *activity.Frame {
	switch {
	case s == nil || len(s.Frames) == 0:
		return nil
	case s.Own != nil:
		return s.Own
	default:
		return s.Frames[len(s.Frames)-1]
	}
}

func (s *Stack) equals(other *Stack) bool {
	return s.ExactLayer == other.ExactLayer && s.Operator == other.Operator && s.Backward == other.Backward &&
		slices.Equal(s.Frames, other.Frames)
}

// FoldLayer replaces the number of each repeated layer in a path with a star. The number may be a part of the path,
// as in layers.7.mlp, or may end a part, as in DecoderLayer_7.Linear_3.
func FoldLayer(path string) string {
	parts := strings.Split(path, ".")
	for i, part := range parts {
		name := strings.TrimRight(part, "0123456789")
		if name != part && (name == "" || strings.HasSuffix(name, "_")) {
			parts[i] = name + "*"
		}
	}
	return strings.Join(parts, ".")
}

// Stacks holds the newest stack of each id of one process.
type Stacks struct {
	byID       []numberedStack
	frameBytes int // the sum of those of byID

	seed        maphash.Seed
	knownStacks aging.Map[uint64, *Stack] // by hash
	knownFrames aging.Map[activity.Frame, *activity.Frame]
}

type numberedStack struct {
	*Stack
	frameBytes int // of the frames that were new with this stack
}

// NewStacks returns an empty table.
func NewStacks() *Stacks {
	t := &Stacks{seed: maphash.MakeSeed()}
	t.knownStacks.Limit = knownGeneration
	t.knownFrames.Limit = knownGeneration
	return t
}

// Find returns the stack that an id now stands for, or nil.
func (t *Stacks) Find(id uint32) *Stack {
	if uint64(id) >= uint64(len(t.byID)) {
		return nil
	}
	return t.byID[id].Stack
}

// Add takes the stacks of a batch. It ignores one with an invalid id.
func (t *Stacks) Add(stacks []activity.Stack) {
	for i := range stacks {
		id := int(stacks[i].ID)
		if id <= 0 || id > activity.MaxStackID {
			continue
		}
		for len(t.byID) <= id {
			t.byID = append(t.byID, numberedStack{})
		}
		t.frameBytes -= t.byID[id].frameBytes
		t.byID[id] = t.resolve(&stacks[i])
		t.frameBytes += t.byID[id].frameBytes
	}
}

func (t *Stacks) resolve(given *activity.Stack) numberedStack {
	s := &Stack{
		ExactLayer: clip.Text(given.Layer, limits.MaxText),
		Operator:   clip.Text(given.Operator, limits.MaxText),
		Backward:   given.Backward,
	}
	newBytes := 0
	if t.frameBytes < maxFrameBytes {
		newBytes = t.setFrames(s, given.Frames[max(len(given.Frames)-maxFrames, 0):])
	}
	hash := t.hash(s)
	known, _ := t.knownStacks.Get(hash)
	if known != nil && known.equals(s) {
		return numberedStack{Stack: known}
	}
	s.Layer = FoldLayer(s.ExactLayer)
	t.knownStacks.Put(hash, s)
	return numberedStack{Stack: s, frameBytes: newBytes}
}

// setFrames gives a stack its frames, and returns the size in bytes of those that are new.
func (t *Stacks) setFrames(s *Stack, given []activity.Frame) (newBytes int) {
	s.Frames = make([]*activity.Frame, len(given))
	for i, value := range given {
		value.Function = clip.Text(value.Function, limits.MaxText)
		value.File = clip.Text(value.File, limits.MaxText)
		frame, known := t.knownFrames.Get(value)
		if !known {
			frame = new(value)
			t.knownFrames.Put(value, frame)
			newBytes += frameOverhead + len(value.Function) + len(value.File)
		}
		s.Frames[i] = frame
		if !frame.Library {
			s.Own = frame
		}
	}
	return newBytes
}

func (t *Stacks) hash(s *Stack) uint64 {
	var hash maphash.Hash
	hash.SetSeed(t.seed)
	maphash.WriteComparable(&hash, s.ExactLayer)
	maphash.WriteComparable(&hash, s.Operator)
	maphash.WriteComparable(&hash, s.Backward)
	for _, frame := range s.Frames {
		maphash.WriteComparable(&hash, frame)
	}
	return hash.Sum64()
}
