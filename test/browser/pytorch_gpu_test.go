//go:build browser && gpu

package browser

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// ask sends requests from 6 clients until stop, which returns how many kernels they launch.
func ask(t *testing.T, port string) (stop func() int64) {
	var clients sync.WaitGroup
	var done atomic.Bool
	var kernels atomic.Int64
	for client := range 6 {
		clients.Go(func() {
			for i := client; !done.Load(); i++ {
				url := fmt.Sprintf("http://127.0.0.1:%s/infer?size=%d&grad=%d", port, 1024-128*client, i%2)
				response, err := http.Get(url)
				if !assert.NoError(t, err) {
					return
				}
				_ = response.Body.Close()
				kernels.Add(int64(4 + 5*(i%2)))
				time.Sleep(time.Duration(20+3*client) * time.Millisecond)
			}
		})
	}
	stop = sync.OnceValue(func() int64 {
		done.Store(true)
		clients.Wait()
		return kernels.Load()
	})
	t.Cleanup(func() { stop() })
	return stop
}

// It leaves pictures, its recording and what was exported in $OTELGPU_TEST_OUT.
func TestAPyTorchServiceFeedsThePage(t *testing.T) {
	out := os.Getenv("OTELGPU_TEST_OUT")
	if out == "" {
		out = t.TempDir()
	}
	collector, err := receiver.Start()
	require.NoError(t, err)
	defer collector.Close()
	run := exec.Command(program, "run", "--view-address=127.0.0.1:0",
		"--view-trace-link=http://localhost:16686/trace/{trace_id}",
		"--counters=compute,memory", "--record="+filepath.Join(out, "serve.otelgpu"), "--",
		"python3", filepath.Join(filepath.Dir(program), "python", "serve.py"), "--port=0", "--server=asyncio")
	run.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+collector.Address,
		"OTEL_METRIC_EXPORT_INTERVAL=500",
		"OTEL_RESOURCE_ATTRIBUTES=host.name=gpu-host")
	said, err := run.StderrPipe()
	require.NoError(t, err)
	printed, err := run.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, run.Start())
	end := sync.OnceFunc(func() {
		_ = run.Process.Signal(syscall.SIGTERM)
		file, err := os.Create(filepath.Join(out, "serve.jsonl"))
		require.NoError(t, err)
		require.NoError(t, run.Wait())
		require.NoError(t, collector.WriteLines(file))
		require.NoError(t, file.Close())
	})
	defer end()

	p := open(t, lineAfter(t, io.TeeReader(said, os.Stdout), addressMark))
	picture := func(name string) {
		image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(out, name+".png"), image, 0o600))
	}
	defer picture("last")
	picture("waiting")
	stop := ask(t, lineAfter(t, printed, "listening on "))
	p.sees("#state", "Live")
	p.sees("#requests", "GET /infer")
	from, _ := p.view()
	p.until("the view to follow for 6 s", func() bool {
		now, _ := p.view()
		return now > from+6e9
	})
	picture("live")

	p.keys("/sin_kernel" + kb.Enter)
	p.sees("#chosen", "sin_kernel")
	p.settle()
	picture("kernel")
	trace := p.fact("#request", "Trace")
	duration := nanoseconds(p.fact("#item", "Duration"))
	p.keys(kb.Escape + "r")
	p.settle()
	picture("request")
	launched := stop()

	p.click("#capture-off")
	p.sees("#capture [aria-pressed=true]", "Off")
	p.click("#capture-on")
	p.sees("#capture [aria-pressed=true]", "On")
	p.until("all records to be exported", func() bool {
		kernels := collector.Total(semconv.MetricActivityCount.Name, semconv.ActivityKind.String("kernel"))
		return int64(kernels) == launched
	})
	records := fmt.Sprintf("%.0f activities", collector.Total(semconv.MetricActivityCount.Name))
	p.until("the page to hold "+records, func() bool {
		return strings.Contains(strings.ReplaceAll(p.text("#holding"), ",", ""), records)
	})
	t.Logf("the page holds %s, of which %d are kernels", records, launched)

	p.expectOutage()
	end()
	var durations []string
	for _, s := range collector.Spans() {
		if s.TraceID == trace && strings.Contains(s.Name, "sin_kernel") {
			durations = append(durations, fmt.Sprint(s.Int(semconv.ActivityDuration)))
		}
	}
	assert.Contains(t, durations, duration, "the durations of sin_kernel in trace %s", trace)
}
