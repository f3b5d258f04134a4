package sqlite

import (
	"context"
	"io"
)

// Connect opens a connection to the files of a database, which ends its statements once ctx ends. It is nil unless
// the program imports package driver, which takes long to compile and is only for the command.
var Connect func(ctx context.Context, files Files) (Conn, error)

// The limits of a connection.
const (
	MaxValue  = 16 << 20  // bytes of one text or blob
	MaxMemory = 256 << 20 // bytes
)

// Files are the bytes of a database. The engine gets no path, so it can neither write nor lock anything.
type Files struct {
	Main *io.SectionReader
	Log  *io.SectionReader // the write-ahead log, which is empty if there is none
}

// A Conn is a connection of the engine. It evaluates no view.
type Conn interface {
	Prepare(sql string) (Statement, error)

	// Close also closes the statements.
	Close() error
}

// A Statement is a query and its present row. Columns count from zero.
type Statement interface {
	// Restart goes back to before the first row, and sets the statement's one parameter.
	Restart(parameter int64) error

	// Step moves to the next row, and reports whether there is one.
	Step() (bool, error)

	IsNumber(column int) bool
	Int(column int) int64
	Float(column int) float64

	// Bytes returns a blob, or anything else as UTF-8. The result holds until the next step.
	Bytes(column int) ([]byte, error)

	Close() error
}
