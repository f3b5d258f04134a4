package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// maxLines is the number of lines of the program that a finding keeps.
const maxLines = 8

// A Line is a line of the program, with the time that its calls have cost.
type Line struct {
	activity.Frame
	Time int64
}

// blameLine adds to the time of a line, which may be nil. Past the limit, it forgets the line with the least time.
func (e *Evidence) blameLine(code *activity.Frame, time int64) {
	if code == nil || time <= 0 {
		return
	}
	i := slices.IndexFunc(e.Lines, func(l Line) bool { return l.Frame == *code })
	if i < 0 {
		i = len(e.Lines)
		e.Lines = append(e.Lines, Line{Frame: *code})
	}
	e.Lines[i].Time += time
	for ; i > 0 && e.Lines[i].Time > e.Lines[i-1].Time; i-- {
		e.Lines[i], e.Lines[i-1] = e.Lines[i-1], e.Lines[i]
	}
	e.Lines = e.Lines[:min(len(e.Lines), maxLines)]
}

func (e *Evidence) blameLines(lines []Line) {
	for i := range lines {
		e.blameLine(&lines[i].Frame, lines[i].Time)
	}
}

// Charge adds some time to a loss, and blames a line for it. The line is nil if it is not known.
func (l *Loss) Charge(code *activity.Frame, time int64) {
	l.Lost += time
	l.blameLine(code, time)
}

// BlameLine blames a line for time that the loss has, or will get. The line is nil if it is not known.
func (l *Loss) BlameLine(code *activity.Frame, time int64) { l.blameLine(code, time) }

// Code returns the line of the program that has cost most, or nil if none is known.
func (f *Finding) Code() *activity.Frame {
	if len(f.Evidence.Lines) == 0 {
		return nil
	}
	return &f.Evidence.Lines[0].Frame
}

// withLine ends a message with the line that has cost most, if one is known.
func (f *Finding) withLine(message string) string {
	code := f.Code()
	if code == nil {
		return message
	}
	words := "the call is at"
	if len(f.Evidence.Lines) > 1 {
		words = "the worst call is at"
	}
	message = strings.TrimSuffix(message, ".")
	return fmt.Sprintf("%s; %s %s:%d, in %s.", message, words, code.File, code.Line, code.Function)
}
