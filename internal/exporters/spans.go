package exporters

import (
	"context"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Spans is a serialised ResourceSpans. Its bytes are reused once all references are
// freed, so a function that keeps them after it returns must call Ref.
type Spans struct {
	mem.Buffer
	Count int64
}

// Opaque returns a message that serialises as s: unknown fields are written as they are.
func (s Spans) Opaque() *tracepb.ResourceSpans {
	message := &tracepb.ResourceSpans{}
	message.ProtoReflect().SetUnknown(s.ReadOnlyData())
	return message
}

// SendSpans makes one request of all.
func (c Clients) SendSpans(ctx context.Context, all ...Spans) error {
	if c.TracesTarget.Protocol == "grpc" {
		// The client takes only messages, which gRPC would copy.
		return c.Traces.UploadTraces(context.WithValue(ctx, readySpans{}, all), nil)
	}
	messages := make([]*tracepb.ResourceSpans, len(all))
	for i, spans := range all {
		messages[i] = spans.Opaque()
	}
	return c.Traces.UploadTraces(ctx, messages)
}

type readySpans struct{}

// sendReady puts the spans of [Clients.SendSpans] in the place of the client's empty request.
func sendReady(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if all, ok := ctx.Value(readySpans{}).([]Spans); ok {
		options = append(options, grpc.ForceCodecV2(readyCodec{encoding.GetCodecV2(grpcproto.Name), all}))
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

type readyCodec struct {
	encoding.CodecV2 // for the reply
	all              []Spans
}

// Name keeps the content type a plain application/grpc.
func (readyCodec) Name() string { return "" }

func (c readyCodec) Marshal(any) (request mem.BufferSlice, _ error) {
	for _, spans := range c.all {
		const resourceSpans = 1 // the field of a request
		header := protowire.AppendVarint(protowire.AppendTag(nil, resourceSpans, protowire.BytesType), uint64(spans.Len()))
		request = append(request, mem.SliceBuffer(header), spans.Buffer)
	}
	request.Ref() // gRPC frees it, which may be after the call has ended
	return request, nil
}
