package ranks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

const (
	// adviceWithoutCause is for a straggler that has no finding to explain it.
	adviceWithoutCause = "Compare its timeline with another rank's in otelgpu view, and check its host and its GPU."

	// mostSampledShare is the share of the compared time below which a cause's figures are said to be of a sample.
	mostSampledShare = 0.8
)

// Notes returns the summaries of up to so many jobs, and says which ranks were compared with none.
func (c *Comparison) Notes(jobs int) []string {
	var notes []string
	alone := len(c.Ranks)
	for i, j := range c.Jobs {
		alone -= j.Ranks
		switch {
		case len(c.Jobs) == 1:
			notes = append(notes, j.Summary)
		case i < jobs:
			notes = append(notes, fmt.Sprintf("Job %d: %s", j.Number, j.Summary))
		}
	}
	if len(c.Jobs) > jobs {
		notes = append(notes, fmt.Sprintf("There are %d jobs in all.", len(c.Jobs)))
	}
	switch {
	case len(c.Ranks) == 1:
		notes = append(notes, "To see which rank the others wait for, give otelgpu explain the recordings of several.")
	case alone > 0:
		notes = append(notes,
			fmt.Sprintf("Ranks that share too few collectives with any other to be compared: %d.", alone))
	}
	if c.LeftOut > 0 {
		notes = append(notes, fmt.Sprintf("Processes that were left out to bound the memory: %d.", c.LeftOut))
	}
	return notes
}

func (j *Job) summarise(standings []standing) string {
	ranks := fmt.Sprintf("%d ranks", j.Ranks)
	isPartial := j.WorldSize > int64(j.Ranks)
	if isPartial {
		ranks = fmt.Sprintf("%d of %d ranks", j.Ranks, j.WorldSize)
	}
	if j.Steps == 0 {
		return ranks + " share collectives, but no whole step was captured on two of them, so they were not compared."
	}
	text := fmt.Sprintf("%s were compared over %s (%s).", ranks, counted(j.Steps, "step"), duration(j.Compared))
	if j.isTrace {
		text = ranks + " were compared in this trace."
	}
	if j.StepCollectives > 0 {
		text += fmt.Sprintf(" No steps were marked, so a step is taken to be %s, after which the timing repeats.",
			counted(int64(j.StepCollectives), "collective"))
	}
	if !hasStraggler(standings) {
		text += j.acquit(standings)
	}
	if isPartial {
		text += " They may all wait for a rank that is not among them."
	}
	return text
}

// acquit says that a job has no straggler, and names the rank that is nearest to being one.
func (j *Job) acquit(standings []standing) string {
	if j.Steps == 1 && !j.isTrace {
		return " That is too few to name a straggler."
	}
	var late []*standing
	for i := range standings {
		if standings[i].isLate {
			late = append(late, &standings[i])
		}
	}
	if len(late) == 0 {
		return " None is a straggler."
	}
	s := slices.MinFunc(late, latestFirst)
	r := s.describe(j.Number)
	return fmt.Sprintf(" None is a straggler, though the others wait %s a step (%.1f%%) for %s.",
		duration(r.LatePerStep), 100*s.share(), r.Name)
}

func (id *Identity) name() string {
	var names []string // The first is the chief one. A rank without a number always has its GPU.
	if id.Rank != nil {
		names = append(names, fmt.Sprintf("rank %d", *id.Rank))
	} else {
		names = append(names, fmt.Sprintf("GPU %d", *id.GPU))
	}
	if id.Host != "" {
		names = append(names, id.Host)
	}
	if id.PID != 0 {
		names = append(names, fmt.Sprintf("pid %d", id.PID))
	}
	if id.Rank != nil && id.GPU != nil {
		names = append(names, fmt.Sprintf("GPU %d", *id.GPU))
	}
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s (%s)", names[0], strings.Join(names[1:], ", "))
}

// accuse describes one of so many stragglers of a job. The cause may be nil.
func (s *standing) accuse(job *Job, stragglers int, cause *bridge.Finding) Straggler {
	accused := Straggler{Rank: s.describe(job.Number), Operation: job.Step, Advice: adviceWithoutCause}
	accused.Message = s.tellLateness(job, &accused.Rank)
	if stragglers > 1 {
		accused.Message += fmt.Sprintf(" It is one of %d late ranks.", stragglers)
	}
	if cause == nil {
		accused.Message += " No finding of its own sets it apart."
		return accused
	}
	accused.Cause = cause.Kind
	accused.Message += " What sets it apart is " + cause.Kind
	if float64(cause.Evidence.Wall) < mostSampledShare*float64(s.time) {
		accused.Message += ", in a sample of that time"
	}
	accused.Message += ". " + cause.Message()
	accused.Advice = cause.Advice()
	if cause.IsLimit() {
		accused.Advice = "Its GPU works for longer than the others: share the work out evenly, or check that GPU."
	}
	return accused
}

func (s *standing) tellLateness(job *Job, r *Rank) string {
	total := fmt.Sprintf("%s of %s (%.0f%%)", duration(r.Late), duration(s.time), 100*s.share())
	switch {
	case job.isTrace:
		return fmt.Sprintf("The others waited for %s, which was late by %s.", r.Name, total)
	case s.isLateInSpellOnly():
		return fmt.Sprintf("The others wait for %s, which is late by %s a step in %d of %d steps: %s in all.",
			r.Name, duration(int64(s.spell.late)/s.spell.steps), s.spell.steps, s.steps, total)
	}
	return fmt.Sprintf("The others wait for %s, which is late by %s a step: %s in %d steps.",
		r.Name, duration(r.LatePerStep), total, s.steps)
}

func counted(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func duration(nanoseconds int64) string { return units.Duration(float64(nanoseconds)) }
