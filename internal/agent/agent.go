//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/hardware"
	"github.com/otelgpu/opentelemetry-gpu/internal/queue"
	"github.com/otelgpu/opentelemetry-gpu/internal/remote"
	"github.com/otelgpu/opentelemetry-gpu/internal/report"
	"github.com/otelgpu/opentelemetry-gpu/internal/timeline"
)

const (
	// Past this many, a connection is closed. The library tries again.
	maxConnections = 512

	helloPatience = 2 * time.Second
	maxWarnings   = 256
)

// Options sets up an [Agent].
type Options struct {
	Bridge          bridge.Config
	Hardware        hardware.Options
	Queue           *queue.Queue
	MetricsInterval time.Duration
	Recorder        *Recorder        // may be nil
	Report          *report.Report   // may be nil; complete when Serve returns
	Window          *timeline.Window // may be nil
	Warn            func(error)      // hears each text once, one call at a time
}

// An Agent serves the processes that connect to a socket.
type Agent struct {
	options     Options
	listener    *net.UnixListener
	machine     *machine
	countLate   func(reason string, spans int64)
	stopping    chan struct{}
	stopOnce    sync.Once
	connections atomic.Int64

	mu        sync.Mutex
	processes map[uint64]*process
	served    uint64

	warnMu sync.Mutex
	warned map[string]bool
}

// New returns an agent for a listening socket, which stays the caller's.
func New(socket *os.File, options Options) (*Agent, error) {
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	a := &Agent{
		options: options, listener: listener.(*net.UnixListener), stopping: make(chan struct{}),
		processes: map[uint64]*process{}, warned: map[string]bool{},
	}
	a.machine, a.countLate = a.newMachine(), newLateCounter(options.Queue)
	a.options.Bridge.Node = a.machine.node
	return a, nil
}

// Serve returns after Stop, once all that the processes have written by then has
// gone to the queue. It returns how many processes it served.
func (a *Agent) Serve() uint64 {
	defer a.listener.Close()
	var handlers sync.WaitGroup
	handlers.Go(a.machine.watch)
	// A process that has come and gone may still wait to be accepted. One that is
	// alive connects again when it is dropped, so the last round has a bound.
	for late := 0; late < maxConnections; {
		if a.stopped() {
			if late++; !waiting(a.listener) {
				break
			}
			_ = a.listener.SetDeadline(time.Now().Add(100 * time.Millisecond))
		}
		conn, err := a.listener.AcceptUnix()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
		case err != nil:
			a.warn(fmt.Errorf("accepting a process: %w", err))
			time.Sleep(100 * time.Millisecond)
		case a.connections.Load() >= maxConnections:
			a.warn(fmt.Errorf("%d processes are connected, and further ones must wait", maxConnections))
			_ = conn.Close()
		default:
			a.connections.Add(1)
			handlers.Go(func() {
				defer a.connections.Add(-1)
				defer conn.Close()
				a.handle(conn)
			})
		}
	}
	handlers.Wait()
	a.machine.close()
	return a.served
}

// Stop makes Serve finish. The processes run on.
func (a *Agent) Stop() {
	a.stopOnce.Do(func() {
		close(a.stopping)
		_ = a.listener.SetDeadline(time.Now())
	})
}

func (a *Agent) stopped() bool {
	select {
	case <-a.stopping:
		return true
	default:
		return false
	}
}

// Idle reports whether no process is connected.
func (a *Agent) Idle() bool { return a.connections.Load() == 0 }

func (a *Agent) handle(conn *net.UnixConn) {
	message := make([]byte, remote.MaxHello)
	_ = conn.SetReadDeadline(time.Now().Add(helloPatience))
	n, fd, err := receive(conn, message)
	_ = conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) && waiting(conn) { // it was this process that stalled
		n, fd, err = receive(conn, message)
	}
	if err != nil {
		return
	}
	hello := remote.ParseHello(message[:n])
	if fd < 0 {
		a.control(conn, hello)
		return
	}
	source, err := remote.Open(hello, fd)
	_ = unix.Close(fd)
	if err != nil {
		a.warn(fmt.Errorf("process %.16q is not traced: %w", hello["pid"], err))
		return
	}
	defer source.Close()
	p := a.add(conn, hello)
	defer a.remove(p)
	a.pump(p, source)
}

func (a *Agent) add(conn *net.UnixConn, hello remote.Hello) *process {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.served++
	p := newProcess(a.served, conn, hello)
	a.processes[p.id] = p
	return p
}

func (a *Agent) remove(p *process) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.processes, p.id)
}

func (a *Agent) warn(err error) {
	if err == nil {
		return
	}
	a.warnMu.Lock()
	defer a.warnMu.Unlock()
	if len(a.warned) == maxWarnings {
		clear(a.warned)
	}
	if !a.warned[err.Error()] {
		a.warned[err.Error()] = true
		a.options.Warn(err)
	}
}
