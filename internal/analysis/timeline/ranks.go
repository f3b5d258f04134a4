package timeline

import (
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// listedRanks and listedJobs are the numbers of ranks and of jobs that the page lists.
	listedRanks = 64
	listedJobs  = 8

	// memoryPerRank is how much of a window's memory makes room for one more process in the comparison of ranks.
	// Such a process keeps a small part of that, which is not charged to the window.
	memoryPerRank = 256 << 10

	// leastRanks is the number of processes that even the smallest window compares.
	leastRanks = 16
)

// Collective implements [bridge.CollectiveObserver].
func (f *feed) Collective(c *bridge.Collective) {
	f.change(func(*Window) { f.rank.Collective(c) })
}

// RenameOperation implements [bridge.Observer].
func (f *feed) RenameOperation(name, pattern string) {
	f.change(func(*Window) { f.rank.RenameOperation(name, pattern) })
}

// A ranksPanel is the latest comparison of a window's ranks.
type ranksPanel struct {
	mu      sync.Mutex
	version uint64
	shown   *Ranks // It never changes.
}

// compareRanks returns nil if there has been no collective. It holds the window's lock only to copy the ranks.
func (w *Window) compareRanks() *Ranks {
	panel := &w.ranksPanel
	panel.mu.Lock()
	defer panel.mu.Unlock()
	run, version := w.ranksSince(panel.version)
	if run != nil {
		panel.shown = describeRanks(run.Compare())
		panel.version = version
	}
	return panel.shown
}

// ranksSince returns a copy of the ranks, or nil if they still have a version.
func (w *Window) ranksSince(known uint64) (copied *ranks.Run, version uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ranks.Version() == known {
		return nil, known
	}
	copied = &ranks.Run{Limit: w.ranks.Limit}
	copied.Merge(&w.ranks)
	return copied, w.ranks.Version()
}

func describeRanks(c ranks.Comparison) *Ranks {
	described := &Ranks{Total: len(c.Ranks), Jobs: len(c.Jobs), Notes: c.Notes(listedJobs)}
	for _, s := range c.Stragglers[:min(len(c.Stragglers), listedRanks)] {
		finding := Finding{Kind: semconv.FindingStraggler, Message: s.Message, Advice: s.Advice, Lost: s.Late}
		described.Findings = append(described.Findings, finding)
	}
	for _, r := range c.Latest(listedRanks) {
		described.Rows = append(described.Rows, Rank{
			Name:        r.Name,
			Job:         r.Job,
			Compute:     r.Compute,
			Overlapped:  r.Overlapped,
			Exposed:     r.Exposed,
			Steps:       r.Steps,
			LatePerStep: r.LatePerStep,
			Straggler:   r.IsStraggler,
		})
	}
	return described
}
