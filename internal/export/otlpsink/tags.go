package otlpsink

// The low three bits of a protobuf tag say how its field is written. The bits above have the field's number.
const (
	varint    = 0
	fixed64   = 1
	delimited = 2
	fixed32   = 5
)

// The tags of a ResourceSpans and its Resource, from opentelemetry/proto/trace/v1/trace.proto.
const (
	tagResource           = 1<<3 | delimited
	tagScopeSpans         = 2<<3 | delimited
	tagResourceAttributes = 1<<3 | delimited
)

// The tags of a ScopeSpans and its InstrumentationScope.
const (
	tagScope        = 1<<3 | delimited
	tagSpans        = 2<<3 | delimited
	tagScopeName    = 1<<3 | delimited
	tagScopeVersion = 2<<3 | delimited
)

// The tags of a Span. A link has the first three too.
const (
	tagTraceID           = 1<<3 | delimited
	tagSpanID            = 2<<3 | delimited
	tagTraceState        = 3<<3 | delimited
	tagParent            = 4<<3 | delimited
	tagName              = 5<<3 | delimited
	tagKind              = 6<<3 | varint
	tagStart             = 7<<3 | fixed64
	tagEnd               = 8<<3 | fixed64
	tagAttributes        = 9<<3 | delimited
	tagDroppedAttributes = 10<<3 | varint
	tagEvents            = 11<<3 | delimited
	tagDroppedEvents     = 12<<3 | varint
	tagLinks             = 13<<3 | delimited
	tagDroppedLinks      = 14<<3 | varint
	tagStatus            = 15<<3 | delimited
	tagFlags             = 16<<3 | fixed32
)

// The tags of a span's status.
const (
	tagStatusMessage = 2<<3 | delimited
	tagStatusCode    = 3<<3 | varint
)

// statusError is the code of the status Error.
const statusError = 2

// The tags of a span's event.
const (
	tagEventTime              = 1<<3 | fixed64
	tagEventName              = 2<<3 | delimited
	tagEventAttributes        = 3<<3 | delimited
	tagEventDroppedAttributes = 4<<3 | varint
)

// The tags of a span's link.
const (
	tagLinkAttributes        = 4<<3 | delimited
	tagLinkDroppedAttributes = 5<<3 | varint
	tagLinkFlags             = 6<<3 | fixed32
)

// The tags of a KeyValue and its AnyValue.
const (
	tagKey    = 1<<3 | delimited
	tagValue  = 2<<3 | delimited
	tagString = 1<<3 | delimited
	tagBool   = 2<<3 | varint
	tagInt    = 3<<3 | varint
	tagDouble = 4<<3 | fixed64
)
