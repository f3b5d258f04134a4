package report

import (
	"fmt"
	"io"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// shownRanks and shownJobs are the numbers of ranks and of jobs that are listed.
	shownRanks = 16
	shownJobs  = 4

	// liveRanks is the number of processes whose ranks a live report keeps. One host runs far fewer at a time.
	liveRanks = 256

	rankFormat = "%10s %13s %10s %10s %11s  %s\n"
)

// NewLive returns an empty report for a host that may run one job after another for months. It compares only the ranks
// of the most recent processes.
func NewLive() *Report { return &Report{ranks: ranks.Run{Limit: liveRanks}} }

// printComparison prints nothing for a run with no collectives.
func printComparison(out io.Writer, c *ranks.Comparison) {
	if len(c.Ranks) == 0 {
		return
	}
	fmt.Fprintf(out, rankFormat, "COMPUTE", "COMMUNICATION", "OVERLAPPED", "EXPOSED", "LATE A STEP", "RANK")
	for _, r := range c.Latest(shownRanks) {
		late := "-"
		if r.Steps > 0 {
			late = duration(r.LatePerStep)
		}
		name := clip.Terminal(r.Name)
		if len(c.Jobs) > 1 && r.Job > 0 {
			name += fmt.Sprintf(", job %d", r.Job)
		}
		if r.IsStraggler {
			name += ", a straggler"
		}
		fmt.Fprintf(out, rankFormat,
			duration(r.Compute), duration(r.Communication), duration(r.Overlapped), duration(r.Exposed), late, name)
	}
	if len(c.Ranks) > shownRanks {
		fmt.Fprintf(out, "Those are the %d slowest of %d ranks. otelgpu explain --json lists them all.\n",
			shownRanks, len(c.Ranks))
	}
	for _, note := range c.Notes(shownJobs) {
		printWrapped(out, "", "", note)
	}
	fmt.Fprintln(out)
}
