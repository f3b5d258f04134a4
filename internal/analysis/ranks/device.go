package ranks

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

const (
	// maxEntries is the number of entries in which a device's waits are kept, and so are the ends of its collectives.
	maxEntries = 512

	// maxCommunicators is the number of a device's communicators that are kept apart.
	maxCommunicators = 32

	// maxStreams is the number of a device's streams whose collectives are kept apart.
	maxStreams = 4
)

// A usage sums some of a rank's work.
type usage struct {
	compute       int64
	collectives   int64 // their number
	communication int64
	exposed       int64
	waited        int64 // the exposed time, and in light mode the waits that only seem overlapped
}

func (u *usage) add(more usage) {
	u.compute += more.compute
	u.collectives += more.collectives
	u.communication += more.communication
	u.exposed += more.exposed
	u.waited += more.waited
}

// A device is what one process did on one GPU, which is one rank.
type device struct {
	index uint32
	usage usage // of the whole run

	extent period // from its first collective to its last
	waits  series // the time in collectives that held the device up
	ends   series // counts the ends of its collectives

	communicators []*communicator

	// These match ranks where collectives have no numbers. Only two ranks share a send, so those are kept apart.
	collectiveEnds, transferEnds recentEnds

	// streams have the collectives without numbers once more, in the order of the streams' ids.
	streams []stream
}

// A stream stands in for an unknown communicator, since frameworks give each a stream of its own.
type stream struct {
	id   uint64
	ends recentEnds
}

// A communicator is a device's part in one. The id zero stands for all that are unknown.
type communicator struct {
	id      uint64
	ranks   uint32 // zero if unknown
	rank    uint32
	hasRank bool
	marks   marks

	// These are of its collectives in the latest request, in light mode.
	request          uint64
	exposed, longest int64
}

// add notes when a collective ran, and returns for how long it held the device up.
func (d *device) add(c *bridge.Collective) (wait int64) {
	d.extent = d.extent.including(period{c.Start, c.End})

	wait = c.Exposed
	if in := d.communicator(c.Communicator); in != nil {
		in.add(c)
		if c.Level == activity.LevelLight {
			wait = in.waitInLightMode(c)
		}
	}
	if wait > 0 {
		// Compute overlaps a collective until it runs out of work, so the wait is at the end.
		d.waits.add(entry{period{c.End - wait, c.End}, wait}, maxEntries)
	}
	recent := &d.collectiveEnds
	if isTransfer(c.Operation) {
		recent = &d.transferEnds
	} else if c.Sequence == 0 {
		d.addToStream(c.Stream, c.End)
	}
	isNew := recent.add(c.End)
	if isNew {
		d.ends.add(entry{period{c.End, c.End}, 1}, maxEntries)
	}
	return wait
}

func (d *device) addToStream(id uint64, end int64) {
	i, isKnown := slices.BinarySearchFunc(d.streams, id, func(s stream, id uint64) int { return cmp.Compare(s.id, id) })
	if !isKnown {
		if len(d.streams) == maxStreams {
			return
		}
		d.streams = slices.Insert(d.streams, i, stream{id: id})
	}
	d.streams[i].ends.add(end)
}

func isTransfer(operation string) bool {
	return operation == activity.Send || operation == activity.Receive || operation == activity.SendReceive
}

// communicator finds or makes a communicator. If there are too many, one that has had hardly any numbered
// collectives makes room, such as one of the start-up. It returns nil if they all are in steady use.
func (d *device) communicator(id uint64) *communicator {
	if known := d.findCommunicator(id); known != nil {
		return known
	}
	if len(d.communicators) == maxCommunicators {
		unused := slices.IndexFunc(d.communicators, func(c *communicator) bool { return !c.marks.areEnough() })
		if unused < 0 {
			return nil
		}
		d.communicators = slices.Delete(d.communicators, unused, unused+1)
	}
	made := &communicator{id: id}
	d.communicators = append(d.communicators, made)
	return made
}

func (d *device) findCommunicator(id uint64) *communicator {
	for _, c := range d.communicators {
		if c.id == id {
			return c
		}
	}
	return nil
}

func (in *communicator) add(c *bridge.Collective) {
	if in.id == 0 {
		return
	}
	in.ranks = max(in.ranks, c.Ranks)
	if c.HasRank() {
		in.rank = c.Rank
		in.hasRank = true
	}
	in.marks.add(c)
}

// waitInLightMode returns how much a collective adds to the waits. A run of compute also holds its stream while that
// stream waits for a collective, which then seems overlapped. So a request is taken to wait in a communicator for at
// least as long as its longest collective there. The sum of them all would count one delay once for each.
func (in *communicator) waitInLightMode(c *bridge.Collective) int64 {
	if c.Request != in.request {
		in.request = c.Request
		in.exposed = 0
		in.longest = 0
	}
	before := max(in.exposed, in.longest)
	in.exposed += c.Exposed
	in.longest = max(in.longest, c.End-c.Start)
	return max(in.exposed, in.longest) - before
}

func (d *device) clone() *device {
	clone := *d
	clone.waits = d.waits.clone()
	clone.ends = d.ends.clone()
	clone.collectiveEnds = slices.Clone(d.collectiveEnds)
	clone.transferEnds = slices.Clone(d.transferEnds)
	clone.streams = nil
	for _, s := range d.streams {
		clone.streams = append(clone.streams, stream{s.id, slices.Clone(s.ends)})
	}
	clone.communicators = nil
	for _, c := range d.communicators {
		copied := *c
		copied.marks.list = slices.Clone(c.marks.list)
		clone.communicators = append(clone.communicators, &copied)
	}
	return &clone
}
