package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestAWarmUpHidesNoCauseThatEachRequestPaysFor(t *testing.T) {
	warmUps := map[string]struct {
		name string
		part bridge.Part
	}{
		"the first request compiles": {"infer", bridge.PartCompilation},
		"the first request is idle":  {"infer", bridge.PartHost},
		"a span of its own":          {"load", bridge.PartHost},
		"outside any scope":          {"", bridge.PartHost},
	}
	for title, warmUp := range warmUps {
		t.Run(title, func(t *testing.T) {
			p := newProcess(&Run{})
			p.serve(1, warmUp.name, losing(10, warmUp.part, 20_000))
			p.serve(100, "infer", losing(10, bridge.PartSync, 3))
			e := p.explain(t)

			require.Equal(t, []string{semconv.FindingSyncStall, semconv.FindingGPUBound}, kindsOf(e.Findings))
			assert.Equal(t, 300*ms, e.Findings[0].Lost)
			require.Len(t, e.Operations, 1)
			assert.Equal(t, Percentiles{13 * ms, 13 * ms, 13 * ms, 13 * ms}, *e.Operations[0].Percentiles)
			require.NotNil(t, e.WarmUp)
			assert.Equal(t, 20_010*ms, e.WarmUp.Wall)
			assert.Equal(t, []string{findingOfPart[warmUp.part]}, kindsOf(e.WarmUp.Findings))
		})
	}
}

func TestTheStartOfOneLongRequestCanBeWarmUp(t *testing.T) {
	p := newProcess(&Run{})
	for i := range 50 {
		account := losing(700, bridge.PartSync, 300)
		if i < 3 {
			account = losing(1, bridge.PartCompilation, 9999)
		}
		d := p.next("train", account)
		d.Request = 1
		d.First = i == 0
		d.Last = i == 49
		p.Diagnosed(d)
	}
	e := p.explain(t)
	assert.Equal(t, []string{semconv.FindingSyncStall, semconv.FindingGPUBound}, kindsOf(e.Findings))
	assert.EqualValues(t, 1, e.Operations[0].Requests)
	assert.Equal(t, 77_000*ms, e.Operations[0].Percentiles.Max)
}

func TestWhatIsNoWarmUp(t *testing.T) {
	runs := map[string]func(*testProcess){
		"the only request": func(p *testProcess) { p.serve(1, "infer", losing(10, bridge.PartCompilation, 90)) },
		"compiling in each request": func(p *testProcess) {
			p.serve(9, "infer", losing(10, bridge.PartCompilation, 10))
		},
		"compiling as long as later requests, for less work": func(p *testProcess) {
			p.serve(1, "infer", losing(1, bridge.PartCompilation, 30))
			p.serve(2, "infer", losing(10, bridge.PartCompilation, 30))
		},
		"compiling in a later request": func(p *testProcess) {
			p.serve(2, "infer", working(10))
			p.serve(1, "infer", losing(10, bridge.PartCompilation, 90))
			p.serve(9, "infer", working(10))
		},
		"more work before the first request than in all requests": func(p *testProcess) {
			p.serve(3, "", losing(10, bridge.PartCompilation, 30))
			p.serve(2, "save", working(1))
		},
	}
	for title, run := range runs {
		t.Run(title, func(t *testing.T) {
			p := newProcess(&Run{})
			run(p)
			e := p.explain(t)
			assert.Nil(t, e.WarmUp)
			assert.Equal(t, semconv.FindingCompilation, e.Findings[0].Kind)
			assert.Equal(t, 90*ms, e.Findings[0].Lost)
		})
	}
}

func TestALongHealthyOperationHidesNoFaultOfAShortOne(t *testing.T) {
	p := newProcess(&Run{})
	p.serve(100, "bulk", working(100))
	p.serve(10, "chat", losing(5, bridge.PartBehind, 50))
	p.serve(10, "health", losing(1, bridge.PartHost, 1))
	e := p.explain(t)
	require.Equal(t, []string{semconv.FindingQueuedBehind, semconv.FindingGPUBound}, kindsOf(e.Findings))
	assert.Equal(t, "chat", e.Findings[0].Operation)
	assert.Equal(t, "bulk", e.Findings[1].Operation)
}

func TestAFailureLeadsEvenFromTheWarmUp(t *testing.T) {
	p := newProcess(&Run{})
	failed := p.next("", losing(1, bridge.PartHost, 500))
	failed.Findings = append(failed.Findings, bridge.Finding{Kind: semconv.FindingOutOfMemory})
	p.Diagnosed(failed)
	p.serve(100, "infer", losing(10, bridge.PartSync, 30))
	e := p.explain(t)
	assert.Equal(t, []string{semconv.FindingOutOfMemory, semconv.FindingSyncStall}, kindsOf(e.Findings[:2]))
}

func TestAFailureThatComesByItselfIsNoFurtherRequest(t *testing.T) {
	p := newProcess(&Run{})
	p.serve(3, "infer", working(10))
	fault := bridge.Finding{Kind: semconv.FindingDeviceFault}
	p.Diagnosed(&bridge.Diagnosis{Request: 3, Name: "infer", Findings: []bridge.Finding{fault}})
	e := p.explain(t)
	assert.Equal(t, semconv.FindingDeviceFault, e.Findings[0].Kind)
	assert.Equal(t, "infer", e.Findings[0].Operation)
	assert.EqualValues(t, 3, e.Operations[0].Requests)
}

func TestTheTimeOfBatchesCountsOnce(t *testing.T) {
	for _, hasMembers := range []bool{false, true} {
		p := newProcess(&Run{})
		for range 10 {
			batch := p.next("batch", losing(10, bridge.PartSync, 5))
			member := p.next("infer", batch.Account)
			batch.Shared = true
			member.Member = true
			p.Diagnosed(batch)
			if hasMembers {
				p.Diagnosed(member)
			}
		}
		assert.Equal(t, 50*ms, p.explain(t).Findings[0].Lost, "with members: %v", hasMembers)
	}
}

func TestMergedRunsNameTheRankOfAFindingThatOnlyOneHas(t *testing.T) {
	var all Run
	for rank := range int64(3) {
		p := newProcess(&Run{})
		resource := []activity.Attribute{{Key: string(semconv.ProcessRank), Value: rank}}
		p.Batch(&activity.Batch{Resource: resource}, bridge.Clock{})
		p.serve(10, "step", losing(10, bridge.PartHost, 5*(rank%2)))
		p.Closed()
		all.Merge(p.run)
	}
	e, err := all.Explain()
	require.NoError(t, err)
	require.Equal(t, []string{semconv.FindingHostBound, semconv.FindingGPUBound}, kindsOf(e.Findings))
	assert.Equal(t, new(int64(1)), e.Findings[0].Rank)
	assert.Nil(t, e.Findings[1].Rank)
	assert.EqualValues(t, 30, e.Operations[0].Requests)
	assert.Equal(t, []Label{{"gpu.process.rank=1", 10, 0}}, e.Operations[0].Slow.Labels)
}

func TestALeakComesBeforeTheAllocationsThatItCauses(t *testing.T) {
	firstByCall := map[string]string{
		"cuMemAlloc": semconv.FindingMemoryGrowth,
		"cudaFree":   semconv.FindingAllocationStall,
	}
	for call, first := range firstByCall {
		p := newProcess(&Run{})
		stall := bridge.Finding{Kind: semconv.FindingAllocationStall, Lost: 5 * ms}
		stall.Evidence.Count = 9
		stall.Evidence.AddCause(bridge.Cause{Name: call, Count: 9, Time: 5 * ms})
		d := p.next("validate", working(10))
		d.Findings = append(d.Findings, stall)
		p.Diagnosed(d)
		p.Diagnosed(&bridge.Diagnosis{Findings: []bridge.Finding{{Kind: semconv.FindingMemoryGrowth}}})
		e := p.explain(t)
		assert.Len(t, e.Findings, 3, call)
		assert.Equal(t, first, e.Findings[0].Kind, call)
	}
}
