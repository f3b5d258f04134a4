//go:build !nosqlite

package driver

import (
	"io"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// The names that the engine knows the files by.
const (
	mainName = "database"
	logName  = mainName + "-wal"
)

// A fileSystem is all that the engine sees of the disk: one database and its log, both read-only.
// The engine's own readervfs would leave out the log.
type fileSystem struct{ files sqlite.Files }

func (s *fileSystem) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	flags = flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE) | vfs.OPEN_READONLY
	switch name {
	case mainName:
		return file{s.files.Main}, flags, nil
	case logName:
		return file{s.files.Log}, flags, nil
	}
	return nil, flags, sqlite3.CANTOPEN
}

func (s *fileSystem) Access(name string, _ vfs.AccessFlag) (bool, error) {
	return name == mainName || name == logName && s.files.Log.Size() > 0, nil
}

func (*fileSystem) Delete(string, bool) error { return sqlite3.IOERR_DELETE }

func (*fileSystem) FullPathname(name string) (string, error) { return name, nil }

// A file grants every lock, since no other connection can have it.
type file struct{ *io.SectionReader }

func (f file) Size() (int64, error) { return f.SectionReader.Size(), nil }

func (file) WriteAt([]byte, int64) (int, error)              { return 0, sqlite3.READONLY }
func (file) Truncate(int64) error                            { return sqlite3.READONLY }
func (file) Sync(vfs.SyncFlag) error                         { return nil }
func (file) Lock(vfs.LockLevel) error                        { return nil }
func (file) Unlock(vfs.LockLevel) error                      { return nil }
func (file) CheckReservedLock() (bool, error)                { return false, nil }
func (file) SectorSize() int                                 { return 0 }
func (file) DeviceCharacteristics() vfs.DeviceCharacteristic { return 0 }
func (file) Close() error                                    { return nil }
