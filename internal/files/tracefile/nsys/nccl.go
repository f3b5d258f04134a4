package nsys

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

// This file makes collectives of NCCL's ranges, by the rules of inject/src/nccl.c. It sorts those ranges and the
// launches of their threads by time, and then follows each thread. The bridge knows a kernel that gets no collective
// here by its name.

// A role is what a row of the sort stands for.
type role uint64

const (
	roleCollective role = iota
	roleGroupStart
	roleGroupEnd
	roleGroupDiscard // It ends a group and launches nothing.
	roleCreate
	roleDerive // It makes a communicator from another, and its payload has the rank in that other one.
	roleLaunch // It is a call of CUDA, and no function of NCCL.
)

// An ncclFunction is one of those whose ranges are followed.
type ncclFunction struct {
	name      string
	role      role
	operation string
}

var ncclFunctions = []ncclFunction{
	{"ncclGroupStart", roleGroupStart, ""},
	{"ncclGroupEnd", roleGroupEnd, ""},
	{"ncclGroupSimulateEnd", roleGroupDiscard, ""},
	{"ncclAllReduce", roleCollective, activity.AllReduce},
	{"ncclSend", roleCollective, activity.Send},
	{"ncclRecv", roleCollective, activity.Receive},
	{"ncclAllGather", roleCollective, activity.AllGather},
	{"ncclReduceScatter", roleCollective, activity.ReduceScatter},
	{"ncclAlltoAll", roleCollective, activity.AllToAll},
	{"ncclBroadcast", roleCollective, activity.Broadcast},
	{"ncclReduce", roleCollective, activity.Reduce},
	{"ncclGather", roleCollective, activity.Gather},
	{"ncclScatter", roleCollective, activity.Scatter},
	{"ncclCommInitRank", roleCreate, ""},
	{"ncclCommInitRankConfig", roleCreate, ""},
	{"ncclCommInitRankScalable", roleCreate, ""},
	{"ncclCommSplit", roleDerive, ""},
	{"ncclCommShrink", roleDerive, ""},
}

// maxGroup bounds the communicators of one group. The calls on any further one are only counted.
const maxGroup = 32

// An ncclRow is a range of NCCL or a launch.
type ncclRow struct {
	globalID uint64
	start    int64
	end      int64
	function ncclFunction

	payload     payload // of a range
	correlation uint64  // of a launch
}

// The places in the key of the sort. The data of a range is its payload, and that of a launch its correlation.
const (
	keyStart = iota
	keyFunction
	keyGlobalID
	keyEnd
)

// launchFunction is the place among ncclFunctions that stands for a launch.
var launchFunction = len(ncclFunctions)

// An ncclTrace gathers and follows the use of NCCL in one file.
type ncclTrace struct {
	*export
	sorter      extsort.Sorter
	data        []byte
	hasPayloads bool

	callers       map[uint64]*caller // by the global id of their thread
	communicators map[membership]*communicator
}

// A membership is a communicator as one process has it.
type membership struct {
	process *process
	id      uint64
}

// A communicator is one whose creation the file has. Only then can its calls be numbered as on the other ranks.
type communicator struct {
	id          uint64
	rank, ranks uint32 // zero if unknown
	entered     uint64
	isShared    bool // The process has several of its ranks, whose calls cannot be told apart.
}

// A caller is a thread that calls NCCL.
type caller struct {
	process    *process
	groupDepth int
	members    []activity.Collective // what it launches together, one for each communicator

	launchingUntil int64    // the end of the range that launches the members, or zero before that range
	launches       []uint64 // the correlations of the first two launches in that range
}

func (e *export) newNCCLTrace() *ncclTrace {
	return &ncclTrace{export: e, callers: map[uint64]*caller{}, communicators: map[membership]*communicator{}}
}

func (n *ncclTrace) add(function int, globalID uint64, start, end int64, data ...uint64) {
	n.data = n.data[:0]
	for _, number := range data {
		n.data = binary.LittleEndian.AppendUint64(n.data, number)
	}
	n.db.Fail(n.sorter.Add(extsort.Key{uint64(start), uint64(function), globalID, uint64(end)}, n.data))
}

func rowAt(cursor *extsort.Cursor) ncclRow {
	key := &cursor.Key
	row := ncclRow{globalID: key[keyGlobalID], start: int64(key[keyStart]), end: int64(key[keyEnd])}
	if int(key[keyFunction]) == launchFunction {
		row.function.role = roleLaunch
		row.correlation = binary.LittleEndian.Uint64(cursor.Data)
		return row
	}
	row.function = ncclFunctions[key[keyFunction]]
	for field := range row.payload {
		row.payload[field] = binary.LittleEndian.Uint64(cursor.Data[8*field:])
	}
	return row
}

// addRange takes any range, by its text without the domain.
func (n *ncclTrace) addRange(text string, globalID uint64, start, end int64, payloads *payloadReader) {
	if !strings.HasPrefix(text, "nccl") {
		return
	}
	function := slices.IndexFunc(ncclFunctions, func(f ncclFunction) bool { return f.name == text })
	if function < 0 {
		return
	}
	if n.callers[globalID] == nil {
		put(n.export, n.callers, globalID, &caller{process: n.process(globalID)})
	}
	p := payloads.read()
	n.hasPayloads = n.hasPayloads || p != payload{}
	n.add(function, globalID, start, end, p[:]...)
}

// addCall takes any call of CUDA, after all the ranges.
func (n *ncclTrace) addCall(name string, globalID uint64, start int64, correlation uint64) {
	if n.hasPayloads && n.callers[globalID] != nil && strings.Contains(name, "LaunchKernel") {
		n.add(launchFunction, globalID, start, start, correlation)
	}
}

// finish gives the sink the collectives. Without payloads they would say no more than the kernels' names do.
func (n *ncclTrace) finish() {
	if !n.hasPayloads {
		return
	}
	rows := n.sorter.Rows()
	for rows.Next() && !n.db.Failed() {
		row := rowAt(rows)
		n.follow(n.callers[row.globalID], &row)
	}
	n.db.Fail(rows.Err())
	for _, globalID := range slices.Sorted(maps.Keys(n.callers)) {
		n.endLaunching(n.callers[globalID])
	}
}

func (n *ncclTrace) follow(c *caller, row *ncclRow) {
	isLaunching := c.launchingUntil != 0
	if isLaunching && row.start >= c.launchingUntil {
		n.endLaunching(c)
		isLaunching = false
	}
	switch row.function.role {
	case roleLaunch:
		if isLaunching && len(c.launches) < 2 && !slices.Contains(c.launches, row.correlation) {
			c.launches = append(c.launches, row.correlation)
		}
	case roleCreate, roleDerive:
		n.create(c.process, row)
	case roleGroupStart:
		c.groupDepth++
	case roleCollective:
		n.addToGroup(c, row)
		c.beginLaunching(row)
	case roleGroupEnd:
		c.groupDepth = max(c.groupDepth-1, 0) // The capture may have begun inside the group.
		c.beginLaunching(row)
	case roleGroupDiscard:
		c.groupDepth = max(c.groupDepth-1, 0)
		if c.groupDepth == 0 {
			c.members = c.members[:0]
		}
	}
}

func (n *ncclTrace) create(p *process, row *ncclRow) {
	key := membership{p, row.payload[fieldCommunicator]}
	if key.id == 0 {
		return
	}
	if earlier := n.communicators[key]; earlier != nil {
		earlier.isShared = true
		return
	}
	created := &communicator{id: key.id}
	if row.function.role == roleCreate && row.payload[fieldRank] < row.payload[fieldRanks] {
		created.rank = uint32(row.payload[fieldRank])
		created.ranks = uint32(row.payload[fieldRanks])
	}
	put(n.export, n.communicators, key, created)
	if created.ranks > p.largestCommunicator.ranks {
		p.largestCommunicator = *created
	}
}

func isBetweenTwo(operation string) bool {
	return operation == activity.Send || operation == activity.Receive || operation == activity.SendReceive
}

// combine returns the operation of a group that holds two others.
func combine(a, b string) string {
	switch {
	case a == b:
		return a
	case isBetweenTwo(a) && isBetweenTwo(b):
		return activity.SendReceive
	}
	return activity.MixedGroup
}

// addToGroup adds a call to those that a thread will launch together.
func (n *ncclTrace) addToGroup(c *caller, row *ncclRow) {
	call := activity.Collective{
		Communicator: row.payload[fieldCommunicator],
		Operation:    row.function.operation,
		Bytes:        row.payload[fieldBytes],
	}
	m := n.communicators[membership{c.process, call.Communicator}]
	switch {
	case m == nil:
	case m.isShared:
		call.Rank = m.ranks // which says that it is unknown
		call.Ranks = m.ranks
	default:
		call.Rank = m.rank
		call.Ranks = m.ranks
		if !isBetweenTwo(call.Operation) {
			m.entered++
			call.Sequence = m.entered
		}
	}
	for i := range c.members {
		if member := &c.members[i]; member.Communicator == call.Communicator {
			member.Operation = combine(member.Operation, call.Operation)
			member.Bytes += call.Bytes
			member.Sequence = max(member.Sequence, call.Sequence)
			return
		}
	}
	if len(c.members) < maxGroup {
		c.members = append(c.members, call)
	}
}

// beginLaunching notes that a range launches the members, unless it is inside a group.
func (c *caller) beginLaunching(row *ncclRow) {
	if c.groupDepth > 0 || c.launchingUntil != 0 {
		return
	}
	c.launchingUntil = max(row.end, 1)
	for i := range c.members {
		c.members[i].Time = row.start
		c.members[i].Thread = threadOf(row.globalID)
	}
}

// endLaunching gives the sink the members if they became one kernel. Of several, none is known to have the bytes.
func (n *ncclTrace) endLaunching(c *caller) {
	if len(c.launches) == 1 {
		for i := range c.members {
			c.members[i].Correlation = c.launches[0]
			n.db.Fail(n.sink.Collective(c.process.id, &c.members[i]))
		}
	}
	c.members = c.members[:0]
	c.launches = c.launches[:0]
	c.launchingUntil = 0
}
