// Package pprof writes the file of --pprof: device time by operation, stack and kernel, for `go tool pprof`.
//
// Start with [File]. Package calltree does the summing, and encode.go has the format.
package pprof

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
)

// Target describes the file of --pprof. isInput may be nil.
func Target(path string, isInput func(path string) bool) outfile.Target {
	return outfile.Target{
		Option:  "--pprof",
		Path:    path,
		Kind:    outfile.MaybeGzipped("otelgpu's profile", isOwn),
		IsInput: isInput,
	}
}

// A File is a profile that is being collected. It keeps its earlier content until it is first saved.
// It is safe for concurrent use.
type File struct {
	*calltree.Collector
	*outfile.File
}

// New returns an empty profile for a file that was opened with a [Target].
func New(file *outfile.File) *File {
	return &File{Collector: calltree.NewCollector(calltree.Whole), File: file}
}

// Save replaces the file's content with all the work so far.
func (f *File) Save() error {
	var content bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&content, gzip.BestSpeed) // The bridges wait meanwhile.
	if err != nil {
		return err
	}
	f.Read(func(tree *calltree.Tree, start, end int64) { err = encode(zipper, tree, start, end) })
	err = errors.Join(err, zipper.Close())
	if err == nil {
		err = f.Rewrite(content.Bytes())
	}
	if err != nil {
		return fmt.Errorf("writing the profile: %w", err)
	}
	return nil
}
