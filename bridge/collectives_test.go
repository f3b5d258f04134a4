package bridge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const allReduceKernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"

// A collectiveRig is a rig that also keeps the collectives and the hangs. Its collectives hang after ten seconds.
type collectiveRig struct {
	*rig
	seen     *collectiveLog
	sequence uint64
}

type collectiveLog struct {
	NopObserver
	collectives []Collective
	hangs       []Hang
}

func (l *collectiveLog) Collective(c *Collective) { l.collectives = append(l.collectives, *c) }
func (l *collectiveLog) Hang(h *Hang)             { l.hangs = append(l.hangs, *h) }

func newCollectiveRig(t *testing.T) *collectiveRig {
	t.Helper()
	seen := &collectiveLog{}
	return &collectiveRig{rig: newRig(t, Config{HangAfter: 10 * time.Second, Observers: []Observer{seen}}), seen: seen}
}

// allReduce adds the next call of rank 1 of 4, in NCCL's range under a parent. Its time counts from t0.
func (r *collectiveRig) allReduce(b *activity.Batch, parent uint64, at int64) activity.Collective {
	const name = "NCCL: ncclAllReduce"
	scope := r.begin(b, activity.Scope{Kind: activity.ScopeRange, Name: name, Parent: parent, Start: at})
	end(b, at+ms, scope)
	r.sequence++
	c := activity.Collective{
		Communicator: 0xabc,
		Operation:    activity.AllReduce,
		Sequence:     r.sequence,
		Bytes:        1000,
		Rank:         1,
		Ranks:        4,
		Time:         t0 + at,
		Scope:        scope,
	}
	b.Collectives = append(b.Collectives, c)
	return c
}

// sendBacklog sends a batch which says that the work launched at some times has not ended.
func (r *collectiveRig) sendBacklog(b *activity.Batch, at int64, launched ...int64) {
	backlog := activity.Backlog{Time: t0 + at}
	for _, time := range launched {
		backlog.Launched = append(backlog.Launched, activity.Period{From: t0 + time, Until: t0 + time})
	}
	b.Backlogs = append(b.Backlogs, backlog)
	r.send(b, at)
}

// gauge returns the last value of a gauge, or -1 if it has none.
func (r *collectiveRig) gauge(metric *semconv.Metric) float64 {
	last := -1.0
	for _, m := range r.measurements {
		if m.Metric == metric {
			last = m.Value
		}
	}
	return last
}

func TestACollectiveHasItsBandwidthAndTheTimeThatComputeDidNotHide(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	request := r.scope(b, sampled(1, 1), "train")
	c := r.allReduce(b, request, 0)
	r.kernel(b, c.Scope, allReduceKernel, 0, 10*ms, 20*ms).Stream = 2
	r.kernel(b, request, "gemm", 0, 8*ms, 13*ms)
	r.kernel(b, request, "", 0, 13*ms, 20*ms).Kind = activity.Memcpy
	r.send(b, 30*ms)
	r.kernel(b, request, "gemm", 0, 19*ms, 200*ms) // This record comes late.
	r.send(b, 400*ms)
	r.send(b, 2*second)

	require.Len(t, r.seen.collectives, 1)
	got := r.seen.collectives[0]
	assert.Equal(t, c, got.Collective)
	assert.Equal(t, []int64{t0 + 10*ms, t0 + 20*ms, 6 * ms}, []int64{got.Start, got.End, got.Exposed})
	assert.Equal(t, "train", got.Owner.Operation)
	assert.False(t, got.Inferred)

	r.Close()
	ofCommunicator := semconv.CollectiveCommunicator.String("0000000000000abc")
	assert.Equal(t, 10*ms, r.nanoseconds(semconv.MetricCollectiveTime, ofCommunicator, semconv.CollectiveRank.Int(1)))
	assert.Equal(t, 6*ms, r.nanoseconds(semconv.MetricCollectiveExposedTime, ofCommunicator))
	assert.Equal(t, 1000.0, r.total(semconv.MetricCollectiveIO, ofCommunicator))
	assert.Equal(t, 1500.0, r.total(semconv.MetricCollectiveBusIO, ofCommunicator))
	assert.Equal(t, 1.0, r.gauge(semconv.MetricCollectiveFinished))

	var bandwidths []float64
	for _, tree := range r.trees {
		for span := range tree.Children() {
			if has(span, semconv.CollectiveOperation) {
				assert.Equal(t, int64(1), number(span, semconv.CollectiveSequence))
				bandwidths = append(bandwidths, value(span, semconv.CollectiveBusBandwidth).AsFloat64())
			}
		}
	}
	assert.Equal(t, []float64{150_000}, bandwidths)
}

func TestACollectiveIsMeasuredInLightModeAndOutsideAnySpan(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	named := r.allReduce(b, 0, 0)
	run(b, named.Scope, 10*ms, 20*ms, kernels(allReduceKernel, 1))
	run(b, 0, 0, 14*ms, kernels("gemm", 30))
	// An old driver gives no names.
	unnamed := r.allReduce(b, 0, 30*ms)
	run(b, unnamed.Scope, 30*ms, 35*ms, kernels("", 1))
	// A kernel that shares its run has no time of its own.
	run(b, 0, 40*ms, 50*ms, kernels(allReduceKernel, 1), kernels("gemm", 1))
	r.send(b, 60*ms)
	r.Close()

	require.Len(t, r.seen.collectives, 2)
	assert.Equal(t, named, r.seen.collectives[0].Collective)
	assert.Equal(t, 6*ms, r.seen.collectives[0].Exposed)
	assert.Equal(t, unnamed, r.seen.collectives[1].Collective)
	assert.Equal(t, 15*ms, r.nanoseconds(semconv.MetricCollectiveTime, semconv.CaptureLevel.String("light")))
}

func TestAKernelThatIsOnlyKnownByNameIsInferred(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	for _, name := range []string{
		"ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL", "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t",
		"cross_device_reduce_1stage", "ncclDevKernel_Generic", "reduce_kernel",
	} {
		r.kernel(b, 0, name, 0, ms, 2*ms)
	}
	r.send(b, 3*ms)
	r.Close()

	var operations []string
	for _, c := range r.seen.collectives {
		assert.True(t, c.Inferred)
		assert.Zero(t, c.Communicator+c.Sequence)
		operations = append(operations, c.Operation)
	}
	assert.Equal(t, []string{"reduce_scatter", "send_recv", "all_reduce", "unknown"}, operations)
	assert.Equal(t, -1.0, r.gauge(semconv.MetricCollectiveHung), "nothing is known of their waits")
}

func TestTheCollectivesOfAGroupSplitItsTime(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	first := r.allReduce(b, 0, 0)
	other := first
	other.Communicator++
	b.Collectives = append(b.Collectives, other)
	r.kernel(b, first.Scope, allReduceKernel, 0, ms, 3*ms)
	r.kernel(b, first.Scope, allReduceKernel, 0, 3*ms, 9*ms)
	r.kernel(b, 0, allReduceKernel, 0, 7*ms, 10*ms).Stream = 2
	r.send(b, 10*ms)
	r.Close()

	require.Len(t, r.seen.collectives, 3)
	assert.True(t, r.seen.collectives[0].Inferred)
	assert.Equal(t, 11*ms, r.nanoseconds(semconv.MetricCollectiveTime))
	assert.Equal(t, 9*ms, r.nanoseconds(semconv.MetricCollectiveExposedTime), "each moment counts once")
}

func TestAHangIsReportedWhileItLastsAndOnce(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	request := r.scope(b, sampled(1, 1), "train")
	done := r.allReduce(b, request, 0)
	r.kernel(b, done.Scope, allReduceKernel, 0, ms, 2*ms)
	stuck := r.allReduce(b, request, 5*ms)
	behind := r.allReduce(b, request, 9*ms)
	r.sendBacklog(b, 9*second, 5*ms)
	assert.Empty(t, r.seen.hangs)
	assert.InDelta(t, 9, r.gauge(semconv.MetricCollectiveWaitingTime), 0.01)

	r.sendBacklog(b, 11*second, 5*ms)
	r.sendBacklog(b, 99*second, 5*ms)
	require.Len(t, r.seen.hangs, 1)
	assert.Equal(t, []activity.Collective{stuck, behind}, r.seen.hangs[0].Unfinished)
	assert.Equal(t, 1.0, r.gauge(semconv.MetricCollectiveHung))
	assert.Equal(t, 3.0, r.gauge(semconv.MetricCollectiveEntered))
	spans := r.ofType(semconv.TypeHang)
	require.Len(t, spans, 1)
	assert.Equal(t, uint64(1), spanNumber(spans[0].Host))
	assert.Equal(t, "all_reduce has not ended for 11s", spans[0].Summary.Error)
	assert.Equal(t, int64(2), number(&spans[0].Summary, semconv.CollectiveSequence))

	// The one behind has waited only since the first has ended.
	r.kernel(b, stuck.Scope, allReduceKernel, 5*ms, 6*ms, 100*second)
	r.sendBacklog(b, 101*second, 9*ms)
	require.Len(t, r.seen.hangs, 2)
	assert.True(t, r.seen.hangs[1].Over)
	assert.Equal(t, 0.0, r.gauge(semconv.MetricCollectiveHung))
}

func TestANewReaderFindsAHangThatHadBegun(t *testing.T) {
	r := newCollectiveRig(t)
	latest := r.allReduce(&activity.Batch{}, 0, 0)
	progress := activity.Progress{Latest: latest, Returned: t0 + 3*second, Entered: 1, Counted: true}
	b := &activity.Batch{Progress: []activity.Progress{progress}}
	r.sendBacklog(b, 60*second, 3*second)
	require.Len(t, r.seen.hangs, 1)
	assert.True(t, r.ofType(semconv.TypeHang)[0].Root)

	r.Close()
	assert.Equal(t, 0.0, r.gauge(semconv.MetricCollectiveHung), "after the process has gone")
	assert.Equal(t, 1.0, r.gauge(semconv.MetricCollectiveEntered))
}

func TestNoHangWithoutTheProcesssWordForIt(t *testing.T) {
	for name, then := range map[string]func(*collectiveRig, *activity.Batch, activity.Collective){
		"the record was lost": func(r *collectiveRig, b *activity.Batch, _ activity.Collective) {
			r.send(b, 60*second)
		},
		"other work does not end": func(r *collectiveRig, b *activity.Batch, _ activity.Collective) {
			r.sendBacklog(b, 60*second, -second, 2*second)
		},
		"the process was stopped": func(r *collectiveRig, b *activity.Batch, _ activity.Collective) {
			r.sendBacklog(b, 2*second, 0)
			r.send(b, 60*second)
		},
		"a later collective has ended": func(r *collectiveRig, b *activity.Batch, _ activity.Collective) {
			r.kernel(b, r.allReduce(b, 0, 5*ms).Scope, allReduceKernel, 5*ms, 6*ms, 7*ms)
			r.sendBacklog(b, 60*second, 0)
		},
		"the communicator was aborted": func(r *collectiveRig, b *activity.Batch, c activity.Collective) {
			b.Progress = append(b.Progress, activity.Progress{Latest: c, Closed: true})
			r.sendBacklog(b, 60*second, 0)
		},
		"the process exits": func(r *collectiveRig, b *activity.Batch, _ activity.Collective) {
			b.Exits = append(b.Exits, activity.ProcessExit{Time: t0 + second})
			r.sendBacklog(b, 60*second, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCollectiveRig(t)
			b := &activity.Batch{}
			then(r, b, r.allReduce(b, 0, 0))
			assert.Empty(t, r.seen.hangs)
			assert.Equal(t, 0.0, r.gauge(semconv.MetricCollectiveHung))
		})
	}
}

// At the level full, the process knows only the period in which the work that has not ended was launched.
func TestAnEndlessKernelBesideACollectiveIsNoHangWhileTheThreadGoesOn(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	holdBuffer := func(at int64) {
		period := activity.Period{From: t0, Until: t0 + 200*ms}
		b.Backlogs = append(b.Backlogs, activity.Backlog{Time: t0 + at, Launched: []activity.Period{period}})
		r.send(b, at)
	}
	for at := int64(0); at <= 60*second; at += 5 * second {
		r.allReduce(b, 0, at)
		holdBuffer(at + second)
	}
	assert.Empty(t, r.seen.hangs)

	holdBuffer(71 * second)
	require.Len(t, r.seen.hangs, 1)
	assert.True(t, r.seen.hangs[0].Uncertain)
	assert.Len(t, r.seen.hangs[0].Unfinished, 13)
	assert.Equal(t, "all_reduce, or other work that was launched at that time, has not ended for 11s",
		r.ofType(semconv.TypeHang)[0].Summary.Error)
}

func TestAGraphHangsOnceTheWorkBeforeItHasEnded(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	sendGraph := func(at int64, launched ...activity.Period) {
		b.Backlogs = append(b.Backlogs, activity.Backlog{Time: t0 + at, Graph: t0 + second, Launched: launched})
		r.send(b, at)
	}
	b.Progress = append(b.Progress, activity.Progress{Latest: activity.Collective{Communicator: 1}, Counted: true})
	run(b, 0, 0, 25*second, activity.Tally{Kind: activity.Graph, Count: 1})
	sendGraph(30 * second)
	assert.Empty(t, r.seen.hangs)

	sendGraph(40 * second)
	require.Len(t, r.seen.hangs, 1)
	assert.Equal(t, []activity.Collective{{Operation: activity.InGraph, Time: t0 + second}}, r.seen.hangs[0].Unfinished)
	assert.Equal(t, 15*second, r.seen.hangs[0].Waited)
	assert.Equal(t, 1.0, r.gauge(semconv.MetricCollectiveHung))
	r.Close()
	assert.Equal(t, 0.0, r.gauge(semconv.MetricCollectiveHung))

	// A graph that is queued behind a stuck collective is not a hang of its own.
	r = newCollectiveRig(t)
	stuck := r.allReduce(b, 0, 0)
	sendGraph(40*second, activity.Period{From: t0, Until: t0})
	require.Len(t, r.seen.hangs, 1)
	assert.Equal(t, []activity.Collective{stuck}, r.seen.hangs[0].Unfinished)
}

func TestACountThatHasStoppedIsNoLongerExported(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	c := r.allReduce(b, 0, 0)
	r.send(b, 10*second)
	b.Progress = append(b.Progress, activity.Progress{Latest: c, Entered: 1})
	r.send(b, 20*second)

	var ended []bool
	for _, m := range r.measurements {
		if m.Metric == semconv.MetricCollectiveEntered {
			ended = append(ended, m.Ended)
		}
	}
	assert.Equal(t, []bool{false, true}, ended)
}

func TestTheSeriesOfCollectivesAreBounded(t *testing.T) {
	r := newCollectiveRig(t)
	b := &activity.Batch{}
	for i := range int64(2000) {
		c := r.allReduce(b, 0, i*second)
		c.Communicator += uint64(i)
		b.Collectives[0] = c
		b.Progress = append(b.Progress, activity.Progress{Latest: c, Entered: 1, Counted: true, Closed: true})
		r.kernel(b, c.Scope, allReduceKernel, i*second, i*second+ms, i*second+2*ms)
		r.send(b, i*second+3*ms)
	}
	r.Close()

	series := map[*semconv.Metric]map[any]bool{semconv.MetricCollectiveCount: {}, semconv.MetricCollectiveEntered: {}}
	for _, m := range r.measurements {
		if m.Ended {
			delete(series[m.Metric], m.Attributes.Equivalent())
		} else if series[m.Metric] != nil {
			series[m.Metric][m.Attributes.Equivalent()] = true
		}
	}
	assert.Len(t, series[semconv.MetricCollectiveCount], 513)
	assert.Len(t, series[semconv.MetricCollectiveEntered], 256)
	assert.Equal(t, 2000.0, r.total(semconv.MetricCollectiveCount))
}
