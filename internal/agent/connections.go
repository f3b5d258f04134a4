//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/remote"
)

const (
	// maxConnections is how many connections are served at once. A further one
	// waits, and the kernel keeps its rings even if its process ends meanwhile.
	maxConnections = 512

	// helloTimeout is how long a new connection may take to send its first message.
	helloTimeout = 2 * time.Second

	// lateAcceptTimeout bounds each accept after Stop.
	lateAcceptTimeout = 100 * time.Millisecond

	// acceptRetryDelay is the pause after an accept has failed, as it does when descriptors run out.
	acceptRetryDelay = 100 * time.Millisecond

	// descriptorSize is the number of bytes of a file descriptor in a control message.
	descriptorSize = 4
)

// acceptAll starts a handler for each connection, until the agent has been stopped and none waits.
func (a *Agent) acceptAll(handlers *sync.WaitGroup) {
	for !a.stopped() {
		a.accept(handlers)
	}
	// A process that has come and gone may still wait to be accepted. One that is
	// alive connects again when it is dropped, so this last round has a bound.
	for range maxConnections {
		if !hasInput(a.listener) {
			return
		}
		_ = a.listener.SetDeadline(time.Now().Add(lateAcceptTimeout))
		a.accept(handlers)
	}
}

func (a *Agent) accept(handlers *sync.WaitGroup) {
	conn, err := a.listener.AcceptUnix()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	if err != nil {
		a.warn(fmt.Errorf("accepting a process: %w", err))
		time.Sleep(acceptRetryDelay)
		return
	}
	waited := a.awaitRoom()
	handlers.Go(func() {
		defer func() { <-a.connections }()
		defer conn.Close()
		a.handle(conn, waited)
	})
}

// awaitRoom counts one more connection once there is room for it, and reports whether it had to wait.
func (a *Agent) awaitRoom() (waited bool) {
	select {
	case a.connections <- struct{}{}:
		return false
	default:
		a.warn(fmt.Errorf("%d processes are connected, and further ones must wait", maxConnections))
		a.connections <- struct{}{}
		return true
	}
}

// handle serves one connection. A traced process sends its rings with its first message,
// and `otelgpu control` sends none.
func (a *Agent) handle(conn *net.UnixConn, waited bool) {
	hello, rings, err := receiveHello(conn)
	if err != nil {
		return
	}
	if rings < 0 {
		a.serveControl(conn, hello)
		return
	}
	visible := renumber(hello, conn)
	source, err := remote.Open(hello, rings)
	_ = unix.Close(rings)
	if err != nil {
		a.warn(fmt.Errorf("process %.16q is not traced: %w", hello["pid"], err))
		return
	}
	defer source.Close()
	if a.options.Connected != nil {
		a.options.Connected()
	}
	a.warn(hello.CheckHook())
	if source.Resumed() {
		a.sawResumed.Store(true)
	}
	p := a.processes.add(conn, hello, visible)
	defer a.processes.remove(p)
	a.trace(p, source, waited)
}

// receiveHello reads a connection's first message, and the descriptor that came with it or else -1.
func receiveHello(conn *net.UnixConn) (hello remote.Hello, fd int, err error) {
	message := make([]byte, remote.MaxHello)
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout))
	n, fd, err := receive(conn, message)
	_ = conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) && hasInput(conn) {
		// The message is there, so it was the agent that stalled.
		n, fd, err = receive(conn, message)
	}
	if err != nil {
		return nil, -1, err
	}
	return remote.ParseHello(message[:n]), fd, nil
}

// receive reads one message, and the descriptor that came with it or else -1.
func receive(conn *net.UnixConn, message []byte) (n, fd int, err error) {
	// There is room for one descriptor, or two by padding. The kernel closes any more.
	control := make([]byte, unix.CmsgSpace(descriptorSize))
	n, controlSize, _, _, err := conn.ReadMsgUnix(message, control)
	fd = -1
	parsed, _ := unix.ParseSocketControlMessage(control[:max(controlSize, 0)])
	for i := range parsed {
		fds, _ := unix.ParseUnixRights(&parsed[i])
		for _, received := range fds {
			if fd < 0 && err == nil {
				fd = received
			} else {
				_ = unix.Close(received)
			}
		}
	}
	return n, fd, err
}

// hasInput reports whether a connection waits to be accepted, or a message to be read.
func hasInput(socket syscall.Conn) (ready bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				ready = n > 0
				return
			}
		}
	})
	return ready
}
