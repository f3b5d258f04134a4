package queue

import (
	"bytes"
	"iter"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file works on serialised ResourceSpans: decoding them would take longer than
// making them did, just when there are too many.

const (
	listField       = 2 // the scopes of a ResourceSpans, and the spans of a ScopeSpans
	attributesField = 9 // of a Span
)

// A field is one of a serialised message. value is set if it is a message.
type field struct {
	number       protowire.Number
	whole, value []byte
}

func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			number, kind, length := protowire.ConsumeField(message)
			if length < 0 {
				return
			}
			f := field{number: number, whole: message[:length]}
			if kind == protowire.BytesType {
				f.value, _ = protowire.ConsumeBytes(f.whole[protowire.SizeTag(number):])
			}
			if message = message[length:]; !yield(f) {
				return
			}
		}
	}
}

func countSpans(request []byte) (count int64) {
	for scope := range fields(request) {
		if scope.number != listField {
			continue
		}
		for span := range fields(scope.value) {
			if span.number == listField {
				count++
			}
		}
	}
	return count
}

var activityMark, rollupMark = typeAttribute(semconv.TypeActivity), typeAttribute(semconv.TypeRollup)

func typeAttribute(spanType string) []byte {
	serialised, _ := proto.Marshal(&commonpb.KeyValue{ // which cannot fail for ASCII
		Key: string(semconv.SpanType), Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: spanType}},
	})
	return serialised
}

// isDetail reports whether a span is the child of a summary, which has its totals.
// No span has such a one as its parent.
func isDetail(span []byte) bool {
	for f := range fields(span) {
		if f.number == attributesField && (bytes.Equal(f.value, activityMark) || bytes.Equal(f.value, rollupMark)) {
			return true
		}
	}
	return false
}

// withoutDetail returns a copy of a request that lacks the activities and rollups.
func withoutDetail(request []byte) (thin []byte) {
	for scope := range fields(request) {
		if scope.number != listField {
			thin = append(thin, scope.whole...)
			continue
		}
		var kept []byte
		for f := range fields(scope.value) {
			if f.number != listField || !isDetail(f.value) {
				kept = append(kept, f.whole...)
			}
		}
		thin = protowire.AppendBytes(protowire.AppendTag(thin, listField, protowire.BytesType), kept)
	}
	return thin
}
