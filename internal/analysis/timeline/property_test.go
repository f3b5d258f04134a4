package timeline

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	// horizon is the latest start of a random record.
	horizon = 4000

	// batchOfFirstTwo is the scope of a request batch. The scopes from 1 to 3 are requests, and 0 is no scope.
	batchOfFirstTwo = 4
)

type random struct{ *rand.Rand }

// between includes both ends, and prefers them, because faults gather there.
func (r random) between(low, high int64) int64 {
	switch r.IntN(16) {
	case 0:
		return low
	case 1:
		return high
	default:
		return low + r.Int64N(high-low+1)
	}
}

// forEachSeed checks a property on many random cases, each in a subtest with the name of its seed.
func forEachSeed(t *testing.T, property func(t *testing.T, r random)) {
	seeds := uint64(300)
	if testing.Short() {
		seeds = 30
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { property(t, random{rand.New(rand.NewPCG(seed, 0))}) })
	}
}

type randomRecord struct {
	interval
	launched int64
	scope    uint64
	name     string
}

func randomRecords(r random) []randomRecord {
	records := make([]randomRecord, r.between(1, 600))
	longest := []int64{0, 3, 40, horizon}[r.IntN(4)]
	for i := range records {
		start := r.between(0, horizon)
		records[i] = randomRecord{
			interval: interval{start, start + r.between(0, longest)},
			launched: max(start-r.between(0, 20), 0),
			scope:    r.Uint64N(batchOfFirstTwo + 1),
			name:     fmt.Sprint("kernel", i%3),
		}
	}
	if r.IntN(2) == 0 {
		slices.SortFunc(records, func(a, b randomRecord) int { return cmp.Compare(a.start, b.start) })
	}
	return records
}

// randomWindow feeds random records to a small window. With afterBatch, it sends them in batches of 50.
func randomWindow(t *testing.T, r random, afterBatch func(*testWindow)) (*testWindow, []randomRecord) {
	w := newWindow(t, Config{Memory: LeastMemory})
	p := newProcess(w)
	for i := 1; i <= 3; i++ {
		p.scope(activity.Scope{ID: uint64(i), Span: span(i), Operation: fmt.Sprint(i)}, 0, horizon)
	}
	p.scope(batchScope(batchOfFirstTwo, "", activity.Member{Span: span(1)}, activity.Member{Span: span(2)}), 0, horizon)

	records := randomRecords(r)
	streams := 1 + r.IntN(3)
	for i, record := range records {
		p.kernel(record.name, record.scope, uint64(i%streams), record.launched, record.start, record.end)
		if afterBatch != nil && i%50 == 49 {
			p.send(2 * horizon)
			afterBatch(w)
		}
	}
	p.send(2 * horizon)
	return w, records
}

func TestBlocksConserveCountAndDuration(t *testing.T) {
	byDepthAndStart := func(a, b Block) int { return cmp.Or(a.Depth-b.Depth, cmp.Compare(a.Start, b.Start)) }
	forEachSeed(t, func(t *testing.T, r random) {
		w, records := randomWindow(t, r, nil)
		from := r.between(-100, horizon)
		during := interval{from, from + r.between(1, 2*horizon)}
		v := view(during.start, during.end, int(r.between(1, 2000)))
		v.Search = "kernel1"
		limit := int(r.between(LeastMessages, 400))
		frame, err := w.Snapshot().Frame(v, limit)
		require.NoError(t, err)

		blocks := 0
		var streamBlocks []Block
		for _, l := range frame.Groups[0].Lanes {
			blocks += len(l.Blocks)
			require.True(t, slices.IsSortedFunc(l.Blocks, byDepthAndStart))
			for _, b := range l.Blocks {
				require.Equal(t, b.Count == 1, b.Item != "", "only a single item has an id")
			}
			if l.Device {
				streamBlocks = append(streamBlocks, l.Blocks...)
			}
		}
		require.LessOrEqual(t, blocks, limit)

		var want workSum
		var wantMatches, wantInView int64
		for _, record := range records {
			if !record.overlaps(during) {
				continue
			}
			want.count++
			want.time += record.length()
			wantInView += min(record.end, during.end) - max(record.start, during.start)
			matches := record.name == v.Search
			if matches {
				wantMatches++
			}
			showsRecord := func(b Block) bool {
				covers := from+b.Start <= record.start && record.end <= from+b.Start+b.Length
				return covers && (b.Match || !matches)
			}
			require.True(t, slices.ContainsFunc(streamBlocks, showsRecord), "%+v is in no block", record)
		}
		require.Equal(t, want, recordsIn(frame))
		require.Equal(t, wantMatches, frame.Matches)
		require.Equal(t, wantInView, w.panels(v).KernelTime)
	})
}

// countNanoseconds computes the figures of the request with a name in the slowest way.
func countNanoseconds(records []randomRecord, name string) (activities, queueWait, busy int64) {
	var outstanding, running [2 * horizon]bool
	for _, record := range records {
		isOwn := fmt.Sprint(record.scope) == name
		isShared := record.scope == batchOfFirstTwo && name != "3"
		if !isOwn && !isShared {
			continue
		}
		activities++
		for at := record.launched; at < record.end; at++ {
			outstanding[at] = true
			running[at] = running[at] || at >= record.start
		}
	}
	for at := range outstanding {
		if running[at] {
			busy++
		} else if outstanding[at] {
			queueWait++
		}
	}
	return activities, queueWait, busy
}

func TestBusyAndWaitAreUnions(t *testing.T) {
	forEachSeed(t, func(t *testing.T, r random) {
		// What one answer has measured must not outlast new records or an eviction.
		w, records := randomWindow(t, r, func(w *testWindow) {
			if len(w.sealed) > 2 && r.IntN(2) == 0 {
				w.evictOldest()
			}
			w.panels(View{})
		})
		recent := w.panels(View{}).Requests.Rows
		if w.oldestSerial() == firstSegment {
			require.Len(t, recent, 3)
		}
		for _, got := range recent {
			activities, queueWait, busy := countNanoseconds(records[w.evicted:], got.Name)
			require.Equal(t, activities, got.Activities, got.Name)
			require.Equal(t, queueWait, got.QueueWait, got.Name)
			require.Equal(t, busy, got.Busy, got.Name)
		}
	})
}

func TestStepsGoToTheNeighbour(t *testing.T) {
	forEachSeed(t, func(t *testing.T, r random) {
		w, _ := randomWindow(t, r, nil)
		var ids []itemID
		for _, kind := range selectableKinds {
			for ref := range itemsOf(kind, allTime, w.Snapshot().groups...) {
				ids = append(ids, ref.id())
			}
		}
		slices.SortFunc(ids, itemID.compare)

		i := r.between(1, int64(len(ids)-1))
		earlier := ids[i-1].String()
		later := ids[i].String()
		require.Equal(t, later, w.step(Step{Item: earlier, Direction: forward}).Item)
		require.Equal(t, earlier, w.step(Step{Item: later, Direction: backward}).Item)
	})
}
