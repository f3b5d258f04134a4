package explain

import (
	"fmt"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A label is an attribute of a request as text, such as "tenant=acme". The slow requests may have one in common.

const (
	// maxLabelledTraces is the number of a process's latest traces whose labels are surely known.
	maxLabelledTraces = 4096

	// maxLabels is the number of labels that an operation counts. With more, it counts none, since a label that was
	// counted for only some requests would seem to set those apart.
	maxLabels = 64

	// leastLabelled is the number of slow requests that must share a label for it to be named.
	leastLabelled = 3

	// leastLabelLead is by how much such a label's share of the slow requests must exceed that of the usual.
	leastLabelLead = 0.6
)

// ScopeBegan implements [bridge.Observer].
func (o *Observer) ScopeBegan(s *bridge.Scope) {
	o.noteLabels(s.Span.TraceID, s.Attributes)
	for i := range s.Members {
		o.noteLabels(s.Members[i].Span.TraceID, s.Members[i].Attributes)
	}
}

// noteLabels keeps the longest list of attributes that a trace has had, since a program adds to them as it goes.
func (o *Observer) noteLabels(trace [16]byte, attributes []activity.Attribute) {
	if len(attributes) == 0 || trace == [16]byte{} {
		return
	}
	attributes = attributes[:min(len(attributes), maxLabels)]
	known, _ := o.labels.Get(trace)
	if len(known) >= len(attributes) {
		return
	}
	var labels []string
	for _, a := range attributes {
		labels = append(labels, labelOf(a.Key, a.Value))
	}
	o.labels.Put(trace, labels)
}

func labelOf(key string, value any) string {
	return clip.Text(fmt.Sprintf("%s=%v", key, value), maxName)
}

// labelsOf returns the labels of a trace's request in this process.
func (o *Observer) labelsOf(trace [16]byte) []string {
	labels, _ := o.labels.Get(trace)
	if o.process.Rank == nil {
		return labels
	}
	return append(slices.Clip(labels), labelOf(string(semconv.ProcessRank), *o.process.Rank))
}

// labelCounts count requests by their labels.
type labelCounts map[string]int64

func (c *labelCounts) add(label string, count int64) {
	if *c == nil {
		*c = labelCounts{}
	}
	(*c)[label] += count
}

// countLabels adds the labels of some requests to those of their bucket.
func (d *distribution) countLabels(bucket *group, counts labelCounts) {
	for label, count := range counts {
		if d.hasTooManyLabels {
			return
		}
		d.labels.add(label, count)
		bucket.labels.add(label, count)
		d.hasTooManyLabels = len(d.labels) > maxLabels
	}
}

// tellingLabels returns the labels that most of some requests have, and few of the usual ones.
func tellingLabels(these, usual *group) []Label {
	var telling []Label
	for _, label := range slices.Sorted(maps.Keys(these.labels)) {
		l := Label{Label: label, These: these.labels[label], Usual: usual.labels[label]}
		lead := float64(l.These)/float64(these.requests) - float64(l.Usual)/float64(usual.requests)
		if l.These >= leastLabelled && lead >= leastLabelLead {
			telling = append(telling, l)
		}
	}
	return telling
}
