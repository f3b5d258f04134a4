package timeline

import (
	"encoding/hex"
	"errors"
	"math/bits"
	"slices"
)

const maxListedMembers = 64

// Request describes the request with an id.
func (s *Snapshot) Request(id uint64) (*Request, error) {
	for _, segment := range slices.Backward(s.segments) {
		for _, r := range segment.requests[1:] {
			if r.id == id {
				return s.describeRequest(r), nil
			}
		}
	}
	return nil, errors.New("that request has left the window")
}

func (s *Snapshot) describeRequest(r *request) *Request {
	described := &s.measure([]*request{r})[0]
	for _, m := range r.members {
		if !m.above && len(described.Members) < maxListedMembers {
			described.Members = append(described.Members, m.identify())
		}
	}
	return described
}

func (r *request) identify() Request {
	described := Request{ID: r.id, Name: *r.name.Load(), Process: *r.process.Load(), Size: r.size}
	if c := r.context; c.Valid() {
		described.TraceID, described.SpanID, described.Sampled = hex.EncodeToString(c.TraceID[:]), hex.EncodeToString(c.SpanID[:]), c.Sampled
	}
	return described
}

func (r *request) isOpen() bool { return r.open.Load()+r.serving.Load() > 0 }

// times returns the host's time, and how far that or the work reaches.
func (s *Snapshot) times(r *request) (host interval, reach int64) {
	host = interval{r.start.Load(), r.end.Load()}
	if r.isOpen() {
		host.end = max(host.end, int64(s.status.End))
	}
	host.end = max(host.end, host.start) // they may have been read around a change
	return host, max(host.end, r.workEnd.Load()) - host.start
}

// measure describes up to 64 requests in one pass over their records.
func (s *Snapshot) measure(list []*request) []Request {
	described, own := make([]Request, len(list)), map[*request]set{}
	var maybe [1024]bool // spares most requests the map
	for i, r := range list {
		host, reach := s.times(r)
		d := &described[i]
		*d = r.identify()
		d.Start, d.Host, d.Reach, d.Open = Time(host.start), host.length(), reach, r.isOpen()
		d.Partial = r.firstWork.Load() != 0 && r.firstWork.Load() < s.oldest
		own[r] |= 1 << i
		maybe[r.id%uint64(len(maybe))] = true
	}
	setOf := func(r *request) set {
		if !maybe[r.id%uint64(len(maybe))] {
			return 0
		}
		return own[r]
	}

	type tally struct{ count, time int64 }
	sets, tallies := map[*segment][]set{}, map[*segment][]tally{}
	for _, segment := range s.segments {
		for i, r := range segment.requests[1:] {
			served := setOf(r)
			for _, m := range r.members {
				served |= setOf(m.request)
			}
			if served == 0 {
				continue
			} else if sets[segment] == nil {
				sets[segment], tallies[segment] = make([]set, len(segment.requests)), make([]tally, len(segment.requests))
			}
			sets[segment][i+1] = served
		}
	}
	var sources []source
	for _, p := range parts(deviceLane, s.groups...) {
		served, sums, used := sets[p.segment], tallies[p.segment], false
		for i := 0; served != nil && i < len(p.items); i++ {
			if it := &p.items[i]; served[it.request] != 0 {
				sums[it.request].count++
				sums[it.request].time += it.length()
				used = true
			}
		}
		if used {
			sources = append(sources, source{p, served})
		}
	}

	shares, counted := make([]float64, len(list)), map[*request]bool{}
	for segment, sums := range tallies {
		for j, served := range sets[segment] {
			if served == 0 {
				continue
			}
			r, batchFor := segment.requests[j], set(0)
			for _, m := range r.members {
				if bit := setOf(m.request); bit != 0 && !m.above {
					shares[bits.TrailingZeros64(bit)] += m.fraction * float64(sums[j].time)
					batchFor |= bit
				}
			}
			for i := range described {
				if described[i].Activities += sums[j].count * int64(served>>i&1); !counted[r] {
					described[i].Batches += int64(batchFor >> i & 1)
				}
			}
			counted[r] = true
		}
	}
	busy, outstanding := unions(sources, false), unions(sources, true)
	for i := range described {
		described[i].Busy, described[i].QueueWait, described[i].Share = busy[i], outstanding[i]-busy[i], int64(shares[i]+0.5)
	}
	return described
}
