// Package replayjob is the work of `otelgpu replay`. It opens the inputs and the outputs, sends the files through
// package replay, and prints the report. Start reading at [Job.Run]. [Explain] is the same for
// `otelgpu explain`.
package replayjob

import (
	"cmp"
	"context"
	"errors"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/report"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/terminal"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/output"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/pprof"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replay"
)

// A Job is one replay of some files.
type Job struct {
	// Paths name files, folders or standard input.
	Paths []string
	// Settings must have been validated.
	Settings config.Settings
	Terminal terminal.Streams
	// Observers make a further observer for each bridge, such as the viewer's.
	Observers []func() bridge.Observer
	// Warn, if set, gets the warnings about the input in place of the terminal.
	Warn func(error)
	// NoExport exports nothing, whatever the variables say.
	NoExport bool
}

// Run replays the files. Nothing is written or sent until all of the input has been looked at.
func (j Job) Run(ctx context.Context) error {
	options := replay.Options{
		Bridge:    j.Settings.Bridge,
		Observers: j.Observers,
		Warn:      j.Terminal.Warn,
		Progress:  j.Terminal.Tell,
	}
	if j.Warn != nil {
		options.Warn = j.Warn
	}
	input, err := replay.Open(ctx, j.Paths, j.Terminal.In, options)
	if err != nil {
		return err
	}
	defer input.Close()
	if err := j.checkOutputs(input); err != nil {
		return err
	}
	if j.Settings.Now {
		options.Shift, err = input.ToNow()
		if err != nil {
			return err
		}
	}
	if j.Settings.Report {
		options.Report = &report.Report{}
	}
	var trace *perfettoFile
	if j.Settings.Perfetto != "" {
		trace, err = openPerfetto(j.Settings.Perfetto, j.Terminal)
		if err != nil {
			return err
		}
		defer trace.discard()
		options.Observers = append(options.Observers, trace.NewObserver)
	}
	var profile *pprof.File
	if j.Settings.Pprof != "" {
		profile, err = j.openPprof()
		if err != nil {
			return err
		}
		defer profile.Close()
		options.Observers = append(options.Observers, profile.NewObserver)
	}
	out, err := j.openOutput(options.Watched())
	if err != nil {
		return err
	}
	options.To = out.Destination

	spans, exported, err := replayInput(ctx, input, options)
	err = out.finish(cmp.Or(err, ctx.Err()))
	if exported {
		out.tellSent(j.Terminal, spans)
	}
	if trace != nil && ctx.Err() == nil {
		err = errors.Join(err, trace.write(j.Terminal, err != nil))
	}
	if profile != nil && ctx.Err() == nil {
		err = errors.Join(err, j.savePprof(profile, err != nil))
	}
	if j.Settings.Report && ctx.Err() == nil {
		err = errors.Join(err, j.printReport(options.Report))
	}
	return err
}

// checkOutputs refuses outputs that would overwrite each other, the input, or a file of another kind.
func (j Job) checkOutputs(input *replay.Input) error {
	if j.Settings.Perfetto == output.Stdout && j.Settings.Output == output.Stdout {
		return errors.New("--perfetto and --output name the same file")
	}
	return outfile.Check(
		perfettoTarget(j.Settings.Perfetto, input.Has),
		pprof.Target(j.Settings.Pprof, input.Has),
		output.Target(j.Settings.Output, input.Has),
	)
}

// replayInput sends the imported traces, and then each recording. Once the export has failed, it goes on only for
// the report and the observers. It returns the number of spans, and whether the export lasted to the end.
func replayInput(ctx context.Context, input *replay.Input, options replay.Options) (int, bool, error) {
	spans, err := input.Import(ctx, options)
	exporting := err == nil
	for _, path := range input.Recordings {
		if ctx.Err() != nil || !exporting && !options.Watched() {
			break
		}
		if !exporting {
			options.To = export.Discard{}
		}
		fileSpans, fileErr := replay.File(ctx, path, options)
		spans += fileSpans
		err = errors.Join(err, fileErr)
		if fileErr != nil && !errors.Is(fileErr, recording.ErrDamaged) {
			exporting = false
		}
	}
	return spans, exporting, err
}

// printReport uses standard output, unless one of the outputs has taken that.
func (j Job) printReport(r *report.Report) error {
	if j.Settings.Output == output.Stdout || j.Settings.Perfetto == output.Stdout {
		return r.Print(j.Terminal.Err)
	}
	return r.Print(j.Terminal.Out)
}
