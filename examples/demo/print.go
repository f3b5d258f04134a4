package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// shownChildren is the longest list of children that is printed whole.
	shownChildren = 16
	// shownFirst is how many are printed from the start of a longer list.
	shownFirst = 3
	// shownLast is how many are printed from its end.
	shownLast = 6
)

// printTraces prints the last trace of each shape.
func printTraces(w io.Writer, spans []*receiver.Span) error {
	roots := slices.DeleteFunc(slices.Clone(spans), func(s *receiver.Span) bool {
		return s.Parent != "" || len(s.Children) == 0
	})
	if len(roots) == 0 {
		return errors.New("no GPU spans arrived")
	}
	fmt.Fprintf(w, "An OTLP receiver got %d spans in %d traces. One of each shape:\n", len(spans), len(roots))
	var shapes []string
	last := map[string]*receiver.Span{}
	for _, root := range roots {
		shape := fmt.Sprint(root.Name, root.Children[0].Int(semconv.ActivityCount))
		if last[shape] == nil {
			shapes = append(shapes, shape)
		}
		last[shape] = root
	}
	for _, shape := range shapes {
		fmt.Fprintf(w, "\ntrace %s\n", last[shape].TraceID)
		printSpan(w, last[shape], last[shape].Start, "", "")
	}
	fmt.Fprintln(w)
	return nil
}

// printSpan prints a span after branch, and its children after indent. Starts count from origin.
func printSpan(w io.Writer, s *receiver.Span, origin time.Time, branch, indent string) {
	fmt.Fprintf(w, "%-28s %10s %9s  %s\n", branch+s.Name,
		"+"+units.Duration(float64(s.Start.Sub(origin))), units.Duration(float64(s.End.Sub(s.Start))), describe(s))
	n := len(s.Children)
	for i, child := range s.Children {
		switch {
		case i == n-1:
			printSpan(w, child, origin, indent+"└─ ", indent+"   ")
		case n <= shownChildren || i < shownFirst || i >= n-shownLast:
			printSpan(w, child, origin, indent+"├─ ", indent+"│  ")
		case i == shownFirst:
			fmt.Fprintf(w, "%s│  … %d more\n", indent, n-shownFirst-shownLast)
		}
	}
}

// describe returns the attributes worth printing for a span's type.
func describe(s *receiver.Span) string {
	duration := func(key attribute.Key) string { return units.Duration(float64(s.Int(key))) }
	spanType := s.Attributes[semconv.SpanType]
	kind := s.Attributes[semconv.ActivityKind]
	switch {
	case spanType == nil:
		return ""
	case spanType == semconv.TypeSummary:
		return fmt.Sprintf("%d records, busy %s, queued %s, on %v",
			s.Int(semconv.ActivityCount), duration(semconv.Busy), duration(semconv.QueueWait),
			s.Attributes[semconv.HWModel])
	case spanType == semconv.TypeRollup:
		return duration(semconv.ActivityDuration) + " of device time"
	case kind == "kernel":
		return fmt.Sprintf("stream %d, %d blocks of %d, %d registers",
			s.Int(semconv.StreamID), s.Int(semconv.GridX), s.Int(semconv.BlockX), s.Int(semconv.Registers))
	case kind == "graph":
		return fmt.Sprintf("stream %d", s.Int(semconv.StreamID))
	}
	return fmt.Sprintf("stream %d, %d bytes", s.Int(semconv.StreamID), s.Int(semconv.Bytes))
}
