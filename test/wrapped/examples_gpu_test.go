//go:build linux && gpu

package wrapped

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// python runs a script under otelgpu run with these flags.
func (c *collector) python(flags string, script ...string) *job {
	return c.start(slices.Concat([]string{otelgpu, "run"}, strings.Fields(flags), []string{"--", "python3"}, script)...)
}

// keep leaves what was exported in $OTELGPU_TEST_OUT, for make e2e.
func (c *collector) keep(name string) {
	if folder := os.Getenv("OTELGPU_TEST_OUT"); folder != "" {
		file, err := os.Create(filepath.Join(folder, name+".jsonl.gz"))
		require.NoError(c.t, err)
		zipper := gzip.NewWriter(file)
		require.NoError(c.t, c.WriteLines(zipper))
		require.NoError(c.t, zipper.Close())
		require.NoError(c.t, file.Close())
	}
}

// atLeast999 checks that at least 999 in 1,000 of the launched kernels have the right parent.
func atLeast999(t *testing.T, right, launched int) {
	t.Helper()
	t.Logf("%d of %d kernels have the right parent", right, launched)
	assert.LessOrEqual(t, right, launched)
	assert.GreaterOrEqual(t, right*1000, launched*999)
}

// infer sends one request to the example's service. Its tenant is named after grad.
func infer(port string, size, grad int) (result float64, err error) {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%s/infer?size=%d&grad=%d&tenant=%[3]d", port, size, grad))
	if err != nil {
		return 0, err
	}
	body, err := io.ReadAll(response.Body)
	var answer struct{ Result float64 }
	err = errors.Join(err, response.Body.Close(), json.Unmarshal(body, &answer))
	return answer.Result, err
}

// load keeps 32 requests in flight, each of another size, and returns how many kernels
// they launch. Those of a size over 32 have a backward pass.
func load(t *testing.T, port string, rounds int) (kernels int) {
	var clients sync.WaitGroup
	for client := range 32 {
		clients.Go(func() {
			for i := range rounds {
				// The model computes 3 sin(2x) at x = 0.5, or its gradient.
				grad := i % 2
				want := []float64{3 * math.Sin(1), 6 * math.Cos(1)}[grad]
				got, err := infer(port, 1+client+32*grad, grad)
				if !assert.NoError(t, err) {
					return
				}
				assert.InDelta(t, want, got, 1e-5)
			}
		})
	}
	clients.Wait()
	return 32 * rounds / 2 * (4 + 9)
}

// The servers run in turn. Beside a neighbour, a tenant pays for less than its kernels' time.
func TestTheServiceGivesEachRequestItsKernels(t *testing.T) {
	for _, server := range []string{"threads", "asyncio", "uvloop"} {
		t.Run(server, func(t *testing.T) {
			c := newCollector(t, "OTEL_BSP_MAX_QUEUE_SIZE=16384")
			j := c.python("--detail=all --metric-attributes=tenant", filepath.Join(examples, "serve.py"), "--port=0",
				"--server="+server)
			launched := load(t, strings.TrimPrefix(j.line(), "listening on "), 100)
			require.NoError(t, j.Process.Signal(syscall.SIGTERM))
			j.succeed()
			c.keep("serve-" + server)

			f := c.forest()
			perSize := map[string]int64{}
			right := 0
			elsewhere := 0
			for _, k := range f.kernels() {
				host := f.host(k)
				if host == nil {
					continue
				}
				// All kernels of one name have the same number of blocks for each unit of size.
				grid := k.Int(semconv.GridX)
				size := host.Int("size")
				if perSize[k.Name] == 0 {
					perSize[k.Name] = grid / size
				}
				require.Equal(t, size*perSize[k.Name], grid, "the grid of %s under a request of size %d", k.Name, size)
				require.WithinRange(t, launchedAt(k), host.Start, host.End, "the launch of %s", k.Name)
				right++
				if k.Int(semconv.ThreadID) != f.parent(k).Children[0].Int(semconv.ThreadID) {
					elsewhere++
				}
				assert.Equal(t, "serve", k.Resource["service.name"], "service")
			}
			atLeast999(t, right, launched)
			t.Logf("%d were launched from another thread than their request's first", elsewhere)

			// Tenant 1 has the backward passes, whose thread is not the request's.
			took := map[any]float64{}
			var neighbours time.Duration
			for _, s := range f.ofType(semconv.TypeSummary) {
				neighbours += time.Duration(s.Int(semconv.AccountNeighbour))
				if host := f.host(s); host != nil {
					took[host.Attributes["tenant"]] += float64(s.Int(semconv.ActivityDuration)) / 1e9
				}
			}
			t.Logf("other processes are said to have taken %v", neighbours)
			for _, tenant := range []string{"0", "1"} {
				paid := c.Total(semconv.MetricCostTime.Name, attribute.String("tenant", tenant))
				t.Logf("tenant %s paid for %.6f s of %.6f", tenant, paid, took[tenant])
				assert.InEpsilon(t, took[tenant], paid, 0.01)
			}
		})
	}
}

func launchedAt(k *receiver.Span) time.Time {
	return k.Start.Add(-time.Duration(k.Int(semconv.LaunchWait)))
}

func TestTheServiceInSampledMode(t *testing.T) {
	t.Parallel()
	c := newCollector(t, "OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.1")
	j := c.python("--detail=all --mode=sampled --sampled-share=1", filepath.Join(examples, "serve.py"), "--port=0",
		"--server=asyncio")
	load(t, strings.TrimPrefix(j.line(), "listening on "), 50)
	require.NoError(t, j.Process.Signal(syscall.SIGTERM))
	j.succeed()
	f := c.forest()
	counts := map[*receiver.Span]int{}
	requests := 0
	for _, k := range f.kernels() {
		counts[f.host(k)]++
	}
	for _, s := range f.spans {
		if s.Name == "GET /infer" {
			requests++
			assert.Equal(t, 4+5*int((s.Int("size")-1)/32), counts[s], "a sampled request's kernels")
		}
	}
	t.Logf("%d sampled requests of 1,600", requests)
	assert.GreaterOrEqual(t, requests, 100)
}

// The loop has one span open at a time, so the time of a launch says whose it is.
func TestTheTrainingLoopGivesEachPhaseItsKernels(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	c.python("--detail=all", filepath.Join(examples, "train.py"), "--steps=200", "--workers=4").succeed()
	c.keep("train")
	f := c.forest()
	right := 0
	launched := 0
	backward := 0
	own := slices.DeleteFunc(slices.Clone(f.spans), func(s *receiver.Span) bool {
		return s.Attributes[semconv.SpanType] != nil
	})
	assert.Len(t, own, 800, "the loop's spans")
	for _, k := range f.kernels() {
		var want *receiver.Span
		for _, s := range own {
			if at := launchedAt(k); at.After(s.Start) && at.Before(s.End) {
				want = s
			}
		}
		if got := f.host(k); got != nil {
			require.Same(t, want, got, "%s is under %s, and was not launched then", k.Name, got.Name)
			right++
		}
		if want != nil {
			launched++
		}
		if want != nil && want.Name == "backward" && k.Int(semconv.ThreadID) != k.Resource.Int("process.pid") {
			backward++
		}
	}
	atLeast999(t, right, launched)
	t.Logf("%d came from the autograd thread", backward)
	assert.GreaterOrEqual(t, backward, 200*5)
}

func TestBatchedRequestsGetTheirKnownShares(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	log := filepath.Join(t.TempDir(), "steps")
	c.python("--spans-per-second=-1", filepath.Join(examples, "batching.py"), "--requests=200", "--log", log).succeed()
	c.keep("batching")
	f := c.forest()
	steps := f.ofType(semconv.TypeBatch)
	lines := bytes.Split(bytes.TrimSpace(readFile(t, log)), []byte("\n"))
	require.Len(t, steps, len(lines), "one batch span for each step")
	want := map[string]float64{}
	taken := map[string]int64{}
	total := int64(0)
	for i, step := range steps {
		var logged struct {
			Members []string
			Weights []float64
		}
		require.NoError(t, json.Unmarshal(lines[i], &logged))
		var duration, weights float64
		for _, summary := range step.Children {
			duration += float64(summary.Int(semconv.ActivityDuration))
			total += summary.Int(semconv.ActivityDuration)
		}
		for _, weight := range logged.Weights {
			weights += weight
		}
		for m, traceparent := range logged.Members {
			traceID := strings.Split(traceparent, "-")[1]
			want[traceID] += duration * logged.Weights[m] / weights
			taken[traceID]++
		}
	}
	var sum int64
	var worst float64
	requests := slices.DeleteFunc(slices.Clone(f.spans), func(s *receiver.Span) bool { return s.Name != "generate" })
	for _, request := range requests {
		var got, count int64
		for _, share := range request.Children {
			got += share.Int(semconv.ShareDuration)
			count += share.Int(semconv.BatchCount)
			assert.NotNil(t, f.byID[share.LinkedTrace+share.LinkedSpan], "linked")
		}
		sum += got
		worst = max(worst, math.Abs(float64(got)/want[request.TraceID]-1))
		assert.Equal(t, request.Int("steps"), count, "steps")
		assert.InDelta(t, want[request.TraceID], got, float64(2*taken[request.TraceID]), "a request's nanoseconds")
		if count == 1000 {
			t.Logf("the request of 1,000 steps has %d spans of ours", len(request.Children))
		}
	}
	assert.Len(t, requests, 200, "requests")
	assert.Equal(t, total, sum, "sum of shares")
	t.Logf("%d steps took %d ns; the worst share is off by %.4f%%", len(steps), total, 100*worst)
}
