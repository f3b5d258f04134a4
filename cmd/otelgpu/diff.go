package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/diff"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replayjob"
)

// The exit codes of diff. As with diff(1), trouble does not pass for a difference.
const (
	exitTooSlow         = 1
	exitDiffFailed      = 2
	exitNothingInCommon = 3
)

func newDiffCommand() *cobra.Command {
	var job replayjob.Diff
	var failAbove string
	cmd := &cobra.Command{
		Use:   "diff BEFORE AFTER",
		Short: "Say what changed between two runs, per request or step",
		Long: `Diff compares two files or folders of any kind that replay reads. It ranks the
layers, kernels and findings that changed by more than noise, and lists the
kernels that came and went. It needs no GPU, and exports nothing.

The exit code is 1 only if an operation got slower by more than --fail-above,
2 for an error, and 3 if the inputs have nothing in common.`,
		Example: `  otelgpu diff yesterday.otelgpu today.otelgpu
  otelgpu diff main/ branch/ --fail-above 5%`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) != 2 {
				return errors.New("diff needs two inputs, BEFORE and AFTER; put the files of one run in a folder")
			}
			job.FailAbove = math.Inf(1)
			if cmd.Flags().Changed("fail-above") {
				share, err := parsePercentage(failAbove)
				if err != nil {
					return err
				}
				job.FailAbove = share
			}
			job.Before = paths[0]
			job.After = paths[1]
			job.Terminal = streamsOf(cmd)
			return job.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&failAbove, "fail-above", "",
		"fail if an operation got slower by more than this `SHARE`, such as 5%")
	cmd.Flags().BoolVar(&job.JSON, "json", false, "print one JSON object in place of text")
	return cmd
}

// parsePercentage insists on the sign, since 0.5 could mean half or half a percent.
func parsePercentage(text string) (float64, error) {
	number, hasSign := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(number, 64)
	if !hasSign || err != nil || percent < 0 || math.IsNaN(percent) || math.IsInf(percent, 0) {
		return 0, fmt.Errorf("--fail-above takes a percentage such as 5%%, not %q", text)
	}
	return percent / 100, nil
}

func exitCodeOfDiff(err error) int {
	switch {
	case errors.Is(err, replayjob.ErrTooSlow):
		return exitTooSlow
	case errors.Is(err, diff.ErrNothingInCommon):
		return exitNothingInCommon
	}
	return exitDiffFailed
}
