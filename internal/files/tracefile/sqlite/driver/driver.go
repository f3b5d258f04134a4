//go:build !nosqlite

// Package driver gives package sqlite its engine, github.com/ncruces/go-sqlite3. Importing it is enough.
//
// Only the command and tests import it, because the engine is large and takes long to compile. The build tag
// nosqlite leaves it out of those too.
package driver

import (
	"context"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

func init() { sqlite.Connect = connect }

// settings lets SQLite keep the index of a write-ahead log in memory, and not in a file. It also has SQLite check
// each page that it reads.
const settings = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cell_size_check = ON"

// options turn off what a file could have evaluated, and the merging of its log into it.
var options = map[sqlite3.DBConfig]bool{
	sqlite3.DBCONFIG_ENABLE_VIEW:      false,
	sqlite3.DBCONFIG_ENABLE_TRIGGER:   false,
	sqlite3.DBCONFIG_TRUSTED_SCHEMA:   false,
	sqlite3.DBCONFIG_DEFENSIVE:        true,
	sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE: true,
}

type conn struct {
	engine     *sqlite3.Conn
	vfsName    string
	statements map[*statement]bool // those that are open
}

func connect(ctx context.Context, files sqlite.Files) (sqlite.Conn, error) {
	system := &fileSystem{files}
	c := &conn{vfsName: fmt.Sprintf("otelgpu-%p", system), statements: map[*statement]bool{}}
	vfs.Register(c.vfsName, system)
	if err := c.open(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *conn) open(ctx context.Context) (err error) {
	defer describe(&err)
	limited := sqlite3.WithMaxMemory(ctx, sqlite.MaxMemory)
	c.engine, err = sqlite3.OpenContext(limited, "file:"+mainName+"?mode=ro&vfs="+c.vfsName)
	if err != nil {
		return err
	}
	c.engine.SetInterrupt(ctx)
	c.engine.Limit(sqlite3.LIMIT_LENGTH, sqlite.MaxValue)
	for option, on := range options {
		if _, err := c.engine.Config(option, on); err != nil {
			return err
		}
	}
	return c.engine.Exec(settings)
}

// describe is deferred. It puts the engine's errors in a user's words, and makes errors of its panics. The engine
// panics when it is out of memory, and where SQLite would leave its memory's bounds.
func describe(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the database is damaged, or needs more memory than the limit of %d MiB: %v",
			sqlite.MaxMemory>>20, cause)
	}
	switch {
	case *err == nil:
	case errors.Is(*err, sqlite3.TOOBIG):
		*err = fmt.Errorf("a value is longer than the limit of %d MiB", sqlite.MaxValue>>20)
	case errors.Is(*err, sqlite3.CORRUPT), errors.Is(*err, sqlite3.NOTADB):
		// The message may quote the file.
		*err = sqlite.Damaged(fmt.Errorf("%.200q", (*err).Error()))
	}
}

func (c *conn) Prepare(sql string) (_ sqlite.Statement, err error) {
	defer describe(&err)
	prepared, _, err := c.engine.Prepare(sql)
	if err != nil {
		return nil, err
	}
	s := &statement{engine: prepared, conn: c}
	c.statements[s] = true
	return s, nil
}

func (c *conn) Close() (err error) {
	defer describe(&err)
	defer vfs.Unregister(c.vfsName)
	for s := range c.statements {
		_ = s.Close() // It repeats the error of the last step.
	}
	return c.engine.Close()
}

type statement struct {
	engine *sqlite3.Stmt
	conn   *conn
}

func (s *statement) Restart(parameter int64) (err error) {
	defer describe(&err)
	if err := s.engine.Reset(); err != nil {
		return err
	}
	return s.engine.BindInt64(1, parameter)
}

func (s *statement) Step() (found bool, err error) {
	defer describe(&err)
	found = s.engine.Step()
	return found, s.engine.Err()
}

func (s *statement) IsNumber(column int) bool {
	kind := s.engine.ColumnType(column)
	return kind == sqlite3.INTEGER || kind == sqlite3.FLOAT
}

func (s *statement) Int(column int) int64 { return s.engine.ColumnInt64(column) }

func (s *statement) Float(column int) float64 { return s.engine.ColumnFloat(column) }

func (s *statement) Bytes(column int) (value []byte, err error) {
	defer describe(&err)
	switch s.engine.ColumnType(column) {
	case sqlite3.NULL:
	case sqlite3.BLOB:
		value = s.engine.ColumnRawBlob(column)
	default:
		value = s.engine.ColumnRawText(column)
	}
	return value, s.engine.Err()
}

func (s *statement) Close() (err error) {
	defer describe(&err)
	delete(s.conn.statements, s)
	return s.engine.Close()
}
