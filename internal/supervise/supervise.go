// Package supervise runs a program beside a reader, which is this binary
// executed again. The process between them does so little that a crash of the
// reader cannot end the program, even where it is a container's first process.
package supervise

import (
	"os"
	"time"
)

// readerName is the reader's argv[0] and its name in ps.
const readerName = "otelgpu-reader"

// Config says what [Run] starts. A nil environment means this process's own.
type Config struct {
	Command []string // looked up in the PATH of Env, as a shell would
	Env     []string

	ReaderArgs []string // those after argv[0]
	ReaderEnv  []string

	// Listener stays open from one reader to the next, so that connections wait
	// and are not refused. It may be nil.
	Listener *os.File

	// FinishLimit is how long the reader gets after the program has ended.
	FinishLimit time.Duration

	// Warn hears of trouble with the reader, on a goroutine of its own. It may be nil.
	Warn func(error)
}

// Run starts a reader and, once that is ready, the program. It returns when
// both have ended. The status is always the one to exit with, after printing
// the error if there is one. A first reader that exits before it is ready has
// explained itself: its exit code comes back without an error.
//
// Run is the last thing that a process does. It reaps every child, so nothing
// else may start one meanwhile, and signals stay caught when it returns.
func Run(c Config) (Status, error) { return run(c) }

// A Link is a reader's connection to its supervisor.
type Link struct {
	Listener *os.File // [Config.Listener]
	Restarts int      // how many readers came before this one

	Finish   <-chan struct{} // closed when the program has ended
	Orphaned <-chan struct{} // closed if the supervisor died; the program may run on

	conn *os.File
}

// Reader reports whether this process is a reader. If so, it no longer ends on
// the signals that the supervisor forwards, nor on SIGPIPE, and should not act
// on them: they are meant for the program. Call it first thing in main.
func Reader() (*Link, bool) { return reader() }

// Ready tells the supervisor that the reader has opened its outputs.
func (l *Link) Ready() { tell(l.conn, readyMessage) }

// A message is one byte. Any other from the reader is a signal that it got.
const (
	readyMessage  = 0 // from the reader
	finishMessage = 0 // to the reader
)

// tell drops its error: each side learns otherwise that the other has gone.
func tell(conn *os.File, message byte) { _, _ = conn.Write([]byte{message}) }
