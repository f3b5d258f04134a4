package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/perfetto"
	"github.com/otelgpu/opentelemetry-gpu/internal/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/replay"
	"github.com/otelgpu/opentelemetry-gpu/internal/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/tracefile/kineto"
	"github.com/otelgpu/opentelemetry-gpu/internal/tracefile/rocprof"
)

var errSameOutput = errors.New("--perfetto and --output name the same file")

// A perfettoFile is the output of --perfetto. It is opened before the replay, to
// fail early, and keeps what it held until the trace is ready.
type perfettoFile struct {
	perfetto.Trace
	path string
	to   io.Writer
	file *os.File // nil for standard output
}

func openPerfetto(cmd *cobra.Command, f replayFlags, in *replay.Input) (_ *perfettoFile, err error) {
	p := &perfettoFile{path: f.perfetto, to: cmd.OutOrStdout()}
	switch {
	case p.path == f.output:
		return nil, errSameOutput
	case p.path == "-":
		return p, nil
	case in.Has(p.path):
		return nil, fmt.Errorf("%s is part of the input, which --perfetto would overwrite", p.path)
	}
	if err := checkPerfetto(p.path); err != nil {
		return nil, err
	}
	if p.file, err = os.OpenFile(p.path, os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	p.to = p.file
	own, _ := p.file.Stat()
	if other, err := os.Stat(f.output); err == nil && other.Mode().IsRegular() && os.SameFile(own, other) {
		return nil, errors.Join(errSameOutput, p.file.Close())
	}
	return p, nil
}

// checkPerfetto keeps a file that replay would read, such as the first of those in
// `--perfetto rank*.json`, unless it is an earlier export.
func checkPerfetto(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil //nolint:nilerr // opening it tells what is wrong
	} else if recording.Check([]string{path}) == nil {
		return fmt.Errorf("%s is a recording, which --perfetto would overwrite", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, head, err := tracefile.Text(file); err == nil && !perfetto.IsOwn(head) && (kineto.New().Knows(head) || rocprof.New().Knows(head)) {
		return fmt.Errorf("%s may be another tool's trace, which --perfetto would overwrite; remove it, or name another file to write", path)
	}
	return nil
}

func (p *perfettoFile) write(terminal io.Writer) (err error) {
	if info, cause := p.file.Stat(); cause == nil && info.Mode().IsRegular() {
		err = p.file.Truncate(0)
	}
	if err == nil && strings.HasSuffix(p.path, ".gz") {
		zipper := gzip.NewWriter(p.to)
		err = errors.Join(p.Write(zipper), zipper.Close())
	} else if err == nil {
		err = p.Write(p.to)
	}
	if p.file != nil {
		err = errors.Join(err, p.file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing the trace for Perfetto: %w", err)
	} else if p.file != nil {
		fmt.Fprintln(terminal, "otelgpu: the trace for Perfetto is in", p.path)
	}
	return nil
}

// discard frees what is left, after write or in its place.
func (p *perfettoFile) discard() {
	_ = p.Close()
	_ = p.file.Close()
}
