package bridge

import (
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestABusyProcessForgetsOnlyWhatIsDone(t *testing.T) {
	const perSecond, seconds = 100, 120
	r, b := newRig(t, Config{Detail: DetailSummary}), &activity.Batch{}
	graph := func(scope uint64, at int64) activity.Record {
		r.lastID += 99 // so that launches are parked soon
		node := r.kernel(b, scope, "k", at, at, at+10)
		b.Launches[len(b.Launches)-1].Many = true
		return *node
	}
	open, silent := r.scope(b, sampled(1, 1), "open"), r.scope(b, sampled(2, 2), "silent")
	late := []activity.Record{graph(open, 0), graph(silent, 20)}
	b.Records, b.ScopeEnds = b.Records[:1], []activity.ScopeEnd{{ID: silent, Time: t0 + 30}}
	for now := second; now <= seconds*second; now += second {
		for range perSecond {
			scope := r.scope(b, sampled(r.lastID, 3), "quick")
			if node := graph(scope, now-100); now == seconds*second-doneAfter {
				late = append(late, node)
			}
			b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: scope, Time: t0 + now})
		}
		b.Time = t0 + now
		r.Process(b)
		b.Reset()
	}
	if n := max(r.scopes.plain.Len(), r.hosts.Len(), r.launches.parked.Len()); n > perSecond*int((doneAfter+thinEvery)/second+1)+2 {
		t.Errorf("a table holds %d", n)
	}
	for _, l := range r.launches.recent {
		if l.scope != nil && r.scopes.find(l.Scope) == nil {
			t.Fatalf("a launch keeps scope %d alive", l.Scope)
		}
	}
	for _, node := range late {
		node.Start, node.End = t0+seconds*second-10, t0+seconds*second
		b.Records = append(b.Records, node)
	}
	r.Process(b)
	r.Close()
	if lost, count := r.total(semconv.MetricRecordsUnattributed), r.total(semconv.MetricActivityCount); lost != 0 || count != perSecond*(seconds+1)+3 {
		t.Errorf("%v of %v records found no scope", lost, count)
	}
}
