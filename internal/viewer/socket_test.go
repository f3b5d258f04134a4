package viewer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
)

func TestConversation(t *testing.T) {
	r := newRig(t, Config{Title: "serve.py", TraceLink: "http://jaeger.example/trace/{trace_id}?uiFind={span_id}"})
	b := connect(t, r.listen()+"ws")
	require.Equal(t, timeline.Hello{Title: "serve.py", Live: true, Interval: 10}, *b.hello, "hello")
	require.EqualValues(t, 0, b.next().Status.Activities, "at first")
	r.feed(2)
	for b.next().Status.Activities != 2 {
		continue
	}

	f := b.ask(`"view":{"from":"1800000000000000000","to":"1800000000000002000","width":100}`).Frame
	kernels := f.Groups[0].Lanes[0].Blocks
	require.EqualValues(t, 1000, kernels[1].Start)
	require.EqualValues(t, 800, kernels[1].Length)
	require.Equal(t, "<img src=x>", f.Names[kernels[1].Name])
	first := b.ask(fmt.Sprintf(`"details":%q`, kernels[0].Item)).Details
	const link = "http://jaeger.example/trace/01000000000000000000000000000000?uiFind=0200000000000000"
	require.Equal(t, link, first.Request.Link, "link")
	require.Equal(t, link, b.ask(fmt.Sprintf(`"request":%d`, first.Request.ID)).Request.Link, "its request's")
	next := b.ask(fmt.Sprintf(`"step":{"item":%q,"direction":1}`, first.Item)).Details
	require.Equal(t, kernels[1].Item, next.Item)
	require.Empty(t, next.Request.Link, "a request that is not sampled has no link")
	recent := b.ask(`"panels":{}`).Panels.Requests.Rows
	require.Equal(t, link, recent[0].Link+recent[1].Link, "in the list")

	for question, want := range map[string]string{
		`"view":{"from":"soon"}`: "not a time",
		`"view":{"width":0}`:     "width",
		`"details":"?"`:          "not the id",
		`"dance":1`:              "nothing",
		`"view":7`:               "malformed",
		`"capture":true`:         "cannot be switched",
		`"console":"x"`:          "no console",
	} {
		require.Contains(t, b.ask(question).Error, want)
	}
	require.NoError(t, r.Close())
	require.Eventually(t, func() bool { return len(r.clients) == 0 }, patience, poll, "the browser is dropped")
}

func TestCallbacks(t *testing.T) {
	warnings := make(chan error, 1)
	r := newRig(t, Config{
		Warn: func(err error) { warnings <- err },
		Capture: func(_ context.Context, on bool) error {
			if on {
				return errors.New("another profiler has the device")
			}
			return nil
		},
		Console: func(_ context.Context, line string) (string, error) {
			return strings.ToUpper(line[:1]) + line[1:], nil
		},
	})
	b := connect(t, r.listen()+"ws")
	require.True(t, b.hello.Capture && b.hello.Console, "offered")
	require.Equal(t, timeline.Answer{Seq: 1}, b.ask(`"capture":false`), "off")
	require.Equal(t, "another profiler has the device", b.ask(`"capture":true`).Error, "on")
	require.Contains(t, b.ask(`"console":""`).Error, "panic")
	require.Contains(t, (<-warnings).Error(), "socket_test.go")
	require.Equal(t, "Stats", b.ask(`"console":"stats"`).Reply, "reply")
}

func TestAProfileWindowIsOfferedOnlyWithItsCallback(t *testing.T) {
	b := connect(t, newRig(t, Config{}).listen()+"ws")
	require.False(t, b.hello.Profile)
	require.Equal(t, "no profile window can be opened here", b.ask(`"profile":true`).Error)

	refuse := func(context.Context) error { return errors.New("the budget is used up") }
	b = connect(t, newRig(t, Config{Profile: refuse}).listen()+"ws")
	require.True(t, b.hello.Profile)
	require.Equal(t, "the budget is used up", b.ask(`"profile":true`).Error)
}

func TestCallbacksThatHangAreBounded(t *testing.T) {
	r := newRig(t, Config{Console: func(context.Context, string) (string, error) {
		<-t.Context().Done()
		return "", nil
	}})
	r.timeout = time.Millisecond
	for range maxCalls {
		require.Contains(t, r.answer(t.Context(), []byte(`{"console":"x"}`)).Error, "did not answer")
	}
	require.Contains(t, r.answer(t.Context(), []byte(`{"console":"x"}`)).Error, "earlier commands")
}

func TestACallbackThatEndsItsGoroutineFreesItsPlace(t *testing.T) {
	r := newRig(t, Config{Console: func(context.Context, string) (string, error) {
		runtime.Goexit()
		return "", nil
	}})
	require.Contains(t, r.answer(t.Context(), []byte(`{"console":"x"}`)).Error, "ended its goroutine")
	require.Empty(t, r.calls)
}

func TestClientsAndQuestionsAreBounded(t *testing.T) {
	r := newRig(t, Config{})
	url := r.listen() + "ws"
	var b *browser
	for range maxClients {
		b = connect(t, url)
	}
	_, err := dial(t, url)
	require.ErrorContains(t, err, "503")
	_ = b.conn.Write(b.ctx, websocket.MessageText, make([]byte, 2*maxQuestion)) // it may be cut off
	go func() {
		var err error
		for err == nil {
			_, _, err = b.conn.Read(b.ctx)
		}
	}()
	require.Eventually(t, func() bool { return len(r.clients) < maxClients }, patience, poll, "its place is free")
	require.True(t, connect(t, url).hello.Live, "another")
}

func TestAStalledBrowserHoldsUpNobody(t *testing.T) {
	r := newRig(t, Config{})
	r.timeout = time.Hour // so feeding would hang if it waited
	r.feed(8000)
	stalled := connect(t, r.listen()+"ws")
	go stalled.askWithoutReading()
	idle := 0
	require.Eventually(t, func() bool {
		idle++
		if len(r.queries) > 0 {
			idle = 0
		}
		return idle > 100
	}, patience, poll, "the server can write no more")
	r.feed(20_000)
	other := connect(t, r.listen()+"ws")
	require.EqualValues(t, 28_000, other.next().Status.Activities, "what another sees")
	require.Len(t, r.clients, 2)
}

func TestAStalledBrowserIsDropped(t *testing.T) {
	r := newRig(t, Config{})
	r.timeout = 50 * time.Millisecond
	r.feed(8000)
	for name, asks := range map[string]bool{"in a write": true, "while idle": false} {
		done := make(chan struct{})
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			defer close(done)
			r.ServeHTTP(w, request)
		}))
		b, err := dial(t, server.URL+"/ws")
		require.NoError(t, err)
		if asks {
			b.askWithoutReading()
		}
		select {
		case <-done:
		case <-b.ctx.Done():
		}
		require.NoError(t, b.ctx.Err(), name)
		require.Empty(t, r.clients, name)
		server.Close()
	}
}
