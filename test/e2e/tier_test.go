//go:build e2e

package e2e

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A class is a sort of made-up request, each of which has one kernel.
type class struct {
	name             string
	requests         int
	wait, busy       int64
	failed, profiled bool
	light            bool // The kernel is in a run of light mode, and busy is its held time.
	minKept, maxKept int  // the bounds on how many of them the tier keeps
}

var classes = []class{
	{name: "failed", requests: 30, wait: ms, busy: ms, failed: true, minKept: 30, maxKept: 30},
	{name: "heavy", requests: 30, wait: ms, busy: 250 * ms, minKept: 30, maxKept: 30},
	{name: "held", requests: 30, wait: ms, busy: 250 * ms, light: true, minKept: 30, maxKept: 30},
	{name: "queued", requests: 30, wait: 50 * ms, busy: ms, minKept: 30, maxKept: 30},
	{name: "profiled", requests: 30, wait: ms, busy: ms, profiled: true, minKept: 30, maxKept: 30},
	{name: "plain", requests: 1000, wait: 49 * ms, busy: 249 * ms, minKept: 3, maxKept: 20},
}

// unscopedKernels are long, so that each of their root traces is heavy.
const unscopedKernels = 100

// startTierCollector runs a configuration of examples/kubernetes, and returns its OTLP address.
// The arguments in more come after it.
func startTierCollector(t *testing.T, file string, env, more []string, names ...string) string {
	listeners := freeAddresses(t, append(names, "TELEMETRY")...)
	host, port, err := net.SplitHostPort(listeners["TELEMETRY"])
	require.NoError(t, err)
	args := append([]string{"--config", examples + "kubernetes/base/" + file}, more...)
	start(t, "collector", listeners, append(env, "TELEMETRY_HOST="+host, "TELEMETRY_PORT="+port), args...)
	return listeners["OTLP_GRPC"]
}

// startTier runs a tier whose two members send traces to a store each, and two nodes' Collectors before it.
// It returns the addresses of those.
func startTier(t *testing.T, p prometheus, stores [2]string, nodeArgs ...string) [2]string {
	var tier, nodes [2]string
	for i := range tier {
		tier[i] = startTierCollector(t, "collector-tier.yaml", []string{"TRACES_ENDPOINT=" + stores[i]}, nil,
			"OTLP_GRPC")
	}
	for i := range nodes {
		nodes[i] = startTierCollector(t, "collector-node.yaml", []string{
			fmt.Sprintf("TIER_RESOLVER={static: {hostnames: [%q, %q]}}", tier[i], tier[1-i]),
			"METRICS_ENDPOINT=" + string(p) + "/api/v1/otlp",
		}, nodeArgs, "OTLP_GRPC", "OTLP_HTTP")
	}
	return nodes
}

// A front end on one node sends its spans, and 3 s later otelgpu on another sends
// the GPU's, on which most decisions rest.
func TestTwoSendersThroughTheTierKeepTracesWhole(t *testing.T) {
	p := startPrometheus(t)
	stores := [2]*receiver.Receiver{startReceiver(t), startReceiver(t)}
	nodes := startTier(t, p, [2]string{stores[0].Address, stores[1].Address})
	gpuWork, records := writeTierWork(t)
	sendFrontEnd(t, nodes[0], classes)
	time.Sleep(3 * time.Second)
	run(t, endpoint(nodes[1]), command, "replay", gpuWork)

	// Each member decides in the order of arrival, so it is done once it keeps one of these.
	time.Sleep(2 * time.Second)
	sendFrontEnd(t, nodes[1], []class{{name: "last", requests: 30, failed: true}})
	kept := map[string][]*receiver.Span{}
	for _, store := range stores {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			isLast := func(span *receiver.Span) bool { return span.Name == "last" }
			assert.True(t, slices.ContainsFunc(store.Spans(), isLast), "%s got none of the last traces", store.Address)
		}, pollLimit, pollEvery)
		mine := map[string][]*receiver.Span{}
		for _, span := range store.Spans() {
			mine[span.TraceID] = append(mine[span.TraceID], span)
		}
		for id, spans := range mine {
			require.Nil(t, kept[id], "the trace %s went through both members", id)
			kept[id] = spans
		}
	}
	checkKept(t, kept)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, float64(records), p.total(t, "otelgpu_records_seen_total", time.Now()))
	}, pollLimit, pollEvery)
}

// checkKept checks that each class has its share of the kept traces, and that each trace is whole.
func checkKept(t *testing.T, kept map[string][]*receiver.Span) {
	for _, c := range classes {
		n := 0
		for i := range c.requests {
			id := madeUpSpan(c.name, i).TraceID
			spans := kept[hex.EncodeToString(id[:])]
			if spans == nil {
				continue
			}
			names := map[string]int{}
			for _, span := range spans {
				names[strings.TrimSuffix(span.Name, " ×1")]++ // Light mode's spans have their count in their name.
			}
			n++
			assert.Equal(t, map[string]int{c.name: 1, "worker": 1, semconv.SummaryName: 1, "kernel": 1}, names)
		}
		t.Logf("%d of %d %s traces were kept", n, c.requests, c.name)
		assert.GreaterOrEqual(t, n, c.minKept, c.name)
		assert.LessOrEqual(t, n, c.maxKept, c.name)
	}
	roots := 0
	for _, spans := range kept {
		if spans[0].Name == "unscoped" || spans[0].Name == semconv.SummaryName && spans[0].Parent == "" {
			roots++
		}
	}
	assert.LessOrEqual(t, roots, unscopedKernels/8)
}

// writeTierWork writes the GPU's side of the requests, in a made-up past.
func writeTierWork(t *testing.T) (path string, records int) {
	at := time.Now().Add(-15 * time.Minute).UnixNano()
	batches := []*activity.Batch{{
		Time:     at,
		Resource: madeUpResource("made-up", "worker"),
		Devices:  madeUpDevices,
		Catalog:  madeUpExact,
	}}
	for _, c := range classes {
		for i := range c.requests {
			records++
			b := &activity.Batch{}
			id := uint64(records)
			end := at + c.wait + c.busy
			addKernel(b, activity.Scope{
				ID:        id,
				Span:      madeUpSpan(c.name, i),
				Start:     at,
				Operation: "worker",
			}, "kernel", at+c.wait, end)
			if c.light {
				makeLight(b)
			}
			if c.profiled {
				b.Counters = []activity.CounterSample{{
					Name:        madeUpExact[0].Name,
					Kernel:      "kernel",
					Correlation: id,
					Start:       at,
					End:         end,
					Value:       1,
				}}
			}
			at = end + 2*ms
			b.Time = at
			batches = append(batches, b)
		}
	}
	for range unscopedKernels {
		records++
		kernel := activity.Record{Kind: activity.Kernel, Name: "unscoped", Start: at, End: at + 900*ms}
		at += 2000 * ms
		batches = append(batches, &activity.Batch{Time: at, Records: []activity.Record{kernel}})
	}
	// It ends now, so that a query at the present finds its totals.
	batches = append(batches, &activity.Batch{Time: time.Now().UnixNano(), Last: true})
	return writeMadeUp(t, batches...), records
}

// makeLight replaces a batch's one kernel with the run that light mode would have made of it.
func makeLight(b *activity.Batch) {
	launch := b.Launches[0]
	kernel := b.Records[0]
	b.Launches = nil
	b.Records = nil
	b.Runs = []activity.Run{{
		Scope:    launch.Scope,
		Launched: launch.Time,
		Start:    kernel.Start,
		End:      kernel.End,
		Tallies:  []activity.Tally{{Kind: activity.Kernel, Name: kernel.Name, Count: 1}},
	}}
}

// sendFrontEnd sends a span in the trace of each request, through the OTel SDK.
func sendFrontEnd(t *testing.T, address string, classes []class) {
	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpointURL("http://"+address))
	require.NoError(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter, sdktrace.WithBlocking()))
	for _, c := range classes {
		for i := range c.requests {
			caller := trace.NewSpanContext(trace.SpanContextConfig{
				TraceID:    madeUpSpan(c.name, i).TraceID,
				SpanID:     trace.SpanID{1},
				TraceFlags: trace.FlagsSampled,
			})
			ctx := trace.ContextWithRemoteSpanContext(context.Background(), caller)
			_, span := provider.Tracer("test").Start(ctx, c.name)
			if c.failed {
				span.SetStatus(codes.Error, "made up")
			}
			span.End()
		}
	}
	require.NoError(t, provider.Shutdown(t.Context()))
}
