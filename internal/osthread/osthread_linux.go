// Package osthread identifies the OS thread of a goroutine that is locked to it.
package osthread

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Lock keeps the calling goroutine on its thread until Unlock.
func Lock() { runtime.LockOSThread() }

// Unlock undoes Lock.
func Unlock() { runtime.UnlockOSThread() }

// ID returns the id of the calling thread.
func ID() uint64 { return uint64(syscall.Gettid()) }

// Alive reports whether the thread with this id still exists.
func Alive(id uint64) bool {
	return !errors.Is(syscall.Tgkill(os.Getpid(), int(id), 0), syscall.ESRCH)
}
