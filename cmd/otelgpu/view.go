package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replayjob"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer/standalone"
)

func newViewCommand() *cobra.Command {
	settings := config.Defaults(config.ViewFiles)
	// The timeline shows every record whatever the detail, so the bridge makes the fewest spans.
	settings.Bridge = bridge.Config{Unscoped: true, Detail: bridge.DetailSummary}
	cmd := &cobra.Command{
		Use:   "view FILE...",
		Short: "Show all that replay reads as a timeline in the browser",
		Long: `View reads all that replay does, and serves it as a timeline until it is
interrupted. It exports nothing. For a running program, give --view to run or agent.

Each flag is also a variable: --view-memory is OTELGPU_VIEW_MEMORY.`,
		Example: `  otelgpu view run.otelgpu
  otelgpu view rank*.json.gz --view-address 9000`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("view needs a recording, a Kineto trace, an Nsight export or rocprofv3 output; " +
					"for a running program, use `otelgpu run --view -- COMMAND` or `otelgpu agent --view`")
			}
			if err := settings.Validate(); err != nil {
				return err
			}
			return standalone.ShowFiles(cmd.Context(), replayjob.Job{
				Paths:    paths,
				Settings: settings,
				Terminal: streamsOf(cmd),
				NoExport: true,
			})
		},
	}
	addFlags(cmd, &settings)
	return cmd
}
