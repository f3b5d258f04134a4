package outfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// longestLine is more than the bytes of any line that otelgpu writes.
const longestLine = 16 << 20

// A File is an output that this process alone writes. It is safe for concurrent use.
type File struct {
	target Target
	stream bool // it is not locked, and has no content to keep or to trim

	mu     sync.Mutex
	file   *os.File
	staged *stage // holds the writes while the earlier content is kept; else nil
}

// Name returns the path at which the file was opened.
func (f *File) Name() string { return f.target.Path }

// Write adds to the file. In a file of lines it takes back the part of a line that a full disk has let
// through, or that part would spoil the next line once there is room.
func (f *File) Write(data []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.staged != nil {
		return f.staged.write(data)
	}
	if f.stream {
		return f.file.Write(data)
	}
	end, err := f.file.Seek(0, io.SeekEnd) // logrotate may have emptied the file
	if err != nil {
		return 0, err
	}
	n, err := f.file.Write(data)
	if err != nil && n > 0 && f.target.Kind.hasLines {
		if truncateErr := f.file.Truncate(end); truncateErr == nil {
			n = 0
		}
	}
	return n, err
}

// KeepsEarlier reports whether the file still has its earlier content, and none of the writes.
func (f *File) KeepsEarlier() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.staged != nil
}

// Commit gives up the earlier content for what has been written, and what will be. It changes the file
// in place, so that its links, its owner and its mode stay.
func (f *File) Commit() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.staged == nil {
		return nil
	}
	err := f.reopenIfMoved()
	if err == nil {
		err = f.checkKindAgain()
	}
	if err == nil {
		err = f.copyStaged()
	}
	if err != nil {
		return fmt.Errorf("replacing %s: %w", f.Name(), err)
	}
	f.staged.discard()
	f.staged = nil
	return nil
}

// Rewrite replaces all of the file's content, as a write and [File.Commit] do. It may be called again and again,
// except for a stream, which is added to.
func (f *File) Rewrite(content []byte) error {
	f.mu.Lock()
	if f.staged != nil {
		f.staged.discard()
	}
	if !f.stream {
		f.staged = &stage{folder: filepath.Dir(f.target.Path)}
	}
	f.mu.Unlock()
	_, err := f.Write(content)
	if err != nil {
		return err
	}
	return f.Commit()
}

// IsStream reports whether the file is a pipe, a device or a descriptor of the caller's.
func (f *File) IsStream() bool { return f.stream }

// reopenIfMoved is for a traced program that has renamed or removed the earlier file. That file is then left as
// it is, and the writes go to the file that has the target's path.
func (f *File) reopenIfMoved() error {
	opened, err := f.file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(f.target.Path)
	if err == nil && os.SameFile(opened, named) {
		return nil
	}
	if isStream(f.target.Path) { // Opening a pipe could wait for ever.
		return fmt.Errorf("another process has put a pipe, a device or a folder there; %w", errBusy)
	}
	reopened, err := f.target.open()
	if err != nil {
		return err
	}
	_ = f.file.Close() // Nothing has been written to it.
	f.file = reopened.file
	return nil
}

// checkKindAgain is for a traced program that has been given the same name for a file of its own.
func (f *File) checkKindAgain() error {
	head, err := io.ReadAll(io.NewSectionReader(f.file, 0, headSize))
	if err != nil || len(head) == 0 || f.target.Kind.knows(head) {
		return err
	}
	return fmt.Errorf("another process has written to it meanwhile; %w", errBusy)
}

// copyStaged first writes the part that makes the file longer, so that a full disk leaves it as it was.
func (f *File) copyStaged() error {
	earlierSize := f.size()
	err := f.copyStagedPart(earlierSize, f.staged.size)
	if err != nil {
		return errors.Join(err, f.file.Truncate(earlierSize))
	}
	err = f.copyStagedPart(0, min(earlierSize, f.staged.size))
	if err != nil {
		return err
	}
	return f.file.Truncate(f.staged.size)
}

func (f *File) copyStagedPart(start, end int64) error {
	if start >= end {
		return nil
	}
	_, err := io.Copy(io.NewOffsetWriter(f.file, start), io.NewSectionReader(f.staged.content(), start, end-start))
	return err
}

// Close discards the writes that have not been committed.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.staged != nil {
		f.staged.discard()
	}
	return f.file.Close()
}

// size returns zero for a stream.
func (f *File) size() int64 {
	info, err := f.file.Stat()
	if err != nil || f.stream {
		return 0
	}
	return info.Size()
}

// endLastLine removes a last line that a crash has cut short. Any other gets its missing newline.
func (f *File) endLastLine() error {
	size := f.size()
	if size == 0 {
		return nil
	}
	tail := make([]byte, min(size, longestLine))
	_, err := f.file.ReadAt(tail, size-int64(len(tail)))
	if err != nil {
		return err
	}
	line := tail[bytes.LastIndexByte(tail, '\n')+1:]
	cutBeforeItsKey := len(line) < len(`{"resourceMetrics"`) && bytes.HasPrefix(line, []byte("{"))
	isOurs := f.target.Kind.knows(line) || cutBeforeItsKey
	switch {
	case len(line) == 0:
		return nil
	case isOurs && !json.Valid(line):
		return f.file.Truncate(size - int64(len(line)))
	}
	_, err = f.Write([]byte("\n"))
	return err
}
