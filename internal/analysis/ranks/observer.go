package ranks

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxDevices is the number of a process's devices that are followed.
	maxDevices = 64

	// maxGaps is the number of entries in which a process's gaps in capture are kept.
	maxGaps = 128

	// maxName is the length in bytes to which a name is cut.
	maxName = 256

	// lossLag is how long before a batch the records may have run that it reports as lost.
	lossLag = int64(500 * time.Millisecond)
)

// A process is what is kept of one process. It no longer changes once it has ended.
type process struct {
	identity  Identity // without the GPU
	worldSize int64
	jobID     string

	devices []*device
	seen    period // from its first work or request to its last
	gaps    series // the time for which its records may be missing

	requests stepTable
	history  history
	traced   []*request // those in the run's focus

	hasEnded bool
}

func (p *process) clone() *process {
	clone := *p
	clone.devices = nil
	for _, d := range p.devices {
		clone.devices = append(clone.devices, d.clone())
	}
	clone.gaps = p.gaps.clone()
	clone.requests = p.requests.clone()
	clone.history = p.history.clone()
	return &clone
}

// device finds or makes a device. It returns nil if the process has too many.
func (p *process) device(index uint32) *device {
	for _, d := range p.devices {
		if d.index == index {
			return d
		}
	}
	if len(p.devices) == maxDevices {
		return nil
	}
	d := &device{index: index}
	p.devices = append(p.devices, d)
	return d
}

// An Observer follows one process for a [Run].
type Observer struct {
	bridge.NopObserver
	run     *Run
	process *process

	followed aging.Map[uint64, *request] // by their ids

	// A process costs next to nothing until it communicates, which shows before its first collective is reported.
	communicates   bool
	hasCollectives bool

	now     int64 // the time of the latest batch
	isOff   bool  // capture is off
	gapsEnd int64 // the end of the last gap
}

// Observer returns an observer for the bridge of one process.
func (r *Run) Observer() *Observer {
	return &Observer{run: r, process: &process{}, followed: aging.Map[uint64, *request]{Limit: maxFollowed}}
}

// Batch implements [bridge.Observer].
func (o *Observer) Batch(b *activity.Batch, _ bridge.Clock) {
	for _, a := range b.Resource {
		o.process.describe(a)
	}
	o.communicates = o.communicates || len(b.Collectives) > 0
	if o.now == 0 {
		o.now = b.Time
	}
	if len(b.Lost)+len(b.Skipped)+len(b.Interruptions) > 0 {
		o.addGap(o.now-lossLag, b.Time)
	}
	since := o.now
	for _, s := range b.Switches {
		if o.isOff {
			o.addGap(since, min(s.Time, b.Time))
		}
		since = s.Time
		o.isOff = !s.On
	}
	if o.isOff {
		o.addGap(since, b.Time)
	}
	o.now = max(o.now, b.Time)
}

func (p *process) describe(a activity.Attribute) {
	text, _ := a.Value.(string)
	number, isNumber := a.Value.(int64)
	switch a.Key {
	case "service.name":
		p.identity.Service = clip.Text(text, maxName)
	case "host.name":
		p.identity.Host = clip.Text(text, maxName)
	case string(semconv.JobID):
		p.jobID = clip.Text(text, maxName)
	case string(semconv.ProcessPID):
		p.identity.PID = number
	case string(semconv.ProcessWorldSize):
		p.worldSize = number
	case string(semconv.ProcessRank):
		if isNumber {
			p.identity.Rank = &number
		}
	}
}

// addGap notes a time in which the process must not be compared. A rank that lacks some of its collectives would seem
// to have waited less, and so to be late.
func (o *Observer) addGap(start, end int64) {
	gap := period{max(start, o.gapsEnd), end}
	if gap.length() > 0 {
		o.process.gaps.add(entry{gap, gap.length()}, maxGaps)
		o.gapsEnd = end
	}
}

// LevelChanged implements [bridge.LightObserver]. A pause at the edge of a profile window is not the rank's fault.
func (o *Observer) LevelChanged(change activity.LevelChange) {
	o.addGap(change.Time-change.Pause, change.Time)
}

// Record implements [bridge.Observer].
func (o *Observer) Record(r *bridge.Record) {
	o.addWork(r.Device, r.Request, period{r.Start, r.End}, !r.Names.Communication)
}

// Run implements [bridge.LightObserver].
func (o *Observer) Run(r *bridge.Run) {
	computes := slices.ContainsFunc(r.Names, func(name *kernelname.Name) bool { return !name.Communication })
	if !r.Untimed {
		o.addWork(r.Device, r.Request, period{r.Start, r.End}, computes)
	} else if !computes {
		o.addGap(r.Launched, o.now)
	}
}

func (o *Observer) addWork(index uint32, requestID uint64, ran period, computes bool) {
	o.process.seen = o.process.seen.including(ran)
	o.communicates = o.communicates || !computes
	d := o.process.device(index)
	if d != nil && computes {
		o.addUsage(d, requestID, usage{compute: ran.length()})
	}
}

// Collective implements [bridge.CollectiveObserver].
func (o *Observer) Collective(c *bridge.Collective) {
	d := o.process.device(c.Device)
	if d == nil || c.End <= c.Start {
		return
	}
	wait := d.add(c)
	o.addUsage(d, c.Request, usage{collectives: 1, communication: c.End - c.Start, exposed: c.Exposed, waited: wait})
	if !o.hasCollectives {
		o.hasCollectives = true
		o.run.add(o.process)
	}
	o.run.version++
}

// Diagnosed implements [bridge.DiagnosisObserver].
func (o *Observer) Diagnosed(d *bridge.Diagnosis) {
	isToldByOthers := d.Member || d.Shared && d.Name == ""
	if !o.communicates || d.Account.Total() == 0 || isToldByOthers {
		return
	}
	p := o.process
	p.seen = p.seen.including(period{d.Start, d.End})
	p.history.add(d)
	o.keepIfInFocus(d)
	if d.Name != "" {
		p.requests.add(d)
	}
	o.noteChange()
}

// RenameOperation implements [bridge.Observer].
func (o *Observer) RenameOperation(name, pattern string) { o.process.requests.rename(name, pattern) }

// Closed implements [bridge.Observer].
func (o *Observer) Closed() {
	o.process.hasEnded = true
	o.noteChange()
}

func (o *Observer) noteChange() {
	if o.hasCollectives {
		o.run.version++
	}
}
