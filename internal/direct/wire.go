package direct

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// Spans are written straight in protobuf's wire format: building messages and
// serialising those takes ten times as long.

// The tags of the fields of opentelemetry/proto/trace/v1/trace.proto. The low bits say how
// a field is written.
const (
	varint, fixed64, delimited, fixed32 = 0, 1, 2, 5

	tagSpans = 2<<3 | delimited // of ScopeSpans

	tagTraceID    = 1<<3 | delimited // a link has the first three too
	tagSpanID     = 2<<3 | delimited
	tagTraceState = 3<<3 | delimited
	tagParent     = 4<<3 | delimited
	tagName       = 5<<3 | delimited
	tagKind       = 6<<3 | varint
	tagStart      = 7<<3 | fixed64
	tagEnd        = 8<<3 | fixed64
	tagAttributes = 9<<3 | delimited
	tagEvents     = 11<<3 | delimited
	tagLinks      = 13<<3 | delimited
	tagStatus     = 15<<3 | delimited
	tagFlags      = 16<<3 | fixed32

	tagEventTime, tagEventName, tagEventAttributes = 1<<3 | fixed64, 2<<3 | delimited, 3<<3 | delimited
	tagLinkAttributes, tagLinkFlags                = 4<<3 | delimited, 6<<3 | fixed32

	tagKey, tagValue                      = 1<<3 | delimited, 2<<3 | delimited
	tagString, tagBool, tagInt, tagDouble = 1<<3 | delimited, 2<<3 | varint, 3<<3 | varint, 4<<3 | fixed64
)

// A place is what a span has beside a [bridge.Span].
type place struct {
	trace        trace.TraceID
	span, parent trace.SpanID
	state        string
	kind         trace.SpanKind
}

type encoder struct{ stencils [24]stencil }

// appendSpan adds to a serialised ScopeSpans.
func (e *encoder) appendSpan(b []byte, at *place, span *bridge.Span) []byte {
	b, start := begin(b, tagSpans)
	b = appendIDs(b, at.trace, at.span, at.state)
	if at.parent.IsValid() {
		b = append(append(b, tagParent, byte(len(at.parent))), at.parent[:]...)
	}
	b = append(appendText(b, tagName, span.Name), tagKind, byte(at.kind))
	b = protowire.AppendFixed64(append(b, tagStart), uint64(span.Start.UnixNano()))
	b = protowire.AppendFixed64(append(b, tagEnd), uint64(span.End.UnixNano()))
	for i := range span.Attributes {
		b = e.stencils[i%len(e.stencils)].append(b, &span.Attributes[i])
	}
	for i := range span.Events {
		b = appendEvent(b, &span.Events[i])
	}
	for i := range span.Links {
		b = appendLink(b, &span.Links[i])
	}
	b = protowire.AppendFixed32(binary.AppendUvarint(append(b, tagStatus, 0), tagFlags), uint32(trace.FlagsSampled))
	return end(b, start)
}

func appendEvent(b []byte, e *bridge.Event) []byte {
	b, start := begin(b, tagEvents)
	b = protowire.AppendFixed64(append(b, tagEventTime), uint64(e.Time.UnixNano()))
	return end(appendAttributes(appendText(b, tagEventName, e.Name), tagEventAttributes, e.Attributes), start)
}

func appendLink(b []byte, link *trace.Link) []byte {
	to := link.SpanContext
	b, start := begin(b, tagLinks)
	b = appendAttributes(appendIDs(b, to.TraceID(), to.SpanID(), to.TraceState().String()), tagLinkAttributes, link.Attributes)
	return end(protowire.AppendFixed32(append(b, tagLinkFlags), uint32(to.TraceFlags())), start)
}

func appendIDs(b []byte, traceID trace.TraceID, spanID trace.SpanID, state string) []byte {
	b = append(append(b, tagTraceID, byte(len(traceID))), traceID[:]...)
	b = append(append(b, tagSpanID, byte(len(spanID))), spanID[:]...)
	if state != "" {
		b = appendText(b, tagTraceState, state)
	}
	return b
}

func appendAttributes(b []byte, tag byte, list []attribute.KeyValue) []byte {
	for i := range list {
		b = appendAttribute(b, tag, &list[i])
	}
	return b
}

func appendAttribute(b []byte, tag byte, kv *attribute.KeyValue) []byte {
	key, v, text := mended(string(kv.Key)), &kv.Value, ""
	switch v.Type() {
	case attribute.INT64:
		number := uint64(v.AsInt64())
		return binary.AppendUvarint(appendKey(b, tag, key, tagInt, protowire.SizeVarint(number)), number)
	case attribute.BOOL:
		return append(appendKey(b, tag, key, tagBool, 1), byte(protowire.EncodeBool(v.AsBool())))
	case attribute.FLOAT64:
		return protowire.AppendFixed64(appendKey(b, tag, key, tagDouble, 8), math.Float64bits(v.AsFloat64()))
	case attribute.STRING:
		text = mended(v.AsString())
	default:
		text = mended(v.String())
	}
	b = appendKey(b, tag, key, tagString, protowire.SizeBytes(len(text)))
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// A stencil is a span's attribute with a short key and an integer, all but the integer.
// Most attributes are such, and have the key that the last span had in their place.
type stencil struct {
	key   attribute.Key
	size  int
	bytes [64]byte
}

func (s *stencil) append(b []byte, kv *attribute.KeyValue) []byte {
	if kv.Value.Type() != attribute.INT64 {
		return appendAttribute(b, tagAttributes, kv)
	}
	if kv.Key != s.key || s.size == 0 {
		key := mended(string(kv.Key))
		if len(key) > len(s.bytes)/2 {
			return appendAttribute(b, tagAttributes, kv)
		}
		s.key, s.size = kv.Key, len(appendKey(s.bytes[:0], tagAttributes, key, tagInt, 0))
	}
	b = slices.Grow(b, len(s.bytes))
	out := (*[64]byte)(b[len(b):cap(b)])
	*out = s.bytes
	n := binary.PutUvarint(out[s.size:], uint64(kv.Value.AsInt64()))
	out[1], out[s.size-2] = byte(s.size-2+n), byte(1+n) // the lengths of the attribute and of its value
	return b[:len(b)+s.size+n]
}

// appendKey writes all of an attribute but the size bytes of its value.
func appendKey(b []byte, tag byte, key string, valueTag byte, size int) []byte {
	if whole := len(key) + size + 5; whole < 0x80 { // each length takes one byte
		return append(append(append(b, tag, byte(whole), tagKey, byte(len(key))), key...), tagValue, byte(size+1), valueTag)
	}
	b = binary.AppendUvarint(append(b, tag), uint64(2+protowire.SizeBytes(len(key))+protowire.SizeBytes(size+1)))
	return append(binary.AppendUvarint(append(appendText(b, tagKey, key), tagValue), uint64(size+1)), valueTag)
}

func appendText(b []byte, tag byte, text string) []byte {
	text = mended(text)
	return append(binary.AppendUvarint(append(b, tag), uint64(len(text))), text...)
}

// mended returns text as UTF-8. A collector would refuse the whole request for anything else.
func mended(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// begin starts a message, with two bytes for its length. end writes that, and moves the message
// if it needs another number.
func begin(b []byte, tag byte) (_ []byte, start int) { return append(b, tag, 0, 0), len(b) + 3 }

func end(b []byte, start int) []byte {
	var length [binary.MaxVarintLen64]byte
	if n := binary.PutUvarint(length[:], uint64(len(b)-start)); n != 2 {
		return slices.Replace(b, start-2, start, length[:n]...)
	}
	b[start-2], b[start-1] = length[0], length[1]
	return b
}
