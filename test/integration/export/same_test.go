package export_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	coltracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpclient"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replay"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// collect returns the bridge's spans that export sends to an address, as sorted text.
// Ids that an exporter chooses are replaced by the name and times of their span.
func collect(t *testing.T, export func(address string)) (texts []string) {
	requests := make(chan *coltracepb.ExportTraceServiceRequest, 1000)
	keep := func(_ context.Context, request any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		requests <- request.(*coltracepb.ExportTraceServiceRequest)
		return &coltracepb.ExportTraceServiceResponse{}, nil
	}
	collector, err := receiver.Start(grpc.UnaryInterceptor(keep))
	require.NoError(t, err)
	defer collector.Close()
	export(collector.Address)

	var spans []*tracepb.Span
	stable := map[string][]byte{}
	for len(requests) > 0 {
		for _, resource := range (<-requests).ResourceSpans {
			for _, s := range resource.ScopeSpans[0].Spans {
				// A service makes a batch's span itself, so a replay has a stand-in for that.
				if first := s.Attributes[0]; first.Key != string(semconv.StandIn) &&
					first.Value.GetStringValue() != semconv.TypeBatch {
					spans = append(spans, s)
					stable[string(s.SpanId)] = fmt.Appendf(nil, "%s %d-%d", s.Name, s.StartTimeUnixNano,
						s.EndTimeUnixNano)
				}
			}
		}
	}
	for _, s := range spans {
		s.SpanId = stable[string(s.SpanId)]
		if stable[string(s.ParentSpanId)] != nil {
			s.ParentSpanId = stable[string(s.ParentSpanId)]
		}
		// The SDK also says that it knows a parent or a link not to be remote.
		s.Flags &= uint32(tracepb.SpanFlags_SPAN_FLAGS_TRACE_FLAGS_MASK)
		for _, link := range s.Links {
			link.Flags &= uint32(tracepb.SpanFlags_SPAN_FLAGS_TRACE_FLAGS_MASK)
		}
		wire, err := proto.Marshal(s)
		require.NoError(t, err)
		texts = append(texts, fmt.Sprintf("%q", wire))
	}
	slices.Sort(texts)
	return texts
}

func request(id byte, state string) trace.SpanContext {
	parsed, _ := trace.ParseTraceState(state)
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID:    trace.TraceID{id},
		SpanID:     trace.SpanID{id},
		TraceFlags: trace.FlagsSampled,
		TraceState: parsed,
	})
}

// serve runs two requests and a batch of both through the Go SDK, and records them.
func serve(t *testing.T, address, recording string, detail bridge.Detail) {
	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpointURL("http://"+address))
	require.NoError(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter, sdktrace.WithBlocking()))
	source := cupti.NewTestSource()
	gpu, err := otelgpu.Start(t.Context(), otelgpu.WithSource(source), otelgpu.WithRecording(recording),
		otelgpu.WithDetail(detail),
		otelgpu.WithSpansPerSecond(-1), otelgpu.WithTracerProvider(provider),
		otelgpu.WithMeterProvider(noop.NewMeterProvider()))
	require.NoError(t, err)
	work := func(context.Context) error {
		for i := range uint32(100) {
			source.Launch(&cupti.Kernel{
				Name:      fmt.Sprintf("_Z4gemmILi%dEEvPf", i%7),
				Grid:      [3]uint32{i, 2, 3},
				Block:     [3]uint32{128, 1, 1},
				Registers: 40,
				Work:      cupti.Work{Stream: 7, Start: 10, End: 1000 + int64(i)},
			})
		}
		source.Launch(&cupti.Memcpy{Copy: cupti.CopyHtoD, Bytes: 1 << 33, Work: cupti.Work{End: 5000}})
		source.Launch(&cupti.Memset{
			Bytes: 1,
			Work:  cupti.Work{Start: -20, End: 4000},
		}, &cupti.Kernel{Name: "ncclDevKernel_Ä", Work: cupti.Work{End: 3000, Graph: 2}})
		return nil
	}
	first := request(1, "")
	second := request(2, "a=1,b=2")
	for _, span := range []trace.SpanContext{first, second} {
		require.NoError(t, gpu.Do(trace.ContextWithSpanContext(t.Context(), span), work,
			otelgpu.WithOperation("infer")))
	}
	require.NoError(t, gpu.DoBatch(trace.ContextWithSpanContext(t.Context(), request(3, "")), []otelgpu.Member{
		otelgpu.MemberOf(first),
		otelgpu.MemberOf(second),
	}, work))
	require.NoError(t, gpu.Shutdown(t.Context()))
	require.NoError(t, provider.Shutdown(t.Context()))
}

func TestTheCommandsAndTheSDKExportTheSameSpans(t *testing.T) {
	for detail, least := range map[bridge.Detail]int{bridge.DetailAll: 3 * 104, bridge.DetailTop: 3 * 11} {
		recording := filepath.Join(t.TempDir(), "run.otelgpu")
		bySDK := collect(t, func(address string) { serve(t, address, recording, detail) })
		byCommand := collect(t, func(address string) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+address)
			t.Setenv("OTEL_METRICS_EXPORTER", "none")
			network, err := otlpclient.DialNetwork(func(err error) { assert.NoError(t, err) })
			require.NoError(t, err)
			_, err = replay.File(t.Context(), recording, replay.Options{
				Bridge: bridge.Config{Detail: detail},
				To:     network,
				Warn:   func(err error) { assert.NoError(t, err) },
			})
			require.NoError(t, err)
			require.NoError(t, network.Close())
		})
		assert.GreaterOrEqual(t, len(bySDK), least, "%v", detail)
		assert.Equal(t, byCommand, bySDK, "%v", detail)
	}
}
