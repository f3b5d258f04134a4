package timeline

import (
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
)

// internSite returns the index among the head's sites of where some work came from. The stack may be nil.
func (w *Window) internSite(owner *bridge.Owner, ranges *bridge.Range, stack *bridge.Stack) uint32 {
	head := w.head
	site := calltree.Site{Operation: calltree.OperationOf(owner), Ranges: ranges, Stack: stack}
	index, known := head.siteIndex[site]
	if known {
		return index
	}
	site.Operation = strings.Clone(site.Operation)
	index = uint32(len(head.sites))
	head.sites = append(head.sites, site)
	head.siteIndex[site] = index
	w.chargeHead(siteBytes + textBytes(site.Operation))

	for r := ranges; r != nil && w.isNewToHead(r); r = r.Outer {
		w.chargeHead(sitePartBytes + textBytes(r.Name))
	}
	if stack != nil && w.isNewToHead(stack) {
		w.chargeStack(stack)
	}
	return index
}

// chargeStack charges the head for a stack that it keeps alive. Stacks share their frames.
func (w *Window) chargeStack(stack *bridge.Stack) {
	texts := textBytes(stack.Layer) + textBytes(stack.ExactLayer) + textBytes(stack.Operator)
	w.chargeHead(sitePartBytes + sliceBytes(stack.Frames) + texts)
	for _, frame := range stack.Frames {
		if w.isNewToHead(frame) {
			w.chargeHead(sitePartBytes + textBytes(frame.Function) + textBytes(frame.File))
		}
	}
}

// isNewToHead reports whether the head has yet to be charged for a range, a stack or a frame, and notes that it is.
func (w *Window) isNewToHead(part any) bool {
	isNew := !w.head.siteParts[part]
	w.head.siteParts[part] = true
	return isNew
}
