package bridge

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// tick is the unit of a tangle's times. It is small enough for some gaps to count as short.
const tick = 20 * us

// A tangle is requests of all sorts whose work and calls overlap at random.
type tangle struct {
	random   *rand.Rand
	items    []func(*activity.Batch)
	lastID   uint64
	launches int64

	// ran has the ticks in which the work of each trace ran, and extent the first and the last tick of its request.
	ran    map[uint64]map[int64]bool
	extent map[uint64][2]int64
}

// drawTangle returns a tangle. If it is plain, each scope is a request of its own trace and thread, with no runs.
func drawTangle(random *rand.Rand, isPlain bool) *tangle {
	g := &tangle{random: random, ran: map[uint64]map[int64]bool{}, extent: map[uint64][2]int64{}}
	for id := range uint64(between(random, 1, 12)) {
		start := between[int64](random, 1, 2000)
		length := between[int64](random, 0, 1000)
		scope := activity.Scope{ID: id + 1, Start: t0 + start*tick, Thread: uint32(id + 1)}
		scope.Operation = fmt.Sprint("op", id)
		scope.Span = sampled(scope.ID, scope.ID)
		if !isPlain {
			g.entangle(&scope)
		}
		g.ran[scope.ID] = map[int64]bool{}
		g.extent[scope.ID] = [2]int64{start, start + length}
		g.items = append(g.items, func(b *activity.Batch) {
			b.Scopes = append(b.Scopes, scope)
			end(b, (start+length)*tick, scope.ID)
		})
		for range between(random, 1, 30) {
			g.drawWork(scope.ID, between(random, start, start+length), !isPlain)
		}
		for range between(random, 0, 10) {
			g.drawCall(scope.ID, between(random, start, start+length))
		}
	}
	return g
}

// entangle makes a scope share its trace or its thread with others, or makes it a step, a range or a request batch.
func (g *tangle) entangle(s *activity.Scope) {
	s.Operation = "work"
	s.Thread = g.random.Uint32N(3)
	s.Span = sampled(1+g.random.Uint64N(4), s.ID)
	s.Kind = oneOf(g.random, activity.ScopePlain, activity.ScopeStep, activity.ScopeRange, activity.ScopeBatch)
	if s.Kind != activity.ScopePlain {
		s.Span = activity.SpanContext{}
		s.Parent = oneOf(g.random, 0, 0, s.ID-1)
	}
	for s.Kind == activity.ScopeBatch && g.random.IntN(4) > 0 {
		s.Members = append(s.Members, activity.Member{Span: sampled(1+g.random.Uint64N(6), 99)})
	}
}

func (g *tangle) drawWork(scope uint64, launched int64, isWild bool) {
	start := launched + oneOf(g.random, 0, 1, between[int64](g.random, 0, 500))
	last := start + between[int64](g.random, 0, 60)
	for at := start; at < last; at++ {
		g.ran[scope][at] = true
	}
	g.extent[scope] = [2]int64{g.extent[scope][0], max(g.extent[scope][1], last)}
	g.lastID++
	record := activity.Record{
		Kind:        activity.Kind(between(g.random, 1, 4)),
		Name:        oneOf(g.random, "gemm", "ncclDevKernel_AllReduce"),
		HostMemory:  activity.HostMemory(g.random.IntN(3)),
		Bytes:       oneOf[uint64](g.random, 8, 8<<20),
		Device:      g.random.Uint32N(2),
		Correlation: g.lastID,
		Start:       t0 + start*tick,
		End:         t0 + last*tick,
	}
	if isWild {
		scope = oneOf(g.random, scope, scope, scope, 0)
	}
	if isWild && g.random.IntN(3) == 0 {
		tally := activity.Tally{Kind: record.Kind, Name: record.Name, Bytes: record.Bytes}
		tally.HostMemory = record.HostMemory
		tally.Count = oneOf[uint32](g.random, 1, 100)
		g.launches += int64(tally.Count)
		isUntimed := g.random.IntN(10) == 0
		g.items = append(g.items, func(b *activity.Batch) {
			added := run(b, scope, start*tick, last*tick, tally)
			added.Launched = t0 + launched*tick
			added.Untimed = isUntimed
		})
		return
	}
	g.launches++
	launch := activity.Launch{Correlation: g.lastID, Scope: scope, Time: t0 + launched*tick}
	g.items = append(g.items, func(b *activity.Batch) {
		b.Launches = append(b.Launches, launch)
		b.Records = append(b.Records, record)
	})
}

func (g *tangle) drawCall(scope uint64, start int64) {
	call := activity.Call{
		Kind:  activity.CallKind(between(g.random, 0, int(activity.CallLaunch)+1)),
		Scope: oneOf(g.random, scope, scope, 0),
		Start: t0 + start*tick,
		End:   t0 + (start+oneOf(g.random, -1, 1, 5, between[int64](g.random, 0, 1500)))*tick,
		Bytes: oneOf[uint64](g.random, 0, 8<<20, 1<<63),
	}
	g.items = append(g.items, func(b *activity.Batch) { b.Calls = append(b.Calls, call) })
}

// requireSoundAccounts checks what holds for the diagnoses and the spans of any run.
func requireSoundAccounts(t *testing.T, r *rig, diagnoses []*Diagnosis) {
	ends := map[uint64]int64{}
	for _, d := range diagnoses {
		require.Equal(t, d.End-d.Start, d.Account.Total(), "the parts of %+v", d)
		require.GreaterOrEqual(t, slices.Min(d.Account[:]), int64(0), "the parts of %+v", d)
		previousEnd, isKnown := ends[d.Request]
		require.Equal(t, !isKnown, d.First)
		if isKnown {
			require.Equal(t, previousEnd, d.Start, "A request's diagnoses follow each other.")
		}
		ends[d.Request] = d.End
		require.True(t, slices.IsSortedFunc(d.Findings, CompareFindings))
		for _, f := range d.Findings {
			require.Positive(t, f.Lost, f.Kind)
			require.LessOrEqual(t, f.Lost, d.Account.Total(), f.Kind)
			require.NotContains(t, f.Message(), "NaN")
			require.NotContains(t, f.Message(), "Inf")
		}
	}
	for _, tree := range r.spansWith(semconv.AccountTotal) {
		var sum int64
		for _, kv := range tree.Summary.Attributes {
			if strings.HasPrefix(string(kv.Key), "gpu.account.") && kv.Key != semconv.AccountTotal {
				sum += kv.Value.AsInt64()
			}
		}
		require.Equal(t, number(&tree.Summary, semconv.AccountTotal), sum)
	}
}

func TestTheAccountAddsUpWhateverComesWhen(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		g := drawTangle(random, false)
		random.Shuffle(len(g.items), func(i, j int) { g.items[i], g.items[j] = g.items[j], g.items[i] })
		var keeper diagnosisKeeper
		r := newRig(t, Config{Observers: []Observer{&keeper}, Unscoped: true})
		var batch activity.Batch
		var now int64
		for _, item := range g.items {
			item(&batch)
			if random.IntN(10) == 0 {
				now += oneOf(random, 0, ms, 50*ms, 500*ms)
				r.send(&batch, now)
			}
			if random.IntN(200) == 0 {
				r.Flush()
			}
		}
		r.send(&batch, now)
		r.Close()

		requireSoundAccounts(t, r, keeper.all)
		var launches int64
		for _, d := range keeper.all {
			if !d.Member {
				launches += d.Launches
			}
		}
		require.LessOrEqual(t, launches, g.launches)
	})
}

func TestTheAccountHasARequestsWholeTimeAndItsOwnWork(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		g := drawTangle(random, true)
		var keeper diagnosisKeeper
		r := newRig(t, Config{Observers: []Observer{&keeper}})
		var batch activity.Batch
		for _, item := range g.items {
			item(&batch)
		}
		r.send(&batch, 100*ms)
		r.send(&batch, 2*second)
		requireSoundAccounts(t, r, keeper.all)

		require.Len(t, keeper.all, len(g.extent))
		var launches int64
		for _, d := range keeper.all {
			scope := d.Owner.Scope
			assert.Equal(t, t0+g.extent[scope][0]*tick, d.Start)
			assert.Equal(t, t0+g.extent[scope][1]*tick, d.End)
			assert.Equal(t, int64(len(g.ran[scope]))*tick, d.Account[PartOwn])
			launches += d.Launches
		}
		assert.Equal(t, g.launches, launches)
	})
}

func TestALongRequestIsAccountedForWindowByWindow(t *testing.T) {
	var keeper diagnosisKeeper
	r := newRig(t, Config{Observers: []Observer{&keeper}})
	var batch activity.Batch
	scope := r.scope(&batch, sampled(1, 1), "work")
	for at := int64(0); at < 5*second; at += 50 * ms {
		r.kernel(&batch, scope, "gemm", at, at, at+20*ms)
		r.send(&batch, at+50*ms)
	}
	assert.GreaterOrEqual(t, len(keeper.all), 4, "diagnoses before the request's end")
	end(&batch, 5*second, scope)
	r.send(&batch, 5*second)
	r.send(&batch, 6*second)

	requireSoundAccounts(t, r, keeper.all)
	assert.True(t, keeper.all[len(keeper.all)-1].Last)
	digest := keeper.digest("work")
	assert.Equal(t, 2*second, digest.Account[PartOwn])
	assert.Equal(t, 5*second, digest.Account.Total())
	var onSpans int64
	for _, tree := range r.trees {
		onSpans += number(&tree.Summary, semconv.AccountTotal)
	}
	assert.Equal(t, 5*second, onSpans)
}

func TestMoreRequestsAndWorkThanTheBoundsAreAllAccountedFor(t *testing.T) {
	const requests, kernelsEach = 20_000, 30
	if testing.Short() {
		t.Skip("It fills the account's tables.")
	}
	var sum digestObserver
	b, err := New(nil, Config{Observers: []Observer{&sum}, Detail: DetailSummary})
	require.NoError(t, err)
	r := &rig{Bridge: b}
	var batch activity.Batch
	var now int64
	for i := range uint64(requests) {
		// No request ends, and no time passes between the batches, so only the bounds make the bridge settle any.
		scope := r.begin(&batch, activity.Scope{Span: sampled(i+1, 1), Operation: "work", Start: now})
		for range kernelsEach {
			now += 10 * us
			r.kernel(&batch, scope, "gemm", now, now, now+us)
		}
		if i%100 == 99 {
			r.send(&batch, 0)
		}
	}
	assert.Positive(t, sum.Requests, "requests that were settled before the end")
	r.Close()
	assert.EqualValues(t, requests, sum.Requests)
	assert.EqualValues(t, requests*kernelsEach, sum.Launches)
	assert.Equal(t, requests*kernelsEach*us, sum.Account[PartOwn])
}

// A digestObserver sums all diagnoses.
type digestObserver struct {
	NopObserver
	Digest
}

func (o *digestObserver) Diagnosed(d *Diagnosis) { o.Add(d) }
