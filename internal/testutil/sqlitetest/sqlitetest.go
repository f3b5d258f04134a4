//go:build !nosqlite

// Package sqlitetest makes SQLite databases for the tests of the importers.
package sqlitetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
	_ "github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite/driver" // for Open
)

// Writer returns the path of a new database, and what runs statements on it until the test ends.
func Writer(t testing.TB) (path string, execute func(sql string)) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "test.db")
	conn, err := sqlite3.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	execute = func(sql string) {
		t.Helper()
		require.NoError(t, conn.Exec(sql))
	}
	execute("PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF")
	return path, execute
}

// Create returns the path of a database that some statements have made.
func Create(t testing.TB, statements ...string) string {
	t.Helper()
	path, execute := Writer(t)
	for _, sql := range statements {
		execute(sql)
	}
	return path
}

// TryOpen opens a database in place, until the test ends.
func TryOpen(t testing.TB, path string) (*sqlite.DB, error) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	db, err := sqlite.Open(t.Context(), sqlite.Source{Content: file, File: file})
	if err == nil {
		t.Cleanup(func() { require.NoError(t, db.Close()) })
	}
	return db, err
}

// Open is [TryOpen] for a database that must open.
func Open(t testing.TB, path string) *sqlite.DB {
	t.Helper()
	db, err := TryOpen(t, path)
	require.NoError(t, err)
	return db
}
