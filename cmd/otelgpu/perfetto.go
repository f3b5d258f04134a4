package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/perfetto"
	"github.com/otelgpu/opentelemetry-gpu/internal/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/replay"
)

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
	case filepath.Clean(p.path) == filepath.Clean(f.output):
		return nil, errors.New("--perfetto and --output name the same file")
	case p.path == "-":
		return p, nil
	case in.Has(p.path):
		return nil, fmt.Errorf("%s is part of the input, which --perfetto would overwrite", p.path)
	}
	if info, err := os.Stat(p.path); err == nil && info.Mode().IsRegular() && recording.Check([]string{p.path}) == nil {
		return nil, fmt.Errorf("%s is a recording, which --perfetto would overwrite", p.path)
	}
	p.file, err = os.OpenFile(p.path, os.O_WRONLY|os.O_CREATE, 0o666)
	p.to = p.file
	return p, err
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
