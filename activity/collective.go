package activity

// The operations of a [Collective]. A source may name others.
const (
	AllReduce     = "all_reduce"
	AllGather     = "all_gather"
	ReduceScatter = "reduce_scatter"
	AllToAll      = "all_to_all"
	Broadcast     = "broadcast"
	Reduce        = "reduce"
	Gather        = "gather"
	Scatter       = "scatter"
	Send          = "send"
	Receive       = "recv"
	// SendReceive is a group of sends and receives.
	SendReceive = "send_recv"
	// MixedGroup is any other group of unlike operations.
	MixedGroup = "group"
	// InGraph stands for whatever collectives a graph holds. Only a hang has it.
	InGraph = "graph"
)

// A Collective is one rank's part in an operation of a communication library. The calls that a program groups are
// launched together, and are one collective for each communicator. It comes no later than its records or runs.
type Collective struct {
	// Communicator is the same on all the ranks that take part. It is zero if unknown.
	Communicator uint64

	// Operation is [AllReduce] or the like.
	Operation string

	// Sequence counts the communicator's collective calls from one, alike on all ranks. A group has the number of
	// its last call. It is zero if unknown, and for sends and receives, in which not all ranks take part.
	Sequence uint64

	// Bytes is the size of the message. Where each rank has a part of its own, as in an all-gather, a reduce-scatter
	// or an all-to-all, it is the size of one part. A group has the sum of its calls.
	Bytes uint64

	// Rank is the process's place among the communicator's Ranks. It may differ from the process's rank in the job.
	// Ranks is zero if unknown, and Rank equals it if that is unknown.
	Rank, Ranks uint32

	// Time is when the thread called the library to launch the collective.
	Time   int64
	Thread uint32

	// One of these ties the collective to the kernels that carry it out. They are those of the [Launch] with the
	// Correlation, or else those of the launches and runs whose innermost [Scope] is Scope.
	Scope       uint64
	Correlation uint64
}

// HasRank reports whether the process's place in the communicator is known.
func (c *Collective) HasRank() bool { return c.Rank < c.Ranks }

// BusBytes returns how many bytes the collective sends over each rank's link, as nccl-tests reckons them. Divided by
// the collective's time they give its bus bandwidth. The result is zero if that is unknown.
func (c *Collective) BusBytes() uint64 {
	others := uint64(max(c.Ranks, 1) - 1)
	switch c.Operation {
	case AllReduce:
		return uint64(2 * float64(c.Bytes) * float64(others) / float64(others+1))
	case AllGather, ReduceScatter, AllToAll, Gather, Scatter:
		return c.Bytes * others
	case Broadcast, Reduce, Send, Receive:
		return c.Bytes
	case SendReceive:
		// The two directions do not share a link.
		return c.Bytes / 2
	default:
		return 0
	}
}

// A Progress tells how far a process has come in one communicator. It is reported after each change, if not at once,
// and whether or not capture is on.
type Progress struct {
	// Latest is the last collective that the process has entered. It names the communicator. Its Operation is empty
	// if there has been none, and its Scope is zero if capture was off.
	Latest Collective

	// Returned is when the call that launches Latest returned. It is zero while that call lasts.
	Returned int64

	// Entered is the highest [Collective.Sequence] that the process has entered.
	Entered uint64

	// Counted says that the communicator's collectives are numbered, so that Entered can be compared among ranks.
	Counted bool

	// Closed says that the process has destroyed or aborted the communicator.
	Closed bool
}

// A Backlog tells which of a process's older work may be a collective's, and is known not to have ended at a time.
// It replaces the one before. A lack of records cannot tell this, since records may be lost.
type Backlog struct {
	Time int64

	// Launched has the periods in each of which some of that work was launched. A period of no length is the time of
	// one collective's own launch or call. In a longer one, the work may be any that was launched then.
	Launched []Period

	// Graph is the time of the launch of the oldest such graph, or zero. Only light mode tells it, and only once the
	// process has captured a collective into some graph.
	Graph int64
}

// A Period is a stretch of time that includes both its ends.
type Period struct {
	From, Until int64
}
