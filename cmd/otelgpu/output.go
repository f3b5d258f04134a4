package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/direct"
	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
	"github.com/otelgpu/opentelemetry-gpu/internal/recording"
)

const outputUsage = "write OTLP JSON lines to `FILE` (- for standard output) in place of the network"

// An output is where a command's telemetry goes.
type output struct {
	direct.Destination
	name     string    // empty if it goes nowhere
	terminal io.Writer // for the report
	close    func() error
}

func noOutput(cmd *cobra.Command) *output {
	return &output{Destination: direct.Discard{}, terminal: cmd.OutOrStdout(), close: func() error { return nil }}
}

// openOutput follows --output, or else the OTEL_* variables. With optional, it
// exports nothing unless one of those names a place.
func openOutput(cmd *cobra.Command, path string, optional bool, warn func(error)) (*output, error) {
	out := noOutput(cmd)
	switch {
	case path == "-":
		out.Destination, out.terminal = direct.Lines{To: cmd.OutOrStdout()}, cmd.ErrOrStderr()
	case path != "":
		if err := checkOutput(path); err != nil {
			return nil, err
		}
		file, err := os.Create(path)
		if err != nil {
			return nil, err
		}
		out.Destination, out.name, out.close = direct.Lines{To: file}, path, file.Close
	case !optional || exporters.Configured():
		network, err := direct.Dial(cmd.Context(), warn)
		if err != nil {
			return nil, err
		}
		network.Waiting = teller(cmd)
		out.Destination, out.name, out.close = network, network.String(), func() error { return network.Close(cmd.Context()) }
	}
	return out, nil
}

func checkOutput(path string) error {
	if recording.Check([]string{path}) == nil {
		return fmt.Errorf("%s is a recording, which --output would overwrite", path)
	}
	return nil
}

func teller(cmd *cobra.Command) func(string) {
	return func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), "otelgpu:", text) }
}
