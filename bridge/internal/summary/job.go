package summary

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file has what every rank of a distributed job works out alike, with no word from the others: the job's
// identity, the ids of a step's trace, and each rank's share of that trace. None of it may depend on a rate, or on
// how the clocks of two ranks compare.

const (
	// briefShare is the least that a rank gets of a step's trace: its own span and one summary.
	briefShare = 2

	// detailedShare is the least that is worth spending on the parts and kernels of one rank's step.
	detailedShare = 32

	// LeastSpansPerStep is the smallest budget of a step's trace. It leaves room for the root and for one rank.
	LeastSpansPerStep = 1 + detailedShare
)

// A job is one start of a distributed job, as one of its ranks knows it.
type job struct {
	// id is the same on all ranks, and new at each start. It is empty while the process is in no known job.
	id          string
	rank, ranks int

	// since is when the process learned the id. The ranks' batches are cut at different places, so a step that began
	// earlier must stay out of the job even if it comes in the same batch.
	since int64

	// launchedRanks is the number of ranks that the launcher has named, or zero.
	launchedRanks int

	// communicator is the first one that has been seen to span the job, or zero.
	communicator uint64

	// idsRepeat says that the next start of the job will have the same ids for its communicators.
	idsRepeat bool
}

func (j *job) isKnownAt(at int64) bool { return j.id != "" && at >= j.since }

// read learns of the job from a batch. A new reader gets the communicators' progress in the order of their creation,
// and so chooses the communicator that the other ranks' readers have chosen.
func (j *job) read(batch *activity.Batch) {
	j.readResource(batch.Resource)
	if j.communicator != 0 {
		return
	}
	for i := range batch.Progress {
		j.readCollective(&batch.Progress[i].Latest, batch.Time)
	}
	for i := range batch.Collectives {
		j.readCollective(&batch.Collectives[i], batch.Time)
	}
}

// readResource takes the job that the launcher or the user has named, if there is one.
func (j *job) readResource(resource []activity.Attribute) {
	var id string
	var rank, ranks int64 = -1, 0
	for _, a := range resource {
		switch a.Key {
		case string(semconv.JobID):
			id, _ = a.Value.(string)
		case string(semconv.ProcessRank):
			if number, isNumber := a.Value.(int64); isNumber {
				rank = number
			}
		case string(semconv.ProcessWorldSize):
			ranks, _ = a.Value.(int64)
		case string(semconv.JobFixedAddress):
			j.idsRepeat = true
		}
	}
	if ranks < 2 || ranks > math.MaxInt32 {
		return
	}
	j.launchedRanks = int(ranks)
	if id != "" && 0 <= rank && rank < ranks {
		j.name("named "+id, int(rank), int(ranks), 0)
	}
}

// readCollective takes the job from the first communicator that has all of its ranks. The launcher may have named
// too few, if each process that it has started starts several ranks.
func (j *job) readCollective(c *activity.Collective, now int64) {
	at := cmp.Or(c.Time, now)
	if c.Communicator == j.communicator {
		j.since = min(j.since, at)
		return
	}
	spansJob := c.Ranks >= uint32(max(j.launchedRanks, 2)) && c.Ranks <= math.MaxInt32 && c.Rank < c.Ranks
	if j.communicator != 0 || !spansJob {
		return
	}
	j.communicator = c.Communicator
	if !j.idsRepeat {
		j.name(fmt.Sprintf("communicator %x", c.Communicator), int(c.Rank), int(c.Ranks), at)
	}
}

// name sets the job's identity. The first one holds.
func (j *job) name(id string, rank, ranks int, since int64) {
	if j.id == "" {
		j.id = id
		j.rank = rank
		j.ranks = ranks
		j.since = since
	}
}

// rootOf returns the root span of a step's trace. The key tells the step from the job's others.
func (j *job) rootOf(key string) activity.SpanContext {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q", j.id, j.ranks, key))
	root := activity.SpanContext{TraceID: [16]byte(sum[:16]), SpanID: [8]byte(sum[16:24]), Sampled: true}
	// Neither id may be zero.
	root.TraceID[7] |= 1
	root.SpanID[7] |= 1
	return root
}

// shareOf returns how many spans this rank may put into the trace with a root, and how many ranks may put in any.
//
// The ranks share the budget evenly while that gives each some detail. In a larger job each gets a brief share, and
// they take turns at what is left. In one that is too large even for that, they take turns at being in the trace.
func (j *job) shareOf(root activity.SpanContext, budget int) (spans, ranks int) {
	budget-- // for the root
	if budget/j.ranks >= detailedShare {
		return budget / j.ranks, j.ranks
	}
	const extra = detailedShare - briefShare
	ranks = min(j.ranks, (budget-extra)/briefShare)
	detailed := (budget - ranks*briefShare) / extra
	switch place := j.placeInLine(root); {
	case place < detailed:
		return detailedShare, ranks
	case place < ranks:
		return briefShare, ranks
	default:
		return 0, ranks
	}
}

// placeInLine returns this rank's place in an order that changes from one trace to the next. Rank 0 always comes
// first, because it sends the root.
func (j *job) placeInLine(root activity.SpanContext) int {
	if j.rank == 0 {
		return 0
	}
	others := uint64(j.ranks - 1)
	shift := binary.BigEndian.Uint64(root.TraceID[:8]) >> 8 % others
	return 1 + int((uint64(j.rank)+shift)%others)
}
