package collate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// A result is what a run's batches say.
type result struct {
	paths          map[string]string // of each record: the spans above it, or "?" if it has no launch
	records        map[string]activity.Record
	samples        []activity.CounterSample
	spans          []string
	collectives    map[string]activity.Collective // the last one that has come, at each record
	lastCollective activity.Collective
	lost           map[string]uint64
	warnings       []error
	largest        int // records in a batch
}

// collated gives items to a sink, and holds the batches to what an importing bridge expects.
func collated(t *testing.T, options Options, items ...any) result {
	got := result{paths: map[string]string{}, records: map[string]activity.Record{}}
	got.collectives = map[string]activity.Collective{}
	run := NewRun(func(err error) { got.warnings = append(got.warnings, err) })
	defer run.Close()
	run.byLaunch.Memory = 300
	run.byTime.Memory = 300
	sink := run.NewSink()
	var err error
	for _, item := range items {
		switch item := item.(type) {
		case tracefile.Range:
			err = errors.Join(err, sink.Range(1, item))
		case tracefile.Call:
			err = errors.Join(err, sink.Call(1, item))
		case activity.Record:
			err = errors.Join(err, sink.Record(1, &item))
		case activity.Collective:
			err = errors.Join(err, sink.Collective(1, &item))
		case activity.CounterSample:
			err = errors.Join(err, sink.Sample(1, &item))
		}
	}
	source, sourceErr := run.Source(t.Context(), options)
	require.NoError(t, cmp.Or(err, sourceErr))
	defer source.Close()
	open := map[uint64]string{0: ""}
	now := int64(0)
	for b := (activity.Batch{}); !errors.Is(err, io.EOF); b.Reset() {
		err = source.Read(&b)
		if err == nil {
			require.GreaterOrEqual(t, b.Time, now)
		} else {
			require.ErrorIs(t, err, io.EOF)
			require.Len(t, open, 1, "scopes are left open")
		}
		now = b.Time
		got.add(t, &b, open)
	}
	got.lost = run.Lost()
	return got
}

func (got *result) add(t *testing.T, b *activity.Batch, open map[uint64]string) {
	pathOf := func(scope uint64) string {
		path, ok := open[scope]
		require.True(t, ok, "scope %d is not open", scope)
		return path
	}
	for _, s := range b.Scopes {
		open[s.ID] = pathOf(s.Parent)
		if s.Inferred {
			open[s.ID] += "~"
		}
		if s.Kind == activity.ScopeRange {
			open[s.ID] += "/" + s.Name
			got.spans = append(got.spans, open[s.ID])
		}
	}
	got.largest = max(got.largest, len(b.Records))
	for _, c := range b.Collectives {
		got.lastCollective = c
	}
	launches := b.Launches
	for _, r := range b.Records {
		got.collectives[r.Name] = got.lastCollective
		got.paths[r.Name] = "?"
		got.records[r.Name] = r
		if len(launches) > 0 && launches[0].Correlation == r.Correlation {
			got.paths[r.Name] = pathOf(launches[0].Scope)
			launches = launches[1:]
		}
	}
	for _, end := range b.ScopeEnds {
		delete(open, end.ID)
	}
	got.samples = append(got.samples, b.Counters...)
}

func annotation(name string, thread uint32, start, end int64) tracefile.Range {
	return tracefile.Range{Name: name, Thread: thread, Start: start, End: end}
}

func operator(name string, thread uint32, start, end int64) tracefile.Range {
	return tracefile.Range{
		Name:      name,
		Thread:    thread,
		Start:     start,
		End:       end,
		Operator:  true,
		Delegated: strings.HasPrefix(name, "back"),
	}
}

func call(correlation uint64, thread uint32, start, end int64) tracefile.Call {
	return tracefile.Call{Correlation: correlation, Thread: thread, Start: start, End: end}
}

func kernel(name string, correlation uint64, start int64) activity.Record {
	return activity.Record{Kind: activity.Kernel, Name: name, Correlation: correlation, Start: start, End: start + 5}
}

func TestWorkGoesUnderTheRangesOfItsCall(t *testing.T) {
	const hour, huge = 3600e9, 1<<64 - 1
	for name, c := range map[string]struct {
		items []any
		want  map[string]string
	}{
		"neighbours, with times in whole microseconds": {[]any{
			annotation("a", 1, 0, 9000),
			operator("same", 1, 0, 9000),
			operator("left", 1, 1000, 3000),
			operator("right", 1, 3000, 10000),
			call(1, 1, 2000, 3000),
			call(2, 1, 3000, 4000),
			kernel("k1", 1, 1),
			kernel("k2", 2, hour),
		}, map[string]string{"k1": "/a/same/left", "k2": "/a/same/right"}},
		"ranges that overlap": {[]any{
			annotation("a", 1, 0, 5e6),
			annotation("b", 1, 2e6, 9e6),
			call(1, 1, 1e6, 1e6),
			call(2, 1, 7e6, 7e6),
			call(3, 2, 7e6, 7e6),
			kernel("k1", 1, 1e7),
			kernel("k2", 2, 1e7),
			kernel("k3", 3, 1e7),
		}, map[string]string{"k1": "/a", "k2": "/b", "k3": ""}},
		"a graph, and no call": {[]any{
			annotation("a", 1, 0, 9),
			call(huge, 1, 1, 2),
			kernel("k1", huge, 3),
			kernel("k2", huge, 3),
			kernel("k3", 0, 3),
			kernel("k4", 8, 3),
		}, map[string]string{"k1": "/a", "k2": "/a", "k3": "?", "k4": "?"}},
		"a correlation that comes again": {[]any{
			annotation("a", 1, 0, 9), annotation("b", 1, 20, 29), call(1, 1, 1, 8), call(1, 1, 2, 3),
			call(1, 1, 21, 22), kernel("k1", 1, 10), kernel("k2", 1, 30),
			call(2, 1, 1, 2), call(2, 2, 3, 4), kernel("k3", 2, 10),
		}, map[string]string{"k1": "/a", "k2": "/b", "k3": "?"}},
		"a backward pass": {[]any{
			annotation("a", 1, 0, 90e3), annotation("b", 3, 50e3, 90e3), operator("back", 2, 10e3, 20e3),
			operator("own", 4, 30e3, 40e3), operator("back", 2, 60e3, 70e3),
			call(1, 2, 11e3, 12e3), call(2, 4, 31e3, 32e3), call(3, 2, 61e3, 62e3), kernel("k1", 1, 1e6),
			kernel("k2", 2, 1e6), kernel("k3", 3, 1e6),
		}, map[string]string{"k1": "/a~/back", "k2": "/(no annotation)/own", "k3": "/(no annotation)/back"}},
		"gradients that are added between the nodes, and a hook": {[]any{
			annotation("a", 1, 0, 90e3), operator("back", 2, 10e3, 20e3), operator("add", 2, 30e3, 40e3),
			annotation("hook", 2, 50e3, 60e3),
			operator("later", 2, 95e3, 99e3), call(1, 2, 31e3, 32e3), call(2, 2, 51e3, 52e3), call(3, 2, 96e3, 97e3),
			kernel("k1", 1, 1e6), kernel("k2", 2, 1e6), kernel("k3", 3, 1e6),
		}, map[string]string{"k1": "/a~/add", "k2": "/a~/hook", "k3": "/(no annotation)/later"}},
		"a thread that trains on its own": {[]any{
			annotation("a", 1, 0, 90e3),
			operator("forward", 2, 10e3, 20e3),
			operator("back", 2, 30e3, 40e3),
			operator("update", 2, 50e3, 60e3),
			call(1, 2, 51e3, 52e3),
			kernel("k1", 1, 1e6),
		}, map[string]string{"k1": "/(no annotation)/update"}},
	} {
		for _, detail := range []bridge.Detail{bridge.DetailTop, bridge.DetailAll} {
			got := collated(t, Options{Detail: detail}, c.items...)
			assert.Equal(t, c.want, got.paths, "%s, %v", name, detail)
		}
	}
}

// A randomTrace is ranges that nest, with launches in them.
type randomTrace struct {
	random *rand.Rand
	now    int64
	items  []any
	paths  map[string]string // of each kernel
}

// grow adds up to three launches or ranges under a path.
func (r *randomTrace) grow(path string, thread uint32, depth int) {
	for range r.random.IntN(4) {
		name := fmt.Sprint(thread, "@", r.now)
		start := r.now + []int64{1, 1e3, 2e9}[r.random.IntN(3)]
		r.now = start + 2
		if depth == 3 || r.random.IntN(2) == 0 {
			id := uint64(len(r.items)+1) << 40
			wait := r.random.Int64N(1e10) >> r.random.IntN(40)
			r.items = append(r.items, call(id, thread, start, r.now), kernel(name, id, start+wait))
			r.paths[name] = path
			continue
		}
		r.grow(path+"/"+name, thread, depth+1)
		r.now++
		around := annotation(name, thread, start, r.now)
		around.Operator = depth > 0 && r.random.IntN(2) == 0
		r.items = append(r.items, around)
	}
}

func TestAnyNestingInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		r := randomTrace{random: rand.New(rand.NewPCG(seed, 0)), paths: map[string]string{}}
		for _, thread := range []uint32{1, 2} {
			r.now = 0
			r.grow("", thread, 0)
		}
		r.random.Shuffle(len(r.items), reflect.Swapper(r.items))
		detail := []bridge.Detail{bridge.DetailTop, bridge.DetailAll}[seed%2]
		require.Equal(t, r.paths, collated(t, Options{Detail: detail}, r.items...).paths, "seed %d", seed)
	}
}

func TestTheStepsOfALongJobGetTheirOperatorsOnceItsTraceIsFull(t *testing.T) {
	items := []any{annotation("job", 1, 0, 100e9)}
	for i := range int64(20) {
		at := i*2e9 + 1
		items = append(items, annotation("step", 1, at, at+9), operator("op", 1, at+1, at+8),
			call(uint64(at), 1, at+2, at+3), kernel(fmt.Sprint(i), uint64(at), at+4))
	}
	got := collated(t, Options{SpansPerTrace: 30}, items...)
	assert.Equal(t, "/job/step", got.paths["8"])
	assert.Equal(t, "/job/step/op", got.paths["9"])
	assert.Equal(t, "/job/step/op", got.paths["19"])
}

func TestWhatCannotBeUsedIsCounted(t *testing.T) {
	items := []any{
		kernel("twice", 1, 1e12),
		kernel("twice", 1, 1e12),
		kernel("untimed", 2, 0),
		kernel("negative", 3, -9),
		annotation("untimed", 1, 0, 2e12),
	}
	for i := range int64(maxDepth + 3) {
		items = append(items, annotation("deep", 1, 1e12+i, 2e12-i))
	}
	got := collated(t, Options{}, items...)
	require.Len(t, got.records, 1)
	assert.Equal(t, map[string]uint64{"duplicate": 1, "invalid": 2}, got.lost)
	assert.Len(t, got.spans, maxDepth)
	assert.Contains(t, fmt.Sprint(got.warnings), "3 ranges got no span")
}

func TestOnlyWorkThatOutlastsLaterWorkOfItsStreamIsOverlong(t *testing.T) {
	work := func(correlation, stream uint64, start, end int64) activity.Record {
		return activity.Record{
			Kind:        activity.Kernel,
			Name:        fmt.Sprint("k", correlation),
			Correlation: correlation,
			Stream:      stream,
			Start:       start,
			End:         end,
		}
	}
	long := work(1, 7, 1e6, 5e7)
	for name, c := range map[string]struct {
		later []any
		want  string
	}{
		"three inside": {
			[]any{work(2, 7, 2e6, 3e6), work(3, 7, 3e6, 4e6), work(4, 7, 4e6, 5e6)},
			": 1, of which the longest is k1 with 49ms",
		},
		"one inside another": {[]any{work(2, 7, 2e6, 9e7), work(3, 7, 3e6, 4e6)}, "the longest is k2 with 88ms"},
		"another stream":     {[]any{work(2, 8, 2e6, 3e6)}, "[]"},
		"a dependent launch": {[]any{work(2, 7, 4e7, 6e7)}, "[]"},
		"an inexact clock":   {[]any{work(2, 7, 5e7-9e3, 5e7-5e3)}, "[]"},
		"a graph's branch":   {[]any{work(1, 7, 2e6, 3e6)}, "[]"},
	} {
		got := fmt.Sprint(collated(t, Options{}, append(c.later, long)...).warnings)
		assert.Contains(t, got, c.want, name)
	}
}

func TestRecordsAndSamplesComeBackWhole(t *testing.T) {
	record := activity.Record{
		Kind:         activity.Kernel,
		Direction:    2,
		Device:       3,
		Stream:       4,
		Correlation:  5,
		Start:        6,
		End:          7,
		Name:         "k",
		Grid:         [3]uint32{8, 9, 10},
		Block:        [3]uint32{11, 12, 13},
		Registers:    14,
		SharedMemory: 15,
		Bytes:        16,
		Graph:        17,
		Node:         18,
	}
	sample := activity.CounterSample{
		Name: "c", Device: 3, Kernel: "k", Correlation: 5, Value: 0.1,
		Dimensions: []activity.Attribute{
			{Key: "s", Value: "x"},
			{Key: "i", Value: int64(-1)},
			{Key: "f", Value: 0.5},
			{Key: "b", Value: true},
		},
	}
	got := collated(t, Options{}, sample, record)
	record.Start = 6 + timelineShift
	record.End = 7 + timelineShift
	sample.Start = 6 + timelineShift
	sample.End = 7 + timelineShift
	assert.Equal(t, record, got.records["k"])
	assert.Equal(t, []activity.CounterSample{sample}, got.samples)
	shaped := tracefile.Call{Correlation: 5, Grid: [3]uint32{1, 2, 3}, Block: [3]uint32{4, 5, 6}}
	r := collated(t, Options{}, record, shaped).records["k"]
	assert.Equal(t, shaped.Grid, r.Grid)
	assert.Equal(t, shaped.Block, r.Block)
}

func TestNamesOutliveTheirCache(t *testing.T) {
	var n names
	defer n.spool.Close()
	var refs []uint64
	name := func(i int) string { return fmt.Sprintf("%4000d", i) }
	for i := range 3 * cacheSize / 4000 {
		ref, err := n.put(name(i))
		refs = append(refs, ref)
		require.NoError(t, err)
		require.LessOrEqual(t, n.cached, cacheSize)
	}
	for i, ref := range slices.Backward(refs) {
		require.Equal(t, name(i), n.get(ref), "%v", i)
		require.NoError(t, n.err, "%v", i)
	}
}

func TestABatchHasFewLongNames(t *testing.T) {
	var items []any
	for i := range 2 * batchText / maxName {
		items = append(items, kernel(fmt.Sprintf("%*d", maxName, i), 0, 1))
	}
	got := collated(t, Options{}, items...)
	assert.Len(t, got.records, len(items))
	assert.LessOrEqual(t, got.largest, batchText/maxName+1)
}

func TestACollectiveComesNoLaterThanItsKernel(t *testing.T) {
	const second = 1_000_000_000
	launched := activity.Collective{
		Communicator: 1 << 63, Operation: activity.AllReduce, Sequence: 3, Bytes: 64, Rank: 1, Ranks: 2, Correlation: 1,
	}
	withoutCall := activity.Collective{Operation: activity.Send, Time: 2 * second, Thread: 5, Correlation: 2}
	got := collated(t, Options{},
		activity.Record{Kind: activity.Kernel, Name: "b", Correlation: 2, Start: 3 * second, End: 4 * second},
		activity.Record{Kind: activity.Kernel, Name: "a", Correlation: 1, Start: 300, End: 400},
		withoutCall, launched, tracefile.Call{Thread: 7, Correlation: 1, Start: 100, End: 200})
	launched.Time = 100 + timelineShift
	launched.Thread = 7
	withoutCall.Time += timelineShift
	assert.Equal(t, map[string]activity.Collective{"a": launched, "b": withoutCall}, got.collectives)
}
