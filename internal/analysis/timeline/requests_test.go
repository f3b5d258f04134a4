package timeline

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// spanOfTrace returns the n-th span of one trace.
func spanOfTrace(n byte) activity.SpanContext {
	return activity.SpanContext{TraceID: [16]byte{0xcd}, SpanID: [8]byte{n}, Sampled: true}
}

// request describes the listed request with a name.
func (w *testWindow) request(name string) *Request {
	for _, row := range w.panels(View{}).Requests.Rows {
		if row.Name == name {
			described, err := w.Snapshot().Request(row.ID)
			require.NoError(w.t, err)
			return described
		}
	}
	require.FailNow(w.t, "no request is named "+name)
	return nil
}

func TestNestedSpansCountForTheSpanAroundThem(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: spanOfTrace(1), Operation: "root"}, 0, 10)
	p.scope(activity.Scope{ID: 2, Span: spanOfTrace(2), Operation: "middle"}, 20, 30)
	p.scope(activity.Scope{ID: 3, Span: spanOfTrace(3), Operation: "leaf"}, 30, 40)
	p.kernel("k", 2, 1, 25, 100, 200)
	p.kernel("k", 3, 2, 35, 150, 400)
	p.send(1000)
	assert.Zero(t, w.request("root").Busy, "spans that follow it may be its siblings")

	// The root goes on after them.
	p.scope(activity.Scope{ID: 4, Span: spanOfTrace(1), Operation: "root"}, 50, 500)
	p.send(2000)
	root := w.request("root")
	assert.EqualValues(t, 300, root.Busy)
	assert.Equal(t, 2, root.Nested)
	assert.EqualValues(t, 100, w.request("middle").Busy)

	// A recording names the parents, and one that forms a circle does no harm.
	hostSpan := func(n, parent byte, start, end int64) activity.HostSpan {
		return activity.HostSpan{Span: spanOfTrace(n), Parent: [8]byte{parent}, Start: t0 + start, End: t0 + end}
	}
	p.HostSpans = []activity.HostSpan{hostSpan(3, 2, 30, 40), hostSpan(2, 1, 20, 45), hostSpan(1, 1, 0, 500)}
	p.send(3000)
	assert.EqualValues(t, 300, w.request("middle").Busy)
	assert.EqualValues(t, 380, w.request("middle").Reach)
	assert.EqualValues(t, 250, w.request("leaf").Busy)
	assert.EqualValues(t, 2, w.request("root").Activities)
	p.HostSpans = []activity.HostSpan{hostSpan(1, 3, 0, 500)}
	p.send(4000)
	assert.EqualValues(t, 1, w.request("leaf").Activities)
}

func TestOnlyTheLongestOfManyRequestsAreSortedByTheirWork(t *testing.T) {
	w := newWindow(t, Config{})
	feed := newFeed(w.Window)
	const count = maxSortedByWork + 10
	for i := range int64(count) {
		record := joinedKernel(i*1e4, i*1e4+i+1)
		record.Owner = bridge.Owner{Scope: uint64(i + 1), Span: span(int(i))}
		feed.Record(record)
	}
	list := w.panels(View{List: List{Sort: sortByGPU, Page: 1 << 40}}).Requests
	assert.True(t, list.OnlyLongest)
	assert.Equal(t, count, list.Total)
	assert.Equal(t, maxSortedByWork, list.Offset+len(list.Rows))
	assert.EqualValues(t, 11, list.Rows[len(list.Rows)-1].Busy)
}

func TestMatchesAreListedAroundAnItem(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "r"}, 0, 10)
	for i := range int64(1000) {
		p.kernel(fmt.Sprint("k", i, "."), 1, uint64(i%3), 5, 100+10*i, 105+10*i)
	}
	p.send(1e6)
	work := Filter{Request: w.request("r").ID, OnlyWork: true}
	matches, err := w.Snapshot().Matches(MatchQuery{Item: w.find("k600.").Item, Filter: work})
	require.NoError(t, err)
	assert.Equal(t, 1000, matches.Total)
	assert.Equal(t, 601, matches.Position)
	require.Len(t, matches.Rows, 2*listedMatches+1)
	for i, row := range matches.Rows {
		assert.Equal(t, fmt.Sprint("k", matches.Offset+i, "."), row.Name)
	}
}

func TestTheStretchesOfARequestAddUp(t *testing.T) {
	w := newWindow(t, Config{})
	feed := newFeed(w.Window).(bridge.DiagnosisObserver)
	owner := func(n int, name string) bridge.Owner {
		return bridge.Owner{Scope: uint64(n), Span: span(n), Operation: name}
	}
	feed.Diagnosed(&bridge.Diagnosis{Owner: owner(1, "hog"), Name: "hog", Start: t0, End: t0 + 10})
	stretch := bridge.Diagnosis{
		Owner:    owner(2, "victim"),
		Name:     "victim",
		Start:    t0,
		End:      t0 + 100,
		Account:  bridge.Account{bridge.PartOwn: 10, bridge.PartBehind: 90},
		Behind:   []bridge.Blocker{{Owner: owner(1, "hog"), Time: 90}},
		Findings: []bridge.Finding{{Kind: semconv.FindingQueuedBehind, Lost: 90}},
	}
	feed.Diagnosed(&stretch)
	stretch.Last = true
	stretch.Findings = append(stretch.Findings, bridge.Finding{Kind: semconv.FindingOutOfMemory})
	feed.Diagnosed(&stretch)

	victim := w.request("victim")
	assert.True(t, victim.Failed)
	require.Len(t, victim.Diagnoses, 1)
	sum := victim.Diagnoses[0]
	assert.True(t, sum.Final)
	assert.Equal(t, []Part{{"own", "own work", 20}, {"behind", "behind other requests", 180}}, sum.Parts)
	assert.Equal(t, []Blocker{{w.request("hog").ID, "hog", 180}}, sum.Behind)
	require.Len(t, sum.Findings, 2)
	assert.True(t, sum.Findings[0].Failure)
	assert.EqualValues(t, 180, sum.Findings[1].Lost)

	failed := w.panels(View{List: List{OnlyFailed: true}}).Requests
	assert.Equal(t, 1, failed.Failed)
	assert.Len(t, failed.Rows, 1)

	feed.Diagnosed(&bridge.Diagnosis{Findings: []bridge.Finding{{Kind: semconv.FindingDeviceFault}}})
	assert.Equal(t, semconv.FindingDeviceFault, w.panels(View{}).Outside[0].Findings[0].Kind)
}
