package main

import (
	"bytes"
	"context"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/viewtest"
)

// A served is a command that serves a page until it is stopped.
type served struct {
	*viewtest.Page
	stop func() error

	mu     sync.Mutex
	output bytes.Buffer
}

func (s *served) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(p)
}

func (s *served) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

func serving(t *testing.T, args ...string) *served {
	ctx, cancel := context.WithCancel(t.Context())
	s := &served{}
	root := newRootCommand(nil)
	done := make(chan error, 1)
	root.SetArgs(append(args, "--view-address=0"))
	root.SetOut(s)
	root.SetErr(s)
	go func() { done <- root.ExecuteContext(ctx) }()
	s.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { _ = s.stop() })
	s.Page = viewtest.Open(t, viewtest.Address(t, s.String))
	return s
}

func TestViewShowsFilesAndExportsNothing(t *testing.T) {
	r := collecting(t)
	t.Setenv("OTELGPU_VIEW_TRACE_LINK", "http://jaeger.example/trace/{trace_id}")
	s := serving(t, "view", example, write(t, t.TempDir(), "step.json", stepTrace))
	assert.Equal(t, "example-v1.otelgpu and 1 more", s.Hello.Title)
	assert.False(t, s.Hello.Live)
	assert.False(t, s.Hello.Capture)
	assert.False(t, s.Hello.Console)
	assert.EqualValues(t, exampleRecords+2, s.Status.Activities)
	request := s.Panels().Requests.Rows[0]
	assert.Equal(t, "http://jaeger.example/trace/"+request.TraceID, request.Link)
	assert.Contains(t, string(s.Export(0, 0)), "aten::view", "an operator with no GPU work")
	assert.NoError(t, s.stop())
	assert.Empty(t, r.Spans())
}

func TestTheExportOfAStretchHasOnlyItsWork(t *testing.T) {
	s := serving(t, "view", write(t, t.TempDir(), "step.json", stepTrace))
	const gemm = 1751410836000000000 + 1419247332040123
	store, _ := replayed(t, write(t, t.TempDir(), "part.json", string(s.Export(gemm, gemm+10_000))), "--detail=all")
	spans, _ := byType(store)
	assert.Equal(t, 1, spans["activity"])
	kernels := named(store, "gemm")
	require.Len(t, kernels, 1)
	assert.Equal(t, int64(gemm), kernels[0].Start.UnixNano())
	assert.EqualValues(t, 3137, kernels[0].End.Sub(kernels[0].Start))
}

func TestReplayWithAViewStillExportsToANamedPlace(t *testing.T) {
	r := collecting(t)
	s := serving(t, "replay", "--view", example)
	assert.EqualValues(t, exampleRecords, s.Status.Activities)
	assert.NotEmpty(t, r.Spans())
}

func TestViewSaysWhatItLeavesOut(t *testing.T) {
	whole := read(t, example)
	args := []string{"view", "--view-memory=1048576", write(t, t.TempDir(), "cut.otelgpu", whole[:len(whole)-20])}
	for range 20 {
		args = append(args, example)
	}
	s := serving(t, args...)
	assert.NotZero(t, s.Status.Evicted)
	for _, want := range []string{"larger than the viewer's memory", "--view-memory", "cut.otelgpu"} {
		assert.Contains(t, s.String(), want)
	}
}

func TestBadViewsAndPerfettoFilesAreExplained(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer busy.Close()
	t.Setenv("OTELGPU_VIEW_ADDRESS", "0")
	folder := t.TempDir()
	step := write(t, folder, "step.json", stepTrace)
	copied := write(t, folder, "copy.otelgpu", read(t, example))
	for want, args := range map[string][]string{
		"run --view":         {"view"},
		"absent":             {"view", "absent"},
		"in use":             {"view", example, "--view-address", busy.Addr().String()},
		"token":              {"view", example, "--view-address=0.0.0.0:0"},
		"at least 1 MiB":     {"view", example, "--view-memory=5"},
		"http":               {"replay", example, "--view-trace-link=javascript:x"},
		"part of the input":  {"replay", step, "--perfetto", step},
		"is a recording":     {"replay", step, "--perfetto", copied},
		"name the same file": {"replay", step, "--perfetto=-", "--output=-"},
		"another tool's":     {"replay", "--perfetto", step, example},
		"the same file":      {"replay", step, "--perfetto", folder + "/out", "--output", folder + "/./out"},
		"the file to write":  {"replay", "--perfetto", copied},
		"x.json":             {"replay", step, "--perfetto", filepath.Join(folder, "no", "x.json")},
	} {
		assert.ErrorContains(t, errorOf(t, args...), want, "%q", args)
	}
}

func TestPerfettoFilesReplayWithTheSameTotalsAndParents(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon") // so that an attempt to export warns
	folder := t.TempDir()
	earlier := `{"displayTimeUnit":"ns","baseTimeNanoseconds":` + strings.Repeat("older and longer", 1<<16)
	zipped := write(t, folder, "out.json.gz", earlier)
	for range 2 { // an export may replace another
		_, stderr, err := execute(t, "replay", example, "--perfetto", zipped)
		require.NoError(t, err)
		require.NotContains(t, stderr, "OTLP_PROTOCOL")
	}
	store, stderr := replayed(t, zipped)
	assert.EqualValues(t, exampleRecords, summarised(store))
	assert.NotContains(t, stderr, "warning")
	stdout, stderr, err := execute(t, "replay", write(t, folder, "step.json", stepTrace), "--perfetto=-", "--report")
	require.NoError(t, err)
	require.Contains(t, stderr, "GPU TIME")
	store, _ = replayed(t, write(t, folder, "again.json", stdout))
	assert.Equal(t, stepTop, outline(roots(store)))
}
