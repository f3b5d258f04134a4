package timeline

import (
	"encoding/hex"
	"errors"
	"math/bits"
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// maxListedMembers is the number of members that the description of a request batch lists.
const maxListedMembers = 64

// Request describes the request with an id.
func (s *Snapshot) Request(id uint64) (*Request, error) {
	for r := range s.requests() {
		if r.id == id {
			return s.describeRequest(r), nil
		}
	}
	return nil, errors.New("that request has left the window")
}

// describeRequest describes one request, with its members and its diagnoses.
func (s *Snapshot) describeRequest(r *request) *Request {
	described := &s.describeRequests([]*request{r})[0]
	described.Nested = s.countNested(r)
	described.Diagnoses = describeDiagnoses(r)
	for _, m := range r.members {
		if !m.enclosing && len(described.Members) < maxListedMembers {
			described.Members = append(described.Members, m.identify())
		}
	}
	return described
}

// describeRequests describes requests as the rows of a list.
func (s *Snapshot) describeRequests(requests []*request) []Request {
	described := make([]Request, len(requests))
	for i, sums := range s.measure(requests) {
		r := requests[i]
		onCPU, reach := s.times(r)
		firstWorkSegment := r.firstWorkSegment.Load()

		d := r.identify()
		d.Start = Time(onCPU.start)
		d.Host = onCPU.length()
		d.Reach = reach
		d.Open = r.isOpen()
		d.Partial = firstWorkSegment != 0 && firstWorkSegment < s.oldestSerial
		d.Activities = sums.activities
		d.Busy = sums.busy
		d.QueueWait = sums.queueWait
		d.Batches = sums.batches
		d.Share = int64(sums.share + 0.5)
		d.Launches = sums.launches
		d.Held = sums.held
		d.HeldShare = int64(sums.heldShare + 0.5)
		d.Prefill = sums.phases[activity.PhasePrefill].describe()
		d.Decode = sums.phases[activity.PhaseDecode].describe()
		described[i] = d
	}
	return described
}

// identify returns the part of a request's description that needs no measuring.
func (r *request) identify() Request {
	described := Request{
		ID:      r.id,
		Name:    *r.name.Load(),
		Process: *r.process.Load(),
		Key:     strconv.FormatUint(r.id, 10) + "." + strconv.FormatInt(r.firstSeen, idBase),
		Finding: r.worstFinding(),
		Failed:  r.hasFailed(),
		Size:    r.batchSize,
	}
	if r.context.Valid() {
		described.TraceID = hex.EncodeToString(r.context.TraceID[:])
		described.SpanID = hex.EncodeToString(r.context.SpanID[:])
		described.Sampled = r.context.Sampled
	}
	return described
}

// times returns a request's time on the CPU, and its [Request.Reach].
func (s *Snapshot) times(r *request) (onCPU interval, reach int64) {
	onCPU = interval{r.start.Load(), r.end.Load()}
	if r.isOpen() {
		onCPU.end = max(onCPU.end, int64(s.status.End))
	}
	// A feed may have changed the request between the two loads.
	onCPU.end = max(onCPU.end, onCPU.start)
	return onCPU, max(onCPU.end, r.workEnd.Load()) - onCPU.start
}

// totals are what the device records and runs of a request add up to in one snapshot. [Request] explains the figures.
type totals struct {
	version      uint64 // of the snapshot
	oldestSerial uint64 // of the snapshot

	activities int64
	busy       int64
	queueWait  int64
	batches    int64
	share      float64

	// These come from runs.
	launches  int64
	held      int64
	heldShare float64

	phases [activity.PhaseDecode + 1]phaseTotals

	// periods has the parts of busy and queueWait. The next measurement reuses them, if the same requests lie within
	// this one.
	periods        []periodTotals
	nestingChanges uint32
}

// phaseTotals are the parts of a request's totals that belong to one phase.
type phaseTotals struct {
	tokens    int64
	share     float64
	heldShare float64
}

// add takes a member's part of some work of one kind. Tokens count only once for each batch.
func (p *phaseTotals) add(m member, kind laneKind, share float64, withTokens bool) {
	if kind == runLane {
		p.heldShare += share
	} else {
		p.share += share
	}
	if withTokens {
		p.tokens += int64(m.tokens)
	}
}

func (p *phaseTotals) describe() PhaseShare {
	return PhaseShare{Tokens: p.tokens, Share: int64(p.share + 0.5), HeldShare: int64(p.heldShare + 0.5)}
}

// cachedTotals returns the result of a request's last measurement, or nil if that does not hold for this snapshot.
func (s *Snapshot) cachedTotals(r *request) *totals {
	cached := r.measured.Load()
	if cached == nil || cached.oldestSerial != s.oldestSerial {
		return nil
	}
	if r.changedAfter.Load() >= min(cached.version, s.status.Version) {
		return nil
	}
	return cached
}

// measure returns the totals of some requests. It reads the records only of those that have changed.
func (s *Snapshot) measure(requests []*request) []*totals {
	all := make([]*totals, len(requests))
	changed := &measurement{}
	for i, r := range requests {
		all[i] = s.cachedTotals(r)
		if all[i] == nil {
			all[i] = &totals{version: s.status.Version, oldestSerial: s.oldestSerial}
			changed.add(r, all[i])
		}
		if len(changed.totals) == maxMeasured {
			changed.run(s)
			changed = &measurement{}
		}
	}
	changed.run(s)
	for i, r := range requests {
		r.measured.Store(all[i])
	}
	return all
}

// maxMeasured is the number of requests that one measurement can take: one for each bit of a requestSet.
const maxMeasured = 64

// A requestSet has one bit for each request of a measurement.
type requestSet uint64

// first returns the index of the set's lowest bit.
func (s requestSet) first() int { return bits.TrailingZeros64(uint64(s)) }

// withoutFirst returns the set without its lowest bit.
func (s requestSet) withoutFirst() requestSet { return s & (s - 1) }

// A measurement computes the totals of several requests in one pass over the records.
type measurement struct {
	bits     map[*request]requestSet
	totals   []*totals        // by the index of a request's bit
	previous [][]periodTotals // from the last measurement of each request

	// mayHave is a filter by request id, which spares most other requests the lookup in bits.
	mayHave [1024]bool
}

// run adds up the figures of the requests that have been added.
func (m *measurement) run(s *Snapshot) {
	if len(m.totals) == 0 {
		return
	}
	seen := map[*request]bool{}
	m.sumPeriods(s.periods(), m.sumItems(s, streamLane, seen))
	m.sumHeldTime(m.sumItems(s, runLane, seen))
}

// add includes a request, whose figures are to be added to result.
func (m *measurement) add(r *request, result *totals) {
	if m.bits == nil {
		m.bits = map[*request]requestSet{}
	}
	var previous []periodTotals
	result.nestingChanges = r.nestingChanges.Load()
	if cached := r.measured.Load(); cached != nil && cached.nestingChanges == result.nestingChanges {
		previous = cached.periods
	}
	m.bits[r] = 1 << len(m.totals)
	m.totals = append(m.totals, result)
	m.previous = append(m.previous, previous)
	m.mayHave[r.id%uint64(len(m.mayHave))] = true
}

// bit returns the set of one request, which is empty if the request is not being measured.
func (m *measurement) bit(r *request) requestSet {
	if !m.mayHave[r.id%uint64(len(m.mayHave))] {
		return 0
	}
	return m.bits[r]
}

// bitsWithEnclosing returns the measured requests among r and those that enclose it.
func (m *measurement) bitsWithEnclosing(r *request) (set requestSet) {
	for enclosing := range r.withEnclosing() {
		set |= m.bit(enclosing)
	}
	return set
}

// servedBy returns, for each request of a segment, the measured requests that its work counts for.
// The result is nil if all those sets are empty.
func (m *measurement) servedBy(s *segment) []requestSet {
	var sets []requestSet
	for i := 1; i < len(s.requests); i++ {
		r := s.requests[i]
		var served requestSet
		for one := range r.served() {
			served |= m.bit(one)
		}
		if served == 0 {
			continue
		}
		if sets == nil {
			sets = make([]requestSet, len(s.requests))
		}
		sets[i] = served
	}
	return sets
}

// A workSum is the number and the summed length of some device records, or the launches and the length of runs.
type workSum struct{ count, time int64 }

// sumItems computes the figures that are plain sums, from the records or from the runs: their number, and the
// batches with their shares. It adds the requests that have such work to seen. It returns the chunks that have work
// of the measured requests, oldest segment first.
func (m *measurement) sumItems(s *Snapshot, kind laneKind, seen map[*request]bool) []servedChunk {
	chunks := s.chunksBySegment(kind, allTime)
	if kind == runLane && len(chunks) == 0 {
		return nil
	}
	var relevant []servedChunk
	for _, segment := range s.segments {
		sets := m.servedBy(segment)
		if sets == nil {
			continue
		}
		sums := make([]workSum, len(sets))
		for _, c := range chunks[segment] {
			served := sumByRequest(c, sums, sets)
			if served != 0 {
				relevant = append(relevant, servedChunk{chunkRef: c, sets: sets, served: served})
			}
		}
		for i, r := range segment.requests {
			if sets[i] != 0 {
				m.addWork(r, sets[i], kind, sums[i], !seen[r])
				seen[r] = true
			}
		}
	}
	return relevant
}

// sumByRequest adds the items of a chunk to the sums of their requests. It returns all the requests that they serve.
func sumByRequest(c chunkRef, sums []workSum, sets []requestSet) (served requestSet) {
	runs, _ := c.extras.([]runExtra)
	for i := range c.items {
		it := &c.items[i]
		count := int64(1)
		if runs != nil {
			count = runs[i].launches
		}
		sums[it.request].count += count
		sums[it.request].time += it.length()
		served |= sets[it.request]
	}
	return served
}

// addWork adds the work of one kind that r has in one segment to the requests that r serves. A request batch may be
// in many segments, and is counted as a batch only in the first.
func (m *measurement) addWork(r *request, served requestSet, kind laneKind, work workSum, firstSegmentOfRequest bool) {
	for rest := served; rest != 0; rest = rest.withoutFirst() {
		count, _ := m.totals[rest.first()].sumsOf(kind)
		*count += work.count
	}
	var members requestSet
	for _, member := range r.members {
		if member.enclosing {
			continue
		}
		sharing := m.bitsWithEnclosing(member.request)
		part := member.fraction * float64(work.time)
		for rest := sharing; rest != 0; rest = rest.withoutFirst() {
			sums := m.totals[rest.first()]
			_, share := sums.sumsOf(kind)
			*share += part
			if member.phase.Valid() {
				sums.phases[member.phase].add(member, kind, part, firstSegmentOfRequest)
			}
		}
		members |= sharing
	}
	if firstSegmentOfRequest {
		for rest := members; rest != 0; rest = rest.withoutFirst() {
			m.totals[rest.first()].batches++
		}
	}
}

// sumsOf returns the two figures that the items of a kind of lane add to.
func (t *totals) sumsOf(kind laneKind) (count *int64, share *float64) {
	if kind == runLane {
		return &t.launches, &t.heldShare
	}
	return &t.activities, &t.share
}

// sumHeldTime computes the held time, and adds the runs' part of the queue wait. Runs are far fewer than records,
// so they are not cached by period.
func (m *measurement) sumHeldTime(chunks []servedChunk) {
	held := coveredTime(chunks, allTime, fromStart)
	outstanding := coveredTime(chunks, allTime, fromLaunch)
	for i, t := range m.totals {
		t.held = held[i]
		t.queueWait += outstanding[i] - held[i]
	}
}
