package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

const (
	// smallestRow is fewer bytes than a row takes in a file, with the pointer to it.
	smallestRow = 5

	// maxText is where a text is cut. It leaves room for the longest symbols of kernels.
	maxText = 64 << 10

	// maxUnkeyed bounds the rows of a table that is read by id and has no primary key.
	maxUnkeyed = 1 << 20

	// idColumn is the column by which [Table.MoveTo] finds a row.
	idColumn = "id"

	// computedColumn is what the pragma table_xinfo says of a generated column that is not stored.
	computedColumn = 2
)

// A Table is a cursor on one table. Its columns are chosen first, with [Table.Need] and [Table.Find]. Its rows are
// then read with either [Table.Next] or [Table.MoveTo]. A table that the database lacks has no rows.
type Table struct {
	db     *DB
	name   string
	exists bool

	isStored map[string]bool // by the name of a column, in lower case
	keys     []string        // the columns of the primary key

	chosen    []string
	statement Statement // nil before the first row
	ended     bool
	rows      int64
	rowids    map[int64]int64 // by id, if that is not the primary key
}

// Table returns a new cursor.
func (db *DB) Table(name string) *Table {
	t := &Table{db: db, name: name, exists: db.Has(name), isStored: map[string]bool{}}
	if t.exists && !db.isPlain[strings.ToLower(name)] {
		t.fail(errors.New("it is a view or a virtual table, which is not read; give the file that the profiler wrote"))
	}
	if t.exists {
		t.listColumns()
	}
	return t
}

func (t *Table) listColumns() {
	const name, placeInKey, hidden = 1, 5, 6 // the pragma's columns
	list := &Table{db: t.db, name: t.name, exists: true}
	list.prepare("PRAGMA table_xinfo(" + quote(t.name) + ")")
	for list.Next() {
		column := strings.ToLower(Column{list, name}.Text())
		t.isStored[column] = Column{list, hidden}.Int() != computedColumn
		if (Column{list, placeInKey}).Int() > 0 {
			t.keys = append(t.keys, column)
		}
	}
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (t *Table) fail(err error) {
	if err != nil {
		t.db.Fail(fmt.Errorf("table %.100q: %w", t.name, err))
	}
}

// Need chooses a column that the table must have.
func (t *Table) Need(name string) Column {
	column := t.Find(name)
	if t.exists && column.table == nil {
		t.fail(fmt.Errorf("it has no column %q; it was edited, or is of a schema that otelgpu does not know", name))
	}
	return column
}

// Find chooses a column that the table may lack. It is then NULL in each row.
func (t *Table) Find(name string) Column {
	isStored, found := t.isStored[strings.ToLower(name)]
	if !found {
		return Column{}
	}
	if !isStored {
		t.fail(fmt.Errorf("its column %q is computed, which is not read; give the file that the profiler wrote", name))
	}
	return t.add(name)
}

func (t *Table) add(name string) Column {
	t.chosen = append(t.chosen, quote(name))
	return Column{t, len(t.chosen) - 1}
}

func (t *Table) selection() string {
	return "SELECT " + cmp.Or(strings.Join(t.chosen, ", "), "NULL") + " FROM " + quote(t.name)
}

func (t *Table) prepare(sql string) {
	if t.db.err == nil {
		var err error
		t.statement, err = t.db.conn.Prepare(sql)
		t.fail(err)
	}
}

func (t *Table) isReadable() bool { return t.exists && !t.ended && t.db.err == nil }

func (t *Table) step() bool {
	if !t.isReadable() {
		return false
	}
	found, err := t.statement.Step()
	t.fail(err)
	return found
}

// Next moves to the next row, in the order of the file, and reports whether there is one.
func (t *Table) Next() bool {
	if t.isReadable() && t.statement == nil {
		t.prepare(t.selection() + " NOT INDEXED")
	}
	if !t.step() {
		t.Close()
		return false
	}
	t.db.countRow()
	t.rows++
	// Pages that refer to one page many times make a small file seem to have any number of rows.
	if t.rows*smallestRow > t.db.storage.Main.Size()+t.db.storage.Log.Size() {
		t.fail(Damaged(errors.New("there are more rows than fit in the file")))
	}
	return t.db.err == nil
}

// MoveTo moves to the row that has an id in its column "id", and reports whether there is one.
func (t *Table) MoveTo(id int64) bool {
	if t.isReadable() && t.statement == nil {
		t.prepareToSearch()
	}
	if !t.isReadable() {
		return false
	}
	if t.rowids != nil {
		rowid, found := t.rowids[id]
		if !found {
			return false
		}
		id = rowid
	}
	t.fail(t.statement.Restart(id))
	return t.step()
}

// prepareToSearch keeps the ids of a table in memory if they are not its key, as after CREATE TABLE AS SELECT.
// Each search would otherwise read the whole table.
func (t *Table) prepareToSearch() {
	t.Need(idColumn)
	if len(t.keys) == 1 && t.keys[0] == idColumn {
		t.prepare(t.selection() + " WHERE id = ?")
		return
	}
	if _, hidesRowid := t.isStored["_rowid_"]; hidesRowid {
		t.fail(errors.New("it has no primary key"))
	}
	t.rowids = map[int64]int64{}
	all := &Table{db: t.db, name: t.name, exists: true}
	id := all.add(idColumn)
	rowid := all.add("_rowid_")
	for all.Next() {
		t.rowids[id.Int()] = rowid.Int()
		if len(t.rowids) > maxUnkeyed {
			t.fail(fmt.Errorf("it has no primary key, and more rows than the limit of %d for that", maxUnkeyed))
		}
	}
	t.prepare(t.selection() + " WHERE _rowid_ = ?")
}

// Close frees the cursor before the database does. [Table.Next] does so after the last row.
func (t *Table) Close() {
	if t.statement != nil && !t.ended {
		t.fail(t.statement.Close())
	}
	t.ended = true
	t.rowids = nil
}

// A Column gives one value of its table's present row. NULL reads as zero or as empty.
type Column struct {
	table *Table // nil if the table lacks the column
	index int
}

func (c Column) isReadable() bool { return c.table != nil && c.table.db.err == nil }

// IsNumber tells a number from NULL and from text.
func (c Column) IsNumber() bool { return c.isReadable() && c.table.statement.IsNumber(c.index) }

// Int returns a whole number.
func (c Column) Int() int64 {
	if !c.isReadable() {
		return 0
	}
	return c.table.statement.Int(c.index)
}

// Uint returns an id or a size. SQLite has only signed numbers, so a large one is stored as a negative one.
func (c Column) Uint() uint64 { return uint64(c.Int()) }

// Uint32 returns a count, or the nearest that fits.
func (c Column) Uint32() uint32 { return uint32(min(max(c.Int(), 0), 1<<32-1)) }

// Float returns any number.
func (c Column) Float() float64 {
	if !c.isReadable() {
		return 0
	}
	return c.table.statement.Float(c.index)
}

// Bytes returns a whole text or blob, which holds until the table moves.
func (c Column) Bytes() []byte {
	if !c.isReadable() {
		return nil
	}
	value, err := c.table.statement.Bytes(c.index)
	c.table.fail(err)
	return value
}

// Text returns a text, up to its first 64 KiB.
func (c Column) Text() string {
	value := c.Bytes()
	return string(value[:min(len(value), maxText)])
}
