//go:build linux

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// portVariable gives each reader of a run the viewer's address, with the port that was picked.
const portVariable = "OTELGPU_READER_VIEW"

// pinPort picks a port if the address leaves that open, so that all of a run's readers
// have the same. The socket stays bound and never listens: the kernel then gives
// the port to nobody by chance, and lets a reader listen on it.
func pinPort(address string) (string, error) {
	host := address[:strings.LastIndexByte(address, ':')+1]
	if port, err := strconv.Atoi(address[len(host):]); err != nil || port != 0 {
		return address, nil // the reader tells what is wrong with it
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrInet4{})
	}
	var bound unix.Sockaddr
	if err == nil {
		bound, err = unix.Getsockname(fd)
	}
	if err != nil {
		return "", fmt.Errorf("picking the viewer's port: %w", os.NewSyscallError("bind", err))
	}
	return host + strconv.Itoa(bound.(*unix.SockaddrInet4).Port), nil
}
