//go:build !linux

// Package osthread identifies the OS thread of a goroutine that is locked to it.
package osthread

import (
	"fmt"
	"runtime"
)

// Lock does nothing: the goroutine itself stands for the thread.
func Lock() {}

// Unlock does nothing.
func Unlock() {}

// ID returns the id of the calling goroutine.
// Only test sources run off Linux, so speed does not matter.
func ID() (id uint64) {
	stack := make([]byte, 40)
	_, _ = fmt.Sscanf(string(stack[:runtime.Stack(stack, false)]), "goroutine %d", &id)
	return id
}

// Alive reports true: there is no telling.
func Alive(uint64) bool { return true }
