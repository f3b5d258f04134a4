package timeline

import (
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
)

const (
	million = 1_000_000
	pace    = 10_000 // nanoseconds from one record to the next
)

// millionRecords returns a window with 200 names on 4 streams, and a range for every 10 records.
func millionRecords(b *testing.B, perRequest int) *testWindow {
	w := newWindow(b, Config{})
	p := newProcess(w)
	var request, inner uint64
	for i := range million {
		at := int64(i) * pace
		thread := uint32(1 + i/perRequest%8)
		if i%perRequest == 0 {
			request = uint64(2*i + 1)
			p.scope(activity.Scope{ID: request, Span: span(i), Operation: "predict", Thread: thread}, at, stillOpen)
		}
		if i%10 == 0 {
			inner = uint64(2*i + 2)
			layer := childScope(inner, request, activity.ScopeRange, fmt.Sprint("layer ", i/10%50))
			layer.Thread = thread
			p.scope(layer, at, at+10*pace)
		}
		p.kernel(fmt.Sprint("kernel_", i%200), inner, uint64(i%4), at, at+3000, at+3800+int64(i%17)*500)
		if (i+1)%perRequest == 0 {
			p.end(request, at+pace)
		}
		if (i+1)%1000 == 0 {
			p.send(at + 2*pace)
		}
	}
	require.EqualValues(b, million, w.Status().Activities)
	return w
}

func encode(b *testing.B, answer any) []byte {
	text, err := json.Marshal(answer)
	require.NoError(b, err)
	return text
}

// BenchmarkQuestions takes a snapshot, answers and encodes, as the server does.
func BenchmarkQuestions(b *testing.B) {
	for _, perRequest := range []int{100, million} {
		w := millionRecords(b, perRequest)
		run := func(name string, answer func() any) {
			b.Run(fmt.Sprintf("records_a_request=%d/%s", perRequest, name), func(b *testing.B) {
				w.t = b
				size := 0
				for b.Loop() {
					size = len(encode(b, answer()))
				}
				b.ReportMetric(float64(size), "bytes/answer")
			})
		}

		for _, length := range []int64{million * pace, 1e9, 1e8, 1e6, 1e3} {
			middle := view((million*pace-length)/2, (million*pace+length)/2, 1600)
			run(fmt.Sprintf("frame_of_%gs", float64(length)/1e9), func() any { return w.frame(middle) })
		}
		run("frame_with_search", func() any { return w.frame(View{Width: 1600, Filter: Filter{Search: "_17"}}) })
		run("flame", func() any { return w.flame(FlameQuery{}) })
		run("panels", func() any { return w.panels(View{}) })
		run("panels_by_gpu_at_first", func() any {
			forgetMeasurements(w.Window)
			return w.panels(View{List: List{Sort: sortByGPU}})
		})
		run("matches", func() any {
			matches, err := w.Snapshot().Matches(MatchQuery{Filter: Filter{Search: "_17"}})
			require.NoError(b, err)
			return matches
		})
		feed := newFeed(w.Window)
		run("panels_after_a_change", func() any {
			record := joinedKernel(million*pace, million*pace+1)
			record.Owner = bridge.Owner{Scope: 1, Span: span(million - perRequest)}
			feed.Record(record)
			return w.panels(View{})
		})
		run("panels_at_first", func() any {
			forgetMeasurements(w.Window)
			return w.panels(View{})
		})
		run("select", func() any { return w.step(Step{At: Time(t0 + 5e9)}) })
		run("search_in_vain", func() any { return w.find("none") })
	}
}

func forgetMeasurements(w *Window) {
	for _, segment := range append([]*segment{w.head}, w.sealed...) {
		for _, r := range segment.requests[1:] {
			r.measured.Store(nil)
		}
	}
}

// assign makes a record the i-th of a series on 4 streams, with 100 records for each request.
func assign(record *bridge.Record, i int) {
	record.Stream = uint64(i % 4)
	record.Owner = bridge.Owner{Scope: uint64(1 + i/100), Span: span(i / 100)}
}

func BenchmarkFeed(b *testing.B) {
	w := newWindow(b, Config{})
	feed := newFeed(w.Window)
	record := joinedKernel(0, 0)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		assign(record, i)
		feed.Record(record)
	}
	b.ReportMetric(float64(w.Status().Activities), "held")
}

// BenchmarkHeap fails if a full window keeps more of the heap in use than its budget.
func BenchmarkHeap(b *testing.B) {
	for name, add := range loads {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				window, err := New(Config{Memory: 40 << 20})
				require.NoError(b, err)
				w := &testWindow{window, b}
				fill(w, newProcess(w), add)
				share := float64(liveHeap()-before) / float64(w.budget)
				b.ReportMetric(share, "heap/budget")
				assert.LessOrEqual(b, share, 1.0)
				runtime.KeepAlive(w)
			}
		})
	}
}

// BenchmarkResident feeds a window until it has turned over twice, and asks it questions meanwhile. It fails if the
// runtime ever holds more of the system's memory than the window's setting.
func BenchmarkResident(b *testing.B) {
	resident := func() int64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.Sys - stats.HeapReleased)
	}
	for b.Loop() {
		debug.FreeOSMemory()
		before := resident()
		w := newWindow(b, Config{})
		feed := newFeed(w.Window)
		record := joinedKernel(0, 0)
		var peak int64
		for i := 0; w.oldestSerial() < 2*segmentDivisor; i++ {
			record.Start = t0 + int64(i)*pace
			record.End = record.Start + 800
			assign(record, i)
			feed.Record(record)
			if i%20_000 == 0 {
				encode(b, []any{w.frame(View{Width: 1600}), w.panels(View{})})
				peak = max(peak, resident()-before)
			}
		}
		b.ReportMetric(float64(w.Status().Activities), "held")
		b.ReportMetric(float64(peak)/defaults.ViewMemory, "resident/setting")
		assert.LessOrEqual(b, peak, int64(defaults.ViewMemory))
	}
}
