//go:build linux

package agent

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/agent/remote"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/report"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otelenv"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpsink"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/queue"
	"github.com/otelgpu/opentelemetry-gpu/internal/pipeline"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// readsPerRound ends a round that a process which never stops writing would prolong.
	readsPerRound = 16

	// readsInLastRound does the same for the last round. It is enough to empty the largest ring.
	readsInLastRound = 2048

	// maxReadWarnings bounds the warnings about reading one process's rings.
	maxReadWarnings = 4
)

// A tracedProcess runs the pipeline of one process, from its rings to a lane of the export queue.
// It is also that pipeline's source. Only the goroutine of the process's connection uses it.
type tracedProcess struct {
	agent    *Agent
	process  *process
	rings    *remote.Source
	pipeline *pipeline.Process
	sink     *otlpsink.Sink
	lane     *queue.Lane
	report   report.Report // It is merged into the agent's at the end.
	windows  *windowOpener // It is nil unless the agent opens profile windows by itself.

	readWarnings  int
	interruptions []string // the reasons that go into the next batch
	lastRead      int64    // the time of the last batch
}

// trace serves a process until it or the agent ends. A panic costs that process its tracing, and no other.
// A process that waited for room may have filled its rings meanwhile.
func (a *Agent) trace(p *process, rings *remote.Source, waited bool) {
	defer func() {
		if r := recover(); r != nil {
			a.warn(fmt.Errorf("process %d is no longer traced: panic: %v\n%s", p.pid, r, debug.Stack()))
			a.countInterruption(semconv.ReasonUnflushed)
			// The connection stays open, or the process would connect again at once.
			select {
			case <-p.gone:
			case <-a.stopping:
			}
		}
	}()
	t, err := a.newTracedProcess(p, rings)
	if err != nil {
		a.warn(err)
		return
	}
	if waited {
		t.interruptions = append(t.interruptions, semconv.ReasonProcessLimit)
	}
	t.readUntilEnd()
	t.askForLastRecords()
	rings.End()
	t.round(readsInLastRound)
	t.finish()
}

func (a *Agent) newTracedProcess(p *process, rings *remote.Source) (t *tracedProcess, err error) {
	t = &tracedProcess{
		agent:   a,
		process: p,
		rings:   rings,
		lane:    a.options.Queue.Lane(),
		windows: a.newWindowOpener(p),
	}
	t.sink = otlpsink.New(context.Background(), t.lane, resource.Empty())
	t.sink.SetMetricsInterval(a.options.MetricsInterval)
	outputs := a.outputs(t.sink)
	outputs.Observers = append(outputs.Observers, a.hangs.NewObserver(p.pid))
	if a.options.Report != nil {
		outputs.Observers = append(outputs.Observers, t.report.Observer())
	}
	if t.windows != nil {
		outputs.Observers = append(outputs.Observers, t.windows.trigger)
	}
	t.pipeline, err = pipeline.NewProcess(p.id, a.options.Bridge, outputs)
	return t, err
}

// readUntilEnd returns when the process has gone or the agent has been stopped. It pauses only when the rings are dry.
func (t *tracedProcess) readUntilEnd() {
	ticker := time.NewTicker(pipeline.ReadInterval)
	defer ticker.Stop()
	if t.windows != nil {
		defer t.windows.finish()
	}
	for {
		dry := t.round(readsPerRound)
		if t.windows != nil {
			t.windows.openIfDue()
		}
		if dry {
			select {
			case <-ticker.C:
			case <-t.process.gone:
				return
			case <-t.agent.stopping:
			}
		}
		if t.agent.stopped() {
			return
		}
	}
}

// round moves what is ready to the export queue, and reports whether the rings ran dry.
func (t *tracedProcess) round(maxReads int) (dry bool) {
	dry = t.pipeline.Drain(t, maxReads)
	t.flushSink()
	return dry
}

// Read implements [pipeline.Source].
func (t *tracedProcess) Read(b *activity.Batch) (more bool) {
	more, err := t.rings.Read(b)
	if err != nil && t.readWarnings < maxReadWarnings {
		t.readWarnings++
		t.agent.warn(fmt.Errorf("process %d: %w", t.process.pid, err))
	}
	if len(b.Resource) > 0 {
		t.setResource(b.Resource)
	}
	if len(b.Levels) > 0 {
		t.process.light.Store(true)
	}
	for _, reason := range t.interruptions {
		b.Interruptions = append(b.Interruptions, activity.Count{Reason: reason, N: 1})
	}
	t.interruptions = nil
	t.lastRead = b.Time
	return more
}

// setResource layers the agent's OTELGPU_* overrides over what the process says of itself.
func (t *tracedProcess) setResource(attributes []activity.Attribute) {
	overrides := (&otelenv.Reader{}).ResourceOverrides()
	res := resource.NewSchemaless(append(attrs.ToOTel(attributes), overrides...)...)
	service, _ := res.Set().Value("service.name")
	t.process.service.Store(new(service.AsString()))
	t.process.pod.Store(new(podOf(res)))
	t.sink.SetResource(res)
}

// flushSink gives the queue the sink's spans, and counts those of this process that the queue has dropped.
func (t *tracedProcess) flushSink() {
	t.sink.Flush()
	full, failed := t.lane.TakeDropped()
	if full > 0 {
		t.pipeline.Measure(countByReason(semconv.MetricSpansDropped, semconv.ReasonQueueFull, full))
	}
	if failed > 0 {
		t.pipeline.Measure(countByReason(semconv.MetricSpansDropped, semconv.ReasonExportFailed, failed))
	}
}

// askForLastRecords has a process that lives on flush, and notes an interruption if records may be left behind.
func (t *tracedProcess) askForLastRecords() {
	if t.rings.MayHoldRecords() {
		_, _ = t.process.command("flush", flushTimeout) // A process that has ended gives an error at once.
	}
	if t.rings.MayHoldRecords() {
		t.interruptions = append(t.interruptions, semconv.ReasonUnflushed)
	}
}

func (t *tracedProcess) finish() {
	t.agent.machine.refresh()
	t.pipeline.Record(&activity.Batch{Time: t.lastRead, Last: true})
	t.pipeline.Close()
	t.flushSink()
	_, _ = t.sink.Close() // A lane never fails.
	t.lane.OnDrop(t.agent.losses.countLateSpans)
	t.agent.updateReport(func(r *report.Report) { r.Merge(&t.report) })
}
