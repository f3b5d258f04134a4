package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replayjob"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer/standalone"
)

func newReplayCommand() *cobra.Command {
	settings := config.Defaults(config.Replay)
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Send recordings and the traces of PyTorch, Nsight and rocprofv3 through the pipeline",
		Long: `Replay turns recordings, PyTorch's (Kineto) traces, Nsight Systems' SQLite
exports and rocprofv3's databases, JSON and CSV into spans and metrics. Files
are known by their content, and may be gzipped. A folder stands for the files in
it, and - for standard input.

It exports where the standard OTEL_* variables say: by default over gRPC to
localhost:4317. With --report, --view, --perfetto or --pprof, and neither an
endpoint nor --output, it exports nothing.

Each flag is also a variable: --max-series is OTELGPU_MAX_SERIES.`,
		Example: `  otelgpu replay run.otelgpu --report
  otelgpu replay run.otelgpu --perfetto run.json
  otelgpu replay run.otelgpu --pprof run.pprof
  otelgpu replay trace.json.gz --now
  otelgpu replay report.sqlite --report
  otelgpu replay rocprof-out/ --now --detail all --output run.jsonl`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errNoInput(settings)
			}
			if err := settings.Validate(); err != nil {
				return err
			}
			job := replayjob.Job{Paths: paths, Settings: settings, Terminal: streamsOf(cmd)}
			if settings.View.On {
				return standalone.ShowFiles(cmd.Context(), job)
			}
			return job.Run(cmd.Context())
		},
	}
	addFlags(cmd, &settings)
	return cmd
}

func errNoInput(settings config.Settings) error {
	if settings.Perfetto != "" {
		return errors.New("--perfetto names the file to write, and replay needs one to read: " +
			"`otelgpu replay run.otelgpu --perfetto run.json`")
	}
	if settings.Pprof != "" {
		return errors.New("--pprof names the file to write, and replay needs one to read: " +
			"`otelgpu replay run.otelgpu --pprof run.pprof`")
	}
	return errors.New("replay needs a recording, a Kineto trace, an Nsight export or rocprofv3 output; " +
		"`otelgpu run --record FILE` writes a recording, and so does a Go service when OTELGPU_RECORD names a file")
}
