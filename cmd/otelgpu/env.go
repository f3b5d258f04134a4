//go:build linux

package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/injection"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
)

func newEnvCommand() *cobra.Command {
	settings := config.Defaults(config.Env)
	settings.Socket = agent.DefaultSocket()
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print the variables that make a process report to the agent",
		Long: `Env unpacks otelgpu's library, its header and the Python hook, and prints the
variables that make a process load them, one NAME=value a line, unquoted. They
add to the process's own PYTHONPATH and ROCP_TOOL_LIBRARIES when it starts.
With --shell it prints a script, which adds to LD_AUDIT too.

With --save the variables go to a file under --dir, and the one line that it
prints stays the same after an upgrade. A process keeps those that it has itself.

Each flag is also a variable: --ring-size is OTELGPU_RING_SIZE.`,
		Example: `  env $(otelgpu env) python serve.py
  otelgpu env --dir /var/lib/otelgpu > /etc/otelgpu.env    # for systemd's EnvironmentFile=
  otelgpu env --shell > /etc/otelgpu.sh                    # for a shell to source`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := settings.Validate(); err != nil {
				return err
			}
			variables, err := injection.ForAgent(settings)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(variables, "\n"))
			return err
		},
	}
	addFlags(cmd, &settings)
	return cmd
}
