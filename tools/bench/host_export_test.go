//go:build linux && cgo && host

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/direct"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const drainVariable = "BENCH_DRAIN"

// As a child with that variable, this program accepts any gRPC request until its input ends.
func init() {
	if os.Getenv(drainVariable) == "" {
		return
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(&emptypb.Empty{}); err != nil {
			return err
		}
		return stream.SendMsg(&emptypb.Empty{})
	}))
	go server.Serve(must(net.FileListener(os.NewFile(3, "listener")))) //nolint:errcheck // it ends with the process
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// startDrain points the exporters at a collector whose CPU time is not this process's.
func startDrain(b *testing.B) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), drainVariable+"=1"), []*os.File{must(listener.File())}
	input := must(cmd.StdinPipe())
	noError(b, cmd.Start())
	b.Cleanup(func() { _, _, _ = input.Close(), cmd.Wait(), cmd.ExtraFiles[0].Close() })
	for _, signal := range []string{"TRACES", "METRICS"} {
		b.Setenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT", "http://"+listener.Addr().String())
		b.Setenv("OTEL_EXPORTER_OTLP_"+signal+"_PROTOCOL", "grpc")
		b.Setenv("OTEL_"+signal+"_EXPORTER", "otlp")
	}
}

// sdkBaseline makes one span a record, with 10 attributes. An activity of ours has 19.
func sdkBaseline(b *testing.B) *contender {
	const spans = 4096
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(must(otlptracegrpc.New(b.Context())), sdktrace.WithBlocking()))
	b.Cleanup(func() { noError(b, provider.Shutdown(context.Background())) })
	tracer, now := provider.Tracer("bench"), time.Now()
	ctx, _ := tracer.Start(b.Context(), "request")
	return &contender{name: "the SDK baseline", block: func() float64 {
		return inProcess(func() {
			for i := range spans {
				_, span := tracer.Start(ctx, "vectorized_elementwise_kernel", trace.WithTimestamp(now), trace.WithAttributes(
					semconv.SpanType.String(semconv.TypeActivity), semconv.ActivityKind.String("kernel"), semconv.HWID.String("gpu0"),
					semconv.ActivityCount.Int(1), semconv.ActivityDuration.Int(i), semconv.StreamID.Int(7), semconv.Correlation.Int(i),
					semconv.GridX.Int(i%128), semconv.BlockX.Int(128), semconv.Registers.Int(32),
				))
				span.End(trace.WithTimestamp(now.Add(time.Microsecond)))
			}
			noError(b, provider.ForceFlush(b.Context()))
		}) / spans
	}}
}

// A relay lets one sink have a new queue in each block, so that the block can wait for its end.
type relay struct{ direct.Destination }

// fromTheRing is the command's reader: it decodes the ring, bridges, encodes and sends.
func fromTheRing(b *testing.B, name string, source *cupti.Source, detail bridge.Detail, graph uintptr, requests int) *contender {
	const perRead = 10
	var (
		request, to = loadFake(b).Func("fake_request"), &relay{}
		out         = direct.NewSink(b.Context(), to, resource.NewSchemaless(attribute.String("service.name", "bench")))
		through     = must(bridge.New(out, bridge.Config{Detail: detail}))
		batch       activity.Batch
		now, scope  = activity.Now(), uint64(0)
	)
	fill := func() { // the traced program's part
		for range perRead {
			scope++
			batch.Scopes = append(batch.Scopes, activity.Scope{ID: scope, Span: spanOf(scope), Start: now, Operation: "infer"})
			noError(b, source.Push(scope))
			request.Call(uintptr(now), graph)
			noError(b, source.Pop())
			now += requestLength
			batch.ScopeEnds, batch.Time = append(batch.ScopeEnds, activity.ScopeEnd{ID: scope, Time: now}), now
		}
		noError(b, source.Flush())
	}
	return &contender{name: name, block: func() float64 {
		queue, records, filling := must(direct.DialQueue(b.Context(), func(err error) { b.Error(err) })), 0, 0.0
		to.Destination = queue.Lane()
		total := inProcess(func() {
			for range requests / perRead {
				filling += onThread(fill)
				for more := true; more; batch.Reset() {
					noError(b, source.Read(&batch))
					more, records = len(batch.Records) > 0, records+len(batch.Records)
					through.Process(&batch)
				}
				out.Flush()
			}
			if _, dropped := queue.Close(); dropped > 0 || records != requests*requestSize {
				b.Fatalf("%s: %d spans were dropped, and %d records read", name, dropped, records)
			}
		})
		return (total - filling) / float64(records)
	}}
}

func BenchmarkRecords(b *testing.B) {
	startDrain(b)
	loadFake(b)
	source := must(cupti.NewSource(cupti.SourceOptions{GraphNodes: true}))
	defer source.Close()
	traffic := newTraffic(1, 50, 1)
	base, alone := sdkBaseline(b), traffic.contender("the bridge alone, default detail")
	launches := fromTheRing(b, "from the ring to a loopback sink, default detail", source, bridge.DetailTop, 0, 100)
	nodes := fromTheRing(b, "the same with graph nodes", source, bridge.DetailTop, 1, 100)
	all := fromTheRing(b, "from the ring to a loopback sink, `--detail all`", source, bridge.DetailAll, 0, 40)
	race(0, 15, alone, launches, nodes, all) // until summaries close as fast as they open
	alone.times, launches.times, nodes.times, all.times = nil, nil, nil, nil
	race(1, hostRounds, base, alone, launches, nodes, all)

	heading("Requests of 1,000 kernels", "ns of CPU a record", "Times as fast")
	printBase(base)
	for _, c := range []*contender{alone, launches, nodes} {
		printFaster(c, base, 30)
	}
	printFaster(all, base, 8)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	alone.block()
	runtime.ReadMemStats(&after)
	fmt.Printf("\nThe bridge allocates %.0f times a request.\n", float64(after.Mallocs-before.Mallocs)/trafficBlock)
}
