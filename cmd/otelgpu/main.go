// Otelgpu turns the GPU work of running programs, and of recordings, into OpenTelemetry spans and metrics.
//
// This package has only the commands' flags and help, in a file for each command. The flags follow from the table
// in internal/config, and each command hands its work to one internal package.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/injection"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/supervise"
)

// The exit codes of a command that fails.
const (
	exitFailed = 1
	// exitRunFailed is what env and timeout use for their own failures, so that it does not pass for the program's.
	exitRunFailed = 125
	// exitInterrupted is what a shell reports for a command that SIGINT has ended.
	exitInterrupted = 128 + int(syscall.SIGINT)
)

func main() {
	link, _ := supervise.Reader()
	cmd, err := newRootCommand(link).ExecuteC()
	if err == nil {
		return
	}
	if errors.Is(err, context.Canceled) { // Only a signal cancels the context.
		fmt.Fprintln(os.Stderr, "otelgpu: interrupted")
		os.Exit(exitInterrupted)
	}
	fmt.Fprintln(os.Stderr, "otelgpu:", err)
	if cmd.Name() == "run" {
		os.Exit(exitRunFailed)
	}
	if cmd.Name() == "diff" {
		os.Exit(exitCodeOfDiff(err))
	}
	os.Exit(exitFailed)
}

// newRootCommand takes the link to the supervisor if this process is the reader of a run.
func newRootCommand(link *supervise.Link) *cobra.Command {
	root := &cobra.Command{
		Use:           "otelgpu",
		Short:         "GPU activity as OpenTelemetry spans and metrics",
		Version:       describeBuild(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			injection.BypassFront()
			cancelOnSignal(cmd)
		},
	}
	root.AddCommand(newReplayCommand(), newExplainCommand(), newDiffCommand(), newViewCommand())
	root.AddCommand(newDoctorCommand(), newCountersCommand())
	root.AddCommand(liveCommands(link)...)
	root.Flags().Bool("version", false, "print the version") // Cobra's own flag would also take -v.
	root.SetVersionTemplate("otelgpu {{.Version}}\n")
	addCompletion(root)
	root.InitDefaultHelpCmd()
	addExamples(root)
	return root
}

// cancelOnSignal makes the first SIGINT or SIGTERM cancel the command's context, and a second end the process.
// It leaves run alone, whose signals are the program's.
func cancelOnSignal(cmd *cobra.Command) {
	if cmd.Name() == "run" {
		return
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	cmd.SetContext(ctx)
}
