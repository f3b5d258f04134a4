package timeline

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

func TestKernelThatComesBeforeItsLaunch(t *testing.T) {
	const offset = int64(3600e9)
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.Resource = []activity.Attribute{{Key: "service.name", Value: "shop"}, {Key: "process.pid", Value: int64(42)}}
	p.Clocks = []activity.Clock{{Time: t0, Unix: t0 + offset}}
	p.Devices = []activity.Device{{ID: "GPU-1", Vendor: "NVIDIA", Model: "H100"}}
	record := p.kernel("_ZN2ns5saxpyEPf", 2, 13, 200, 1000, 1800)
	record.Grid = [3]uint32{4, 2, 1}
	record.Block = [3]uint32{256, 1, 1}
	record.Registers = 32
	record.SharedMemory = 1024
	launches := slices.Clone(p.Launches)
	p.Launches = nil
	p.send(2000)
	assert.Zero(t, w.Status().Activities, "the record waits for its launch")

	p.Launches = launches
	p.Threads = []activity.Thread{{ID: launchThread, Name: "worker"}}
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "predict", Thread: launchThread}, 100, 600)
	inner := childScope(2, 1, activity.ScopeRange, "layer")
	inner.Attributes = []activity.Attribute{{Key: "n", Value: int64(3)}}
	p.scope(inner, 150, 300)
	p.Catalog = []activity.Counter{{Name: "waves", Summable: true, Unit: "{wave}"}, {Name: "hit", Unit: "%"}}
	addCounter := func(name string, correlation uint64, value float64, dimensions ...activity.Attribute) {
		sample := reading(name, 1000, value, dimensions...)
		sample.Correlation = correlation
		sample.End = t0 + 1800
		p.Counters = append(p.Counters, sample)
	}
	for engine, value := range []float64{10, 30} {
		addCounter("waves", 1, value, activity.Attribute{Key: "se", Value: int64(engine)})
		addCounter("hit", 1, value, activity.Attribute{Key: "se", Value: int64(engine)})
	}
	addCounter("waves", 9, 1000)
	p.send(3000)

	kernel := w.find("SAXPY")
	assert.Equal(t, "kernel", kernel.Kind)
	assert.Equal(t, "saxpy", kernel.Name)
	assert.Equal(t, "ns::saxpy(float*)", kernel.FullName)
	assert.Equal(t, "shop (42)", kernel.Process)
	assert.Equal(t, "GPU 0 stream 13", kernel.LaneName)
	assert.Equal(t, Time(t0+offset+1000), kernel.Start)
	assert.EqualValues(t, 800, kernel.Length)
	assert.Equal(t, map[string]string{
		"gpu.kernel.grid.x":        "4",
		"gpu.kernel.grid.y":        "2",
		"gpu.kernel.grid.z":        "1",
		"gpu.kernel.block.x":       "256",
		"gpu.kernel.block.y":       "1",
		"gpu.kernel.block.z":       "1",
		"gpu.kernel.registers":     "32",
		"gpu.kernel.shared_memory": "1024",
		"gpu.stream.id":            "13",
		"gpu.correlation.id":       "1",
		"hw.id":                    "GPU-1",
		"hw.vendor":                "NVIDIA",
		"hw.model":                 "H100",
	}, valuesOf(kernel.Attributes))
	assert.Equal(t, []Field{{"waves", "40", "{wave}"}, {"hit", "20", "%"}}, kernel.Counters)

	layer := w.details(kernel.Launch.Scope)
	assert.Equal(t, &Launch{
		Time:      Time(t0 + offset + 200),
		Wait:      800,
		Thread:    "worker (7)",
		Lane:      layer.Lane,
		Scope:     layer.Item,
		ScopeName: "layer",
	}, kernel.Launch)
	wantOfLayer := map[string]string{"gpu.operation": "predict", "thread.id": "7", "n": "3"}
	assert.Equal(t, wantOfLayer, valuesOf(layer.Attributes))
	assert.Equal(t, &Request{
		ID:         kernel.Request.ID,
		Key:        kernel.Request.Key,
		Name:       "predict",
		Process:    "shop (42)",
		TraceID:    "ab000001000000000000000000000000",
		SpanID:     "0100000000000001",
		Sampled:    true,
		Start:      Time(t0 + offset + 100),
		Host:       500,
		Reach:      1700,
		Activities: 1,
		Busy:       800,
		QueueWait:  800,
	}, kernel.Request)
	assert.Equal(t, kernel, w.details(kernel.Item))
}

func TestWorkAfterItsScopeHasNoRequest(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1)}, 0, 100)
	p.kernel("late", 1, 1, 1e6, 2e6, 3e6)
	p.Lost = []activity.Count{{Reason: "ring_full", N: 5}}
	p.Skipped = []activity.Count{{Reason: "share", N: 2}}
	p.send(4e6)

	assert.Nil(t, w.find("late").Request)
	assert.Equal(t, []Loss{
		{"records with no request", "scope_ended", 1, true},
		{"records dropped", "ring_full", 5, false},
		{"scopes skipped", "share", 2, false},
	}, w.panels(View{}).Losses)
	assert.EqualValues(t, 5, w.Status().Dropped)
}

func TestBatchMembersAreRequests(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "chat"}, 0, 50)
	p.kernel("tokenize", 1, 1, 10, 20, 40)
	weighted := []activity.Member{{Span: span(1), Weight: 3}, {Span: span(2), Weight: 1}}
	p.scope(batchScope(2, "prefill", weighted...), 100, 200)
	p.kernel("attend", 2, 1, 110, 200, 600)
	p.kernel("attend", 2, 2, 120, 400, 800)
	p.scope(batchScope(3, "decode", activity.Member{Span: span(2)}, activity.Member{}), 900, 950)
	p.kernel("sample", 3, 1, 910, 1000, 1100)
	p.send(2000)
	p.HostSpans = []activity.HostSpan{{Span: span(2), Name: "POST /generate", Start: t0 + 60, End: t0 + 1500}}
	p.send(3000)

	type figures struct {
		name                                                     string
		host, reach, activities, busy, queueWait, batches, share int64
	}
	panels := w.panels(View{})
	var slowest []figures
	for _, r := range panels.Requests.Rows {
		got := figures{r.Name, r.Host, r.Reach, r.Activities, r.Busy, r.QueueWait, r.Batches, r.Share}
		slowest = append(slowest, got)
	}
	require.Equal(t, []figures{
		{"POST /generate", 1440, 1440, 3, 700, 180, 2, 250},
		{"chat", 200, 800, 3, 620, 100, 1, 600},
	}, slowest)
	assert.EqualValues(t, 920, panels.KernelTime)
	top := panels.Kernels[0]
	assert.Equal(t, Kernel{"attend", 2, 800, 400, 400, top.Item}, top)

	batch := w.details(top.Item).Request
	assert.Equal(t, "prefill", batch.Name)
	assert.Equal(t, 2, batch.Size)
	assert.EqualValues(t, 600, batch.Busy)
	assert.Equal(t, "chat", batch.Members[0].Name)
	assert.Equal(t, "POST /generate", batch.Members[1].Name)
	byID, err := w.Snapshot().Request(batch.ID)
	require.NoError(t, err)
	assert.Equal(t, batch, byID)

	for _, filter := range []Filter{{Request: panels.Requests.Rows[1].ID}, {Search: "AB000002"}} {
		assert.EqualValues(t, 5, w.frame(View{Width: 100, Filter: filter}).Matches, "%+v", filter)
	}
}

func TestLateWorkChangesARequest(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1)}, 0, 10)
	p.scope(activity.Scope{ID: 2, Members: []activity.Member{{Span: span(1)}}}, 0, 10)
	for i := range int64(4) {
		p.kernel("k", uint64(1+i%2), 1, 5, 100*i+10, 100*i+20)
		p.send(1000)
		p.send(1000) // The members of a request batch learn of its work with the next batch of records.
		assert.Equal(t, 10*(i+1), w.panels(View{}).Requests.Rows[0].Busy)
	}
}

func TestProcessesShareASpansRequest(t *testing.T) {
	w := newWindow(t, Config{})
	for i := range int64(2) {
		p := newProcess(w)
		p.scope(activity.Scope{ID: 1, Span: span(1)}, 0, 10)
		p.scope(activity.Scope{ID: 2, Kind: activity.ScopeRange, Name: "warm-up"}, 20, 30)
		p.kernel("k", 1, 1, 5, 100+50*i, 200+50*i)
		p.send(1000)
	}
	recent := w.panels(View{}).Requests.Rows
	require.Len(t, recent, 3)
	assert.Equal(t, "warm-up", recent[0].Name)
	assert.Equal(t, "warm-up", recent[1].Name)
	assert.EqualValues(t, 150, recent[2].Busy)
}

func TestRequestsWhoseWorkMayBeOnItsWayAreListedLast(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "served"}, 0, 10)
	p.kernel("k", 1, 1, 5, 6, 7)
	p.scope(activity.Scope{ID: 2, Span: span(2), Operation: "new"}, 20, 30)
	p.send(1000)
	following := view(0, 2e9, 1)
	following.Follow = true
	assert.Equal(t, "served", w.panels(following).Requests.Rows[0].Name)

	// A second later, any work of "new" would have come.
	p.scope(activity.Scope{ID: 3, Span: span(3), Operation: "newer"}, 1e9, 1e9+10)
	p.send(1e9 + 20)
	recent := w.panels(following).Requests.Rows
	assert.Equal(t, "new", recent[1].Name)
	assert.Equal(t, "served", recent[2].Name)
}

func TestLogs(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1)}, 0, 10)
	p.Logs = []activity.Log{{Scope: 1, Time: t0 + 5, Thread: 7, Text: "<b>Größe</b>"}}
	for i := range int64(1000) {
		p.Logs = append(p.Logs, activity.Log{Time: t0 + 2000 - i, Text: "tick"})
	}
	p.send(3000)

	all := w.panels(View{})
	assert.Equal(t, Time(t0+2001-listedLogs), all.Logs[0].Time)
	assert.Equal(t, Time(t0+2000), all.Logs[listedLogs-1].Time)
	found := w.panels(View{Filter: Filter{Search: "GRÖ"}}).Logs
	assert.Equal(t, []Log{{Time(t0 + 5), "process", "thread 7", "<b>Größe</b>", all.Requests.Rows[0].ID}}, found)
}

func TestBadQuestions(t *testing.T) {
	w := newWindow(t, Config{})
	s := w.Snapshot()
	errorOf := func(_ any, err error) error { return err }
	assert.ErrorContains(t, errorOf(s.Frame(View{}, 1000)), "the width is 0")
	assert.ErrorContains(t, errorOf(s.Frame(View{Width: 1 << 30}, 1000)), "the width")
	assert.ErrorContains(t, errorOf(s.Frame(view(5, 1, 10), 1000)), "must end after it starts")
	assert.ErrorContains(t, errorOf(s.Panels(View{From: -1 << 63, To: 1<<63 - 1})), "too far")
	assert.ErrorContains(t, errorOf(s.Details("1.2.3")), "not the id")
	assert.ErrorContains(t, errorOf(s.Details("1.2.3.4.5")), "not the id")
	assert.ErrorContains(t, errorOf(s.Details("1.2.3.4")), "has left")
	assert.ErrorContains(t, errorOf(s.Panels(View{List: List{Sort: "colour"}})), "cannot be sorted")
	assert.ErrorContains(t, errorOf(s.Matches(MatchQuery{Item: "1"})), "not the id")
	assert.ErrorContains(t, errorOf(s.Request(9)), "has left")
	assert.ErrorContains(t, errorOf(s.Step(Step{Direction: 2})), "direction")
	assert.ErrorContains(t, errorOf(New(Config{Memory: 1000})), "at least 1 MiB")
	assert.Equal(t, []Group{}, w.frame(View{Width: 10}).Groups, "an empty window is no error")
}
