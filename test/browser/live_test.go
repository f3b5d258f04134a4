//go:build browser

package browser

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/view"
)

// A service has the viewer mounted under a prefix, and a test source for a GPU.
type service struct {
	address string
	source  *cupti.TestSource
	request func(name, kernel string)
}

func startService(t *testing.T, options ...view.Option) service {
	t.Helper()
	page, err := view.New(append(options, view.WithInterval(50*time.Millisecond))...)
	require.NoError(t, err)
	source := cupti.NewTestSource()
	provider := sdktrace.NewTracerProvider()
	gpu, err := otelgpu.Start(t.Context(), page.Attach(), otelgpu.WithSource(source), otelgpu.WithDeviceMetrics(false),
		otelgpu.WithTracerProvider(provider), otelgpu.WithMeterProvider(metricnoop.NewMeterProvider()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, gpu.Shutdown(context.Background())) })
	mux := http.NewServeMux()
	mux.Handle("/debug/gpu/", page)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return service{server.URL + "/debug/gpu/", source, func(name, kernel string) {
		ctx, span := provider.Tracer("test").Start(t.Context(), name)
		defer span.End()
		require.NoError(t, gpu.Do(ctx, func(context.Context) error {
			source.Launch(&cupti.Kernel{Name: kernel, Work: cupti.Work{Stream: 7, End: 800}})
			return nil
		}, otelgpu.WithOperation(name)))
	}}
}

// serveBridge returns a bridge for the test to feed, and the address of a live viewer of it.
func serveBridge(t *testing.T, config viewer.Config) (*bridge.Bridge, string) {
	t.Helper()
	window, err := timeline.New(timeline.Config{Live: true})
	require.NoError(t, err)
	process, err := bridge.New(nil, bridge.Config{Observers: []bridge.Observer{window.NewObserver()}})
	require.NoError(t, err)
	config.Interval = 50 * time.Millisecond
	page, err := viewer.New(window, config)
	require.NoError(t, err)
	server := httptest.NewServer(page)
	t.Cleanup(server.Close)
	t.Cleanup(func() { _ = page.Close() })
	return process, server.URL
}

// staysAt checks that the view still has these edges.
func (p *tab) staysAt(wantFrom, wantTo int64) {
	p.Helper()
	from, to := p.view()
	assert.Equal(p, wantFrom, from)
	assert.Equal(p, wantTo, to)
}

func TestLiveWorkArrives(t *testing.T) {
	s := startService(t)
	p := open(t, s.address+"#list=all")
	p.sees("#state", "Live")
	p.sees("#empty", "Waiting for")

	s.request("GET /first", "first_kernel")
	p.sees("#requests", "GET /first")
	p.sees("#labels", "stream 7")
	_, end := p.view()
	p.until("the view to follow", func() bool {
		_, to := p.view()
		return to > end
	})

	p.keys(" ")
	p.sees("#state", "Paused")
	from, to := p.view()
	s.request("GET /second", "second_kernel")
	p.sees("#requests", "GET /second")
	p.sees("#holding", "2 activities")
	p.staysAt(from, to)

	p.keys("/second_kernel" + kb.Enter)
	p.sees("#chosen", "second_kernel")
	assert.Equal(t, "800 ns", p.fact("#item", "Duration"))
	p.click("#follow")
	p.sees("#state", "Live")
	p.until("the view to follow again", func() bool {
		_, now := p.view()
		return now > to
	})
}

func TestThePageFollowsWhileAProcessRuns(t *testing.T) {
	sampler := filepath.Join(t.TempDir(), "sampler")
	compile := exec.Command("cc", "-I../../inject", "-o", sampler, "-x", "c", "-", "-ldl")
	compile.Stdin = strings.NewReader(`#include <unistd.h>
		#include "otelgpu.h"
		int main(void) { OTELGPU_BEGIN("sample", 0); otelgpu_end(); return read(0, &(char){0}, 1) < 0; }`)
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
	run := exec.Command(program, "run", "--view-address=127.0.0.1:0", "--dir="+t.TempDir(),
		"--", "sh", "-c", `"$0"; read line; "$0"`, sampler)
	input, err := run.StdinPipe()
	require.NoError(t, err)
	defer input.Close()
	address, _ := start(t, run)
	p := open(t, address)
	p.sees("#labels", "sampler")
	for _, button := range []string{"Pause", "Follow live", "Pause"} {
		p.sees("#follow", button)
		_, err := io.WriteString(input, "\n")
		require.NoError(t, err)
	}
}

func TestCaptureButtonsAndConsole(t *testing.T) {
	s := startService(t, view.WithConsole(func(_ context.Context, line string) (string, error) {
		if line == "fail" {
			return "", errors.New("no such command " + markup)
		}
		return strings.ToUpper(line), nil
	}))
	p := open(t, s.address)
	s.request("GET /before", "kernel")
	p.sees("#holding", "1 activity")

	p.click("#capture-off")
	p.sees("#capture [aria-pressed=true]", "Off")
	assert.False(t, s.source.Capturing())
	p.click("#capture-on")
	p.sees("#capture [aria-pressed=true]", "On")
	s.request("GET /after", "kernel")
	p.sees("#holding", "2 activities")

	p.keys("cbatch size 8" + kb.Enter)
	p.sees("#log .reply", "BATCH SIZE 8")
	p.keys("fail" + kb.Enter)
	p.sees("#log .failure", "no such command "+markup)
	p.keys(kb.ArrowUp + kb.ArrowUp)
	assert.Equal(t, "batch size 8", eval[string](p, `() => $("#console").value`))
	p.hasNoMarkup()
}

func TestReconnects(t *testing.T) {
	// The page's address stays the test's own while the command is away.
	var backend atomic.Pointer[url.URL]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to := backend.Load()
		if to == nil {
			http.Error(w, "away", http.StatusServiceUnavailable)
			return
		}
		(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(to)
			r.Out.Host = r.In.Host
		}}).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	restart := func(file string) (stop func()) {
		address, kill := serve(t, file)
		to, err := url.Parse(address)
		require.NoError(t, err)
		backend.Store(to)
		stop = func() {
			backend.Store(nil)
			kill()
		}
		t.Cleanup(stop)
		return stop
	}

	stop := restart(example)
	p := open(t, proxy.URL)
	p.expectOutage()
	p.keys("/matvec" + kb.Enter + kb.Escape)
	p.sees("#chosen", "matvec")
	from, to := p.view()
	p.until("the selection in the address", func() bool { return strings.Contains(p.address(), "item=") })

	stop()
	p.sees("#state", "Disconnected")
	p.sees("#banner", "reconnects by itself")
	p.sees("#labels", "stream")

	stop = restart(example)
	p.sees("#state", "File")
	p.gone("#banner")
	p.sees("#matches", "1 of ")
	p.staysAt(from, to)
	p.keys("n")
	p.sees("#matches", "2 of ")

	// Nothing is left of a server that had other data.
	stop()
	restart(hostileRecording(t))
	p.sees("#labels", markup)
	p.sees("#kernels", markup)
	p.gone("#chosen")
}
