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

	tagResource, tagResourceAttributes = 1<<3 | delimited, 1<<3 | delimited
	tagScopeSpans, tagSpans            = 2<<3 | delimited, 2<<3 | delimited
	tagScope, tagScopeName             = 1<<3 | delimited, 1<<3 | delimited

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

// appendSpan adds to a serialised ScopeSpans.
func appendSpan(b []byte, at *place, span *bridge.Span, earlier models) []byte {
	b, start := begin(b, tagSpans, usualWidth)
	b = appendIDs(b, at.trace, at.span, at.state)
	if at.parent.IsValid() {
		b = append(append(b, tagParent, byte(len(at.parent))), at.parent[:]...)
	}
	b = append(appendText(b, tagName, span.Name), tagKind, byte(at.kind))
	b = protowire.AppendFixed64(append(b, tagStart), uint64(span.Start.UnixNano()))
	b = protowire.AppendFixed64(append(b, tagEnd), uint64(span.End.UnixNano()))
	b = earlier.appendAttributes(b, span)
	for i := range span.Events {
		b = appendEvent(b, &span.Events[i])
	}
	for i := range span.Links {
		b = appendLink(b, &span.Links[i])
	}
	b = protowire.AppendFixed32(binary.AppendUvarint(append(b, tagStatus, 0), tagFlags), uint32(trace.FlagsSampled))
	return end(b, start, usualWidth)
}

func appendEvent(b []byte, e *bridge.Event) []byte {
	b, start := begin(b, tagEvents, usualWidth)
	b = protowire.AppendFixed64(append(b, tagEventTime), uint64(e.Time.UnixNano()))
	return end(appendAttributes(appendText(b, tagEventName, e.Name), tagEventAttributes, e.Attributes), start, usualWidth)
}

func appendLink(b []byte, link *trace.Link) []byte {
	to := link.SpanContext
	b, start := begin(b, tagLinks, usualWidth)
	b = appendAttributes(appendIDs(b, to.TraceID(), to.SpanID(), to.TraceState().String()), tagLinkAttributes, link.Attributes)
	return end(protowire.AppendFixed32(append(b, tagLinkFlags), uint32(to.TraceFlags())), start, usualWidth)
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
		b = appendAttribute(b, tag, mended(string(list[i].Key)), &list[i].Value)
	}
	return b
}

// appendAttribute takes a key that is UTF-8.
func appendAttribute(b []byte, tag byte, key string, v *attribute.Value) []byte {
	var text string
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

// usualWidth is the bytes that the length of most spans takes.
const usualWidth = 2

// begin starts a message, with width bytes for its length. end writes that, and moves the message
// if it needs another number.
func begin(b []byte, tag byte, width int) (_ []byte, start int) {
	start = len(b) + 1 + width
	return append(b, tag, 0, 0, 0)[:start], start
}

func end(b []byte, start, width int) []byte {
	length := uint64(len(b) - start)
	if protowire.SizeVarint(length) != width {
		return slices.Replace(b, start-width, start, binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), length)...)
	}
	binary.PutUvarint(b[start-width:], length)
	return b
}
