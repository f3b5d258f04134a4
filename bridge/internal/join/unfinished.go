package join

import "github.com/otelgpu/opentelemetry-gpu/activity"

// untimedGeneration is the size of a generation of the records without times that are remembered.
const untimedGeneration = 1 << 12

// Unfinished is a kernel or a graph that was launched, and is not known to have ended.
type Unfinished struct {
	Scope    *Scope // nil if it has none
	Thread   uint32
	Launched int64

	// Name is empty if only the launch is known, and Device then means nothing.
	Name   string
	Device uint32
}

// An untimedRecord is what is kept of a record that came without its times.
type untimedRecord struct {
	name   string // empty for a copy or a set
	device uint32
}

// FindForWork returns the scope to which something belongs that was done under an id, with its labels resolved.
// It returns nil if that is none of the program's.
func (t *Scopes) FindForWork(id uint64) *Scope {
	s := t.Find(id)
	if s == nil || s.Outside {
		return nil
	}
	s.noteWork(t.timeline.Now, t.namer)
	return s
}

// noteUntimed remembers an invalid record. CUPTI gives no times to the work that was in flight when its context died.
func (j *live) noteUntimed(r *activity.Record) {
	untimed := untimedRecord{device: r.Device}
	if r.Kind == activity.Kernel || r.Kind == activity.Graph {
		untimed.name = j.Names.Of(r).Short
	}
	// The first node of a graph that has not ended stands for the launch.
	known, _ := j.untimed.Get(r.Correlation)
	if known.name == "" {
		j.untimed.Put(r.Correlation, untimed)
	}
}

// AppendUnfinished implements [Joiner].
func (j *live) AppendUnfinished(list []Unfinished, since, until int64) []Unfinished {
	lastRan := j.lastLaunchesThatRan()
	for i := range j.launches.recent {
		l := &j.launches.recent[i]
		if l.Correlation == 0 || l.Time < since || l.Time >= until {
			continue
		}
		untimed, hasRecord := j.untimed.Get(l.Correlation)
		// CUPTI delivers a thread's records in order. So a launch that has none, while a later one has,
		// never ran, as in the capture of a graph.
		isSettled := hasRecord || l.lastRecord != 0 || l.Time < lastRan[l.Thread]
		if untimed.name == "" && isSettled {
			continue
		}
		list = append(list, Unfinished{
			Scope:    j.Scopes.FindForWork(l.Scope),
			Thread:   l.Thread,
			Launched: l.Time,
			Name:     untimed.name,
			Device:   untimed.device,
		})
	}
	return list
}

// lastLaunchesThatRan returns, for each thread, the time of its latest launch that has had a valid record.
func (j *live) lastLaunchesThatRan() map[uint32]int64 {
	times := map[uint32]int64{}
	for i := range j.launches.recent {
		l := &j.launches.recent[i]
		if l.lastRecord != 0 {
			times[l.Thread] = max(times[l.Thread], l.Time)
		}
	}
	return times
}

// AppendUnfinished implements [Joiner]. An importer passes on only the launches that have records.
func (*presorted) AppendUnfinished(list []Unfinished, _, _ int64) []Unfinished { return list }
