package ranks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

const (
	// maxStragglers is the number of a job's stragglers that are described. The others are only marked.
	maxStragglers = 3

	// adviceWithoutCause is for a straggler that has no finding to explain it.
	adviceWithoutCause = "Compare its timeline with another rank's in otelgpu view, and check its host and its GPU."
)

// A Comparison says what the ranks of a run spent in collectives, and who waited for whom. Times are in nanoseconds.
type Comparison struct {
	// Jobs are the sets of two or more ranks that share collectives.
	Jobs []Job `json:"jobs,omitempty"`

	// Ranks are in the order of their jobs, and then of their numbers. Those of no job are last.
	Ranks []Rank `json:"ranks,omitempty"`

	// Stragglers are the latest few of each job, worst first.
	Stragglers []Straggler `json:"-"`

	// LeftOut counts the processes that did not fit.
	LeftOut int `json:"ranks_left_out,omitempty"`
}

// A Job is some ranks that were compared with each other.
type Job struct {
	// Number counts the jobs from one.
	Number int    `json:"job"`
	ID     string `json:"id,omitempty"`

	// Ranks are those in the input. WorldSize is how many the job has, or zero if that is unknown.
	Ranks     int   `json:"ranks"`
	WorldSize int64 `json:"world_size,omitempty"`

	// Step names the request that is one step. If there is none, a step is inferred, and has StepCollectives.
	Step            string `json:"step,omitempty"`
	StepCollectives int    `json:"step_collectives,omitempty"`

	// Steps and Compared are the most for which any of its ranks was compared.
	Steps    int64 `json:"steps"`
	Compared int64 `json:"compared_ns"`

	// Summary says all that in words.
	Summary string `json:"summary"`
}

// An Identity tells a rank from the others. Each field may be unknown.
type Identity struct {
	Rank    *int64 `json:"rank,omitempty"`
	Service string `json:"service,omitempty"`
	Host    string `json:"host,omitempty"`
	PID     int64  `json:"pid,omitempty"`

	// GPU is the device's index. It is set if the rank is unknown, or the process has collectives on several devices.
	GPU *uint32 `json:"gpu,omitempty"`
}

// A Rank is what one process did on one GPU.
type Rank struct {
	Identity

	// Name is such as "rank 3 (node7, pid 1234)".
	Name string `json:"name"`

	// Job is the number of its job, or zero if its collectives match those of no other rank.
	Job int `json:"job,omitempty"`

	// These are sums over the whole run. Compute is all its work but the collectives. Communication is the time of the
	// collectives, which is either Overlapped or Exposed.
	Compute       int64 `json:"compute_ns"`
	Collectives   int64 `json:"collectives"`
	Communication int64 `json:"communication_ns"`
	Overlapped    int64 `json:"overlapped_ns"`
	Exposed       int64 `json:"exposed_ns"`

	// Steps and Compared say for how long it was compared. In that time it waited less than the median of the other
	// ranks by Late, which is zero if it waited more.
	Steps       int64 `json:"steps"`
	Compared    int64 `json:"compared_ns"`
	Late        int64 `json:"late_ns"`
	LatePerStep int64 `json:"late_per_step_ns"`

	IsStraggler bool `json:"straggler,omitempty"`
}

// A Straggler is a rank that the others waited for.
type Straggler struct {
	Rank

	// Operation is that of the steps, or empty if they are inferred.
	Operation string

	// Cause is the kind of its own finding that explains why, or empty.
	Cause string

	Message, Advice string
}

// Latest returns up to so many ranks in their own order. If there are more, it chooses the stragglers and then the
// other ranks that were latest.
func (c *Comparison) Latest(count int) []Rank {
	weight := func(r *Rank) float64 {
		share := float64(r.Late) / float64(max(r.Compared, 1))
		if r.IsStraggler {
			return 1 + share
		}
		return share
	}
	places := make([]int, len(c.Ranks))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(weight(&c.Ranks[b]), weight(&c.Ranks[a])) })
	var chosen []Rank
	for _, place := range slices.Sorted(slices.Values(places[:min(len(places), count)])) {
		chosen = append(chosen, c.Ranks[place])
	}
	return chosen
}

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

func (c *Comparison) addJob(j *job) {
	stepping := j.stepping()
	standings := j.judge(stepping.rounds)
	job := Job{
		Number:          len(c.Jobs) + 1,
		ID:              j.id,
		Ranks:           len(j.members),
		WorldSize:       j.worldSize,
		Step:            stepping.name,
		StepCollectives: stepping.collectives,
	}
	var stragglers []*standing
	for i := range standings {
		s := &standings[i]
		c.Ranks = append(c.Ranks, s.describe(job.Number))
		job.Steps = max(job.Steps, s.steps)
		job.Compared = max(job.Compared, s.time)
		if largest := s.largestCommunicator(); largest != nil {
			job.WorldSize = max(job.WorldSize, int64(largest.ranks))
		}
		if s.isStraggler {
			stragglers = append(stragglers, s)
		}
	}
	job.Summary = job.summarise(len(stragglers))
	c.Jobs = append(c.Jobs, job)

	slices.SortStableFunc(stragglers, latestFirst)
	for _, s := range stragglers[:min(len(stragglers), maxStragglers)] {
		c.Stragglers = append(c.Stragglers, s.accuse(&job, len(stragglers)))
	}
}

func (j *Job) summarise(stragglers int) string {
	ranks := fmt.Sprintf("%d ranks", j.Ranks)
	isPartial := j.WorldSize > int64(j.Ranks)
	if isPartial {
		ranks = fmt.Sprintf("%d of %d ranks", j.Ranks, j.WorldSize)
	}
	if j.Steps == 0 {
		return ranks + " share collectives, but no whole step was captured on two of them, so they were not compared."
	}
	text := fmt.Sprintf("%s were compared over %s (%s).", ranks, counted(j.Steps, "step"), duration(j.Compared))
	if j.StepCollectives > 0 {
		text += fmt.Sprintf(" No steps were marked, so a step is taken to be %s, after which the timing repeats.",
			counted(int64(j.StepCollectives), "collective"))
	}
	switch {
	case stragglers > 0:
	case j.Steps == 1:
		text += " That is too few to name a straggler."
	default:
		text += " None is a straggler."
	}
	if isPartial {
		text += " They may all wait for a rank that is missing."
	}
	return text
}

func (m *member) describe() Rank {
	d := m.device
	r := Rank{
		Identity:      m.process.identity,
		Compute:       d.compute,
		Collectives:   d.collectives,
		Communication: d.time,
		Overlapped:    d.time - d.exposed,
		Exposed:       d.exposed,
	}
	r.Rank = m.rank()
	isSibling := func(other *device) bool { return other != d && other.collectives > 0 }
	if r.Rank == nil || slices.ContainsFunc(m.process.devices, isSibling) {
		r.GPU = new(d.index)
	}
	r.Name = r.name()
	return r
}

func (id *Identity) name() string {
	var place []string
	if id.Host != "" {
		place = append(place, id.Host)
	}
	if id.PID != 0 {
		place = append(place, fmt.Sprintf("pid %d", id.PID))
	}
	if id.GPU != nil {
		place = append(place, fmt.Sprintf("GPU %d", *id.GPU))
	}
	name := "an unnumbered rank"
	if id.Rank != nil {
		name = fmt.Sprintf("rank %d", *id.Rank)
	}
	if len(place) == 0 {
		return name
	}
	return fmt.Sprintf("%s (%s)", name, strings.Join(place, ", "))
}

func (s *standing) describe(job int) Rank {
	r := s.member.describe()
	r.Job = job
	r.Steps = s.steps
	r.Compared = s.time
	r.Late = int64(max(s.total, 0))
	r.LatePerStep = r.Late / max(s.steps, 1)
	r.IsStraggler = s.isStraggler
	return r
}

// accuse describes one of so many stragglers of a job.
func (s *standing) accuse(job *Job, stragglers int) Straggler {
	accused := Straggler{Rank: s.describe(job.Number), Operation: job.Step, Advice: adviceWithoutCause}
	accused.Message = fmt.Sprintf("The others wait for %s, which is late by %s a step: %s of %s (%.0f%%) in %d steps.",
		accused.Name, duration(accused.LatePerStep), duration(accused.Late), duration(s.time), 100*s.share(), s.steps)
	if stragglers > 1 {
		accused.Message += fmt.Sprintf(" It is one of %d late ranks.", stragglers)
	}
	cause := s.cause()
	if cause == nil {
		accused.Message += " No finding of its own sets it apart."
		return accused
	}
	accused.Cause = cause.Kind
	accused.Message += fmt.Sprintf(" What sets it apart is %s. %s", cause.Kind, cause.Message())
	accused.Advice = cause.Advice()
	if cause.IsLimit() {
		accused.Advice = "Its GPU works for longer than the others: share the work out evenly, or check that GPU."
	}
	return accused
}

func counted(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func duration(nanoseconds int64) string { return units.Duration(float64(nanoseconds)) }
