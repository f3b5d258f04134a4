package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

// This file finds the bytes of a database, and checks that they are whole. The format is described at
// https://sqlite.org/fileformat2.html.

const (
	mark        = "SQLite format 3\x00"
	journalMark = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"

	logSuffix     = "-wal"
	indexSuffix   = "-shm"
	journalSuffix = "-journal"

	headerSize = 100

	// The places of the header's fields.
	pageSizeAt      = 16
	readVersionAt   = 19
	changeCounterAt = 24
	pageCountAt     = 28
	validForAt      = 92

	// loggingVersion is the read version of a database that uses a write-ahead log.
	loggingVersion = 2

	smallestPage = 512
	largestPage  = 1 << 16
)

// Recognises reports whether a file that begins with head is a database.
func Recognises(head []byte) bool { return bytes.HasPrefix(head, []byte(mark)) }

// IsCompanion reports whether a file is one that SQLite keeps beside a database.
func IsCompanion(path string) bool {
	for _, suffix := range [...]string{logSuffix, indexSuffix, journalSuffix} {
		if database, found := strings.CutSuffix(path, suffix); found {
			return isRegular(database) || isRegular(database+".gz")
		}
	}
	return false
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// storage holds the files of an open database.
type storage struct {
	Files
	unpacked extsort.Spool
	log      *os.File // or nil
	watched  []watchedFile
}

// A watchedFile is a file that is read in place, with how it was at first.
type watchedFile struct {
	file *os.File
	info fs.FileInfo
}

// open reads a plain file in place. It copies any other to a temporary file, which has no name.
func (s *storage) open(source Source) error {
	s.Log = io.NewSectionReader(strings.NewReader(""), 0, 0)
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(source.Content, header); err != nil {
		return describeReadError(err)
	}
	size, err := declaredSize(header)
	if err != nil {
		return err
	}
	if source.File != nil && beginsWith(source.File, mark) {
		s.Main, err = s.watch(source.File)
	} else {
		err = s.unpack(io.MultiReader(bytes.NewReader(header), source.Content))
	}
	if err == nil && source.File != nil {
		err = s.openCompanions(source.File, header[readVersionAt] == loggingVersion)
	}
	if err == nil && s.Log.Size() == 0 && s.Main.Size() < size {
		return fmt.Errorf("%w: it has %d of its %d bytes; %s", errCutOff, s.Main.Size(), size, copyAgain)
	}
	return err
}

// errCutOff is not [io.ErrUnexpectedEOF], after which a replay would go on. Any table may have pages at the end.
var errCutOff = errors.New("the database is cut off")

const copyAgain = "copy or export it again"

func describeReadError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w; %s", errCutOff, copyAgain)
	}
	return err
}

// declaredSize returns the size that a header gives its database, or zero if it gives none.
func declaredSize(header []byte) (int64, error) {
	pageSize := uint(binary.BigEndian.Uint16(header[pageSizeAt:]))
	if pageSize == 1 {
		pageSize = largestPage
	}
	if pageSize < smallestPage || bits.OnesCount(pageSize) != 1 {
		return 0, Damaged(errors.New("its header has no page size"))
	}
	number := func(at int) int64 { return int64(binary.BigEndian.Uint32(header[at:])) }
	if number(changeCounterAt) != number(validForAt) {
		return 0, nil
	}
	return number(pageCountAt) * int64(pageSize), nil
}

// Damaged returns the error of a database that breaks SQLite's format.
func Damaged(cause error) error {
	return fmt.Errorf("the database is damaged: %w; %s", cause, copyAgain)
}

func beginsWith(file io.ReaderAt, mark string) bool {
	start := make([]byte, len(mark))
	_, err := file.ReadAt(start, 0)
	return err == nil && string(start) == mark
}

func (s *storage) watch(file *os.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	s.watched = append(s.watched, watchedFile{file, info})
	return io.NewSectionReader(file, 0, info.Size()), nil
}

func (s *storage) unpack(content io.Reader) error {
	if _, err := io.Copy(spoolWriter{&s.unpacked}, content); err != nil {
		return describeReadError(err)
	}
	s.Main = io.NewSectionReader(&s.unpacked, 0, s.unpacked.Len())
	return nil
}

type spoolWriter struct{ *extsort.Spool }

func (w spoolWriter) Write(p []byte) (int, error) { return len(p), w.Append(p) }

// openCompanions looks for the log or the journal where SQLite would, if the file were unpacked.
func (s *storage) openCompanions(file *os.File, hasLog bool) error {
	path, err := filepath.EvalSymlinks(file.Name())
	if err != nil {
		path = file.Name()
	}
	if s.unpacked.Len() > 0 {
		path = strings.TrimSuffix(path, ".gz")
	}
	if !hasLog {
		return checkJournal(path + journalSuffix)
	}
	if !isRegular(path + logSuffix) {
		return nil
	}
	s.log, err = os.Open(path + logSuffix)
	if err != nil {
		return fmt.Errorf("part of the database is in its log: %w", err)
	}
	s.Log, err = s.watch(s.log)
	return err
}

// checkJournal refuses a database that has half of a transaction. Only a writer could take that back.
func checkJournal(path string) error {
	if !isRegular(path) {
		return nil
	}
	journal, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("the database may be half written: %w", err)
	}
	defer journal.Close()
	if beginsWith(journal, journalMark) {
		return fmt.Errorf("the database is half written, as %s shows; wait for the profiler to end, "+
			"or if it was killed, repair the file with `sqlite3 FILE .tables`", path)
	}
	return nil
}

// checkUnchanged stands in for SQLite's locks, which would hold up a writer.
func (s *storage) checkUnchanged() error {
	for _, watched := range s.watched {
		now, err := watched.file.Stat()
		if err != nil {
			return err
		}
		if now.Size() != watched.info.Size() || !now.ModTime().Equal(watched.info.ModTime()) {
			return errors.New("the database changed while it was read; wait for the program that writes it to end")
		}
	}
	return nil
}

func (s *storage) close() error {
	err := s.unpacked.Close()
	if s.log != nil {
		err = errors.Join(err, s.log.Close())
	}
	return err
}
