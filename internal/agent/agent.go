//go:build linux

package agent

import (
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/hangs"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/report"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/queue"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/hardware"
	"github.com/otelgpu/opentelemetry-gpu/internal/pipeline"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxWarnings bounds the texts that are remembered so that they are not repeated.
const maxWarnings = 256

// Options sets up an [Agent].
type Options struct {
	Bridge          bridge.Config
	Hardware        hardware.Options
	Profile         config.Profile
	Queue           *queue.Queue
	MetricsInterval time.Duration
	Recorder        *pipeline.Recorder  // It may be nil.
	Report          *report.Report      // It may be nil, and is complete when Serve returns.
	CallTree        *calltree.Collector // It may be nil.
	Window          *timeline.Window    // It may be nil.
	Connected       func()              // It is called before each process is served, and may be nil.
	Warn            func(error)         // It hears each text once, one call at a time.

	// Restarted says that this agent takes the place of one that died, and so lacks what that one had read.
	Restarted bool
}

// An Agent serves the processes that connect to a socket.
type Agent struct {
	options     Options
	listener    *net.UnixListener
	connections chan struct{} // It holds an item for each connection that is being served.
	processes   processTable
	machine     *machine
	losses      *losses
	hangs       *hangs.Board
	sawResumed  atomic.Bool // Some process has counted the restart of its reader.

	stopping chan struct{}
	stopOnce sync.Once

	reportMu sync.Mutex // It guards options.Report.

	warnMu sync.Mutex
	warned map[string]bool
}

// New returns an agent for a listening socket, which stays the caller's.
func New(socket *os.File, options Options) (*Agent, error) {
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	a := &Agent{
		options:     options,
		listener:    listener.(*net.UnixListener),
		connections: make(chan struct{}, maxConnections),
		stopping:    make(chan struct{}),
		warned:      map[string]bool{},
	}
	a.machine = a.newMachine()
	a.hangs = hangs.NewBoard(a.warn)
	a.losses = newLosses(options.Queue)
	a.options.Bridge.Node = a.machine.pipeline.Node()
	return a, nil
}

// Serve returns after Stop, once all that the processes have written by then has
// gone to the queue. It returns how many processes it served.
func (a *Agent) Serve() uint64 {
	defer a.listener.Close()
	var running sync.WaitGroup
	running.Go(func() { a.machine.readUntil(a.stopping) })
	a.acceptAll(&running)
	running.Wait()
	if a.options.Restarted && !a.sawResumed.Load() {
		a.countInterruption(semconv.ReasonReaderRestart)
	}
	a.machine.close()
	return a.processes.served()
}

// Stop makes Serve finish. The processes run on.
func (a *Agent) Stop() {
	a.stopOnce.Do(func() {
		close(a.stopping)
		_ = a.listener.SetDeadline(time.Now())
	})
}

func (a *Agent) stopped() bool {
	select {
	case <-a.stopping:
		return true
	default:
		return false
	}
}

// outputs returns those of one pipeline.
func (a *Agent) outputs(sink bridge.Sink) pipeline.Outputs {
	outputs := pipeline.Outputs{
		Sink:     sink,
		Recorder: a.options.Recorder,
		RecordingStopped: func(cause error) {
			a.warn(fmt.Errorf("the recording stops here, and tracing goes on: %w", cause))
		},
	}
	if a.options.Window != nil {
		outputs.Observers = append(outputs.Observers, a.options.Window.NewObserver())
	}
	if a.options.CallTree != nil {
		outputs.Observers = append(outputs.Observers, a.options.CallTree.NewObserver())
	}
	return outputs
}

// updateReport calls update with the report, if there is one.
func (a *Agent) updateReport(update func(*report.Report)) {
	if a.options.Report == nil {
		return
	}
	a.reportMu.Lock()
	defer a.reportMu.Unlock()
	update(a.options.Report)
}

// warn passes on an error whose text is new. The error may be nil.
func (a *Agent) warn(err error) {
	if err == nil {
		return
	}
	a.warnMu.Lock()
	defer a.warnMu.Unlock()
	if len(a.warned) == maxWarnings {
		clear(a.warned)
	}
	if !a.warned[err.Error()] {
		a.warned[err.Error()] = true
		a.options.Warn(err)
	}
}
