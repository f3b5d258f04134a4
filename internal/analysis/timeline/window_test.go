package timeline

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// A load adds the i-th of a series of things to a window, at the time i.
type load func(w *Window, p *process, i int64)

var longText = strings.Repeat("x", 200)

// loads has one load for each sort of thing that takes memory.
var loads = map[string]load{
	"records": func(_ *Window, p *process, i int64) { p.kernel("k", 0, 1, i, i, i+1) },
	"names":   func(_ *Window, p *process, i int64) { p.kernel(fmt.Sprint(longText, i), 0, 1, i, i, i+1) },
	"streams": func(_ *Window, p *process, i int64) { p.kernel("k", 0, uint64(i), i, i, i+1) },
	"requests": func(_ *Window, p *process, i int64) {
		scope := activity.Scope{ID: uint64(i), Span: span(int(i)), Operation: fmt.Sprint(i)}
		scope.Attributes = []activity.Attribute{{Key: "user", Value: i}}
		p.scope(scope, i, i+1)
	},
	"open scopes": func(_ *Window, p *process, i int64) {
		p.scope(activity.Scope{ID: uint64(i), Kind: activity.ScopeRange, Name: fmt.Sprint(longText, i)}, i, stillOpen)
	},
	"threads": func(_ *Window, p *process, i int64) {
		p.Threads = append(p.Threads, activity.Thread{ID: uint32(i), Name: longText})
		p.scope(activity.Scope{ID: uint64(i), Thread: uint32(i)}, i, i+1)
	},
	"members": func(_ *Window, p *process, i int64) {
		members := []activity.Member{{Span: span(int(2 * i))}, {Span: span(int(2*i + 1))}}
		p.scope(batchScope(uint64(i), "", members...), i, i+1)
	},
	"nested requests": func(_ *Window, p *process, i int64) {
		inTrace := span(int(i / 50))
		inTrace.SpanID[1] = byte(i)
		p.scope(activity.Scope{ID: uint64(i), Span: inTrace}, i, i+1)
	},
	"diagnosed requests": func(_ *Window, p *process, i int64) {
		at := 1e7 * i
		p.scope(activity.Scope{ID: uint64(i), Span: span(int(i))}, at, at+9e6)
		p.kernel("k", uint64(i), 1, at, at+8e6, at+14e6)
		p.kernel("outside", 0, 2, at, at, at+1e6)
		p.send(at + 15e6)
	},
	"logs": func(_ *Window, p *process, i int64) {
		p.Logs = append(p.Logs, activity.Log{Time: t0 + i, Text: longText})
	},
	"exact counters": func(_ *Window, p *process, i int64) {
		sample := reading("c", 0, 0, activity.Attribute{Key: "d", Value: i})
		sample.Kernel = "k"
		p.Catalog = append(p.Catalog[:0], activity.Counter{Name: "c"})
		p.Counters = append(p.Counters, sample)
	},
	"processes": func(w *Window, _ *process, i int64) {
		resource := []activity.Attribute{{Key: "service.name", Value: longText}}
		feed := w.NewObserver()
		feed.Batch(&activity.Batch{Time: t0, Resource: resource}, bridge.Clock{})
		feed.Log(activity.Log{Time: t0 + i, Text: "started"}, bridge.Owner{})
		feed.Closed()
	},
	"tracks": func(w *Window, _ *process, i int64) {
		batch := hardwareBatch(0)
		batch.Counters = append(batch.Counters, reading("hw.power", 0, 0, activity.Attribute{Key: "d", Value: i}))
		node := bridge.NewNode(nil, w.NewObserver())
		node.Process(batch)
		node.Close()
	},
}

// fill adds a load until the window has turned over twice, and returns how many things that took.
func fill(w *testWindow, p *process, add load) int64 {
	var added int64
	goal := w.oldestSerial() + 2*segmentDivisor
	for w.oldestSerial() < goal {
		for range 100 {
			added++
			add(w.Window, p, added)
		}
		p.send(added + 1)
		status := w.Status()
		require.LessOrEqual(w.t, status.Bytes, w.config.Memory)
		require.Empty(w.t, status.Fault)
	}
	return added
}

func TestEvictionGivesBackWhatWasCharged(t *testing.T) {
	for name, add := range loads {
		t.Run(name, func(t *testing.T) {
			w := newWindow(t, Config{Memory: LeastMemory})
			p := newProcess(w)
			fill(w, p, add)
			w.frame(View{Width: 100, AllTracks: true, Filter: Filter{Search: "x"}})
			w.panels(View{})
			p.Close()
			w.sealHead()
			for len(w.sealed) > 0 {
				w.evictOldest()
			}
			assert.EqualValues(t, windowBytes+segmentBytes, w.bytes)
			assert.Zero(t, w.openScopeBytes)
			assert.Zero(t, w.descriptionBytes)
			assert.Empty(t, w.groups)
			assert.Empty(t, w.openRequests)
		})
	}
}

func TestTheOldestGoFirst(t *testing.T) {
	w := newWindow(t, Config{Memory: LeastMemory})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "train"}, 0, stillOpen)
	added := fill(w, p, func(_ *Window, p *process, i int64) { p.kernel("k", 1, 1, i, i, i+1) })

	status := w.Status()
	assert.Equal(t, added, status.Activities+status.Evicted)
	assert.Equal(t, Time(t0+status.Evicted+1), status.Start)
	request := w.find("train").Request
	assert.True(t, request.Open)
	assert.True(t, request.Partial)
	assert.Equal(t, added+1, request.Host)
	assert.Equal(t, status.Activities, request.Busy)

	next := status.Start
	for process := range w.Snapshot().Processes(0, 0) {
		for record := range process.Records {
			require.Equal(t, next, Time(record.Start))
			require.Equal(t, "train", record.Owner.Name)
			next++
		}
	}
	assert.Equal(t, Time(t0+added+1), next, "the export goes up to the last record")
}

func TestQuestionsWhileFeeding(t *testing.T) {
	const processes, recordsEach = 3, 4000
	w := newWindow(t, Config{Memory: LeastMemory, Live: true})
	var feeders sync.WaitGroup
	defer feeders.Wait()
	var finished atomic.Int32
	for range processes {
		p := newProcess(w)
		feeders.Go(func() {
			defer finished.Add(1)
			for i := int64(1); i <= recordsEach; i++ {
				thread := uint32(i % 5)
				members := []activity.Member{{Span: span(int(i / 10))}}
				p.Threads = append(p.Threads, activity.Thread{ID: thread, Name: "worker"})
				p.end(uint64(i-1), i)
				p.scope(activity.Scope{ID: uint64(i), Thread: thread, Members: members}, i, stillOpen)
				p.kernel("k", uint64(i), uint64(i%3), i, i, i+1)
				if i%20 == 0 {
					p.send(i + 1)
				}
			}
			p.Close()
		})
	}

	for feeding := true; feeding; {
		feeding = finished.Load() < processes
		snapshot := w.Snapshot()
		_, err := snapshot.Panels(View{})
		require.NoError(t, err)
		frame, err := snapshot.Frame(View{Width: 500}, manyMessages)
		require.NoError(t, err)
		require.Equal(t, snapshot.status.Activities, recordsIn(frame).count)
	}
	assert.EqualValues(t, processes*recordsEach, w.Status().Activities+w.Status().Evicted)
}

func TestARecordAllocatesNothing(t *testing.T) {
	feed := newFeed(newWindow(t, Config{}).Window)
	record := joinedKernel(0, 0)
	allocations := testing.AllocsPerRun(10_000, func() {
		record.Stream ^= 1
		record.Owner = bridge.Owner{Scope: 1 + record.Stream, Span: span(int(record.Stream))}
		feed.Record(record)
	})
	assert.Zero(t, allocations, "the occasional chunk is rounded away")
}

func TestAPanicStopsOnlyTheWindow(t *testing.T) {
	w, err := New(Config{})
	require.NoError(t, err)
	feed := newFeed(w)
	feed.Record(&bridge.Record{}) // The record has no names.
	feed.Closed()
	assert.Contains(t, w.Status().Fault, "panic")
}

func TestWorkThatSeemsToStartBeforeItsLaunchHasNoWait(t *testing.T) {
	w := newWindow(t, Config{})
	feed := newFeed(w.Window)
	for stream, times := range []struct{ launched, start, end int64 }{{900, 100, 200}, {300, 310, 400}} {
		record := joinedKernel(times.start, times.end)
		record.Stream = uint64(stream)
		record.Launched = t0 + times.launched
		record.Owner = bridge.Owner{Scope: 1, Span: span(1)}
		feed.Record(record)
	}
	request := w.find("k").Request
	assert.EqualValues(t, 190, request.Busy)
	assert.EqualValues(t, 10, request.QueueWait)
}

func TestAnEndedProcessKeepsItsUnixTimes(t *testing.T) {
	const offset = int64(3600e9)
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.Clocks = []activity.Clock{{Time: t0, Unix: t0 + offset}}
	p.kernel("k", 0, 1, 10, 20, 30)
	p.Switches = []activity.Switch{{Time: t0 + 600}}
	p.send(800)
	p.Close()
	assert.Equal(t, [][2]int64{{600, 800}}, w.frame(view(offset, offset+1000, 1000)).Groups[0].Off)
}
