// Package hangs compares the ranks that one reader serves, and says which of them a collective that hangs is waiting
// for. Each process's bridge finds its own hangs. Start with [Board]; message.go has the words.
package hangs

import (
	"errors"
	"slices"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxPerProcess bounds the communicators of one process. Closed ones make room for new ones.
	maxPerProcess = 256

	// maxMembers bounds the processes of one communicator, with those that have exited.
	maxMembers = 4096

	// maxLeft is how many communicators are remembered that some process has left. Another of their ranks may not
	// have been heard of yet.
	maxLeft = 256

	// maxMessages bounds how often one hang is described, as more becomes known of its ranks.
	maxMessages = 4
)

// A Board knows how far each process has come in each communicator. It is safe for concurrent use.
type Board struct {
	warn func(error)

	mu            sync.Mutex
	communicators map[key]*communicator
	left          []*communicator // oldest first
}

// A key names a communicator. Processes do not share one whose id is unknown.
type key struct {
	id    uint64
	owner *process
}

type communicator struct {
	key     key
	members []*member
	said    []string // what has been said of the ranks in the present hang
}

// A member is a process's part in a communicator.
type member struct {
	process      *process
	communicator *communicator
	progress     activity.Progress
	hang         *bridge.Hang // or nil
}

// A process is the observer of one bridge. The board's lock guards its fields.
type process struct {
	bridge.NopObserver
	board *Board

	pid     int64
	rank    int64 // in its job, or negative
	members []*member

	// busySince is the launch of its oldest work that has not ended for a second or more, or zero.
	busySince int64
	hasExited bool
}

// oldestLaunch returns the earliest time in a backlog, or zero.
func oldestLaunch(backlog *activity.Backlog) int64 {
	oldest := backlog.Graph
	for _, period := range backlog.Launched {
		if oldest == 0 || period.From < oldest {
			oldest = period.From
		}
	}
	return oldest
}

// mayWait reports whether the member's own collectives may be among the work that its process has not ended.
func (m *member) mayWait() bool {
	since := m.process.busySince
	return m.hang != nil || since != 0 && since <= max(m.progress.Latest.Time, m.progress.Returned)
}

// NewBoard returns a board that passes its messages to warn, one at a time.
func NewBoard(warn func(error)) *Board {
	return &Board{warn: warn, communicators: map[key]*communicator{}}
}

// NewObserver returns the observer for the bridge of one process.
func (b *Board) NewObserver(pid int64) bridge.HangObserver {
	return &process{board: b, pid: pid, rank: -1}
}

// Batch implements [bridge.Observer].
func (p *process) Batch(batch *activity.Batch, _ bridge.Clock) {
	if len(batch.Resource)+len(batch.Progress)+len(batch.Backlogs) == 0 {
		return
	}
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	for _, a := range batch.Resource {
		rank, isNumber := a.Value.(int64)
		if isNumber && a.Key == string(semconv.ProcessRank) {
			p.rank = rank
		}
	}
	for _, backlog := range batch.Backlogs {
		p.busySince = oldestLaunch(&backlog)
	}
	for _, progress := range batch.Progress {
		m := p.memberOf(progress.Latest.Communicator)
		if m != nil {
			m.progress = progress
			m.replaceExited()
			p.board.tell(m.communicator)
		}
	}
}

// replaceExited forgets a process that had the member's rank before. With NCCL_COMM_ID, each start of a job gives its
// communicator the same id.
func (m *member) replaceExited() {
	rank := rankOf(m)
	m.communicator.members = slices.DeleteFunc(m.communicator.members, func(other *member) bool {
		return other.process.hasExited && rank >= 0 && rankOf(other) == rank
	})
}

// Hang implements [bridge.HangObserver].
func (p *process) Hang(hang *bridge.Hang) {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	m := p.memberOf(hang.Unfinished[0].Communicator)
	if m == nil {
		return
	}
	c := m.communicator
	if !hang.Over {
		kept := *hang
		kept.Unfinished = slices.Clone(hang.Unfinished)
		m.hang = &kept
		p.board.tell(c)
		return
	}
	m.hang = nil
	if len(c.said) > 0 && len(c.hung()) == 0 {
		c.said = nil
		p.board.warn(errors.New(describeEnd(m, hang)))
	}
}

// Closed implements [bridge.Observer]. The process's counts stay for as long as others might wait for it.
func (p *process) Closed() {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	p.hasExited = true
	p.busySince = 0
	for _, m := range p.members {
		p.board.tell(m.communicator)
		p.board.noteLeft(m.communicator)
	}
}

// memberOf returns the process's part in a communicator, or nil if there is no room for it.
func (p *process) memberOf(id uint64) *member {
	for _, m := range p.members {
		if m.communicator.key.id == id {
			return m
		}
	}
	hasRoom := p.makeRoom()
	if !hasRoom {
		return nil
	}
	k := key{id: id}
	if id == 0 {
		k.owner = p
	}
	c := p.board.communicators[k]
	if c == nil {
		c = &communicator{key: k}
		p.board.communicators[k] = c
	}
	if len(c.members) == maxMembers {
		return nil
	}
	m := &member{process: p, communicator: c}
	c.members = append(c.members, m)
	p.members = append(p.members, m)
	return m
}

// makeRoom forgets the process's oldest closed communicator if it has too many, and reports whether there is room.
func (p *process) makeRoom() bool {
	if len(p.members) < maxPerProcess {
		return true
	}
	i := slices.IndexFunc(p.members, func(m *member) bool { return m.progress.Closed })
	if i < 0 {
		return false
	}
	closed := p.members[i]
	c := closed.communicator
	p.members = slices.Delete(p.members, i, i+1)
	c.members = slices.DeleteFunc(c.members, func(m *member) bool { return m == closed })
	p.board.noteLeft(c)
	return true
}

// noteLeft notes that a process has left a communicator. It forgets the one that was left longest ago, if no process
// has that any more.
func (b *Board) noteLeft(c *communicator) {
	b.left = append(b.left, c)
	if len(b.left) <= maxLeft {
		return
	}
	oldest := b.left[0]
	b.left = slices.Delete(b.left, 0, 1)
	isUsed := slices.ContainsFunc(oldest.members, func(m *member) bool { return !m.process.hasExited })
	if !isUsed && b.communicators[oldest.key] == oldest {
		delete(b.communicators, oldest.key)
	}
}

// hung returns the members whose collectives hang.
func (c *communicator) hung() (members []*member) {
	for _, m := range c.members {
		if m.hang != nil {
			members = append(members, m)
		}
	}
	return members
}

// tell describes a communicator's hang, if it has one and there is something new to say of its ranks.
func (b *Board) tell(c *communicator) {
	hung := c.hung()
	if len(hung) == 0 || len(c.said) == maxMessages {
		return
	}
	d := describe(c, hung)
	// When a wait ends, the last rank may say that it has entered before the others say that it is over.
	mayBeOver := len(c.said) > 0 && d.allHaveEntered && len(hung) < len(c.members)
	if mayBeOver || slices.Contains(c.said, d.ranks) {
		return
	}
	c.said = append(c.said, d.ranks)
	b.warn(errors.New(d.headline + ": " + d.ranks))
}
