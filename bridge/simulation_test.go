package bridge

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	us = int64(time.Microsecond)

	// These are the times of the simulated machine.
	launchTime    = 8 * us
	launchLatency = 8 * us
	wakeUpTime    = 10 * us

	// These are its rates of copying, in bytes a nanosecond.
	pinnedRate   = 25
	pageableRate = 5
)

// A diagnosisKeeper is an observer that keeps all diagnoses.
type diagnosisKeeper struct {
	NopObserver
	all []*Diagnosis
}

func (k *diagnosisKeeper) Diagnosed(d *Diagnosis) { k.all = append(k.all, d.Clone()) }

// digest sums the diagnoses of an operation.
func (k *diagnosisKeeper) digest(operation string) *Digest {
	var digest Digest
	for _, d := range k.all {
		if d.Name == operation {
			digest.Add(d)
		}
	}
	return &digest
}

// A simulation is a device with one queue, and the host threads that use it. It knows nothing of the rules, so the
// time that a program takes with and without a fault tells what the fault really cost. Times count from t0.
type simulation struct {
	*rig
	diagnosisKeeper
	level   activity.Level
	batch   activity.Batch
	drained int64 // when the device will have finished all that has been launched
}

func newSimulation(t *testing.T, level activity.Level) *simulation {
	s := &simulation{level: level}
	s.rig = newRig(t, Config{Observers: []Observer{&s.diagnosisKeeper}})
	if level == activity.LevelLight {
		changeLevel(&s.batch, level, 0, 0)
	}
	return s
}

// finish gives the bridge all that has happened, and lets it close its windows.
func (s *simulation) finish(t *testing.T) {
	s.send(&s.batch, s.drained+100*ms)
	s.send(&s.batch, s.drained+2*second)
	s.send(&s.batch, s.drained+4*second)
	s.Close()
	for _, d := range s.all {
		require.Equal(t, d.End-d.Start, d.Account.Total())
	}
}

// A hostThread is a thread of a simulation.
type hostThread struct {
	*simulation
	id    uint32
	now   int64
	scope uint64
	done  int64 // when the device will have finished this thread's work
	inRun bool  // The last run of the batch is open, and is this thread's.
}

func (s *simulation) thread(id uint32, now int64) *hostThread {
	return &hostThread{simulation: s, id: id, now: now}
}

// in runs some code in a scope.
func (h *hostThread) in(scope activity.Scope, code func()) {
	outer := h.scope
	scope.Start = h.now
	scope.Thread = h.id
	scope.Parent = outer
	h.scope = h.begin(&h.batch, scope)
	h.inRun = false
	code()
	end(&h.batch, h.now, h.scope)
	h.scope = outer
	h.inRun = false
}

// request runs some code as a request in a trace.
func (h *hostThread) request(trace uint64, operation string, code func()) {
	h.in(activity.Scope{Span: sampled(trace, trace), Operation: operation}, code)
}

// work lets the host do something that is not recorded.
func (h *hostThread) work(length int64) { h.now += length }

// call lets the host spend some time in a call.
func (h *hostThread) call(kind activity.CallKind, name string, length int64) *activity.Call {
	h.batch.Calls = append(h.batch.Calls, activity.Call{
		Kind:   kind,
		Name:   name,
		Thread: h.id,
		Scope:  h.scope,
		Start:  t0 + h.now,
		End:    t0 + h.now + length,
	})
	h.now += length
	return &h.batch.Calls[len(h.batch.Calls)-1]
}

// waitUntil waits for the device, in a call that then takes some more time.
func (h *hostThread) waitUntil(done int64, kind activity.CallKind, name string, more int64) {
	h.inRun = false
	h.call(kind, name, max(done-h.now, 0)+more)
}

// wait waits for the thread's own work.
func (h *hostThread) wait() {
	h.waitUntil(h.done, activity.CallWait, "cudaStreamSynchronize", wakeUpTime)
}

// free frees device memory, which first waits for the device.
func (h *hostThread) free(length int64) {
	h.waitUntil(h.drained, activity.CallFree, "cudaFree", length)
}

func (h *hostThread) launch(count int, length int64) { h.launchNamed("gemm", count, length) }

func (h *hostThread) launchNamed(name string, count int, length int64) {
	for range count {
		h.enqueue(activity.Record{Kind: activity.Kernel, Name: name}, length)
		h.now += launchTime
	}
}

// upload copies to the device. From pageable memory that holds the host until the copy is done.
func (h *hostThread) upload(bytes int64, memory activity.HostMemory) {
	record := activity.Record{
		Kind:       activity.Memcpy,
		Direction:  activity.HostToDevice,
		HostMemory: memory,
		Bytes:      uint64(bytes),
	}
	if memory == activity.Pinned {
		h.enqueue(record, bytes/pinnedRate)
		h.now += launchTime
		return
	}
	h.enqueue(record, bytes/pageableRate)
	h.call(activity.CallCopy, "cudaMemcpyAsync", h.done-h.now).Bytes = uint64(bytes)
	h.inRun = false
}

func (h *hostThread) enqueue(r activity.Record, length int64) {
	start := max(h.drained+us, h.now+launchLatency)
	h.drained = start + length
	h.done = h.drained
	if h.level == activity.LevelFull {
		added := h.kernel(&h.batch, h.scope, r.Name, h.now, start, h.done)
		added.Kind = r.Kind
		added.Direction = r.Direction
		added.HostMemory = r.HostMemory
		added.Bytes = r.Bytes
		return
	}
	if !h.inRun {
		run(&h.batch, h.scope, start, h.done).Launched = t0 + h.now
		h.inRun = true
	}
	open := &h.batch.Runs[len(h.batch.Runs)-1]
	open.End = t0 + h.done
	tally := activity.Tally{Kind: r.Kind, Name: r.Name, HostMemory: r.HostMemory, Bytes: r.Bytes, Count: 1}
	open.Tallies = append(open.Tallies, tally)
}

func kindsOf(findings []Finding) (kinds []string) {
	for _, f := range findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

// spansWith returns the top spans that have an attribute.
func (r *rig) spansWith(key attribute.Key) []*Tree {
	return slices.DeleteFunc(slices.Clone(r.trees), func(tree *Tree) bool { return !has(&tree.Summary, key) })
}

func forLevels(t *testing.T, test func(*testing.T, activity.Level)) {
	for _, level := range []activity.Level{activity.LevelFull, activity.LevelLight} {
		t.Run(level.String(), func(t *testing.T) { test(t, level) })
	}
}
