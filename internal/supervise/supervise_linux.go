package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

const (
	// A reader that has lived for steadyAfter starts the count of deaths afresh.
	steadyAfter    = 10 * time.Second
	maxQuickDeaths = 5
	firstBackOff   = 100 * time.Millisecond

	// aftershock is how long after the program's end a signal is taken for the
	// one that ended it: its death can reach us before our copy of a Ctrl-C does.
	aftershock = 300 * time.Millisecond

	// patience bounds the wait for what should be instant.
	patience = time.Second
)

// A supervisor does everything on one goroutine, so it never signals an id that
// it has reaped.
type supervisor struct {
	Config
	signals, deaths chan os.Signal
	warnings        chan error

	program int     // zero before its start and after its end
	ended   *Status // of the program

	reader      *child // nil while there is none
	readerEnded Status
	readers     int // how many were started
	quickDeaths int
	restarted   bool
	witness     witness
}

func run(c Config) (Status, error) {
	if len(c.Command) == 0 {
		return Status{code: codeFailed}, errors.New("no command to run")
	}
	if c.Env == nil {
		c.Env = os.Environ()
	}
	if c.ReaderEnv == nil {
		c.ReaderEnv = os.Environ()
	}
	path, err := lookUp(c.Command[0], c.Env)
	if err != nil {
		return cannotRun(c.Command[0], err)
	}

	s := &supervisor{Config: c, signals: make(chan os.Signal, 128), deaths: make(chan os.Signal, 1)}
	signal.Notify(s.deaths, syscall.SIGCHLD)
	catchBeforeStart(s.signals)
	defer s.relayWarnings()()
	defer s.killReader()

	if err := s.startReader(); err != nil {
		return Status{code: codeFailed}, fmt.Errorf("starting the reader: %w", err)
	}
	if status, ready, err := s.awaitReady(); !ready {
		return status, err
	}
	if s.program, err = startProgram(path, c.Command, c.Env); err != nil {
		return cannotRun(c.Command[0], err)
	}
	catchAfterStart(s.signals)
	s.awaitProgram()
	s.awaitReader()
	return *s.ended, nil
}

// relayWarnings calls Warn on a goroutine, so that a full stderr holds up no
// signal. The function that it returns waits for the last call.
func (s *supervisor) relayWarnings() (flush func()) {
	s.warnings = make(chan error, 4) // more than a run can give
	done := make(chan struct{})
	go func() {
		defer close(done)
		for err := range s.warnings {
			if s.Warn != nil {
				s.Warn(err)
			}
		}
	}()
	return func() {
		close(s.warnings)
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
}

func (s *supervisor) startReader() (err error) {
	if s.reader, err = startReader(s.Config, s.readers); err == nil {
		s.readers++
		s.witness.owed = nil
	}
	return err
}

// reap collects every child that has ended, orphans included, and returns the
// reader if it was among them.
func (s *supervisor) reap() (dead *child) {
	for {
		var wait syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &wait, syscall.WNOHANG, nil)
		if pid <= 0 {
			return dead
		}
		status := Status{code: wait.ExitStatus()}
		if wait.Signaled() {
			status = Status{signal: wait.Signal()}
		}
		switch {
		case pid == s.program:
			s.program, s.ended = 0, &status
		case s.reader != nil && pid == s.reader.pid:
			s.reader.close()
			dead, s.reader, s.readerEnded = s.reader, nil, status
		}
	}
}

// awaitReady waits for the first reader. If it is not ready, the run ends as returned.
func (s *supervisor) awaitReady() (_ Status, ready bool, _ error) {
	for !ready || len(s.signals) > 0 {
		select {
		case message := <-s.reader.heard():
			ready = ready || message == readyMessage
		case sig := <-s.signals:
			if sig != syscall.SIGWINCH && sig != syscall.SIGCONT {
				return Status{signal: sig.(syscall.Signal)}, false, nil
			}
		case <-s.deaths:
			if s.reap() == nil {
				continue
			}
			// A signal to the group can catch the reader before it has set its handlers.
			if sig := s.readerEnded.signal; sig == 0 || sig == syscall.SIGTERM || slices.Contains(witnessed, sig) {
				return s.readerEnded, false, nil
			}
			return Status{code: s.readerEnded.Code()}, false, fmt.Errorf("the reader %s before the program started", s.readerFate())
		}
	}
	return Status{}, true, nil
}

// awaitProgram forwards signals and keeps a reader alive until the program ends.
func (s *supervisor) awaitProgram() {
	var restart <-chan time.Time
	for s.ended == nil {
		// After a pause of ours, an echo that is waiting goes before its time-out.
		var due <-chan time.Time
		if len(s.reader.heard()) == 0 {
			due = s.witness.due()
		}
		select {
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case message := <-s.reader.heard():
			if message != readyMessage {
				s.witness.echo(syscall.Signal(message), time.Now())
			}
		case <-due:
			if sig, forward := s.witness.release(s.reader); forward {
				kill(s.program, sig)
			}
		case <-s.deaths:
			if dead := s.reap(); dead != nil {
				if time.Since(dead.started) >= steadyAfter {
					s.quickDeaths = 0
				}
				restart = s.planRestart(s.readerFate())
			}
		case <-restart:
			if err := s.startReader(); err != nil {
				restart = s.planRestart(fmt.Sprintf("did not start (%v)", err))
			}
		}
	}
}

func (s *supervisor) forward(sig syscall.Signal) {
	group, err := syscall.Getpgid(s.program)
	if slices.Contains(witnessed, sig) && err == nil && group == syscall.Getpgrp() {
		s.witness.hold(sig, time.Now())
	} else {
		kill(s.program, sig)
	}
}

func (s *supervisor) readerFate() string {
	if sig := s.readerEnded.signal; sig != 0 {
		return fmt.Sprintf("died of signal %d (%v)", sig, sig)
	}
	return fmt.Sprintf("exited with code %d", s.readerEnded.code)
}

// planRestart returns when to start the next reader, which may be never.
func (s *supervisor) planRestart(fate string) <-chan time.Time {
	if s.quickDeaths++; s.quickDeaths >= maxQuickDeaths {
		s.warnings <- fmt.Errorf("the reader %s, after %d restarts in a row; the program runs on without one", fate, s.quickDeaths-1)
		return nil
	}
	s.warnOfRestart(fate)
	return time.After(firstBackOff << (s.quickDeaths - 1))
}

func (s *supervisor) warnOfRestart(fate string) {
	if !s.restarted {
		s.restarted = true
		s.warnings <- fmt.Errorf("the reader %s; starting another. The program is unaffected, but what the reader held is lost", fate)
	}
}

// awaitReader lets a reader drain what the program left. If there is none, or
// it is killed meanwhile, one more is started.
func (s *supervisor) awaitReader() {
	began, limit, spare := time.Now(), time.After(s.FinishLimit), true
	if s.reader != nil {
		s.reader.finish()
	}
	for s.reader != nil || spare {
		if s.reader == nil {
			spare = false
			if err := s.startReader(); err != nil {
				s.warnings <- fmt.Errorf("starting the reader: %w", err)
				return
			}
			s.reader.finish()
		}
		select {
		case <-s.reader.heard():
		case sig := <-s.signals:
			if (sig == syscall.SIGINT || sig == syscall.SIGTERM) && time.Since(began) > aftershock {
				return
			}
		case <-s.deaths:
			if s.reap() == nil {
				continue
			}
			if s.readerEnded.signal == 0 {
				return
			}
			s.warnOfRestart(s.readerFate())
		case <-limit:
			s.warnings <- fmt.Errorf("the reader had not finished %v after the program; what it held is lost", s.FinishLimit)
			return
		}
	}
}

func (s *supervisor) killReader() {
	if s.reader != nil {
		kill(s.reader.pid, syscall.SIGKILL)
	}
	for limit := time.After(patience); s.reader != nil; s.reap() {
		select {
		case <-s.deaths:
		case <-limit:
			return
		}
	}
}
