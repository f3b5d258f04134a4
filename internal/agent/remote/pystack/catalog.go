// Package pystack makes the stacks of a batch from what the injected library reads in a Python's memory.
//
// The library describes each code object, each list of frames and each layer once, under a hash that is its key. It
// then tells where a launch was made as a [Place], which is a few keys. A [Catalog] keeps the descriptions, and
// resolves a place to a [Stack]. [IDs] puts such stacks into batches.
//
// A key never gets another meaning. So what has been forgotten here can only be missing from a stack, and not wrong.
package pystack

import (
	"hash/maphash"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

// The library remembers half as many of these as having been sent; see inject/src/stacks.c.
const (
	maxCode   = 1 << 14
	maxFrames = 1 << 14
	maxLayers = 1 << 16
)

const (
	// maxDepth bounds the frames of one stack.
	maxDepth = 128
	// maxStacks bounds the stacks that are kept for when their places come again.
	maxStacks = activity.MaxStackID
)

// shimFile is the file of a frame that Python 3.13 and later put under a constructor's, and hide in their tracebacks.
const shimFile = "__init__"

// A Code is a code object of Python.
type Code struct {
	Function  string
	File      string // as the code has it, which is mostly an absolute path
	FirstLine uint32
	Version   int // the minor version of Python, which decides the format of the line table
	LineTable []byte
}

// A RawFrame is a frame as the interpreter has it.
type RawFrame struct {
	Code   uint64 // a key
	Offset uint32 // of the instruction, in bytes
}

// A Place is where a thread was. Its keys are zero for what it does not have.
type Place struct {
	Frames uint64
	Layer  uint64

	// Between says that the thread was not seen at the place, but before it at Earlier, and after it at Frames.
	Between bool
	Earlier uint64

	Backward bool
}

// A Stack is a resolved place. Places that read the same have the same Stack.
type Stack struct {
	frames   []*activity.Frame // outermost first
	layer    string
	backward bool

	id uint32 // the one that it last had in a batch, or zero
}

// content tells stacks apart by how they read. Python has several instructions on a line, and rewrites them as it runs.
type content struct {
	frames   uint64 // a hash
	layer    string
	backward bool
}

// A Catalog keeps what one process has described.
type Catalog struct {
	folders []string

	code   aging.Map[uint64, *knownCode]
	frames aging.Map[uint64, []*activity.Frame]
	layers aging.Map[uint64, string]

	// byRawFrame shares each frame among the stacks that have it.
	byRawFrame aging.Map[RawFrame, *activity.Frame]
	byPlace    aging.Map[Place, *Stack]
	byContent  aging.Map[content, *Stack]
	seed       maphash.Seed
}

// knownCode is a Code whose file has got its short name.
type knownCode struct {
	Code
	library bool
}

// NewCatalog returns an empty catalog.
func NewCatalog() *Catalog {
	c := &Catalog{seed: maphash.MakeSeed()}
	c.code.Limit = maxCode
	c.frames.Limit = maxFrames
	c.layers.Limit = maxLayers
	c.byRawFrame.Limit = maxStacks
	c.byPlace.Limit = maxStacks
	c.byContent.Limit = maxStacks
	return c
}

// SetFolders sets the folders that later code's files are named from: the script's, and those of sys.path.
func (c *Catalog) SetFolders(folders []string) { c.folders = folders }

// AddCode keeps a code object, and with it the line table's memory.
func (c *Catalog) AddCode(key uint64, code Code) {
	known := &knownCode{Code: code}
	known.File, known.library = shortName(code.File, c.folders)
	c.code.Put(key, known)
}

// AddLayer keeps a layer's name.
func (c *Catalog) AddLayer(key uint64, name string) { c.layers.Put(key, name) }

// AddFrames keeps a list of frames, which come innermost first. It keeps none if the code of one is unknown.
func (c *Catalog) AddFrames(key uint64, raw []RawFrame) {
	raw = raw[:min(len(raw), maxDepth)]
	frames := make([]*activity.Frame, 0, len(raw))
	for _, one := range slices.Backward(raw) {
		frame := c.frameOf(one)
		if frame == nil {
			return
		}
		if frame.Function != "" && frame.File != shimFile {
			frames = append(frames, frame)
		}
	}
	c.frames.Put(key, frames)
}

func (c *Catalog) frameOf(raw RawFrame) *activity.Frame {
	frame, known := c.byRawFrame.Get(raw)
	if known {
		return frame
	}
	code, known := c.code.Get(raw.Code)
	if !known {
		return nil
	}
	frame = &activity.Frame{
		Function: code.Function,
		File:     code.File,
		Line:     code.lineAt(raw.Offset),
		Library:  code.library,
	}
	c.byRawFrame.Put(raw, frame)
	return frame
}

// Resolve returns the stack of a place, or nil if nothing is known of it.
func (c *Catalog) Resolve(place Place) *Stack {
	stack, known := c.byPlace.Get(place)
	if known {
		return stack
	}
	frames, hasFrames := c.frames.Get(place.Frames)
	layer, hasLayer := c.layers.Get(place.Layer)
	if place.Between {
		earlier, _ := c.frames.Get(place.Earlier)
		frames = commonStart(earlier, frames)
	}
	if len(frames) == 0 && layer == "" && !place.Backward {
		return nil
	}
	stack = c.intern(&Stack{frames: frames, layer: layer, backward: place.Backward})
	// A layer that was running when stacks began gets its name at its next call.
	isWhole := (hasFrames || place.Frames == 0) && (hasLayer || place.Layer == 0)
	if isWhole {
		c.byPlace.Put(place, stack)
	}
	return stack
}

// commonStart returns the outer frames that two stacks share.
func commonStart(a, b []*activity.Frame) []*activity.Frame {
	shared := 0
	for shared < min(len(a), len(b)) && *a[shared] == *b[shared] {
		shared++
	}
	return b[:shared]
}

// intern returns the known stack that reads the same, or else this one.
func (c *Catalog) intern(stack *Stack) *Stack {
	var hash maphash.Hash
	hash.SetSeed(c.seed)
	for _, frame := range stack.frames {
		maphash.WriteComparable(&hash, *frame)
	}
	key := content{frames: hash.Sum64(), layer: stack.layer, backward: stack.backward}
	same, known := c.byContent.Get(key)
	if known {
		return same
	}
	c.byContent.Put(key, stack)
	return stack
}
