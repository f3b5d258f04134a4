//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/remote"
)

const (
	// replyTimeout is how long a process may take to answer. A switch of capture can take seconds with CUPTI 12.
	replyTimeout = 10 * time.Second

	// flushTimeout is how long the agent's end waits for a process that lives on.
	flushTimeout = time.Second

	// sendTimeout bounds the sending of one message to a peer that does not read.
	sendTimeout = time.Second

	// maxReplySize is the most bytes of a process's reply that are read.
	maxReplySize = 1024

	// maxUnreadReplies bounds the replies that no command has taken yet.
	maxUnreadReplies = 16

	// floodDelay slows the reading of a process that sends replies which nobody asked for.
	floodDelay = 10 * time.Millisecond
)

// errRefused is the error of a process that has answered, and will not obey.
var errRefused = errors.New("refused")

// A process is the connection of one traced process. It is safe for concurrent use.
type process struct {
	id      uint64 // The agent numbers its processes from 1.
	pid     int64  // in the agent's namespace if the process is visible, and otherwise in its own
	visible bool   // It has an id in the agent's namespace.
	service atomic.Pointer[string]
	light   atomic.Bool // It has reported a capture level, as only a process in light mode does.
	conn    *net.UnixConn
	gone    chan struct{} // It is closed when the connection ends.
	replies chan string

	// pod holds what [podOf] gives. It is nil until the resource has been read.
	pod atomic.Pointer[[]activity.Attribute]

	mu       sync.Mutex // It is held for the whole of a command.
	commands int        // the number that have been sent
}

func newProcess(id uint64, conn *net.UnixConn, hello remote.Hello, visible bool) *process {
	p := &process{
		id:      id,
		visible: visible,
		conn:    conn,
		gone:    make(chan struct{}),
		replies: make(chan string, maxUnreadReplies),
	}
	p.pid, _ = hello.Number("pid")
	p.service.Store(new(string))
	go p.readReplies()
	return p
}

func (p *process) readReplies() {
	defer close(p.gone)
	message := make([]byte, maxReplySize)
	for {
		n, err := p.conn.Read(message)
		if err != nil {
			return
		}
		select {
		case p.replies <- string(message[:n]):
		default:
			time.Sleep(floodDelay)
		}
	}
}

// command returns the process's state after it has obeyed, or an error with its reason to refuse.
// Commands are numbered, so that a late reply is not taken for that of a later command.
func (p *process) command(text string, timeout time.Duration) (state string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commands++
	prefix := strconv.Itoa(p.commands) + " "
	_ = p.conn.SetWriteDeadline(time.Now().Add(sendTimeout))
	if _, err := p.conn.Write([]byte(prefix + text)); err != nil {
		return "", errors.New("it takes no commands")
	}
	timedOut := time.After(timeout)
	for {
		select {
		case reply := <-p.replies:
			if state, ok := strings.CutPrefix(reply, prefix+"ok "); ok {
				return state, nil
			}
			if reason, ok := strings.CutPrefix(reply, prefix+"refused "); ok {
				return "", fmt.Errorf("%w: %s", errRefused, reason)
			}
		case <-p.gone:
			return "", errors.New("it has ended")
		case <-timedOut:
			return "", errors.New("it has not answered, and will obey when it does")
		}
	}
}

// A processTable holds the processes that are connected. It is safe for concurrent use.
type processTable struct {
	mu        sync.Mutex
	connected []*process // in the order of their ids
	lastID    uint64
}

func (t *processTable) add(conn *net.UnixConn, hello remote.Hello, visible bool) *process {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	p := newProcess(t.lastID, conn, hello, visible)
	t.connected = append(t.connected, p)
	return p
}

func (t *processTable) remove(p *process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connected = slices.DeleteFunc(t.connected, func(other *process) bool { return other == p })
}

// find returns the processes with this pid, or all for allProcesses. Those of several containers can share a pid.
func (t *processTable) find(pid int64) (found []*process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.connected {
		if pid == allProcesses || p.pid == pid {
			found = append(found, p)
		}
	}
	return found
}

// served returns how many processes have ever been added.
func (t *processTable) served() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastID
}
