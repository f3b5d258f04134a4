package bridge

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

func TestSortRunsAgreesWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got []interval
		for _, run := range rapid.SliceOf(rapid.SliceOf(rapid.Int64Range(-20, 20))).Draw(t, "runs") {
			for _, start := range slices.Sorted(slices.Values(run)) {
				got = append(got, interval{start, int64(len(got))})
			}
		}
		want := slices.SortedStableFunc(slices.Values(got), func(a, b interval) int { return cmp.Compare(a.start, b.start) })
		if sortRuns(got, func(i *interval) int64 { return i.start }); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestDuplicatesAreFoundAfterAnyNumberOfRecordsInOrder(t *testing.T) {
	f, start := &duplicateFilter{}, int64(0)
	record := func(start int64) *activity.Record {
		return &activity.Record{Kind: activity.Kernel, Stream: uint64(start % 3), Correlation: uint64(start), Start: start, End: start + 1}
	}
	for _, count := range []int64{1, 2, 1000, recentMarks, recentMarks + 1, 3*recentMarks + 5} {
		for range count {
			if start += 2; f.seen(record(start)) {
				t.Fatalf("record %d was taken for a duplicate", start)
			}
		}
		if late := record(start - 1); f.seen(late) || !f.seen(late) {
			t.Errorf("after %d records, a late one was not taken exactly once", count)
		}
		for back := range min(count, 100) {
			if !f.seen(record(start - 2*back)) {
				t.Fatalf("after %d records, the one %d back was taken twice", count, back)
			}
		}
	}
}

func TestALedgerSharesOutManyChargesAsItDoesFew(t *testing.T) {
	var l ledger
	a := &account{}
	short, long := &tab{account: a}, &tab{account: a}
	const count = 3*chargesAtOnce + 7
	l.add([]charge{{interval{0, 10 * count}, long}}, maxCharges)
	for i := range int64(count) {
		l.add([]charge{{interval{10 * i, 10*i + 4}, short}}, maxCharges)
	}
	if l.settle(10 * count); short.time != 2*count || long.time != 8*count || len(l.charges) != 0 {
		t.Errorf("got %v and %v, and %d charges are left", short.time, long.time, len(l.charges))
	}
}
