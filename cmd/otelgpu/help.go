package main

import (
	"cmp"

	"github.com/spf13/cobra"
)

// examples are for the commands that bring none, by name.
var examples = map[string]string{
	"otelgpu": `  otelgpu doctor                        # what works on this machine
  otelgpu run -- python serve.py        # trace a program as it is
  otelgpu explain run.otelgpu           # why a recorded run was slow
  otelgpu diff old.otelgpu new.otelgpu  # what changed between two runs
  otelgpu view run.otelgpu              # a recording as a timeline
  otelgpu replay trace.json.gz --report # a profiler's trace, with no GPU`,
	"doctor": `  otelgpu doctor
  OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4317 otelgpu doctor`,
	"help": `  otelgpu help run`,
	"completion": `  source <(otelgpu completion bash)
  otelgpu completion fish > ~/.config/fish/completions/otelgpu.fish`,
	"bash":       `  source <(otelgpu completion bash)`,
	"zsh":        `  source <(otelgpu completion zsh)`,
	"fish":       `  otelgpu completion fish | source`,
	"powershell": `  otelgpu completion powershell | Out-String | Invoke-Expression`,
}

func addExamples(cmd *cobra.Command) {
	cmd.Example = cmp.Or(cmd.Example, examples[cmd.Name()])
	for _, child := range cmd.Commands() {
		addExamples(child)
	}
}
