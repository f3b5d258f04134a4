package receiver

import (
	"encoding/hex"
	"slices"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// A Span is a received span. Ids are hex.
type Span struct {
	Attributes
	Resource    Attributes
	TraceID     string
	ID          string
	Parent      string
	Name        string
	Start       time.Time
	End         time.Time
	Arrived     time.Time // when the receiver got it
	LinkedTrace string    // of the first link
	LinkedSpan  string    // of the first link
	LinkedSpans []string  // of all links
	Events      []string  // their names
	Children    []*Span

	EventAttributes []Attributes // of each event
	Error           string       // the description of the status Error, or empty
}

// Spans returns every span, by start, with its children filled in.
func (s *Store) Spans() (spans []*Span) {
	for _, r := range s.all() {
		traces, _ := r.message.(*tracepb.TracesData)
		for _, resource := range traces.GetResourceSpans() {
			res := attributes(resource.Resource.GetAttributes())
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					spans = append(spans, newSpan(span, res, r.arrived))
				}
			}
		}
	}
	slices.SortStableFunc(spans, func(a, b *Span) int { return a.Start.Compare(b.Start) })
	byID := map[string]*Span{}
	for _, span := range spans {
		byID[span.TraceID+span.ID] = span
	}
	for _, span := range spans {
		if parent := byID[span.TraceID+span.Parent]; parent != nil {
			parent.Children = append(parent.Children, span)
		}
	}
	return spans
}

func newSpan(span *tracepb.Span, resource Attributes, arrived time.Time) *Span {
	out := &Span{
		Attributes: attributes(span.Attributes),
		Resource:   resource,
		Name:       span.Name,
		Arrived:    arrived,
		TraceID:    hex.EncodeToString(span.TraceId),
		ID:         hex.EncodeToString(span.SpanId),
		Parent:     hex.EncodeToString(span.ParentSpanId),
		Start:      time.Unix(0, int64(span.StartTimeUnixNano)),
		End:        time.Unix(0, int64(span.EndTimeUnixNano)),
	}
	for _, event := range span.Events {
		out.Events = append(out.Events, event.Name)
		out.EventAttributes = append(out.EventAttributes, attributes(event.Attributes))
	}
	if span.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR {
		out.Error = span.Status.GetMessage()
	}
	for _, link := range span.Links {
		out.LinkedSpans = append(out.LinkedSpans, hex.EncodeToString(link.SpanId))
	}
	if len(span.Links) > 0 {
		out.LinkedTrace = hex.EncodeToString(span.Links[0].TraceId)
		out.LinkedSpan = hex.EncodeToString(span.Links[0].SpanId)
	}
	return out
}
