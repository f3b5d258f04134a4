//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
)

// longestLine is that of an output file, with room to spare.
const longestLine = 16 << 20

// openAlone opens a file to add to it, unless another otelgpu is writing it. keep
// says how much of what is there stays. Pipes and devices are just opened.
func openAlone(path string, keep func(file *os.File, size int64) int64) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	// Some file systems have no locks, and give another error.
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another otelgpu is writing %s; give each a file of its own", path), file.Close())
	}
	info, err := file.Stat()
	if err == nil {
		err = file.Truncate(keep(file, info.Size()))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func nothing(*os.File, int64) int64 { return 0 }

// wholeLines leaves out the part of a line that a crash left.
func wholeLines(file *os.File, size int64) int64 {
	tail := make([]byte, min(size, longestLine))
	start := size - int64(len(tail))
	if _, err := file.ReadAt(tail, start); err != nil {
		return size
	}
	return start + int64(bytes.LastIndexByte(tail, '\n')+1)
}

// isFull reports whether err comes of a full disk, which must not keep a program from running.
func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func openLines(path string, resume bool) (io.WriteCloser, error) {
	if err := checkOutput(path); err != nil {
		return nil, err
	}
	keep := nothing
	if resume {
		keep = wholeLines
	}
	file, err := openAlone(path, keep)
	if isFull(err) {
		return noRoom{err}, nil
	}
	return lineFile{file}, err
}

// A lineFile takes back the part of a line that a full disk has let through, or it
// would spoil the next line once there is room.
type lineFile struct{ *os.File }

func (f lineFile) Write(line []byte) (int, error) {
	n, err := f.File.Write(line)
	if err != nil && n > 0 {
		if info, cause := f.Stat(); cause == nil && f.Truncate(info.Size()-int64(n)) == nil {
			n = 0
		}
	}
	return n, err
}

// noRoom stands for a file that could not be made.
type noRoom struct{ cause error }

func (f noRoom) Write([]byte) (int, error) { return 0, f.cause }
func (noRoom) Close() error                { return nil }

// openRecording resumes in FILE.1 and so on, since the last may end in mid-frame.
func openRecording(path string, resume bool) (*os.File, error) {
	for n, name := 1, path; ; n++ {
		if info, err := os.Stat(name); !resume || err != nil || info.Size() == 0 {
			return openAlone(name, nothing)
		}
		name = path + "." + strconv.Itoa(n)
	}
}
