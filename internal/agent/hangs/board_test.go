package hangs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const headline = "all_reduce #8 of 64 bytes in communicator 00000000000000ab has not ended for 2m0s: "

// A job has a board, and some ranks of one communicator.
type job struct {
	board    *Board
	size     uint32
	ranks    map[int]bridge.HangObserver
	messages []string

	areHangsUncertain bool
}

func newJob(size uint32) *job {
	j := &job{size: size, ranks: map[int]bridge.HangObserver{}}
	j.board = NewBoard(func(err error) { j.messages = append(j.messages, err.Error()) })
	return j
}

func (j *job) allReduce(sequence uint64) activity.Collective {
	return activity.Collective{
		Communicator: 0xab,
		Operation:    "all_reduce",
		Sequence:     sequence,
		Bytes:        64,
		Ranks:        j.size,
		Time:         int64(sequence),
	}
}

func (j *job) send(rank int, batch *activity.Batch) {
	if j.ranks[rank] == nil {
		j.ranks[rank] = j.board.NewObserver(int64(1000 + rank))
		batch.Resource = []activity.Attribute{{Key: string(semconv.ProcessRank), Value: int64(rank)}}
	}
	j.ranks[rank].Batch(batch, bridge.Clock{})
}

func (j *job) enter(c activity.Collective, ranks ...int) {
	for _, rank := range ranks {
		j.send(rank, &activity.Batch{Progress: []activity.Progress{{Latest: c, Entered: c.Sequence, Counted: true}}})
	}
}

// getStuck has a rank say that work has not ended which it launched at a time. A collective's time is its number.
func (j *job) getStuck(rank int, launched int64) {
	period := activity.Period{From: launched, Until: launched}
	j.send(rank, &activity.Batch{Backlogs: []activity.Backlog{{Launched: []activity.Period{period}}}})
}

// hang has a rank report that some collectives have not ended, or no longer hang.
func (j *job) hang(rank int, over bool, sequences ...uint64) {
	hang := &bridge.Hang{Waited: int64(2 * time.Minute), Over: over, Uncertain: j.areHangsUncertain}
	for _, sequence := range sequences {
		hang.Unfinished = append(hang.Unfinished, j.allReduce(sequence))
	}
	j.ranks[rank].Hang(hang)
}

func TestTheMissingRanksAreNamedOnce(t *testing.T) {
	j := newJob(8)
	j.enter(j.allReduce(9), 0, 1, 2, 5)
	j.enter(j.allReduce(7), 3, 4)
	j.getStuck(4, 7)
	// The records of the sixth and the seventh are only held back.
	j.hang(0, false, 6, 7, 8, 9)
	j.hang(1, false, 8, 9)
	j.hang(0, true, 6)
	j.hang(1, true, 8)
	assert.Equal(t, []string{
		headline + "ranks 0-2, 5 have entered it, and ranks 3-4 have not; " +
			"rank 4 has other work on the GPU that has not ended; " +
			"this reader does not see 2 of the 8 ranks, for which look at gpu.collective.entered",
		"rank 1 no longer waits in communicator 00000000000000ab, after 2m0s",
	}, j.messages)
}

func TestARankThatHasExitedOrConnectsLateIsNamed(t *testing.T) {
	j := newJob(2)
	j.enter(j.allReduce(8), 0)
	j.hang(0, false, 8)
	j.enter(j.allReduce(7), 1)
	j.ranks[1].Closed()
	assert.Equal(t, []string{
		headline + "rank 0 has entered it, and rank 1 has not",
		headline + "rank 0 has entered it, and rank 1 has not; rank 1 has exited",
	}, j.messages[1:])
}

func TestARankThatOnlyQueuedLessIsNotBlamed(t *testing.T) {
	j := newJob(2)
	j.enter(j.allReduce(10), 0)
	j.enter(j.allReduce(9), 1)
	j.getStuck(1, 8)
	j.hang(0, false, 8, 9, 10)
	assert.Equal(t, []string{
		headline + "ranks 0-1 have entered it; " +
			"no rank is missing, so check the network, the devices, and that all made the same calls",
	}, j.messages)
}

// Rank 0 saves a checkpoint. Its word that it has entered comes before the others' that their wait is over.
func TestALongWaitEndsWithNoFalseAlarm(t *testing.T) {
	j := newJob(2)
	j.enter(j.allReduce(7), 0)
	j.enter(j.allReduce(8), 1)
	j.hang(1, false, 8)
	j.enter(j.allReduce(8), 0)
	j.hang(1, true, 8)
	assert.Equal(t, []string{
		headline + "rank 1 has entered it, and rank 0 has not",
		"rank 1 no longer waits in communicator 00000000000000ab, after 2m0s",
	}, j.messages)
}

func TestAHangThatOutlastsTheLateRankIsToldAgain(t *testing.T) {
	j := newJob(2)
	j.enter(j.allReduce(7), 0)
	j.enter(j.allReduce(8), 1)
	j.hang(1, false, 8)
	j.enter(j.allReduce(8), 0)
	j.hang(0, false, 8)
	assert.Contains(t, j.messages[len(j.messages)-1], "no rank is missing")
}

func TestARankThatIsBusyWithLaterWorkIsNamed(t *testing.T) {
	j := newJob(2)
	j.areHangsUncertain = true
	j.enter(j.allReduce(8), 0)
	j.enter(j.allReduce(7), 1)
	j.getStuck(1, 100)
	j.hang(0, false, 6, 7, 8)
	assert.Equal(t, []string{
		headline + "rank 0 has entered it, and rank 1 has not; rank 1 has other work on the GPU that has not ended",
	}, j.messages)
}

func TestAHangThatMayBeOfOtherWorkSaysSo(t *testing.T) {
	j := newJob(2)
	j.areHangsUncertain = true
	j.enter(j.allReduce(8), 0, 1)
	j.hang(0, false, 8)
	assert.Contains(t, j.messages[0], "ab, or other work that was launched at that time, has not ended")
}

func TestARankThatHasStoppedCountingIsNotBlamed(t *testing.T) {
	j := newJob(2)
	j.enter(j.allReduce(8), 0)
	j.send(1, &activity.Batch{Progress: []activity.Progress{{Latest: j.allReduce(0), Entered: 3}}})
	j.hang(0, false, 8)
	assert.Contains(t, j.messages[0], "rank 0 has entered it; this reader does not see 1 of the 2 ranks")
}

func TestARankOfAnEarlierStartIsForgotten(t *testing.T) {
	j := newJob(2)
	j.enter(j.allReduce(3), 0)
	j.ranks[0].Closed()
	delete(j.ranks, 0)
	j.enter(j.allReduce(8), 0)
	j.enter(j.allReduce(7), 1)
	j.hang(0, false, 8)
	assert.Equal(t, []string{headline + "rank 0 has entered it, and rank 1 has not"}, j.messages)
}

func TestTheIdlePeersOfAStuckGraphAreNamed(t *testing.T) {
	j := newJob(3)
	j.enter(j.allReduce(8), 0, 1, 2)
	j.send(1, &activity.Batch{Backlogs: []activity.Backlog{{Graph: 9}}})
	j.ranks[0].Hang(&bridge.Hang{Unfinished: []activity.Collective{{Operation: activity.InGraph}}})
	assert.Equal(t, []string{
		"a graph that may hold collectives has not ended for 0s: " +
			"rank 0 waits in it, and of its peers rank 2 waits in nothing",
	}, j.messages)
}

func TestARankThatMadeAnotherCallIsNamed(t *testing.T) {
	j := newJob(2)
	other := j.allReduce(8)
	other.Operation = "broadcast"
	j.enter(j.allReduce(8), 0)
	j.enter(other, 1)
	j.hang(0, false, 8)
	assert.Contains(t, j.messages[0], "; rank 1 called broadcast of 64 bytes in its place")
}

func TestProcessesAreNotComparedInAnUnknownCommunicator(t *testing.T) {
	j := newJob(0)
	for pid := range int64(2) {
		j.board.NewObserver(pid).Hang(&bridge.Hang{Unfinished: []activity.Collective{{Operation: "recv"}}})
	}
	const rest = " waits in it, and it has no number by which to compare the ranks"
	assert.Equal(t, []string{
		"recv of 0 bytes has not ended for 0s: process 0" + rest,
		"recv of 0 bytes has not ended for 0s: process 1" + rest,
	}, j.messages)
}

func TestClosedCommunicatorsMakeRoom(t *testing.T) {
	j := newJob(2)
	for id := range uint64(1000) {
		closed := activity.Progress{Latest: activity.Collective{Communicator: id}, Closed: true}
		j.send(0, &activity.Batch{Progress: []activity.Progress{closed}})
	}
	assert.Len(t, j.board.communicators, maxPerProcess+maxLeft)
	j.ranks[0].Closed()
	assert.Len(t, j.board.communicators, maxLeft)
}
