package remote

import "github.com/otelgpu/opentelemetry-gpu/activity"

// maxPeriods bounds the periods of one backlog.
const maxPeriods = 128

// operations has the name of each value of the library's enum operation. Zero stands for none.
var operations = [...]string{
	"",
	activity.AllReduce,
	activity.AllGather,
	activity.ReduceScatter,
	activity.AllToAll,
	activity.Broadcast,
	activity.Reduce,
	activity.Gather,
	activity.Scatter,
	activity.Send,
	activity.Receive,
	activity.SendReceive,
	activity.MixedGroup,
}

// completeCollective fills in a collective from the body of its event.
func completeCollective(c activity.Collective, body []byte) activity.Collective {
	c.Communicator = order.Uint64(body[collectiveCommunicator:])
	c.Sequence = order.Uint64(body[collectiveSequence:])
	c.Bytes = order.Uint64(body[collectiveBytes:])
	c.Rank = order.Uint32(body[collectiveRank:])
	c.Ranks = order.Uint32(body[collectiveRanks:])
	operation := order.Uint32(body[collectiveOperation:])
	if operation < uint32(len(operations)) {
		c.Operation = operations[operation]
	}
	return c
}

func addCollective(b *activity.Batch, c activity.Collective, body []byte) {
	if len(body) >= collectiveSize {
		b.Collectives = append(b.Collectives, completeCollective(c, body))
	}
}

func addProgress(b *activity.Batch, latest activity.Collective, body []byte) {
	if len(body) < progressSize {
		return
	}
	flags := order.Uint32(body[progressFlags:])
	b.Progress = append(b.Progress, activity.Progress{
		Latest:   completeCollective(latest, body),
		Returned: int64(order.Uint64(body[progressReturned:])),
		Entered:  order.Uint64(body[progressEntered:]),
		Counted:  flags&flagCounted != 0,
		Closed:   flags&flagClosed != 0,
	})
}

func addBacklog(b *activity.Batch, time int64, body []byte) {
	if len(body) < backlogPeriods {
		return
	}
	backlog := activity.Backlog{Time: time, Graph: int64(order.Uint64(body[backlogGraph:]))}
	body = body[backlogPeriods:]
	for len(body) >= periodSize && len(backlog.Launched) < maxPeriods {
		backlog.Launched = append(backlog.Launched, activity.Period{
			From:  int64(order.Uint64(body[periodFrom:])),
			Until: int64(order.Uint64(body[periodUntil:])),
		})
		body = body[periodSize:]
	}
	b.Backlogs = append(b.Backlogs, backlog)
}
