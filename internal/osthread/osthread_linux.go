// Package osthread identifies the OS thread of a goroutine that is locked to it.
package osthread

import (
	"errors"
	"os"
	"syscall"
)

// ID returns the id of the calling thread.
func ID() uint64 { return uint64(syscall.Gettid()) }

// Alive reports whether the thread with this id still exists.
func Alive(id uint64) bool {
	return !errors.Is(syscall.Tgkill(os.Getpid(), int(id), 0), syscall.ESRCH)
}
