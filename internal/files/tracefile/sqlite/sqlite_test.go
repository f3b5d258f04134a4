//go:build !nosqlite

package sqlite_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/sqlitetest"
)

const (
	pageSize = 4096
	table    = "CREATE TABLE t (id INTEGER PRIMARY KEY, value TEXT);"
)

// fill returns the statement that adds rows to the table.
func fill(rows int) string {
	return fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) "+
		"INSERT INTO t (value) SELECT 'value ' || i FROM n;", rows)
}

func values(db *sqlite.DB) (all []string, err error) {
	t := db.Table("t")
	value := t.Need("value")
	for t.Next() {
		all = append(all, value.Text())
	}
	return all, db.Err()
}

// valuesIn reads a database that is no file.
func valuesIn(t *testing.T, content []byte) ([]string, error) {
	db, err := sqlite.Open(t.Context(), sqlite.Source{Content: bytes.NewReader(content)})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return values(db)
}

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func filesIn(t *testing.T, folder string) map[string]string {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	all := map[string]string{}
	for _, entry := range entries {
		all[entry.Name()] = string(read(t, filepath.Join(folder, entry.Name())))
	}
	return all
}

func TestColumnsThatAreAbsentNullOrOfAnotherType(t *testing.T) {
	db := sqlitetest.Open(t, sqlitetest.Create(t, "PRAGMA encoding = 'UTF-16le'",
		`CREATE TABLE "a""b" (Number, text); INSERT INTO "a""b" VALUES (-1, 'é'), (NULL, x'00ff'), ('x', NULL)`))
	rows := db.Table(`A"B`)
	number := rows.Need("number")
	text := rows.Need("text")
	absent := rows.Find("absent")
	var got []string
	for rows.Next() {
		got = append(got, fmt.Sprintf("%v %x %d %q", number.IsNumber(), number.Uint(), number.Uint32(), text.Text()))
		assert.False(t, absent.IsNumber())
		assert.Empty(t, absent.Text())
	}
	assert.Equal(t, []string{`true ffffffffffffffff 0 "é"`, `false 0 0 "\x00\xff"`, `false 0 0 ""`}, got)

	none := db.Table("absent")
	none.Need("anything")
	assert.False(t, none.Next())
	require.NoError(t, db.Err())

	db.Table(`a"b`).Need("absent")
	assert.ErrorContains(t, db.Err(), `it has no column "absent"`)
}

func TestRowsAreFoundByIDWithOrWithoutAKey(t *testing.T) {
	for _, columns := range []string{"(id INTEGER PRIMARY KEY, value)", "(id, value)",
		"(id PRIMARY KEY, value) WITHOUT ROWID", "(id, value, PRIMARY KEY (value, id))"} {
		db := sqlitetest.Open(t, sqlitetest.Create(t, "CREATE TABLE t "+columns,
			"INSERT INTO t VALUES (7, 'seven'), (0, 'zero')",
			"CREATE TABLE uses (name); INSERT INTO uses VALUES (0), (NULL), (7), (1), (7)"))
		texts := db.Texts("t", "value")
		uses := db.Table("uses")
		name := uses.Need("name")
		var got []string
		for uses.Next() {
			got = append(got, texts.Of(name))
		}
		require.NoError(t, db.Err(), columns)
		assert.Equal(t, []string{"zero", "", "seven", "", "seven"}, got, columns)
	}
}

func TestALogIsReadAndNoFileIsTouched(t *testing.T) {
	original, execute := sqlitetest.Writer(t)
	execute("PRAGMA journal_mode = WAL;" + table + fill(1) + "PRAGMA wal_checkpoint(TRUNCATE);" + fill(2000))

	for want, suffixes := range map[int][]string{2001: {"", "-wal"}, 1: {""}} {
		folder := t.TempDir()
		path := filepath.Join(folder, "file:a b%20?mode=rw#é.db")
		for _, suffix := range suffixes {
			require.NoError(t, os.WriteFile(path+suffix, read(t, original+suffix), 0o400))
		}
		link := filepath.Join(t.TempDir(), "link")
		require.NoError(t, os.Symlink(path, link))
		require.NoError(t, os.Chmod(folder, 0o500))
		before := filesIn(t, folder)
		t.Run(fmt.Sprint(suffixes), func(t *testing.T) {
			got, err := values(sqlitetest.Open(t, link))
			require.NoError(t, err)
			assert.Len(t, got, want)
		})
		assert.Equal(t, before, filesIn(t, folder))
		assert.True(t, sqlite.IsCompanion(path+"-wal"))
		assert.False(t, sqlite.IsCompanion(path+"x-wal"))
		require.NoError(t, os.Chmod(folder, 0o700))
	}
}

func TestADatabaseThatIsBeingWrittenIsRefused(t *testing.T) {
	path, execute := sqlitetest.Writer(t)
	execute(table)
	db := sqlitetest.Open(t, path)
	execute(fill(2000))
	assert.ErrorContains(t, db.Err(), "changed while it was read")

	// A transaction that outgrows the cache changes the file before it is committed.
	execute("PRAGMA cache_size = 10; BEGIN;" + fill(20000))
	_, err := sqlitetest.TryOpen(t, path)
	assert.ErrorContains(t, err, "half written")
	execute("COMMIT")
}

func TestADatabaseThatIsCutOffIsAnError(t *testing.T) {
	whole := read(t, sqlitetest.Create(t, table, fill(2000)))
	got, err := valuesIn(t, whole)
	require.NoError(t, err)
	require.Len(t, got, 2000)
	for _, size := range []int{16, 99, 100, pageSize, len(whole) - pageSize, len(whole) - 1} {
		_, err := valuesIn(t, whole[:size])
		assert.ErrorContains(t, err, "the database is cut off", size)
		assert.NotErrorIs(t, err, io.ErrUnexpectedEOF, "a replay would go on")
	}
	packed := io.MultiReader(bytes.NewReader(whole[:pageSize]), iotest.ErrReader(io.ErrUnexpectedEOF))
	_, err = sqlite.Open(t.Context(), sqlite.Source{Content: packed})
	assert.ErrorContains(t, err, "the database is cut off")
}

func TestDamageGivesRowsOrAnError(t *testing.T) {
	whole := read(t, sqlitetest.Create(t, table, fill(600)))
	random := rand.New(rand.NewPCG(1, 2))
	failures := 0
	for range 300 {
		damaged := slices.Clone(whole)
		page := random.IntN(len(whole) / pageSize)
		for range 4 {
			damaged[page*pageSize+random.IntN(128)] = byte(random.Uint32())
		}
		if _, err := valuesIn(t, damaged); err != nil {
			failures++
		}
	}
	assert.Greater(t, failures, 50)

	clear(whole[2*pageSize:])
	_, err := valuesIn(t, whole)
	assert.ErrorContains(t, err, `table "t": the database is damaged`)
}

func TestPagesThatRepeatDoNotGiveEndlessRows(t *testing.T) {
	const interiorPage, children, levels = 5, 400, 5
	content := read(t, sqlitetest.Create(t, table, fill(1)))
	leaf := content[pageSize:]
	content = content[:pageSize:pageSize]
	for level := range levels {
		child := uint32(level + 3)
		page := make([]byte, pageSize)
		page[0] = interiorPage
		binary.BigEndian.PutUint16(page[3:], children)
		binary.BigEndian.PutUint16(page[5:], pageSize-5*children)
		binary.BigEndian.PutUint32(page[8:], child)
		for i := range children {
			cell := pageSize - 5*(i+1)
			binary.BigEndian.PutUint16(page[12+2*i:], uint16(cell))
			binary.BigEndian.PutUint32(page[cell:], child)
		}
		content = append(content, page...)
	}
	content = append(content, leaf...)
	binary.BigEndian.PutUint32(content[28:], levels+2)
	_, err := valuesIn(t, content)
	assert.ErrorContains(t, err, "more rows than fit in the file")
}

func TestTheFilesOwnSQLIsNotEvaluated(t *testing.T) {
	const endless = "CREATE VIEW t AS WITH RECURSIVE n(value) AS (SELECT 1 UNION ALL SELECT value FROM n) " +
		"SELECT value FROM n WHERE value = 0;"
	const edit = "PRAGMA writable_schema = ON;"
	for sql, want := range map[string]string{
		endless: "it is a view",
		endless + edit + "UPDATE sqlite_schema SET type = 'table', rootpage = 1": "damaged",
		table + edit + "UPDATE sqlite_schema SET rootpage = 0, sql = 'CREATE VIRTUAL TABLE t USING fts5(value)'": "" +
			"virtual table",
		"CREATE TABLE t (id, value AS (hex(id))); INSERT INTO t VALUES (1)": "is computed",
		table + "INSERT INTO t VALUES (1, zeroblob(17 << 20))":              "longer than the limit of 16 MiB",
	} {
		_, err := valuesIn(t, read(t, sqlitetest.Create(t, sql)))
		assert.ErrorContains(t, err, want, sql)
	}
}

func TestALongTextIsCut(t *testing.T) {
	got, err := values(sqlitetest.Open(t, sqlitetest.Create(t, table, "INSERT INTO t VALUES (1, hex(zeroblob(1e6)))")))
	require.NoError(t, err)
	assert.Equal(t, []string{strings.Repeat("0", 64<<10)}, got)
}

func TestReadingEndsWithItsContextAndLeavesNoFile(t *testing.T) {
	content := read(t, sqlitetest.Create(t, table, fill(100_000)))
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	db, err := sqlite.Open(ctx, sqlite.Source{Content: bytes.NewReader(content)})
	require.NoError(t, err)
	rows := db.Table("t")
	require.True(t, rows.Next())
	cancel()
	assert.False(t, rows.Next())
	assert.ErrorIs(t, db.Err(), context.Canceled)
	assert.NoError(t, db.Close())
	assert.Empty(t, filesIn(t, temporary))
}
