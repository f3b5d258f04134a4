package replayjob

import (
	"context"
	"errors"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/report"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/terminal"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replay"
)

var errNothingToExplain = errors.New("there is nothing to explain, since the input has no timed GPU work")

// Explain is the work of `otelgpu explain`: a replay that exports nothing, and prints why the work took its time.
type Explain struct {
	// Paths name files, folders or standard input.
	Paths []string

	// Trace is the one trace to explain, or empty for the whole run.
	Trace explain.TraceID

	JSON     bool
	Terminal terminal.Streams
}

// Run explains the files. A damaged recording gives the explanation of what it holds, and an error.
func (j Explain) Run(ctx context.Context) error {
	totals := &report.Report{}
	if j.Trace != "" {
		totals.Focus(j.Trace)
	}
	stacks := calltree.NewCollector(calltree.Brief)
	options := replay.Options{
		// With a replay's own settings, steps and ranges get the trace ids that a replay exports.
		Bridge:    config.Defaults(config.Replay).Bridge,
		To:        export.Discard{},
		Report:    totals,
		Observers: []func() bridge.Observer{stacks.NewObserver},
		Warn:      j.Terminal.Warn,
		Progress:  j.Terminal.Tell,
	}
	input, err := replay.Open(ctx, j.Paths, j.Terminal.In, options)
	if err != nil {
		return err
	}
	defer input.Close()

	_, _, err = replayInput(ctx, input, options)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		totals.MarkIncomplete()
	}
	return errors.Join(err, j.print(totals, stacks))
}

func (j Explain) print(totals *report.Report, stacks *calltree.Collector) error {
	if totals.IsEmpty() {
		return errNothingToExplain
	}
	explanation, err := totals.Explain()
	if err != nil {
		return err
	}
	if j.Trace == "" {
		stacks.Read(func(tree *calltree.Tree, _, _ int64) { report.AddLayersAndLines(explanation, tree) })
	}
	if j.JSON {
		return explanation.WriteJSON(j.Terminal.Out)
	}
	return totals.PrintExplanation(j.Terminal.Out, explanation)
}
