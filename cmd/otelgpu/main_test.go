package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// The example service on an H100: four clients each asked for /infer with 2 and
// with 50 layers, and for /generate with 6 steps. Loading made two copies.
const (
	example        = "../../testdata/example-v1.otelgpu"
	exampleRecords = 4*(14+206+8) + 2
)

func TestTheCommittedRecordingOpensWholeAtEachDetail(t *testing.T) {
	for detail, children := range map[string]int{"summary": 0, "top": 4*(14+10+8) + 2, "all": exampleRecords} {
		store, _ := replayed(t, example, "--detail", detail) // flags may follow files
		spans, records := byType(store)
		assert.Equal(t, 12, spans[nil], detail)
		assert.Equal(t, 13, spans["summary"], detail)
		assert.Equal(t, children, spans["activity"]+spans["rollup"], detail)
		assert.EqualValues(t, exampleRecords, records["summary"], detail)
		if children > 0 {
			assert.EqualValues(t, exampleRecords, records["activity"]+records["rollup"], detail)
		}
		assert.EqualValues(t, 4*2*52, store.Total("gpu.kernel.count", semconv.KernelName.String("matvec")), detail)
		assert.EqualValues(t, 2*4<<20+32*4096, store.Total("gpu.memcpy.io"), detail)
	}
}

func TestNowMovesTheRunAndRenamesIt(t *testing.T) {
	original, _ := replayed(t, example)
	moved, _ := replayed(t, example, "--now")
	traces := map[string]bool{}
	originalSpans := original.Spans()
	for i, span := range moved.Spans() {
		before := originalSpans[i]
		traces[span.TraceID] = true
		require.NotEqual(t, before.TraceID, span.TraceID)
		require.Equal(t, before.End.Sub(before.Start), span.End.Sub(span.Start))
		require.Len(t, span.Children, len(before.Children))
		require.WithinRange(t, span.End, time.Now().Add(-time.Minute), time.Now())
	}

	// The metrics follow their spans.
	old := original.Points("gpu.operation.time")[0]
	point := moved.Points("gpu.operation.time")[0]
	assert.Contains(t, traces, point.ExemplarTraces[0])
	assert.LessOrEqual(t, time.Since(point.Time), time.Minute)
	assert.LessOrEqual(t, old.Time.Sub(originalSpans[0].Start), time.Minute)
}

func TestReport(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	stdout, stderr, err := execute(t, "replay", example, "--report")
	require.NoError(t, err)
	assert.Empty(t, stderr)
	assert.Contains(t, stdout, "880   23.7 µs  POST /infer\n")
	assert.Contains(t, stdout, "416   48.7 µs    matvec\n")
	assert.Contains(t, stdout, "18.0% of the device time is inside 24 graph")
	assert.Contains(t, stdout, "OTELGPU_GRAPH_NODES")
	assert.Contains(t, stdout, "dropped: none")
}

func TestVariablesAreFlagsAndFlagsWin(t *testing.T) {
	t.Setenv("OTELGPU_DETAIL", "summary")
	t.Setenv("OTELGPU_UNSCOPED", "true")
	t.Setenv("OTEL_SERVICE_NAME", "renamed")
	store, _ := replayed(t, example, "--unscoped=false")
	require.Len(t, store.Spans(), 24)
	assert.Equal(t, "renamed", store.Spans()[0].Resource["service.name"])
}

func TestABadFlagIsNamedWithWhatIsWanted(t *testing.T) {
	assert.EqualError(t, errorOf(t, "replay", "--window=3"), `--window="3": want a duration such as 3s`)
	assert.EqualError(t, errorOf(t, "replay", "--now=maybe"), `--now="maybe": want true or false`)
}

func TestACutOffFileGivesWhatItHoldsAndAWarning(t *testing.T) {
	whole := read(t, example)
	store, stderr := replayed(t, write(t, t.TempDir(), "cut", whole[:len(whole)-9]))
	assert.EqualValues(t, exampleRecords, summarised(store))
	assert.Contains(t, stderr, "warning")
	assert.Contains(t, stderr, "cut off")
}

func TestTheReportOfACutOffRecordingSaysThatRecordsMayBeMissing(t *testing.T) {
	whole := read(t, example)
	path := write(t, t.TempDir(), "cut", whole[:len(whole)/2])
	report, _, err := execute(t, "replay", path, "--report", "--output", filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	assert.Contains(t, report, "records may be missing")
}

func TestBadInputIsNamedAndNothingIsOverwritten(t *testing.T) {
	kept := write(t, t.TempDir(), "kept", "earlier output")
	copied := write(t, t.TempDir(), "copied", read(t, example))
	damaged := damagedExample(t)
	for want, args := range map[string][]string{
		"needs a recording":        {},
		"missing: no such file":    {example, "missing", "--output", kept},
		"not an otelgpu recording": {kept, "--output", kept},
		"has no recording":         {t.TempDir(), "--output", kept},
		"summary, top or all":      {example, "--detail", "lots", "--output", kept},
		"at least 5":               {example, "--spans-per-trace", "1", "--output", kept},
		"would overwrite":          {copied, "--output", copied},
		"damaged after byte":       {damaged, "--output", "-"},
	} {
		assert.ErrorContains(t, errorOf(t, append([]string{"replay"}, args...)...), want, "%q", args)
	}
	assert.Equal(t, "earlier output", read(t, kept))
}

func TestReplayOverTheNetwork(t *testing.T) {
	r := collecting(t)
	require.NoError(t, errorOf(t, "replay", example, "--detail=all"))
	assert.Len(t, r.Spans(), 12+13+exampleRecords)
	assert.EqualValues(t, exampleRecords, r.Total("otelgpu.records.seen"))

	tracesOnly := http.NewServeMux()
	tracesOnly.HandleFunc("/v1/traces", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(tracesOnly)
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
	_, stderr, err := execute(t, "replay", example)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(stderr, "takes no metrics"), stderr)

	tracesOnly.HandleFunc("/v1/metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
	})
	_, stderr, err = execute(t, "replay", example, example)
	assert.ErrorContains(t, err, "sending metrics")
	assert.Contains(t, stderr, "310 spans went")

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL+"/wrong")
	stdout, _, err := execute(t, "replay", example, "--report")
	assert.ErrorContains(t, err, "sending spans to "+server.URL)
	assert.Contains(t, stdout, "matvec")
}

func TestDoctorWithoutAGPU(t *testing.T) {
	if cuda.Load() == nil {
		t.Skip("this machine has a driver")
	}
	r := collecting(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://user:secret@"+r.Address+"?key=secret")
	t.Setenv("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "http/protobuf")
	stdout, _, err := execute(t, "doctor")
	require.Error(t, err)
	assert.NotContains(t, stdout, "secret")
	for _, want := range []string{"FAIL  driver", "Remedy: ", "ok    traces", "warn  metrics"} {
		assert.Contains(t, stdout, want)
	}
}
