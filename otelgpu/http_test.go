package otelgpu

import (
	"context"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestMiddlewareUnderOtelHTTP(t *testing.T) {
	r, mux := newRig(t, always), http.NewServeMux()
	mux.HandleFunc("POST /models/{name}", func(_ http.ResponseWriter, request *http.Request) { r.launch(request.PathValue("name")) })
	mux.HandleFunc("/events", func(_ http.ResponseWriter, request *http.Request) {
		if r.pinned() != 0 {
			t.Error("a stream pins a thread")
		}
		r.do(request.Context(), func(context.Context) { r.launch("step") })
	})
	handler := otelhttp.NewHandler(r.Middleware(mux), "server", otelhttp.WithTracerProvider(r.provider))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("POST", "/models/bert", nil))
	for header, value := range map[string]string{"Accept": "text/event-stream", "Upgrade": "websocket"} {
		stream := httptest.NewRequest("MADE-UP", "/events", nil)
		stream.Header.Set(header, value)
		handler.ServeHTTP(httptest.NewRecorder(), stream)
	}
	r.expectOwners("bert", "POST /models/{name}") // otelhttp still learns the route
	for operation, want := range map[string]int64{"POST /models/{name}": 1, "HTTP /events": 2} {
		if got := r.count(semconv.MetricOperationActivities, semconv.Operation.String(operation)); got != want {
			t.Errorf("%s has %d records, want %d", operation, got, want)
		}
	}
}

func TestTwentyThousandBlockedRequestsDoNotExhaustThreads(t *testing.T) {
	const requests, limit = 20_000, 512
	r := newRig(t, always)
	var arrived, done sync.WaitGroup
	r.tracker.mu.Lock() // as while capture is being switched: every request waits here first
	time.AfterFunc(200*time.Millisecond, r.tracker.mu.Unlock)
	arrived.Add(requests)
	proceed := make(chan struct{})
	handler := r.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		<-proceed
		r.launch("k")
	}))
	request := httptest.NewRequest("GET", "/", nil)
	for range requests {
		done.Go(func() { handler.ServeHTTP(nil, request.WithContext(t.Context())) })
	}
	arrived.Wait()
	pinned, threads := r.pinned(), pprof.Lookup("threadcreate").Count()
	close(proceed)
	done.Wait()
	if t.Log(threads, "threads"); pinned != limit || threads > limit+200 || r.pinned() != 0 {
		t.Errorf("%d threads, of which %d pinned", threads, pinned)
	}
	if skipped, scoped := r.count(semconv.MetricScopesSkipped), r.count(semconv.MetricOperationActivities); skipped != requests-limit || scoped != limit || r.count(semconv.MetricKernelCount) != requests {
		t.Errorf("%d skipped and %d scoped", skipped, scoped)
	}
}
