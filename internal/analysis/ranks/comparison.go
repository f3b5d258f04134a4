package ranks

import (
	"cmp"
	"slices"
)

// maxStragglers is the number of a job's stragglers that are described. The others are only marked.
const maxStragglers = 3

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

	isTrace bool // It was compared in one trace alone.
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

	// Name is such as "rank 3 (node7, pid 1234)", or "GPU 3 (node7, pid 1234)" if the rank is unknown.
	Name string `json:"name"`

	// Job is the number of its job, or zero if its collectives match those of no other rank.
	Job int `json:"job,omitempty"`

	// These are sums over the whole run or trace. Compute is all its work but the collectives. Communication is the
	// time of the collectives, which is either Overlapped or Exposed.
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

func (c *Comparison) addJob(j *job) {
	stepping := j.stepping()
	described := Job{Step: stepping.name, StepCollectives: stepping.collectives}
	c.addStandings(j, described, j.judge(stepping.rounds), (*member).findingsIn)
}

// addStandings adds a job with its ranks and stragglers. The description so far says only what a step is.
func (c *Comparison) addStandings(j *job, described Job, standings []standing, findingsOf findingSource) {
	described.Number = len(c.Jobs) + 1
	described.ID = j.id
	described.Ranks = len(standings)
	described.WorldSize = j.worldSize
	var stragglers []*standing
	for i := range standings {
		s := &standings[i]
		c.Ranks = append(c.Ranks, s.describe(described.Number))
		described.Steps = max(described.Steps, s.steps)
		described.Compared = max(described.Compared, s.time)
		if largest := s.largestCommunicator(); largest != nil {
			described.WorldSize = max(described.WorldSize, int64(largest.ranks))
		}
		if s.isStraggler {
			stragglers = append(stragglers, s)
		}
	}
	described.Summary = described.summarise(standings)
	c.Jobs = append(c.Jobs, described)

	slices.SortStableFunc(stragglers, latestFirst)
	for _, s := range stragglers[:min(len(stragglers), maxStragglers)] {
		c.Stragglers = append(c.Stragglers, s.accuse(&described, len(stragglers), s.cause(findingsOf)))
	}
	slices.SortStableFunc(c.Stragglers, func(a, b Straggler) int { return cmp.Compare(b.Late, a.Late) })
}

func (m *member) describe(u usage) Rank {
	r := Rank{
		Identity:      m.process.identity,
		Compute:       u.compute,
		Collectives:   u.collectives,
		Communication: u.communication,
		Overlapped:    u.communication - u.exposed,
		Exposed:       u.exposed,
	}
	r.Rank = m.rank()
	isSibling := func(other *device) bool { return other != m.device && other.usage.collectives > 0 }
	if r.Rank == nil || slices.ContainsFunc(m.process.devices, isSibling) {
		r.GPU = new(m.device.index)
	}
	r.Name = r.name()
	return r
}

func (s *standing) describe(job int) Rank {
	r := s.member.describe(s.usage)
	r.Job = job
	r.Steps = s.steps
	r.Compared = s.time
	r.Late = int64(max(s.total, 0))
	r.LatePerStep = r.Late / max(s.steps, 1)
	r.IsStraggler = s.isStraggler
	return r
}
