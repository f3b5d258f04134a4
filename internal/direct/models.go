package direct

import (
	"unsafe"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const maxModels = 256

// models has an earlier span of each name. Two launches of a kernel differ in only
// a few attributes, and copying the rest is faster than encoding them.
type models map[*byte]*model

type model struct {
	attributes []attribute.KeyValue // with keys that are UTF-8
	wire       []byte
	starts     []int // of each attribute in wire, and then its end
}

func (all models) appendAttributes(b []byte, span *bridge.Span) []byte {
	name := nameOf(span)
	m := all[name]
	if m == nil {
		m = all.spare()
		all[name] = m
	}
	if len(m.attributes) != len(span.Attributes) {
		m.set(span.Attributes)
	}
	copied := 0
	for i := range span.Attributes {
		kv, old := &span.Attributes[i], &m.attributes[i]
		if identical(kv, old) {
			continue
		}
		key := string(kv.Key)
		if kv.Key != old.Key {
			key = mended(key)
		}
		b = appendAttribute(append(b, m.wire[copied:m.starts[i]]...), tagAttributes, key, &kv.Value)
		copied = m.starts[i+1]
	}
	return append(b, m.wire[copied:]...)
}

// nameOf returns the address of the fullest name: the bridge has one copy of each.
func nameOf(span *bridge.Span) *byte {
	for i := range span.Attributes {
		if kv := &span.Attributes[i]; kv.Key == semconv.KernelFullName {
			return unsafe.StringData(kv.Value.AsString())
		}
	}
	return unsafe.StringData(span.Name)
}

// spare returns an empty model, which is that of any other name if there are too many.
func (all models) spare() *model {
	if len(all) == maxModels {
		for name, m := range all {
			delete(all, name)
			m.set(nil)
			return m
		}
	}
	return &model{}
}

func (m *model) set(list []attribute.KeyValue) {
	m.attributes, m.wire, m.starts = append(m.attributes[:0], list...), m.wire[:0], append(m.starts[:0], 0)
	for i := range list {
		key := mended(string(list[i].Key))
		m.attributes[i].Key, m.wire = attribute.Key(key), appendAttribute(m.wire, tagAttributes, key, &list[i].Value)
		m.starts = append(m.starts, len(m.wire))
	}
}

// identical compares memory, so it may miss that two are equal. Attributes never
// change what they point to, and == takes several times as long.
func identical(a, b *attribute.KeyValue) bool {
	type memory [unsafe.Sizeof(*a)]byte
	return *(*memory)(unsafe.Pointer(a)) == *(*memory)(unsafe.Pointer(b))
}
