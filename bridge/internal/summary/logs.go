package summary

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// MaxLogText is the length in bytes of the text of a log.
	MaxLogText = 1024

	// maxLogsPerSpan is the number of events that SDKs keep on a span by default.
	maxLogsPerSpan = 128

	// maxLogBytes bounds the logs on the spans that have not been emitted.
	maxLogBytes = 16 << 20

	// logOverhead is the memory of a log besides its text, in bytes.
	logOverhead = 64
)

func logSize(l activity.Log) int { return logOverhead + len(l.Text) }

// Log puts text on the innermost span that the bridge makes. A span that cannot take it, such as the program's,
// gets a child that does. The scope may be nil.
func (st *Stage) Log(l activity.Log, s *Scope) {
	p := &st.unscoped
	if s != nil {
		p = s.parent
	}
	if p.traced {
		st.ownSpans.log(l, p, s != nil && s.Inferred)
		return
	}
	// A log that a sampler has left out is not lost.
	if !p.span.Valid() && p != &st.parents.unsampled {
		st.meter.Count(semconv.MetricLogsDropped, semconv.ReasonNoScope, 1)
	}
}

func (o *ownSpans) log(l activity.Log, p *parent, inferred bool) {
	if p.own != nil && len(p.own.Logs) < maxLogsPerSpan && o.logBytes < maxLogBytes {
		o.attach(p.own, l)
		return
	}
	o.logSpans++
	child, refused := o.newSpan(p, &spanRequest{
		number:      ^o.logSpans,
		spanType:    semconv.TypeLog,
		spans:       1,
		start:       l.Time,
		origin:      &o.timeline.Origin,
		sharesTrace: o.config.RootsShareTrace,
	})
	if child == nil {
		o.meter.Count(semconv.MetricLogsDropped, refused, 1)
		return
	}
	child.own.Name = semconv.LogName
	child.own.Thread = l.Thread
	child.own.Inferred = inferred
	o.attach(child.own, l)
	o.emit(child)
}

func (o *ownSpans) attach(span *openSpan, l activity.Log) {
	span.Logs = append(span.Logs, l)
	o.logBytes += logSize(l)
}
