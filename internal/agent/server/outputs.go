//go:build linux

package server

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/injection"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/queue"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/output"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/pprof"
	"github.com/otelgpu/opentelemetry-gpu/internal/pipeline"
)

// openOutputs checks all the files before it opens any, and then opens the export queue, the profile and
// the recording.
func (s *Server) openOutputs(ctx context.Context) error {
	settings := s.options.settings
	isInput := s.options.IsInput
	recording := outfile.Target{
		Option:  "--record",
		Path:    settings.Record,
		Kind:    outfile.Recording,
		IsInput: isInput,
	}
	profile := pprof.Target(settings.Pprof, isInput)
	log := injection.LogTarget(s.options.LogFile, isInput)
	if err := outfile.Check(output.Target(settings.Output, isInput), recording, profile, log); err != nil {
		return err
	}
	if err := s.openQueue(ctx); err != nil {
		return err
	}
	if settings.Pprof != "" {
		if err := s.openPprof(profile); err != nil {
			return err
		}
	}
	if settings.Record == "" {
		return nil
	}
	return s.openRecording(recording)
}

// openQueue exports nothing if there is a viewer and no place is named.
func (s *Server) openQueue(ctx context.Context) error {
	settings := s.options.settings
	warn := s.options.terminal.Warn
	out, err := output.Open(output.Options{
		Value:    settings.Output,
		Stdout:   s.options.terminal.Out,
		Optional: settings.View.On,
		Append:   s.options.Resume,
	})
	if isDiskFull(err) {
		out = output.Unwritable(err)
	} else if err != nil {
		return err
	}
	if out.File != nil {
		s.outputFile = out.File
		s.files = append(s.files, out.File)
	}
	switch out.Place {
	case output.Nowhere:
		s.agentOptions.Queue = queue.ToFile(out.Destination, "nowhere", warn)
	case output.Network:
		s.agentOptions.Queue = queue.Dial(ctx, warn)
		s.outputName = s.agentOptions.Queue.String()
	case output.StandardOutput:
		s.outputName = "standard output"
		s.agentOptions.Queue = queue.ToFile(out.Destination, s.outputName, warn)
	case output.File:
		s.outputName = settings.Output
		s.agentOptions.Queue = queue.ToFile(out.Destination, s.outputName, warn)
	}
	return nil
}

// openRecording resumes in FILE.1 and so on, since the last recording may end in the middle of a frame.
func (s *Server) openRecording(target outfile.Target) error {
	file, err := s.openWholeFile(target)
	if isDiskFull(err) {
		s.options.terminal.Warn(fmt.Errorf("there is no recording, and tracing goes on: %w", err))
		return nil
	}
	if err != nil {
		return err
	}
	s.files = append(s.files, file)
	s.agentOptions.Recorder, err = pipeline.NewRecorder(file, s.options.settings.RecordLimit)
	return err
}

// openWholeFile opens a file of a format that cannot be added to.
func (s *Server) openWholeFile(target outfile.Target) (*outfile.File, error) {
	if s.options.Resume {
		return outfile.Continue(target)
	}
	return outfile.Replace(target)
}

// isDiskFull reports whether err comes of a full disk, which must not keep a program from running.
func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// commitAtFirstProcess gives up the files' earlier content once there is work to take its place.
func (s *Server) commitAtFirstProcess() {
	if s.pprof != nil {
		defer s.pprof.startSaving(s.options.terminal.Warn)
	}
	if err := s.commitFiles(); err != nil {
		s.options.terminal.Warn(fmt.Errorf("%w; it is tried again at the end", err))
		return
	}
	if s.options.Committed != nil {
		s.options.Committed()
	}
}

// keepsEarlierFiles reports whether a run has failed before any process reported.
func (s *Server) keepsEarlierFiles(processes uint64) bool {
	return processes == 0 && !s.programSucceeded.Load()
}

// commitAtEnd gives up the files' earlier content, unless that is to be kept.
func (s *Server) commitAtEnd(processes uint64) error {
	if !s.keepsEarlierFiles(processes) {
		return s.commitFiles()
	}
	for _, file := range s.files {
		if file.KeepsEarlier() {
			s.options.terminal.Tellf("the command failed before it used a GPU, so %s is as it was", file.Name())
		}
	}
	return nil
}

func (s *Server) commitFiles() error {
	var err error
	for _, file := range s.files {
		err = errors.Join(err, file.Commit())
	}
	return err
}
