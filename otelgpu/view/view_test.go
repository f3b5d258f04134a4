package view_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/viewtest"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/view"
)

// A service is a session on a test source, with its page open.
type service struct {
	*viewtest.Page
	gpu      *otelgpu.Session
	source   *cupti.TestSource
	provider *sdktrace.TracerProvider
	spans    *tracetest.SpanRecorder
}

func mount(t *testing.T, handler http.Handler) string {
	mux := http.NewServeMux()
	mux.Handle("/debug/gpu/", handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/debug/gpu/"
}

func start(t *testing.T, mode otelgpu.Mode, options ...view.Option) *service {
	s := &service{source: cupti.NewTestSource(), spans: tracetest.NewSpanRecorder()}
	s.provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	handler, err := view.New(append(options, view.WithInterval(20*time.Millisecond))...)
	require.NoError(t, err)
	s.gpu, err = otelgpu.Start(t.Context(),
		otelgpu.WithSource(s.source), otelgpu.WithTracerProvider(s.provider), otelgpu.WithMode(mode), handler.Attach())
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.gpu.Shutdown(context.Background()) })
	s.Page = viewtest.Open(t, mount(t, handler))
	return s
}

// request launches one kernel under a span, and returns its trace.
func (s *service) request(name string, options ...otelgpu.ScopeOption) (traceID string) {
	ctx, span := s.provider.Tracer("test").Start(context.Background(), name)
	defer span.End()
	_ = s.gpu.Do(ctx, func(context.Context) error {
		s.source.Launch(&cupti.Kernel{Name: "gemm", Work: cupti.Work{End: 800}})
		return nil
	}, options...)
	return span.SpanContext().TraceID().String()
}

func TestAServiceShowsItsScopesInTheLanesOfTheirGoroutines(t *testing.T) {
	t.Setenv("OTEL_SERVICE_NAME", "shop")
	t.Setenv("OTELGPU_VIEW_TRACE_LINK", "http://overridden.example/{trace_id}")
	s := start(t, otelgpu.ModeAlways,
		view.WithTraceLink("http://jaeger.example/trace/{trace_id}"), view.WithMemory(2<<20))
	traceID := s.request("GET /unlabelled")
	s.request("span", otelgpu.WithOperation("infer"))
	s.AwaitStatus("on", 2)

	assert.False(t, s.Hello.Console)
	assert.True(t, s.Hello.Live)
	assert.EqualValues(t, 2<<20, s.Status.Limit)
	frame := s.Frame()
	lane := frame.Groups[0].Lanes[1]
	var names []string
	for step := (timeline.Step{Direction: 1, Lane: lane.ID, At: 1}); len(names) < 2; {
		found := s.Ask(timeline.Question{Step: &step}).Details
		names = append(names, found.Name)
		step.Item = found.Item
	}
	assert.Equal(t, fmt.Sprintf("shop (%d)", os.Getpid()), frame.Groups[0].Name)
	assert.Equal(t, []string{"GET /unlabelled", "infer"}, names)
	assert.Regexp(t, "^goroutine lane ", lane.Name)
	first := s.Panels().Requests.Rows[1]
	assert.Equal(t, "http://jaeger.example/trace/"+traceID, first.Link)
	assert.EqualValues(t, 800, first.Busy)
	require.NoError(t, s.gpu.Shutdown(t.Context()))
	assert.Len(t, s.spans.Ended(), 6)
	s.AwaitStatus("", 2)
	assert.Contains(t, s.Capture(true), "shut down")
}

func TestTheButtonsOverruleTheModeOnlyToSwitchOff(t *testing.T) {
	s := start(t, otelgpu.ModeRegion)
	press := func(on, want bool) {
		t.Helper()
		require.Empty(t, s.Capture(on))
		require.Equal(t, want, s.source.Capturing())
	}
	press(true, false)
	press(false, false)
	region, _ := s.gpu.StartRegion()
	defer region.Close()
	s.request("missed")
	s.AwaitStatus("off", 0)
	press(true, true)
	s.request("seen")
	s.AwaitStatus("on", 1)
	press(false, false)
}

func TestTheConsoleCallsTheHandler(t *testing.T) {
	s := start(t, otelgpu.ModeAlways, view.WithConsole(func(_ context.Context, line string) (string, error) {
		switch line {
		case "fail":
			return "", errors.New("no such command")
		case "panic":
			panic("in the handler")
		}
		return strings.ToUpper(line), nil
	}))
	for _, try := range [][2]string{{"fail", "no such command"}, {"panic", "panic"}, {"two words", "TWO WORDS"}} {
		assert.Contains(t, s.Console(try[0]), try[1])
	}
}

func TestAHandlerWithNoSessionSaysSoAndKeepsToItsToken(t *testing.T) {
	handler, _ := view.New(view.WithToken("a-secret-of-some-length"))
	address := mount(t, handler)
	assert.Contains(t, viewtest.Open(t, address+"?token=a-secret-of-some-length").Capture(true), "not traced")
	response, err := http.Get(address + "export?from=0&to=0")
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, 4, response.StatusCode/100, "without the token: %s", response.Status)
}

func TestBadSettingsCostOnlyTheViewer(t *testing.T) {
	t.Setenv("OTELGPU_VIEW_MEMORY", "lots")
	handler, err := view.New()
	require.ErrorContains(t, err, "OTELGPU_VIEW_MEMORY")
	gpu, err := otelgpu.Start(t.Context(), otelgpu.WithSource(cupti.NewTestSource()), handler.Attach())
	require.NoError(t, err)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	require.NoError(t, gpu.Shutdown(t.Context()))
	assert.Equal(t, http.StatusServiceUnavailable, response.Code)
}

func TestTheViewerBringsNeitherTheSDKNorTheCommands(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	for _, heavy := range []string{"otel/sdk", "google.golang.org/", "spf13"} {
		assert.NotContains(t, string(output), heavy)
	}
}
