//go:build linux

package server

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/pprof"
)

// savePprofEvery is how old the file of --pprof may be while the server runs.
const savePprofEvery = time.Minute

// A livePprof keeps the file of --pprof up to date, so that it can be read while the server runs, and outlasts a crash.
type livePprof struct {
	*pprof.File
	stop   chan struct{}
	saving sync.WaitGroup
}

// openPprof resumes in FILE.1 and so on, which pprof can merge with FILE.
func (s *Server) openPprof(target outfile.Target) error {
	file, err := s.openWholeFile(target)
	if isDiskFull(err) {
		s.options.terminal.Warn(fmt.Errorf("there is no profile, and tracing goes on: %w", err))
		return nil
	}
	if err != nil {
		return err
	}
	s.files = append(s.files, file)
	s.pprof = &livePprof{File: pprof.New(file), stop: make(chan struct{})}
	s.agentOptions.CallTree = s.pprof.Collector
	return nil
}

// startSaving saves the profile from time to time. A pipe gets only the last one.
func (p *livePprof) startSaving(warn func(error)) {
	if p.IsStream() {
		return
	}
	p.saving.Go(func() {
		ticker := time.NewTicker(savePprofEvery)
		defer ticker.Stop()
		hasWarned := false
		for {
			select {
			case <-p.stop:
				return
			case <-ticker.C:
			}
			err := p.Save()
			if err != nil && !hasWarned {
				hasWarned = true
				warn(fmt.Errorf("%w; it is tried again each minute", err))
			}
		}
	})
}

// finishPprof saves the whole profile, unless the earlier file is to be kept.
func (s *Server) finishPprof(keepEarlier bool) error {
	p := s.pprof
	close(p.stop)
	p.saving.Wait()
	if keepEarlier && p.KeepsEarlier() {
		return p.Close()
	}
	err := errors.Join(p.Save(), p.Close())
	if err == nil && s.agentOptions.Report != nil {
		s.options.terminal.Tellf("the profile is in %s", p.Name())
	}
	return err
}
