package remote

import (
	"bytes"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/remote/pystack"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

const (
	// maxWaitingStacks bounds the stacks whose launches and calls have not come yet.
	maxWaitingStacks = 1 << 16
	// maxNodes bounds the nodes of graphs whose stacks are kept.
	maxNodes = 1 << 18
)

// stackEvents decodes the events for stacks, and gives launches, calls and the nodes of graphs theirs.
//
// A process tells a call's stack while the call is being made. So the stack is known by the time that CUPTI's record
// of the call comes.
type stackEvents struct {
	catalog *pystack.Catalog
	ids     pystack.IDs

	byCorrelation aging.Map[uint64, *pystack.Stack]
	byHostCall    aging.Map[uint64, *pystack.Stack]
	byNode        aging.Map[node, *pystack.Stack]

	// window is the number of the profile window that had the last launch. It is zero outside light mode.
	window uint32

	frames []pystack.RawFrame // is used again for each event
}

// A node is one of a graph. Each profile window starts CUPTI anew, whose ids may then mean other nodes.
type node struct {
	window uint32
	id     uint64
}

func newStackEvents() *stackEvents {
	s := &stackEvents{catalog: pystack.NewCatalog()}
	s.byCorrelation.Limit = maxWaitingStacks
	s.byHostCall.Limit = maxWaitingStacks
	s.byNode.Limit = maxNodes
	return s
}

// add decodes one event. It passes over one that is too short.
func (s *stackEvents) add(eventType uint32, id uint64, body []byte) {
	switch eventType {
	case eventFolders:
		s.catalog.SetFolders(strings.Split(string(body), "\x00"))
	case eventCode:
		// The process may change the bytes meanwhile, and the line table is kept.
		s.addCode(id, bytes.Clone(body))
	case eventFrames:
		s.addFrames(id, body)
	case eventLayer:
		s.catalog.AddLayer(id, string(body[:min(len(body), maxText)]))
	case eventPlace:
		s.addPlace(id, body)
	case eventClone:
		s.addClone(id, body)
	}
}

func (s *stackEvents) addCode(key uint64, body []byte) {
	if len(body) < codeData {
		return
	}
	functionEnd := codeData + int(order.Uint16(body[codeFunctionSize:]))
	fileEnd := functionEnd + int(order.Uint16(body[codeFileSize:]))
	if fileEnd > len(body) {
		return
	}
	s.catalog.AddCode(key, pystack.Code{
		Function:  pythonText(body[codeData:functionEnd], int(body[codeFunctionWidth])),
		File:      pythonText(body[functionEnd:fileEnd], int(body[codeFileWidth])),
		FirstLine: order.Uint32(body[codeFirstLine:]),
		Version:   int(order.Uint16(body[codeVersion:])),
		LineTable: body[fileEnd:],
	})
}

// pythonText decodes the contents of a str, whose characters all have the same number of bytes.
func pythonText(data []byte, width int) string {
	var text strings.Builder
	for ; width > 0 && len(data) >= width; data = data[width:] {
		switch width {
		case 2:
			text.WriteRune(rune(order.Uint16(data)))
		case 4:
			text.WriteRune(rune(order.Uint32(data)))
		default:
			text.WriteRune(rune(data[0]))
		}
	}
	return text.String()
}

func (s *stackEvents) addFrames(key uint64, body []byte) {
	s.frames = s.frames[:0]
	for ; len(body) >= frameSize; body = body[frameSize:] {
		s.frames = append(s.frames, pystack.RawFrame{
			Code:   order.Uint64(body[frameCode:]),
			Offset: order.Uint32(body[frameOffset:]),
		})
	}
	s.catalog.AddFrames(key, s.frames)
}

func (s *stackEvents) addPlace(id uint64, body []byte) {
	if len(body) < placeSize {
		return
	}
	flags := order.Uint32(body[placeFlags:])
	stack := s.catalog.Resolve(pystack.Place{
		Frames:   order.Uint64(body[placeFrames:]),
		Earlier:  order.Uint64(body[placeEarlier:]),
		Layer:    order.Uint64(body[placeLayer:]),
		Between:  flags&flagBetween != 0,
		Backward: flags&flagBackward != 0,
	})
	switch order.Uint32(body[placeTarget:]) {
	case targetLaunch, targetWait:
		s.window = windowOf(id)
		s.byCorrelation.Put(id, stack)
	case targetNode:
		s.byNode.Put(node{s.window, id}, stack)
	case targetHostCall:
		s.byHostCall.Put(id, stack)
	}
}

func (s *stackEvents) addClone(id uint64, body []byte) {
	if len(body) < 8 {
		return
	}
	stack, known := s.byNode.Get(node{s.window, order.Uint64(body)})
	if known {
		s.byNode.Put(node{s.window, id}, stack)
	}
}

// windowOf returns the number of the profile window that a correlation id of light mode is from.
func windowOf(correlation uint64) uint32 { return uint32(correlation >> 32) }

// fillIn gives a batch its stacks. inWindows says that the process is in light mode.
func (s *stackEvents) fillIn(b *activity.Batch, inWindows bool) {
	// Outside light mode, the high half of a batch's correlation id is the reader's own.
	asSent := func(correlation uint64) uint64 {
		if inWindows {
			return correlation
		}
		return uint64(uint32(correlation))
	}
	s.ids.BeginBatch()
	for i := range b.Calls {
		call := &b.Calls[i]
		stack, _ := s.byHostCall.Take(uint64(call.Start) ^ uint64(call.Thread)<<hostCallShift)
		if call.Correlation != 0 {
			stack, _ = s.byCorrelation.Get(asSent(call.Correlation))
		}
		call.Stack = s.ids.Of(stack, b)
	}
	for i := range b.Launches {
		launch := &b.Launches[i]
		// CUPTI may record both a call of the runtime and the driver's call within it.
		if i > 0 && launch.Correlation == b.Launches[i-1].Correlation {
			launch.Stack = b.Launches[i-1].Stack
			continue
		}
		stack, _ := s.byCorrelation.Take(asSent(launch.Correlation))
		launch.Stack = s.ids.Of(stack, b)
	}
	for i := range b.Records {
		record := &b.Records[i]
		if record.Node != 0 {
			stack, _ := s.byNode.Get(node{windowOf(asSent(record.Correlation)), record.Node})
			record.Stack = s.ids.Of(stack, b)
		}
	}
}
