package explain

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

func TestPercentilesAreRightWithinTwoPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	p := newProcess(&Run{})
	times := make([]int64, 10_000)
	for i := range times {
		times[i] = 1000 + int64(random.ExpFloat64()*1e7)
		p.serve(1, "infer", bridge.Account{bridge.PartOwn: times[i]})
	}
	slices.Sort(times)
	got := p.explain(t).Operations[0].Percentiles
	assert.InEpsilon(t, times[4999], got.P50, 0.02)
	assert.InEpsilon(t, times[8999], got.P90, 0.02)
	assert.InEpsilon(t, times[9899], got.P99, 0.02)
	assert.Equal(t, times[9999], got.Max)
}

// serveTenant serves a request with an attribute.
func (p *testProcess) serveTenant(tenant string, account bridge.Account) {
	d := p.next("infer", account)
	p.ScopeBegan(&bridge.Scope{Scope: activity.Scope{
		Span:       activity.SpanContext{TraceID: d.Trace},
		Attributes: []activity.Attribute{{Key: "tenant", Value: tenant}, {Key: "model", Value: "small"}},
	}})
	p.Diagnosed(d)
}

func TestSlowRequestsAreComparedWithUsualOnes(t *testing.T) {
	p := newProcess(&Run{})
	for i := range 100 {
		if i%25 == 24 {
			p.serveTenant("acme", losing(12, bridge.PartBehind, 38))
		} else {
			p.serveTenant("globex", working(10))
		}
	}
	slow := p.explain(t).Operations[0].Slow
	require.NotNil(t, slow)
	assert.Equal(t, []int64{4, 96}, []int64{slow.These.Requests, slow.Usual.Requests})
	assert.Equal(t, []Difference{{bridge.PartBehind, "behind", 38 * ms}}, slow.Differences)
	assert.Equal(t, []Label{{"tenant=acme", 4, 0}}, slow.Labels)
	assert.Contains(t, slow.TraceIDs, traceText(traceOf(50)))
}

func TestRequestsOfAboutOneLengthHaveNoSlowOnes(t *testing.T) {
	p := newProcess(&Run{})
	for i := range int64(20) {
		p.serve(1, "infer", working(100+i))
	}
	assert.Nil(t, p.explain(t).Operations[0].Slow)
}

func TestRenamedOperationsAreCountedTogether(t *testing.T) {
	p := newProcess(&Run{})
	p.serve(maxEarly+1, "job a", working(10))
	unfinished := p.next("job b", working(10))
	unfinished.Last = false
	p.Diagnosed(unfinished)
	p.RenameOperation("job a", "job *")
	p.RenameOperation("job b", "job *")
	p.serve(1, "job *", working(10))

	operations := p.explain(t).Operations
	require.Len(t, operations, 1)
	assert.Equal(t, "job *", operations[0].Name)
	assert.EqualValues(t, maxEarly+3, operations[0].Requests)
	assert.Equal(t, (maxEarly+3)*10*ms, operations[0].Wall)
}

func TestEndlessNamesLabelsAndRequestsAreAllCountedInBoundedTables(t *testing.T) {
	const count = maxOpenRequests + 1000
	p := newProcess(&Run{})
	for i := range count {
		p.serveTenant(fmt.Sprint(i), working(1))
		unfinished := p.next(fmt.Sprint("name ", i), working(1))
		unfinished.Last = false
		p.Diagnosed(unfinished)
	}
	assert.LessOrEqual(t, len(p.open), maxOpenRequests)
	assert.LessOrEqual(t, p.labels.Len(), 2*maxLabelledTraces)
	assert.LessOrEqual(t, len(p.series["infer"].times.labels), maxLabels+1)

	operations := p.explain(t).Operations
	assert.LessOrEqual(t, len(operations), maxOperations+1)
	var requests int64
	for _, o := range operations {
		requests += o.Requests
	}
	assert.EqualValues(t, 2*count, requests)
}
