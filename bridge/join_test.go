package bridge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestAWrongParentIsNeverGuessed(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "")
	end(b, ms, scope)
	r.kernel(b, scope, "k", 2*ms, 2*ms, 3*ms)
	r.kernel(b, 0, "k", 0, 1, 2)
	r.kernel(b, 999, "k", 0, 1, 2)
	r.kernel(b, scope, "k", 0, 1, 2).Correlation = 999
	used := r.kernel(b, r.scope(b, activity.SpanContext{}, ""), "k", 0, 1, 2).Correlation
	r.kernel(b, scope, "k", 0, 3, 4).Correlation = used // This is a second kernel under one launch.
	r.send(b, 10*ms)
	r.send(b, 60*second)
	for reason, want := range map[string]float64{
		semconv.ReasonScopeEnded:   1,
		semconv.ReasonNoScope:      1,
		semconv.ReasonUnknownScope: 1,
		semconv.ReasonNoLaunch:     2,
	} {
		assert.Equal(t, want, r.because(semconv.MetricRecordsUnattributed, reason), reason)
	}
	r.Close()
	assert.Empty(t, r.trees)
	assert.Equal(t, 6.0, r.total(semconv.MetricKernelCount))
}

func TestAnIDThatComesForTwoScopesGivesNeitherItsWork(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	id := r.kernel(b, r.scope(b, sampled(1, 1), "first"), "k", 0, 10, 20).Correlation
	r.kernel(b, r.scope(b, sampled(2, 2), "second"), "k", 30, 40, 50).Correlation = id
	b.Launches[0].Many = true
	b.Launches[1].Correlation = id
	r.send(b, 1000)
	r.Close()
	assert.Equal(t, 2.0, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoLaunch))
	assert.Empty(t, r.trees)
}

func TestARecordLongBeforeItsLaunchIsGarbageAndNotCorrected(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	r.kernel(b, r.scope(b, sampled(1, 1), ""), "k", 0, -3600*second, 5-3600*second)
	r.send(b, 0)
	r.Close()
	assert.Empty(t, r.trees)
	assert.Equal(t, 1.0, r.because(semconv.MetricRecordsDropped, semconv.ReasonInvalid))
}

func TestAQueuedGraphFindsItsScopeMuchLater(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	node := *r.kernel(b, r.scope(b, sampled(1, 1), ""), "node", 0, 1, 2)
	b.Records = nil
	b.Launches[0].Many = true
	for i := range int64(300) {
		for range 1000 {
			r.kernel(b, 0, "other", 0, 1, 2)
		}
		r.send(b, i*second)
	}
	r.Process(&activity.Batch{Records: []activity.Record{node}})
	r.Close()
	assert.Len(t, r.trees, 1)
}

func TestLateWorkOfABusyServerKeepsItsSpanAndOperation(t *testing.T) {
	const perSecond = 3000
	r := newRig(t, Config{})
	b := &activity.Batch{}
	tenant := []activity.Attribute{{Key: "tenant", Value: "acme"}}
	late := r.begin(b, activity.Scope{Span: sampled(1, 1), Name: "POST /index", Attributes: tenant})
	run(b, late, 0, ms, kernels("first", 1))
	end(b, 2*ms, late)
	for now := second; now <= 8*second; now += second {
		for i := range int64(perSecond) {
			start := now - second + i*second/perSecond
			scope := r.begin(b, activity.Scope{Span: sampled(r.lastID+1, 2), Operation: "other", Start: start})
			run(b, scope, start, start+1000, kernels("k", 1))
			end(b, start+2000, scope)
		}
		r.send(b, now)
	}
	require.Nil(t, r.scopes.FindAwake(late), "the scope should rest")
	run(b, late, ms, 8*second, kernels("long", 1))
	r.send(b, 9*second)
	r.Close()

	var operations []string
	for _, tree := range r.ofType(semconv.TypeSummary) {
		if spanNumber(tree.Host) == 1 {
			operations = append(operations, text(&tree.Summary, semconv.Operation))
		}
	}
	assert.Equal(t, []string{"POST /index", "POST /index"}, operations)
	assert.InEpsilon(t, 8, r.total(semconv.MetricOperationHeldTime, attribute.String("tenant", "acme")), 1e-3)
	assert.Zero(t, r.total(semconv.MetricRecordsUnattributed))
}

func TestAKernelWithNoLaunchIsLeftOutOnlyIfItStartedWithCaptureOff(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{Switches: []activity.Switch{{Time: t0 + 10*ms, On: true}, {Time: t0 + 35*ms}}}
	addWithoutLaunch := func(correlation uint64, start int64) {
		start += t0
		record := activity.Record{Kind: activity.Kernel, Correlation: correlation, Start: start, End: start + 1}
		b.Records = append(b.Records, record)
	}
	launchedInTime := r.kernel(b, r.scope(b, sampled(1, 1), ""), "k", 34*ms, 40*ms, 41*ms).Correlation
	addWithoutLaunch(launchedInTime, 42*ms)
	addWithoutLaunch(0, 44*ms)
	for i, start := range []int64{-5, 5, 10, 34, 35, 50} {
		addWithoutLaunch(uint64(100+i), start*ms)
	}
	r.send(b, 100*ms)
	r.Close()
	assert.Equal(t, 4.0, r.because(semconv.MetricRecordsDropped, semconv.ReasonOutsideCapture))
	assert.Equal(t, 4.0, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoLaunch))
	assert.Equal(t, 5.0, r.total(semconv.MetricKernelCount))
}

func TestWorkThatIsLaunchedDuringTheExitIsLeftOutAndLeavesNoGap(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{
		Switches: []activity.Switch{{Time: t0, On: true}},
		Exits:    []activity.ProcessExit{{Time: t0 + 35*ms}},
	}
	r.kernel(b, r.scope(b, sampled(1, 1), ""), "launched in time", 34*ms, 40*ms, 41*ms)
	b.Records = append(b.Records,
		activity.Record{Kind: activity.Kernel, Correlation: 100, Start: t0 + 30*ms, End: t0 + 31*ms},
		activity.Record{Kind: activity.Kernel, Correlation: 101, Start: t0 + 42*ms, End: t0 + 43*ms},
		activity.Record{Kind: activity.Graph, Correlation: 102, Start: t0 + 44*ms, End: t0 + 45*ms},
	)
	r.send(b, 100*ms)
	r.Close()
	assert.Equal(t, 2.0, r.because(semconv.MetricRecordsDropped, semconv.ReasonOutsideCapture))
	assert.Equal(t, 1.0, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoLaunch))
	assert.Equal(t, 2.0, r.total(semconv.MetricKernelCount))
	assert.Zero(t, r.timeline.OffTime, "the time with capture off, which lowers coverage")
	assert.False(t, r.timeline.OffWithin(t0, t0+100*ms), "capture was off, which makes a summary partial")
}

func TestTheTimeAfterAnExitLowersCoverageOnlyIfCaptureComesOnAgain(t *testing.T) {
	r := newRig(t, Config{})
	r.send(&activity.Batch{
		Switches: []activity.Switch{{Time: t0, On: true}, {Time: t0 + 10*ms}},
		Exits:    []activity.ProcessExit{{Time: t0 + 10*ms}},
	}, 50*ms)
	assert.EqualValues(t, 10*ms, r.timeline.OnTime)
	assert.Zero(t, r.timeline.OffTime)

	r.send(&activity.Batch{Switches: []activity.Switch{{Time: t0 + 60*ms, On: true}}}, 100*ms)
	assert.EqualValues(t, 50*ms, r.timeline.OnTime)
	assert.EqualValues(t, 50*ms, r.timeline.OffTime)
}

func TestAKernelThatWasStillQueuedWhenCaptureCameOnIsLeftOut(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{Switches: []activity.Switch{{Time: t0}, {Time: t0 + 10*ms, On: true}}}
	const launchedBefore, first, launchLost = 7, 8, 9
	b.Launches = []activity.Launch{{Correlation: first, Time: t0 + 11*ms}}
	for i, correlation := range []uint64{launchedBefore, first, launchLost} {
		start := t0 + int64(12+i)*ms
		record := activity.Record{Kind: activity.Kernel, Correlation: correlation, Start: start, End: start + 1}
		b.Records = append(b.Records, record)
	}
	r.send(b, 100*ms)
	r.Close()
	assert.Equal(t, 1.0, r.because(semconv.MetricRecordsDropped, semconv.ReasonOutsideCapture))
	assert.Equal(t, 1.0, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoLaunch))
	assert.Equal(t, 2.0, r.total(semconv.MetricKernelCount))
}
