package account

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
)

// This file finds the time for which a request could not go on, because other requests blocked its event loop.
//
// When a request became ready is not known. So only the long turns of other requests count that follow each other
// without a pause, up to the moment at which the thread takes the request up again.

const (
	// blockingTurn is the length from which one request's turn on a thread counts as blocking it.
	blockingTurn = int64(2 * time.Millisecond)

	// maxResumptions bounds the resumptions of a request that have not been accounted for.
	maxResumptions = 1 << 8
)

// noteResumption notes a further scope of a request, if the request's first thread has come back to it in that scope.
func (r *request) noteResumption(s *join.Scope) {
	if s.Outermost == s.ID && s.Thread == r.thread && len(r.resumptions) < maxResumptions {
		r.resumptions = append(r.resumptions, s.Start)
	}
}

// noteTurnOnThread notes a scope that has ended, if it kept its thread for long. An engine's batches and a trainer's
// steps are no turns of an event loop.
func (st *Stage) noteTurnOnThread(r *request, s *join.Scope) {
	if s.End-s.Start >= blockingTurn && s.Outermost == s.ID && !r.isStep && r.batch == nil {
		st.threadTurns.add(use{turn{interval.New(s.Start, s.End), r.id}, s.Thread})
	}
}

// blockingTurns returns the turns of other requests that kept the request from its thread in an idle time. They are
// in order, and cut to that time.
func (s *sweep) blockingTurns(idle interval.Interval) []turn {
	r := s.request
	var turns []turn
	from := idle.Start
	for _, resumed := range r.resumptions {
		if resumed <= from || resumed > idle.End {
			continue
		}
		first := len(turns)
		next := resumed
		for _, u := range slices.Backward(s.stage.threadTurns.endingIn(interval.New(from, resumed))) {
			if next-u.End > handOver || len(turns)-first == maxProbes {
				break
			}
			if u.of != r.thread || u.End > next {
				continue
			}
			if u.request == r.id {
				break
			}
			turns = append(turns, turn{u.Within(idle), u.request})
			next = u.Start
		}
		slices.Reverse(turns[first:])
		from = resumed
	}
	return turns
}

// fillBlocked accounts for a turn of another request on this one's thread.
func (s *sweep) fillBlocked(t turn) {
	for rest := range s.stalls.outsideCalls(t.Interval, nil) {
		s.addBehind(t.request, rest.Length())
		s.Blocked += rest.Length()
	}
}
