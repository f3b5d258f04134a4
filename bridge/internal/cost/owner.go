package cost

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// An owner is what a process tells the machine about itself, each time that it posts work.
type owner struct {
	pid       int64  // zero if it is unknown
	name      string // by which its neighbours' findings call it
	lastGap   int64  // when some of its work last went uncaptured, on the machine's timeline
	isDrained bool   // None of its records are on their way.
}

// unnamedProcess is the name of a process whose resource has none.
const unnamedProcess = "a traced process"

// Describe takes what a batch says about the process itself.
func (p *Process) Describe(batch *activity.Batch) {
	p.isDrained = false
	hasGap := p.captureIsOff || len(batch.Skipped)+len(batch.Interruptions)+len(batch.Lost) > 0
	for _, s := range batch.Switches {
		p.captureIsOff = !s.On
		hasGap = hasGap || p.captureIsOff
	}
	if hasGap && p.alignment.known {
		p.lastGap = batch.Time + p.alignment.skew
	}
	if len(batch.Resource) == 0 {
		return
	}
	p.pid = numberIn(batch.Resource, semconv.ProcessPID)
	service := clip.Text(dimension(batch.Resource, "service.name"), limits.MaxText)
	switch {
	case service != "" && p.pid != 0:
		p.name = fmt.Sprintf("%s (pid %d)", service, p.pid)
	case service != "":
		p.name = service
	case p.pid != 0:
		p.name = fmt.Sprintf("pid %d", p.pid)
	}
}

// NoteDrained says that all the process's records so far have been added, so that the machine need not wait for more.
// It holds until the next batch.
func (p *Process) NoteDrained() { p.isDrained = true }
