package activity

// A Switch reports that capture was turned on or off. Capture counts as on
// until the first one.
type Switch struct {
	Time int64
	On   bool
}

// A ProcessExit reports that a process has begun to exit, and that its launches are no longer recorded.
// Unlike a [Switch], it leaves no gap in what was captured before. A Go service in light mode reports one when it
// shuts its session down. A later switch that turns capture on takes the exit back.
type ProcessExit struct {
	Time int64
}

// A Count is a number of things with the reason that they share.
type Count struct {
	Reason string
	N      uint64
}

// A Batch is what a [Source] has learned since its last read. There are two sorts, which Hardware tells apart:
//
//   - A batch of a process tells what that process did, and may use every field. A record may come in an earlier
//     or later batch than its launch and its scope. This is the sort that your own source fills.
//   - A batch of the hardware tells of a machine's devices, whoever uses them. It uses only Time, Hardware and the
//     first group of lists. The monitor of the devices makes these.
//
// Both have one type, so that a recording holds them in the order in which they were read.
type Batch struct {
	// Time is when the batch was read. It drives windows and time-outs, so that a replay behaves as the live run did.
	Time int64

	// Hardware marks a batch of the hardware.
	Hardware bool

	// Process tells apart the processes of a source that has several, each of which needs a bridge of its own.
	Process uint64

	// Last marks the final batch of a process.
	Last bool

	// Both sorts of batch use these lists.

	Resource []Attribute // of the process or the machine; in its first batch, and whole again if it changes
	Clocks   []Clock
	Devices  []Device
	Catalog  []Counter       // the hardware counters that this batch and later ones have samples of
	Counters []CounterSample // of a process's kernels, or of the hardware's whole devices
	Lost     []Count         // a process's records, or the hardware's samples, that never reached a batch

	// Only a batch of a process uses these lists.

	Switches      []Switch
	Exits         []ProcessExit
	Threads       []Thread
	Scopes        []Scope
	ScopeEnds     []ScopeEnd
	Stacks        []Stack
	Launches      []Launch
	Records       []Record
	Calls         []Call
	Failures      []Failure
	Allocations   []Allocation
	Logs          []Log
	HostSpans     []HostSpan
	TrainingSteps []TrainingStep
	Collectives   []Collective
	Progress      []Progress
	Backlogs      []Backlog
	Skipped       []Count // scopes that ran without being captured
	Interruptions []Count // times that capture was disturbed from outside

	// Only a batch of a process in light mode uses these lists.

	Levels   []LevelChange
	Runs     []Run
	Refusals []Refusal
}

// Reset empties b and keeps its memory for the next read.
func (b *Batch) Reset() {
	*b = Batch{
		Resource:      b.Resource[:0],
		Clocks:        b.Clocks[:0],
		Devices:       b.Devices[:0],
		Catalog:       b.Catalog[:0],
		Counters:      b.Counters[:0],
		Lost:          b.Lost[:0],
		Switches:      b.Switches[:0],
		Exits:         b.Exits[:0],
		Threads:       b.Threads[:0],
		Scopes:        b.Scopes[:0],
		ScopeEnds:     b.ScopeEnds[:0],
		Stacks:        b.Stacks[:0],
		Launches:      b.Launches[:0],
		Records:       b.Records[:0],
		Calls:         b.Calls[:0],
		Failures:      b.Failures[:0],
		Allocations:   b.Allocations[:0],
		Logs:          b.Logs[:0],
		HostSpans:     b.HostSpans[:0],
		TrainingSteps: b.TrainingSteps[:0],
		Collectives:   b.Collectives[:0],
		Progress:      b.Progress[:0],
		Backlogs:      b.Backlogs[:0],
		Skipped:       b.Skipped[:0],
		Interruptions: b.Interruptions[:0],
		Levels:        b.Levels[:0],
		Runs:          b.Runs[:0],
		Refusals:      b.Refusals[:0],
	}
}

// Len returns the number of items of all types in b.
func (b *Batch) Len() int {
	ofBoth := len(b.Resource) + len(b.Clocks) + len(b.Devices) + len(b.Catalog) + len(b.Counters) + len(b.Lost)
	ofProcess := len(b.Switches) + len(b.Exits) + len(b.Threads) + len(b.Scopes) + len(b.ScopeEnds) +
		len(b.Launches) + len(b.Records) + len(b.Calls) + len(b.Allocations) + len(b.Logs) + len(b.Failures) +
		len(b.HostSpans) + len(b.TrainingSteps) + len(b.Skipped) + len(b.Interruptions) + len(b.Stacks)
	ofLightMode := len(b.Levels) + len(b.Runs) + len(b.Refusals)
	ofCollectives := len(b.Collectives) + len(b.Progress) + len(b.Backlogs)
	return ofBoth + ofProcess + ofCollectives + ofLightMode
}
