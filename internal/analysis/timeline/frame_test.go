package timeline

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// layout describes each block of the first group as "LANE/DEPTH KIND NAME START+LENGTH OPEN".
func layout(f *Frame) []string {
	var lines []string
	for _, l := range f.Groups[0].Lanes {
		for _, b := range l.Blocks {
			lines = append(lines, fmt.Sprintf("%s/%d %s %s %d+%d %t",
				l.Name, b.Depth, b.Kind, f.Names[b.Name], b.Start, b.Length, b.Open))
		}
	}
	return lines
}

func TestLanes(t *testing.T) {
	w := newWindow(t, Config{Live: true})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "serve", Thread: launchThread}, 0, stillOpen)
	p.scope(childScope(2, 1, activity.ScopeSample, "a"), 100, 400)
	p.scope(childScope(3, 2, activity.ScopeRange, "b"), 200, 300)
	p.scope(childScope(4, 1, activity.ScopeAggregate, "c"), 400, 500)
	p.scope(activity.Scope{ID: 5, Operation: "x"}, 0, 200)
	p.scope(activity.Scope{ID: 6, Operation: "y"}, 100, 600)
	p.scope(activity.Scope{ID: 7, Operation: "z"}, 300, 400)
	p.kernel("left", 1, 3, 10, 100, 500)
	p.kernel("right", 1, 3, 10, 200, 300)
	p.Switches = []activity.Switch{{Time: t0 + 600}, {Time: t0 + 700, On: true}, {Time: t0 + 750}}
	p.send(800)

	frame := w.frame(view(0, 1000, 1000))
	require.Equal(t, []string{
		"GPU 0 stream 3/0 kernel left 100+400 false",
		"GPU 0 stream 3/1 kernel right 200+100 false",
		"no thread/0 scope x 0+200 false",
		"no thread/0 scope z 300+100 false",
		"no thread/1 scope y 100+500 false",
		"thread 7/0 scope serve 0+800 true",
		"thread 7/1 sample a 100+300 false",
		"thread 7/1 sample c 400+100 false",
		"thread 7/2 range b 200+100 false",
	}, layout(frame))
	assert.Equal(t, [][2]int64{{600, 700}, {750, 800}}, frame.Groups[0].Off)
	assert.Equal(t, "off", w.Status().Capture)

	following := view(0, 100, 10)
	following.Follow = true
	following.Collapsed = []uint64{frame.Groups[0].ID}
	followed := w.frame(following)
	assert.Equal(t, Time(t0+700), followed.From)
	assert.Empty(t, followed.Groups[0].Lanes)

	newProcess(w).send(800)
	assert.Equal(t, "mixed", w.Status().Capture)

	p.end(1, 900)
	p.scope(activity.Scope{ID: 8, Operation: "never ends", Thread: launchThread}, 950, stillOpen)
	p.send(1000)
	p.Close()
	ended := w.details(frame.Groups[0].Lanes[2].Blocks[0].Item)
	assert.EqualValues(t, 900, ended.Length)
	assert.False(t, ended.Open)
	assert.False(t, ended.Request.Open)
	unfinished := w.find("never")
	assert.Zero(t, unfinished.Depth)
	assert.EqualValues(t, 50, unfinished.Length)
	assert.Equal(t, "true", valuesOf(unfinished.Attributes)["gpu.span.unfinished"])
}

func TestALibrarysRangeAloneIsShownAndIsNoRequest(t *testing.T) {
	w := newWindow(t, Config{Live: true})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Kind: activity.ScopeRange, Name: "NCCL: ncclBroadcast"}, 0, 10)
	p.scope(activity.Scope{ID: 2, Kind: activity.ScopeRange, Name: "NCCL: ncclAllReduce"}, 20, stillOpen)
	p.kernel("k", 2, 1, 25, 30, 40)
	for _, open := range []bool{true, false} {
		p.send(1000)
		w.frame(view(0, 1000, 100))
		assert.EqualValues(t, 10, w.find("ncclBroadcast").Length)
		assert.Equal(t, open, w.find("ncclAllReduce").Open)
		assert.Empty(t, w.panels(View{}).Requests.Rows)
		p.end(2, 500)
	}
}

func TestTracks(t *testing.T) {
	w := newWindow(t, Config{})
	batch := hardwareBatch(1000e6)
	for i := range int64(1000) {
		batch.Counters = append(batch.Counters,
			reading("hw.power", i*1e6, float64(i), activity.Attribute{Key: "hw.type", Value: "gpu"}),
			reading("hw.energy", i*1e6, 0.25),
			reading("hw.temperature", i*1e6, 40, activity.Attribute{Key: "hw.sensor_location", Value: "core"}),
		)
	}
	bridge.NewNode(nil, w.NewObserver()).Process(batch)

	zoomedOut := w.frame(view(0, 1000e6, 2)).Groups[0]
	assert.Equal(t, []Track{{
		ID:     zoomedOut.Tracks[0].ID,
		Name:   "GPU 0 hw.power",
		Unit:   "W",
		Points: []Point{{0, 499e6, 0, 499, 249.5}, {500e6, 499e6, 500, 999, 749.5}},
	}}, zoomedOut.Tracks)
	assert.Equal(t, 2, zoomedOut.MoreTracks)

	betweenSamples := view(700e6+10, 700e6+20, 100)
	betweenSamples.AllTracks = true
	tracks := w.frame(betweenSamples).Groups[0].Tracks
	assert.Equal(t, []Point{{-10, 0, 700, 700, 700}, {1e6 - 10, 0, 701, 701, 701}}, tracks[1].Points)
	assert.Equal(t, "J/s", tracks[0].Unit)
	assert.Equal(t, 250.0, tracks[0].Points[1].Mean)
	assert.Equal(t, "GPU 0 hw.temperature core", tracks[2].Name)
}

func TestCountersWithARoleComeFirstAndSayIt(t *testing.T) {
	w := newWindow(t, Config{})
	batch := hardwareBatch(1e6)
	for name, role := range map[string]activity.Role{"a": 0, "b": activity.RoleDRAM, "c": activity.RoleSM} {
		batch.Catalog = append(batch.Catalog, activity.Counter{Name: name, Unit: "%", Role: role})
		batch.Counters = append(batch.Counters, activity.CounterSample{Name: name, Start: t0, End: t0 + 1e6})
	}
	bridge.NewNode(nil, w.NewObserver()).Process(batch)
	var names []string
	for _, track := range w.frame(view(0, 1e6, 2)).Groups[0].Tracks {
		names = append(names, track.Name)
	}
	assert.Equal(t, []string{"GPU 0 SM activity: c", "GPU 0 DRAM activity: b", "GPU 0 a"}, names)
}

func TestTooManyLanesAreCounted(t *testing.T) {
	const threads = 300
	w := newWindow(t, Config{})
	p := newProcess(w)
	for i := range threads {
		p.scope(activity.Scope{ID: uint64(i + 1), Thread: uint32(i + 1)}, 0, 10)
	}
	p.kernel("k", 1, 1, 1, 2, 3)
	p.send(100)

	frame, err := w.Snapshot().Frame(View{Width: 100}, LeastMessages)
	require.NoError(t, err)
	lanes := frame.Groups[0].Lanes
	assert.Equal(t, threads+1, len(lanes)+frame.Omitted)
	assert.LessOrEqual(t, len(lanes), LeastMessages)
	assert.True(t, lanes[0].Device, "the stream is shown")
}

func TestSteps(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.kernel("gemm_b", 0, 2, 0, 500, 600)
	p.kernel("relu", 0, 1, 0, 300, 400)
	p.kernel("gemm_a", 0, 1, 0, 100, 200)
	p.send(1000)
	a := w.find("gemm_a")
	b := w.find("gemm_b")
	gemm := Filter{Search: "gemm"}
	for _, c := range []struct {
		step Step
		want string
	}{
		{Step{Item: a.Item, Direction: forward, Lane: a.Lane}, "relu"},
		{Step{Item: a.Item, Direction: backward, Lane: a.Lane}, ""},
		{Step{Item: a.Item, Direction: forward, Filter: gemm}, "gemm_b"},
		{Step{Item: b.Item, Direction: forward, Filter: gemm}, "gemm_a"},
		{Step{Item: a.Item, Direction: backward, Filter: gemm}, "gemm_b"},
		{Step{Direction: forward, Filter: Filter{Search: "conv"}}, ""},
		{Step{At: Time(t0 + 240), Lane: a.Lane}, "gemm_a"},
		{Step{At: Time(t0 + 550), Lane: a.Lane}, "relu"},
	} {
		got := ""
		if found := w.step(c.step); found != nil {
			got = found.Name
		}
		assert.Equal(t, c.want, got, "%+v", c.step)
	}
}
