package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replayjob"
)

func newExplainCommand() *cobra.Command {
	var job replayjob.Explain
	var trace string
	cmd := &cobra.Command{
		Use:   "explain FILE...",
		Short: "Say where the time of a run or of one trace went, and why",
		Long: `Explain reads all that replay does, and says why the work was slow or failed:
the findings, worst first, each with its evidence and what to try. It then gives
wall time against GPU time, each operation's percentiles, and what sets its slow
requests apart. It needs no GPU, and exports nothing.`,
		Example: `  otelgpu explain run.otelgpu
  otelgpu explain run.otelgpu --trace 4bf92f3
  otelgpu explain rank*.json.gz --json`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("explain needs a recording, a Kineto trace, an Nsight export or rocprofv3 output; " +
					"`otelgpu run --record FILE -- COMMAND` writes a recording")
			}
			if cmd.Flags().Changed("trace") {
				id, err := explain.ParseTraceID(trace)
				if err != nil {
					return err
				}
				job.Trace = id
			}
			job.Paths = paths
			job.Terminal = streamsOf(cmd)
			return job.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&trace, "trace", "", "explain only the trace with this `ID`, or whose id starts with it")
	cmd.Flags().BoolVar(&job.JSON, "json", false, "print one JSON object in place of text")
	return cmd
}
