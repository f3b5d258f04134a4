package activity

// A Level says how closely a process's work is captured.
type Level uint8

// The capture levels. Recordings store these numbers.
const (
	// LevelLight times each [Run] as a whole, and counts its launches.
	LevelLight Level = iota + 1
	// LevelFull gives a [Record] for each piece of work.
	LevelFull
)

var levelNames = [...]string{"unknown", "light", "full"}

// Valid reports whether l is one of the levels above.
func (l Level) Valid() bool { return l > 0 && int(l) < len(levelNames) }

// String returns the value of the gpu.capture.level attribute.
func (l Level) String() string {
	if !l.Valid() {
		return levelNames[0]
	}
	return levelNames[l]
}

// A LevelChange reports the capture level of a process in light mode. That is [LevelFull] during a profile window,
// and [LevelLight] otherwise. A change may restate the present level. A process in any other mode reports none.
type LevelChange struct {
	Time  int64
	Level Level

	// Pause is the nanoseconds for which the program was held to change the level. It is zero if the level is
	// only restated.
	Pause int64
}

// A Refusal counts profile windows that a process refused to open, or gave up on.
type Refusal struct {
	Windows uint64
}

// A Run is the consecutive launches of one thread, for one scope, on one stream. It is what [LevelLight] captures.
// Each launch of a process is either in a run or has a [Record], never both.
type Run struct {
	Scope  uint64 // the innermost [Scope] of the launching thread, or zero
	Thread uint32
	Device uint32 // a [Device.Index]
	Stream uint64

	// Launched is the time of the first launch on the host.
	Launched int64

	// Start and End are when the device reached the first launch, and when it had finished the last. The time
	// between them is held time. It includes the gaps between kernels, so it is neither busy time nor a kernel's time.
	Start, End int64

	// Untimed says that the device's times could not be had. Start and End then equal Launched, and the tallies
	// still hold.
	Untimed bool

	// Tallies count the launches. One name may occur more than once. A graph's launch is a run of its own.
	// A source does not reuse the list, so it may be kept.
	Tallies []Tally
}

// A Tally counts launches of one kind and name in a [Run].
type Tally struct {
	Kind       Kind
	Direction  Direction  // copies only; zero if unknown
	HostMemory HostMemory // copies only; zero if unknown
	Count      uint32
	Name       string // a kernel's symbol, mangled or not; empty if unknown
	Bytes      uint64 // of all the copies or sets together
}

// Launches returns the number of launches in the run.
func (r *Run) Launches() int64 {
	var n int64
	for i := range r.Tallies {
		n += int64(r.Tallies[i].Count)
	}
	return n
}

// IsGraph reports whether the run is one launch of a graph, so that its held time is that graph's own.
func (r *Run) IsGraph() bool {
	return len(r.Tallies) == 1 && r.Tallies[0].Kind == Graph && r.Tallies[0].Count == 1
}
