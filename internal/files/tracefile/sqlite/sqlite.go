// Package sqlite reads the tables of an SQLite database that nobody vouches for.
//
// [Open] gives a [DB], and that gives a [Table], whose rows are read in turn or by their id. Only stored columns of
// plain tables are read, with no join and no sort. So no SQL of the file's own is evaluated, the time grows with the
// file, and the memory does not. Nothing is written or locked.
//
// As with a [bufio.Scanner], the first error ends all reading, and [DB.Err] returns it.
package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

const (
	// maxTables bounds the tables and views of a database.
	maxTables = 1 << 16

	// progressStep is the number of rows between two lines of progress.
	progressStep = 2_000_000
)

// A Source is where a database comes from.
type Source struct {
	// Content is the database from its first byte, unpacked.
	Content io.Reader

	// File is the regular file that Content comes from, or nil. It must stay open as long as the database.
	File *os.File

	// Progress, if set, is told now and then how many rows have been read.
	Progress func(rows int64)
}

// A DB is an open database.
type DB struct {
	ctx      context.Context
	storage  storage
	conn     Conn
	isPlain  map[string]bool // by the name of a table or a view, in lower case
	progress func(rows int64)
	rows     int64
	err      error
}

// Open opens a database, whose reading ends when ctx does.
func Open(ctx context.Context, source Source) (*DB, error) {
	if Connect == nil {
		return nil, errors.New("it is an SQLite database, and this program was built without the driver")
	}
	db := &DB{ctx: ctx, isPlain: map[string]bool{}, progress: source.Progress}
	err := db.storage.open(source)
	if err == nil {
		db.conn, err = Connect(ctx, db.storage.Files)
	}
	db.Fail(err)
	db.listTables()
	if err := db.Err(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (db *DB) listTables() {
	schema := &Table{db: db, name: "sqlite_schema", exists: true}
	kind := schema.add("type")
	name := schema.add("name")
	rootPage := schema.add("rootpage")
	for schema.Next() {
		if kind.Text() != "table" && kind.Text() != "view" {
			continue
		}
		// A virtual table has no pages.
		db.isPlain[strings.ToLower(name.Text())] = kind.Text() == "table" && rootPage.Int() > 0
		if len(db.isPlain) > maxTables {
			db.Fail(fmt.Errorf("the database has more tables than the limit of %d", maxTables))
		}
	}
}

// Has reports whether the database has a table or a view, in any letter case.
func (db *DB) Has(name string) bool {
	_, found := db.isPlain[strings.ToLower(name)]
	return found
}

// Tables returns the names of the plain tables that begin with a prefix. Both are in lower case.
func (db *DB) Tables(prefix string) []string {
	names := slices.Sorted(maps.Keys(db.isPlain))
	return slices.DeleteFunc(names, func(name string) bool {
		return !db.isPlain[name] || !strings.HasPrefix(name, prefix)
	})
}

// Fail ends the reading with an error, unless that is nil or there is one already.
func (db *DB) Fail(err error) {
	if db.err == nil {
		db.err = err
	}
}

// Failed reports whether the reading has ended early. It costs less than [DB.Err].
func (db *DB) Failed() bool { return db.err != nil || db.ctx.Err() != nil }

// Err returns why the reading has ended early, or why what was read cannot be trusted.
func (db *DB) Err() error { return cmp.Or(db.ctx.Err(), db.storage.checkUnchanged(), db.err) }

// Close frees the connection and the temporary file.
func (db *DB) Close() error {
	var err error
	if db.conn != nil {
		err = db.conn.Close()
	}
	return errors.Join(err, db.storage.close())
}

func (db *DB) countRow() {
	db.rows++
	if db.progress != nil && db.rows%progressStep == 0 {
		db.progress(db.rows)
	}
}
