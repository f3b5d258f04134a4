//go:build linux

package server

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/injection"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/report"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/terminal"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otelenv"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpsink"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/hardware"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer/standalone"
)

// summaryGCPercent collects garbage twice as often as Go's default. Summaries make little garbage, so that saves
// memory and costs next to nothing.
const summaryGCPercent = 50

// Options sets up a [Server]. [NewOptions] fills in what all servers need.
type Options struct {
	settings config.Settings
	hardware hardware.Options
	terminal terminal.Streams

	// Title names the work in the viewer.
	Title string
	// ViewAddress, unless it is empty, takes the place of the settings' address.
	ViewAddress string
	// Resume continues the files of an earlier server. Otherwise the files are replaced.
	Resume bool
	// Restarted says that this server takes the place of one that died while the program runs.
	Restarted bool
	// Committed is called when the files have begun to hold this server's work. It may be nil.
	Committed func()
	// IsInput tells the files that a run's program reads, which must not be written. It may be nil.
	IsInput func(path string) bool
	// LogFile is the log of a run's library, which must be none of the other files.
	LogFile string
}

// NewOptions checks the settings that a server follows, beyond [config.Settings.Validate].
func NewOptions(settings config.Settings, streams terminal.Streams) (Options, error) {
	switch {
	case settings.Output == "--" || settings.Record == "--":
		return Options{}, errors.New("--output and --record need a file's name")
	case settings.Record != "" && settings.Record == settings.Output:
		return Options{}, errors.New("--record and --output name the same file")
	}
	options := Options{
		settings: settings,
		hardware: hardware.Options{Hardware: settings.Hardware},
		terminal: streams,
	}
	err := options.hardware.Prepare()
	return options, err
}

// A Server is an agent with its outputs.
type Server struct {
	options      Options
	agentOptions agent.Options
	agent        *agent.Agent
	agentMade    chan struct{} // is closed once agent is set

	outputName string           // says where the spans go; empty for nowhere
	outputFile *outfile.File    // nil unless --output names a file
	files      []*outfile.File  // those of --output, --record and --pprof
	pprof      *livePprof       // nil without --pprof
	page       *standalone.Page // nil without --view

	programSucceeded atomic.Bool // a run's program has exited with code 0
}

// Open opens the outputs, and returns a server for a listening socket. The socket stays the caller's.
func Open(ctx context.Context, socket *os.File, options Options) (*Server, error) {
	settings := options.settings
	warn := options.terminal.Warn
	variables := otelenv.Reader{Warn: warn}
	s := &Server{options: options, agentMade: make(chan struct{})}
	s.agentOptions = agent.Options{
		Bridge:          settings.Bridge,
		Hardware:        options.hardware,
		Profile:         settings.Profile,
		MetricsInterval: variables.MetricsInterval(),
		Restarted:       options.Restarted,
		Connected:       sync.OnceFunc(s.commitAtFirstProcess),
		Warn:            warn,
	}
	if settings.Report {
		s.agentOptions.Report = report.NewLive()
	}
	otlpsink.CheckVariables(warn)

	// The viewer comes first, so that a busy port leaves no new file behind.
	if err := s.openViewer(); err != nil {
		return nil, err
	}
	if err := s.openOutputs(ctx); err != nil {
		return nil, err
	}
	if !settings.View.On && settings.Bridge.Detail != bridge.DetailAll && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(summaryGCPercent)
	}

	injection.StayUntraced()
	var err error
	s.agent, err = agent.New(socket, s.agentOptions)
	if err != nil {
		return nil, err
	}
	close(s.agentMade)
	if s.page != nil && !options.Restarted {
		s.page.Announce(options.terminal)
	}
	return s, nil
}

// openViewer serves the viewer if it is wanted. Once the program is running, tracing goes on without a viewer
// that fails.
func (s *Server) openViewer() error {
	settings := s.options.settings.View
	if !settings.On {
		return nil
	}
	if s.options.ViewAddress != "" {
		settings.Address = s.options.ViewAddress
	}
	page, err := standalone.Listen(settings, true, viewer.Config{
		Title:   s.options.Title,
		Capture: s.setCapture,
		Profile: s.profile,
		Console: s.console,
		Warn:    s.options.terminal.Warn,
	})
	switch {
	case err == nil:
		s.page = page
		s.agentOptions.Window = page.Window
	case s.options.Restarted:
		s.options.terminal.Warn(err)
	default:
		return err
	}
	return nil
}

// setCapture serves the viewer's capture buttons.
func (s *Server) setCapture(_ context.Context, on bool) error {
	<-s.agentMade
	return s.agent.SetCapture(on)
}

// profile serves the viewer's button for a profile window.
func (s *Server) profile(context.Context) error {
	<-s.agentMade
	return s.agent.Profile()
}

// console serves the viewer's console line.
func (s *Server) console(_ context.Context, line string) (string, error) {
	<-s.agentMade
	return s.agent.Console(line)
}

// HasViewer reports whether the server serves the viewer.
func (s *Server) HasViewer() bool {
	return s.page != nil
}

// Stop makes [Server.Serve] return. A program that has succeeded replaces earlier files even if it never used a GPU.
func (s *Server) Stop(programSucceeded bool) {
	s.programSucceeded.Store(programSucceeded)
	s.agent.Stop()
}

// Serve runs the agent until it is stopped. It then closes the outputs and prints the report.
func (s *Server) Serve() error {
	processes := s.agent.Serve()
	err := s.commitAtEnd(processes)
	if s.agentOptions.Recorder != nil {
		err = errors.Join(err, s.agentOptions.Recorder.Close())
	}
	sent, dropped := s.agentOptions.Queue.Close()
	if s.outputFile != nil {
		err = errors.Join(err, s.outputFile.Close())
	}
	if s.agentOptions.Report != nil {
		err = errors.Join(err, s.printReport(processes, sent))
	}
	if s.pprof != nil {
		err = errors.Join(err, s.finishPprof(s.keepsEarlierFiles(processes)))
	}
	if dropped > 0 && s.outputName != "" {
		s.options.terminal.Tellf("%d spans were not exported", dropped)
	}
	if s.page != nil {
		err = errors.Join(err, s.page.Close())
	}
	return err
}

func (s *Server) printReport(processes uint64, sentSpans int64) error {
	streams := s.options.terminal
	if processes == 0 && !s.options.Restarted {
		streams.Tell("no process reported: none started CUDA or HIP, or it lost otelgpu's variables " +
			"or cannot read the library (see --dir); HIP beside an NVIDIA driver needs OTELGPU_VENDOR=amd")
		return nil
	}
	err := s.agentOptions.Report.Print(streams.Err)
	if sentSpans > 0 && s.outputName != "" {
		streams.Tellf("%d spans went to %v", sentSpans, s.agentOptions.Queue)
	}
	return err
}
