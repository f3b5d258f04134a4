package config

import (
	"fmt"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
)

// table returns every setting, in the order of the manual. A name has two rows if its meaning differs by command.
// After a change, run `go generate ./internal/config`.
func (s *Settings) table() []Setting {
	return slices.Concat(
		s.programRows(),
		s.captureRows(),
		s.profileRows(),
		s.spanRows(),
		s.outputRows(),
		s.viewRows(),
		s.socketRows(),
		variableRows(),
	)
}

// programRows say what a traced program loads.
func (s *Settings) programRows() []Setting {
	return []Setting{
		{
			Name:    "python",
			field:   &s.Python,
			Help:    "load the Python hook",
			Default: true,
			Users:   Run | Env,
			Program: Passed,
			InC:     true,
		},
		{
			Name:    "nvtx",
			field:   &s.NVTX,
			Help:    "turn NVTX and ROCTx ranges into spans",
			Default: true,
			Users:   Run | Env,
			Program: Passed,
			InC:     true,
		},
		{
			Name:        "stacks",
			field:       &s.Stacks,
			Help:        "give each launch its Python or Go call stack, and its layer of the model",
			DefaultNote: "only in profile windows",
			Option:      "WithStacks",
			Users:       SDK | Run | Env,
			Program:     Passed,
		},
		{
			Name:        "job-id",
			field:       &s.JobID,
			Help:        "`TEXT` that all ranks of a job share, and that is new at each start",
			DefaultNote: "from NCCL or torchrun",
			Users:       Run | Env,
			Program:     PassedIfSet,
		},
		{
			Name:        "dir",
			field:       &s.Dir,
			Help:        "unpack the library and the hook under `FOLDER`",
			DefaultNote: "the user's cache",
			Users:       Run | Env,
		},
		{
			Name:    "log-file",
			field:   &s.LogFile,
			Help:    "append the library's messages to `FILE` in place of standard error",
			Users:   Run | Env,
			Program: PassedIfSet,
			InC:     true,
		},
	}
}

// captureRows say what is captured, and when.
func (s *Settings) captureRows() []Setting {
	return []Setting{
		{
			Name:    "mode",
			field:   &s.Mode,
			check:   s.checkMode,
			Help:    "when the GPU is traced: light, always, sampled or region",
			Choices: modeNames,
			Default: ModeAlways,
			Option:  "WithMode",
			Users:   SDK | Run | Env,
			Program: Passed,
			InC:     true,
		},
		{
			Name:    "sampled-share",
			field:   &s.SampledShare,
			check:   s.checkSampledShare,
			Help:    "the share of the time that sampled mode may be on",
			Default: 0.1,
			Option:  "WithSampledShare",
			Users:   SDK | Run | Env,
			Program: Passed,
			InC:     true,
		},
		{
			Name:        "graph-nodes",
			field:       &s.Graphs,
			Help:        "a span for each node of a CUDA graph, which slows its launches",
			DefaultNote: "only with CUPTI 12",
			Option:      "WithGraphNodes",
			Users:       SDK | Run | Env,
			Program:     Passed,
			InC:         true,
		},
		{
			Name:    "ring-size",
			field:   &s.RingSize,
			Help:    "`BYTES` in each process for records that wait to be read",
			Default: defaults.RingSize,
			Option:  "WithRingSize",
			Users:   SDK | Run | Env,
			Program: Passed,
			InC:     true,
		},
		{
			Name:    "max-threads",
			field:   &s.MaxThreads,
			check:   s.checkMaxThreads,
			Help:    "how many goroutines scopes may pin to their threads at once",
			Default: 0,
			Option:  "WithMaxThreads",
			Users:   SDK,
		},
		{
			Name:    "kernel-counters",
			field:   &s.KernelCounters,
			Help:    "in regions, count those in `LIST` exactly for each kernel; this serialises and replays kernels",
			Option:  "WithKernelCounters",
			Users:   SDK | Run | Env,
			Program: Passed,
			InC:     true,
		},
		{
			Name:    "counters",
			field:   &s.Hardware.Counters,
			Help:    "sample the hardware counters in `LIST`: compute, memory, cache, or names from otelgpu counters",
			Option:  "WithCounters",
			Users:   SDK | Run | Agent,
			Program: Withheld,
		},
		{
			Name:        "counter-interval",
			field:       &s.Hardware.Interval,
			Help:        "the time between samples of --counters",
			DefaultNote: "1ms, and 100ms on AMD GPUs",
			Option:      "WithCounterInterval",
			Users:       SDK | Run | Agent,
			Program:     Withheld,
		},
		{
			Name:    "device-metrics",
			field:   &s.Hardware.DeviceMetrics,
			Help:    "export the devices' utilisation, memory, power, clocks and errors",
			Default: true,
			Option:  "WithDeviceMetrics",
			Users:   SDK | Run | Agent,
		},
	}
}

// profileRows say when light mode opens profile windows.
func (s *Settings) profileRows() []Setting {
	return []Setting{
		{
			Name:    "profile-every",
			field:   &s.Profile.Every,
			check:   s.checkProfileEvery,
			Help:    "in light mode, open a profile window this often",
			Users:   Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "profile-when-slow",
			field:   &s.Profile.WhenSlow,
			check:   s.checkProfileWhenSlow,
			Help:    "in light mode, open a profile window when an operation turns slow",
			Default: false,
			Users:   Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "profile-for",
			field:   &s.Profile.For,
			check:   s.checkProfileFor,
			Help:    "the length of the windows of --profile-every, --profile-when-slow and the viewer",
			Default: DefaultProfileWindow,
			Users:   Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "profile-budget",
			field:   &s.Profile.Budget,
			check:   s.checkProfileBudget,
			Help:    "`BYTES` of each device's memory that a process's profile windows may leak",
			Default: 32 << 20,
			Users:   Run | Env,
			Program: Passed,
			InC:     true,
		},
	}
}

// spanRows say which spans and series are made.
func (s *Settings) spanRows() []Setting {
	return []Setting{
		{
			Name:    "detail",
			field:   &s.Bridge.Detail,
			Help:    "which spans a summary gets: summary, top or all",
			Choices: []string{"summary", "top", "all"},
			Default: bridge.DetailTop,
			Option:  "WithDetail",
			Users:   SDK | Run | Agent | Replay,
		},
		{
			Name:    "window",
			field:   &s.Bridge.Window,
			Help:    "the longest that a summary collects records",
			Default: defaults.Window,
			Option:  "WithWindow",
			Users:   SDK | Run | Agent | Replay,
		},
		{
			Name:    "hang-after",
			field:   &s.Bridge.HangAfter,
			Help:    "report a collective that has not ended for this long",
			Default: defaults.HangAfter,
			Users:   Run | Agent | Replay,
		},
		{
			Name:    "spans-per-summary",
			field:   &s.Bridge.SpansPerSummary,
			Help:    "spans in a summary with its children; one with more records gets a sixth",
			Default: defaults.SpansPerSummary,
			Option:  "WithSpansPerSummary",
			Users:   SDK | Run | Agent | Replay,
		},
		{
			Name:  "spans-per-trace",
			field: &s.Bridge.SpansPerTrace,
			Help:  "GPU spans in a trace",
			// The bridge fills it in, because it must know whether the user has.
			DefaultNote: fmt.Sprintf("%d, and more in a step of several ranks", defaults.SpansPerTrace),
			Option:      "WithSpansPerTrace",
			Users:       SDK | Run | Agent | Replay,
		},
		{
			Name:        "spans-per-step",
			field:       &s.Bridge.SpansPerStep,
			Help:        "spans of all ranks of a job in the trace of one step; give each rank the same",
			DefaultNote: fmt.Sprintf("%d, or --spans-per-trace if that is given", defaults.SpansPerStep),
			Users:       Run | Agent | Replay,
		},
		{
			Name:        "spans-per-second",
			field:       &s.Bridge.SpansPerSecond,
			check:       s.limitSpanRate,
			Help:        "a process's rate past which detail degrades; negative for no limit",
			DefaultNote: fmt.Sprintf("%d, and none with --detail all", defaults.SpansPerSecond),
			Option:      "WithSpansPerSecond",
			Users:       SDK | Run | Agent,
		},
		{
			Name:    "max-series",
			field:   &s.Bridge.MaxSeries,
			Help:    "series of a metric by kernel or by operation",
			Default: defaults.MaxSeries,
			Option:  "WithMaxSeries",
			Users:   SDK | Run | Agent | Replay,
		},
		{
			Name:    "unscoped",
			field:   &s.Bridge.Unscoped,
			Help:    "give root traces to work outside any span",
			Default: true,
			Except:  Exception{Users: SDK, Default: false},
			Option:  "WithUnscoped",
			Users:   SDK | Run | Agent | Replay,
		},
		{
			Name:  "metric-attributes",
			field: &s.MetricAttributes,
			check: s.checkMetricAttributes,
			Help: "label cost and the metrics by operation with the span attributes or baggage in " +
				"`LIST`, from Python",
			Users:   Run | Env,
			Program: Passed,
		},
	}
}

// outputRows say where the results go.
func (s *Settings) outputRows() []Setting {
	return []Setting{
		{
			Name:    "output",
			field:   &s.Output,
			Help:    "write OTLP JSON lines to `FILE` (- for standard output) in place of the network",
			Users:   Run | Agent | Replay,
			Program: Withheld,
		},
		{
			Name:    "record",
			field:   &s.Record,
			Help:    "also write all that is captured to `FILE`, for otelgpu replay",
			Option:  "WithRecording",
			Users:   SDK | Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "record-limit",
			field:   &s.RecordLimit,
			check:   s.checkRecordLimit,
			Help:    "`BYTES` at which the recording ends",
			Default: 1 << 30,
			Option:  "WithRecordingLimit",
			Users:   SDK | Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "report",
			field:   &s.Report,
			Help:    "at the end, print a table of operations and their top kernels to standard error",
			Default: false,
			Except:  Exception{Users: Run, Default: true},
			Users:   Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "report",
			field:   &s.Report,
			Help:    "print a table of operations and their top kernels",
			Default: false,
			Users:   Replay,
		},
		{
			Name:  "perfetto",
			field: &s.Perfetto,
			Help: "also write all of the work to `FILE` as a trace for Perfetto; - for standard " +
				"output, and .gz to compress",
			Users: Replay,
		},
		{
			Name:    "pprof",
			field:   &s.Pprof,
			check:   s.checkPprof,
			Help:    "also write device time by operation, stack and kernel to `FILE`, for go tool pprof",
			Users:   Run | Agent | Replay,
			Program: Withheld,
		},
		{
			Name:    "now",
			field:   &s.Now,
			Help:    "move the run so that it ends now, with fresh trace and span ids",
			Default: false,
			Users:   Replay,
		},
	}
}

// viewRows set up the viewer.
func (s *Settings) viewRows() []Setting {
	return []Setting{
		{
			Name:    "view",
			field:   &s.View.On,
			Help:    "serve a timeline to the browser; with neither an endpoint nor --output, export nothing",
			Default: false,
			Users:   Run | Agent | Replay,
			Program: Withheld,
		},
		{
			Name:    "view-address",
			field:   &s.View.Address,
			Help:    "the viewer's `HOST:PORT`, or its port alone; 0 picks one",
			Default: defaults.ViewAddress,
			Users:   Run | Agent | Replay | ViewFiles,
			Program: Withheld,
		},
		{
			Name:    "view-token",
			field:   &s.View.Token,
			Help:    "the `SECRET` that a browser must have, which any address but loopback needs",
			Option:  "view.WithToken",
			Users:   SDKViewer | Run | Agent | Replay | ViewFiles,
			Program: Withheld,
		},
		{
			Name:    "view-trace-link",
			field:   &s.View.TraceLink,
			Help:    "link requests to `URL`, such as http://localhost:16686/trace/{trace_id}",
			Option:  "view.WithTraceLink",
			Users:   SDKViewer | Run | Agent | Replay | ViewFiles,
			Program: Withheld,
		},
		{
			Name:    "view-interval",
			field:   &s.View.Interval,
			Help:    "the time between the viewer's updates",
			Default: defaults.ViewInterval,
			Option:  "view.WithInterval",
			Users:   SDKViewer | Run | Agent | Replay | ViewFiles,
			Program: Withheld,
		},
		{
			Name:    "view-memory",
			field:   &s.View.Memory,
			Help:    "`BYTES` of resident memory that the viewer's history may add",
			Default: defaults.ViewMemory,
			Option:  "view.WithMemory",
			Users:   SDKViewer | Run | Agent | Replay | ViewFiles,
			Program: Withheld,
		},
		{
			Name:    "view-messages",
			field:   &s.View.Messages,
			Help:    "blocks and points in one update of the viewer",
			Default: defaults.ViewMessages,
			Option:  "view.WithMessages",
			Users:   SDKViewer | Run | Agent | Replay | ViewFiles,
			Program: Withheld,
		},
	}
}

// socketRows say how processes reach an agent or a run.
func (s *Settings) socketRows() []Setting {
	return []Setting{
		// The default depends on the user who runs the command, which fills it in.
		{
			Name:  "socket",
			field: &s.Socket,
			Help:  "the agent's socket, at `PATH`",
			Users: Agent | Env | Control,
			InC:   true,
		},
		// For a run, OTELGPU_SOCKET names the socket of an outer run or an agent, which is taken.
		{
			Name:        "socket",
			field:       &s.Socket,
			Help:        "listen at `PATH`, for otelgpu control",
			DefaultNote: "a private one",
			Users:       Run,
			FlagOnly:    true,
		},
		{
			Name:    "group",
			field:   &s.Group,
			Help:    "let the members of `GROUP` connect too, as well as this user",
			Users:   Run | Agent,
			Program: Withheld,
		},
		{
			Name:    "shell",
			field:   &s.Shell,
			Help:    "print a script for a POSIX shell to source, in place of NAME=value lines",
			Default: false,
			Users:   Env,
		},
		{
			Name:    "save",
			field:   &s.Save,
			Help:    "save the variables under --dir, and print only the LD_AUDIT that sets them",
			Default: false,
			Users:   Env,
		},
	}
}

// variableRows are the variables that have no flag and no option. The code that needs one reads it.
func variableRows() []Setting {
	return []Setting{
		{
			Name:    "vendor",
			Help:    "whose GPUs are used: auto, nvidia or amd",
			Default: "auto",
		},
		{
			Name: "cupti-path",
			Help: "the file of CUPTI",
			InC:  true,
		},
		{
			Name:    "trace-under-mps",
			Help:    "trace under MPS before Hopper, where that can hang a cooperative launch",
			Default: false,
		},
		{
			Name: "rocprofiler-path",
			Help: "the file of rocprofiler-sdk",
			InC:  true,
		},
		{
			Name:    "leak-limit",
			Help:    "bytes that rocprofiler-sdk may leak before capture ends; 0 for no limit",
			Default: defaults.LeakLimit,
			InC:     true,
		},
		{
			Name: "hsa-path",
			Help: "the file of ROCm's HSA runtime, for sampled counters",
		},
		{
			Name: "hip-path",
			Help: "the file of ROCm's HIP runtime, for otelgpu doctor",
		},
		{
			Name: "aqlprofile-path",
			Help: "the file of AQLprofile",
		},
		{
			Name: "counter-defs",
			Help: "ROCm's counter_defs.yaml or config.yaml",
		},
		{
			Name:    "sysfs",
			Help:    "where AMD's device metrics are read",
			Default: "/sys",
		},
		{
			Name: "library",
			Help: "the injected library's file; otelgpu run and otelgpu env set it",
		},
		{
			Name:     "run-user",
			Help:     "the user id of the otelgpu run that owns the socket",
			InC:      true,
			Internal: true,
		},
	}
}
