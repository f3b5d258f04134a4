package calltree

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// A Kind says what a [Frame] stands for.
type Kind string

// The kinds of frame, in the order in which a path has them.
const (
	KindOperation Kind = "operation"
	KindRange     Kind = "range" // also a CPU sample, a step or a request batch
	KindPass      Kind = "pass"  // the backward pass
	KindLayer     Kind = "layer"
	KindCode      Kind = "code"    // the program's own
	KindLibrary   Kind = "library" // the code of an installed package
	KindOperator  Kind = "operator"
	KindKernel    Kind = "kernel" // also a copy, a set or a graph
	KindHeld      Kind = "held"   // the launches of light mode, which are not timed singly

	// KindOthers stands for all that is too small to be kept apart. It may end a path anywhere.
	KindOthers Kind = "others"
)

// A Frame is one step of the path from an operation to a kernel. Only code has a file and a line.
type Frame struct {
	Kind Kind
	Name string
	File string
	Line uint32
}

// Place returns the file and the line of a frame of code, such as "model.py:12", and nothing for another frame.
func (f Frame) Place() string {
	if f.File == "" || f.Line == 0 {
		return f.File
	}
	return f.File + ":" + strconv.FormatUint(uint64(f.Line), 10)
}

func (f Frame) compare(other Frame) int {
	return cmp.Or(
		cmp.Compare(f.Name, other.Name),
		cmp.Compare(f.File, other.File),
		cmp.Compare(f.Line, other.Line),
		cmp.Compare(f.Kind, other.Kind),
	)
}

var (
	othersFrame   = Frame{Kind: KindOthers, Name: "(others)"}
	heldFrame     = Frame{Kind: KindHeld, Name: "(held time)"}
	backwardFrame = Frame{Kind: KindPass, Name: "(backward)"}
)

// A Site is where some work came from. Each field may be unknown.
type Site struct {
	Operation string
	Ranges    *bridge.Range
	Stack     *bridge.Stack
	Kernel    string // the short name; empty for the launches of light mode
}

// A Shape says which frames the paths of a tree have.
type Shape uint8

const (
	// Whole has the operation, the ranges, the layers, all the code, the operator and the kernel.
	Whole Shape = iota

	// ByLayer leaves out the code, but for one line of the work that is in no layer.
	ByLayer

	// ByOwnCode leaves out the layers and the code of libraries.
	ByOwnCode

	// ByCode leaves out the layers.
	ByCode

	// Brief has only the innermost layer, the line that a reader should look at first, and the kernel.
	Brief
)

// appendPath appends the frames of a site, outermost first.
func (shape Shape) appendPath(path []Frame, site Site) []Frame {
	if shape != Brief {
		path = appendScopes(path, site)
	}
	if site.Stack != nil {
		path = shape.appendStack(path, site.Stack)
	}
	if site.Kernel == "" {
		return append(path, heldFrame)
	}
	return append(path, Frame{Kind: KindKernel, Name: site.Kernel})
}

// appendScopes appends the operation and the ranges. An operation that is named after one of them is not repeated.
func appendScopes(path []Frame, site Site) []Frame {
	start := len(path)
	isRange := false
	for r := site.Ranges; r != nil; r = r.Outer {
		path = append(path, Frame{Kind: KindRange, Name: r.Name})
		isRange = isRange || r.Name == site.Operation
	}
	if !isRange {
		path = append(path, Frame{Kind: KindOperation, Name: site.Operation})
	}
	slices.Reverse(path[start:])
	return path
}

func (shape Shape) appendStack(path []Frame, stack *bridge.Stack) []Frame {
	if shape == Brief {
		if stack.Layer != "" {
			path = append(path, Frame{Kind: KindLayer, Name: stack.Layer})
		}
		return appendCode(path, stack.Code())
	}
	if stack.Backward {
		path = append(path, backwardFrame)
	}
	if shape == Whole || shape == ByLayer {
		path = appendLayers(path, stack.Layer)
	}
	if shape == ByLayer && stack.Layer == "" {
		path = appendCode(path, stack.Code())
	}
	for _, frame := range stack.Frames {
		if shape == Whole || shape == ByCode || shape == ByOwnCode && !frame.Library {
			path = appendCode(path, frame)
		}
	}
	if stack.Operator != "" {
		path = append(path, Frame{Kind: KindOperator, Name: stack.Operator})
	}
	return path
}

// appendLayers appends a layer after those that contain it: model, model.layers.* and model.layers.*.mlp.
// A list of repeated layers does no work itself, and so gets no frame.
func appendLayers(path []Frame, layer string) []Frame {
	if layer == "" {
		return path
	}
	for i := range len(layer) {
		if layer[i] == '.' && i > 0 && !strings.HasPrefix(layer[i:], ".*") {
			path = append(path, Frame{Kind: KindLayer, Name: layer[:i]})
		}
	}
	return append(path, Frame{Kind: KindLayer, Name: layer})
}

// appendCode appends a frame of code, unless that is nil.
func appendCode(path []Frame, code *activity.Frame) []Frame {
	if code == nil {
		return path
	}
	frame := Frame{Kind: KindCode, Name: code.Function, File: code.File, Line: code.Line}
	if code.Library {
		frame.Kind = KindLibrary
	}
	return append(path, frame)
}
