package otlpsink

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

// This file writes spans straight in protobuf's wire format. Building messages and serialising those takes several
// times as long.

// A place is where a span is in its trace, which a [bridge.Span] does not say.
type place struct {
	trace  trace.TraceID
	span   trace.SpanID
	parent trace.SpanID
	state  string
	kind   trace.SpanKind
}

// These describe an attribute in which each length takes one byte.
const (
	oneByteLimit = 0x80            // the first length that takes more
	shortHeader  = 2               // a tag and a length
	keyOffset    = 2 * shortHeader // after the headers of the attribute and of its key
	valueHeader  = shortHeader + 1 // the header of the value, and the tag that gives its type
)

// A spanWriter adds one span at a time to a serialised ScopeSpans. It implements [bridge.SpanWriter].
type spanWriter struct {
	place
	b     []byte
	start int // where the contents of the present span begin in b

	hasStatus bool // The present span has an error's status.
}

func (w *spanWriter) Begin(name string, start, end int64) {
	b := w.b
	b, w.start = beginMessage(b, tagSpans, usualWidth)
	b = appendIDs(b, w.trace, w.span, w.state)
	if w.parent.IsValid() {
		b = append(b, tagParent, byte(len(w.parent)))
		b = append(b, w.parent[:]...)
	}
	b = appendText(b, tagName, name)
	b = append(b, tagKind, byte(w.kind))
	b = appendTime(b, tagStart, start)
	w.b = appendTime(b, tagEnd, end)
}

func (w *spanWriter) Text(key attribute.Key, text string) {
	w.b = appendTextAttribute(w.b, tagAttributes, string(key), text)
}

// Int writes most of a span, so it fills room in place, which is faster than appending.
func (w *spanWriter) Int(key attribute.Key, n int64) {
	at := len(w.b)
	if cap(w.b)-at < oneByteLimit || len(key) > oneByteLimit/2 {
		w.b = appendIntAttribute(w.b, tagAttributes, string(key), n)
		return
	}
	room := (*[oneByteLimit]byte)(w.b[at : at+oneByteLimit])
	value := keyOffset + len(key) // where the value's tag is
	copy(room[keyOffset:], key)
	size := binary.PutUvarint(room[value+valueHeader:], uint64(n))
	room[0] = tagAttributes
	room[1] = byte(value + valueHeader + size - shortHeader)
	room[2] = tagKey
	room[3] = byte(len(key))
	room[value] = tagValue
	room[value+1] = byte(size + 1)
	room[value+2] = tagInt
	w.b = w.b[:at+value+valueHeader+size]
}

func (w *spanWriter) Attribute(kv attribute.KeyValue) { w.b = appendAttribute(w.b, tagAttributes, &kv) }

// whole writes all of a span but its end. The limits may be nil.
func (w *spanWriter) whole(span *bridge.Span, limits *spanLimits) {
	if limits == nil {
		limits = &noLimits
	}
	w.Begin(validText(span.Name), span.Start.UnixNano(), span.End.UnixNano())
	attributes, dropped := limits.attributes(span.Attributes, limits.AttributeCountLimit)
	w.b = appendAttributes(w.b, tagAttributes, attributes)
	w.b = appendCount(w.b, tagDroppedAttributes, dropped)

	events, dropped := firstOf(span.Events, limits.EventCountLimit)
	for i := range events {
		w.b = appendEvent(w.b, &events[i], limits)
	}
	w.b = appendCount(w.b, tagDroppedEvents, dropped)

	links, dropped := firstOf(span.Links, limits.LinkCountLimit)
	for i := range links {
		w.b = appendLink(w.b, &links[i], limits)
	}
	w.b = appendCount(w.b, tagDroppedLinks, dropped)

	if span.Error != "" {
		w.b = appendErrorStatus(w.b, span.Error)
		w.hasStatus = true
	}
}

func appendErrorStatus(b []byte, message string) []byte {
	b, start := beginMessage(b, tagStatus, usualWidth)
	b = appendText(b, tagStatusMessage, validText(message))
	b = append(b, tagStatusCode, statusError)
	return endMessage(b, start, usualWidth)
}

func appendTime(b []byte, tag byte, unixNano int64) []byte {
	return binary.LittleEndian.AppendUint64(append(b, tag), uint64(unixNano))
}

// appendCount leaves out a zero, as protobuf does.
func appendCount(b []byte, tag byte, count int) []byte {
	if count == 0 {
		return b
	}
	return binary.AppendUvarint(append(b, tag), uint64(count))
}

// end ends the span, and hands over the bytes.
func (w *spanWriter) end() []byte {
	b := w.b
	if !w.hasStatus {
		b = append(b, tagStatus, 0) // an empty status
	}
	w.hasStatus = false
	b = binary.AppendUvarint(b, tagFlags) // This tag takes two bytes.
	b = protowire.AppendFixed32(b, uint32(trace.FlagsSampled))
	w.b = nil
	return endMessage(b, w.start, usualWidth)
}

func appendEvent(b []byte, e *bridge.Event, limits *spanLimits) []byte {
	attributes, dropped := limits.attributes(e.Attributes, limits.AttributePerEventCountLimit)
	b, start := beginMessage(b, tagEvents, usualWidth)
	b = appendTime(b, tagEventTime, e.Time.UnixNano())
	b = appendText(b, tagEventName, validText(e.Name))
	b = appendAttributes(b, tagEventAttributes, attributes)
	b = appendCount(b, tagEventDroppedAttributes, dropped)
	return endMessage(b, start, usualWidth)
}

func appendLink(b []byte, link *trace.Link, limits *spanLimits) []byte {
	to := link.SpanContext
	attributes, dropped := limits.attributes(link.Attributes, limits.AttributePerLinkCountLimit)
	b, start := beginMessage(b, tagLinks, usualWidth)
	b = appendIDs(b, to.TraceID(), to.SpanID(), to.TraceState().String())
	b = appendAttributes(b, tagLinkAttributes, attributes)
	b = appendCount(b, tagLinkDroppedAttributes, dropped)
	b = protowire.AppendFixed32(append(b, tagLinkFlags), uint32(to.TraceFlags()))
	return endMessage(b, start, usualWidth)
}

func appendIDs(b []byte, traceID trace.TraceID, spanID trace.SpanID, state string) []byte {
	b = append(b, tagTraceID, byte(len(traceID)))
	b = append(b, traceID[:]...)
	b = append(b, tagSpanID, byte(len(spanID)))
	b = append(b, spanID[:]...)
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
	key := validText(string(kv.Key))
	v := &kv.Value
	switch v.Type() {
	case attribute.INT64:
		return appendIntAttribute(b, tag, key, v.AsInt64())
	case attribute.BOOL:
		b = appendKey(b, tag, key, tagBool, 1)
		return append(b, byte(protowire.EncodeBool(v.AsBool())))
	case attribute.FLOAT64:
		b = appendKey(b, tag, key, tagDouble, protowire.SizeFixed64())
		return protowire.AppendFixed64(b, math.Float64bits(v.AsFloat64()))
	default:
		return appendTextAttribute(b, tag, key, validText(v.String()))
	}
}

// The functions from here to appendText take text that is UTF-8.

func appendIntAttribute(b []byte, tag byte, key string, n int64) []byte {
	b = appendKey(b, tag, key, tagInt, protowire.SizeVarint(uint64(n)))
	return binary.AppendUvarint(b, uint64(n))
}

func appendTextAttribute(b []byte, tag byte, key, text string) []byte {
	b = appendKey(b, tag, key, tagString, protowire.SizeBytes(len(text)))
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// appendKey writes all of an attribute but the size bytes of its value.
func appendKey(b []byte, tag byte, key string, valueTag byte, size int) []byte {
	whole := shortHeader + len(key) + valueHeader + size
	if whole < oneByteLimit {
		b = append(b, tag, byte(whole), tagKey, byte(len(key)))
		b = append(b, key...)
		return append(b, tagValue, byte(size+1), valueTag)
	}
	keyField := 1 + protowire.SizeBytes(len(key))
	valueField := 1 + protowire.SizeBytes(size+1)
	b = binary.AppendUvarint(append(b, tag), uint64(keyField+valueField))
	b = appendText(b, tagKey, key)
	b = binary.AppendUvarint(append(b, tagValue), uint64(size+1))
	return append(b, valueTag)
}

func appendText(b []byte, tag byte, text string) []byte {
	return append(binary.AppendUvarint(append(b, tag), uint64(len(text))), text...)
}

// validText returns text as UTF-8. A collector would refuse the whole request for anything else.
func validText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// usualWidth is the bytes that the length of most spans takes.
const usualWidth = 2

// beginMessage leaves width bytes, at most three, for the length of a message. It returns where the contents start.
func beginMessage(b []byte, tag byte, width int) (_ []byte, start int) {
	start = len(b) + 1 + width
	return append(b, tag, 0, 0, 0)[:start], start
}

// endMessage writes the length of a message, and moves the contents if the length does not take width bytes.
func endMessage(b []byte, start, width int) []byte {
	length := uint64(len(b) - start)
	if protowire.SizeVarint(length) != width {
		encoded := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), length)
		return slices.Replace(b, start-width, start, encoded...)
	}
	binary.PutUvarint(b[start-width:], length)
	return b
}
