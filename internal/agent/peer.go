//go:build linux

package agent

// This file finds out which process is at the other end of a connection.

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/remote"
)

// renumber gives a process the id that it has in the agent's namespace. Under a node's agent, that id is unique among
// the containers and is the one that the driver lists. It reports false if the agent cannot see the process.
func renumber(hello remote.Hello, conn *net.UnixConn) (visible bool) {
	peer, err := peerOf(conn)
	if err != nil || peer.Pid == 0 {
		return false
	}
	// A sandbox may answer with the id of the process that asks.
	if int(peer.Pid) != os.Getpid() {
		hello.Renumber(int64(peer.Pid))
	}
	return true
}

// peerOf returns what the kernel knows of the process that has connected.
func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer, errors.Join(controlErr, err)
}

// mayBeContained reports whether a process has a namespace of process ids inside the agent's, or has ended before
// that could be told. The id is zero for a process that the agent cannot see, as in the container beside a sidecar.
func mayBeContained(pid int) bool {
	if pid == 0 {
		return false
	}
	depth := namespaceDepth(pid)
	hasEnded := errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	return hasEnded || depth > max(namespaceDepth(os.Getpid()), 1)
}

// namespaceDepth returns the number of namespaces in which a process has an id, or zero if /proc does not say.
// Any user may read that, unlike the namespaces themselves.
func namespaceDepth(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		ids, found := strings.CutPrefix(line, "NSpid:")
		if found {
			return len(strings.Fields(ids))
		}
	}
	return 0
}
