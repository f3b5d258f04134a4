package jobtest

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	computeStream  = 7
	gradientStream = 16

	// These are the shares of a step's compute.
	forwardShare   = 0.3
	backwardShare  = 0.6
	optimizerShare = 0.1

	// launchLead is how long before its start a kernel is launched.
	launchLead = int64(10 * time.Microsecond)

	// endSpread is how far apart the ranks may leave a collective.
	endSpread = int64(20 * time.Microsecond)

	messageBytes = 1 << 20
)

// A Simulation is what each rank of a job did. Its methods may be called from several goroutines.
type Simulation struct {
	job   Job
	ranks []*rank
}

// A rank has times that count from the job's start, by a clock that is right.
type rank struct {
	number int
	skew   int64
	drift  float64

	// steps begin with the start-up, as step zero.
	steps []step

	now     int64 // when the compute stream is free
	reduced int64 // when the stream of the gradients is free
}

type step struct {
	start, end int64
	data       int64 // the wait for the data loader, at its start
	kernels    []kernel
}

type kernel struct {
	name       string
	stream     uint64
	launched   int64
	start, end int64

	// collective has no operation for a kernel that computes.
	collective activity.Collective
}

// A communicator joins some ranks.
type communicator struct {
	id       uint64
	members  []*rank
	sequence uint64
}

// A scheduler works out a simulation.
type scheduler struct {
	Simulation
	random *rand.Rand

	// These are by stage.
	stages   [][]*rank
	tensors  [][]*communicator
	replicas [][]*communicator

	pipelines []*communicator
	lastID    uint64
}

// Simulate runs the job. It panics if the ranks do not fill their groups.
func (j Job) Simulate() *Simulation {
	j = j.withDefaults()
	if j.Ranks%(j.Tensor*j.Stages) != 0 {
		panic(fmt.Sprintf("%d ranks do not make %d stages with tensor groups of %d", j.Ranks, j.Stages, j.Tensor))
	}
	s := &scheduler{Simulation: Simulation{job: j}, random: rand.New(rand.NewPCG(j.Seed, 1)), lastID: j.Communicator}
	for number := range j.Ranks {
		s.ranks = append(s.ranks, &rank{
			number: number,
			skew:   int64(s.signed() * float64(j.Skew)),
			drift:  s.signed() * j.Drift,
		})
	}
	world := &communicator{id: j.Communicator, members: s.ranks}
	s.makeGroups(world)
	s.startUp(world)
	for number := 1; number <= j.Steps; number++ {
		s.train(number)
	}
	return &s.Simulation
}

// signed returns a random number between -1 and 1.
func (s *scheduler) signed() float64 { return 2*s.random.Float64() - 1 }

func (s *scheduler) makeGroups(world *communicator) {
	j := &s.job
	perStage := j.Ranks / j.Stages
	group := func(first, stride, count int) *communicator {
		if count == j.Ranks {
			return world
		}
		s.lastID++
		c := &communicator{id: s.lastID}
		for i := range count {
			c.members = append(c.members, s.ranks[first+i*stride])
		}
		return c
	}
	for first := 0; first < j.Ranks; first += perStage {
		var tensors, replicas []*communicator
		for i := 0; i < perStage; i += j.Tensor {
			tensors = append(tensors, group(first+i, 1, j.Tensor))
		}
		for i := range j.Tensor {
			replicas = append(replicas, group(first+i, j.Tensor, perStage/j.Tensor))
		}
		s.stages = append(s.stages, s.ranks[first:first+perStage])
		s.tensors = append(s.tensors, tensors)
		s.replicas = append(s.replicas, replicas)
	}
	for i := range perStage {
		s.pipelines = append(s.pipelines, group(i, perStage, j.Stages))
	}
}

// startUp has the ranks come to a first collective up to ten steps' time apart.
func (s *scheduler) startUp(world *communicator) {
	for _, r := range s.ranks {
		r.now = launchLead + s.random.Int64N(10*int64(s.job.Compute))
		r.steps = append(r.steps, step{start: r.now - launchLead})
	}
	s.allReduce(world, computeStream, messageBytes/1024)
	s.endStep()
}

func (s *scheduler) train(number int) {
	j := &s.job
	for _, r := range s.ranks {
		data := int64(j.delayOf(r.number, number).Data)
		r.steps = append(r.steps, step{start: r.now, data: data})
		r.now += data + launchLead
	}
	for stage := range j.Stages {
		for range j.Layers {
			s.compute(s.stages[stage], "forward_gemm", forwardShare/float64(j.Layers))
			for _, c := range s.tensors[stage] {
				s.allReduce(c, computeStream, messageBytes/2)
			}
		}
		s.pass(stage, stage+1)
	}
	for stage := j.Stages - 1; stage >= 0; stage-- {
		for bucket := range j.Buckets {
			s.compute(s.stages[stage], "backward_gemm", backwardShare/float64(j.Buckets))
			for _, c := range s.replicas[stage] {
				// DDP's first bucket is the smallest.
				s.allReduce(c, gradientStream, messageBytes*uint64(min(bucket+1, 2)))
			}
		}
		s.pass(stage, stage-1)
	}
	for _, r := range s.ranks {
		r.now = max(r.now, r.reduced)
	}
	s.compute(s.ranks, "optimizer_step", optimizerShare)
	s.endStep()
}

func (s *scheduler) endStep() {
	for _, r := range s.ranks {
		r.now += launchLead
		r.present().end = r.now
	}
}

func (r *rank) present() *step { return &r.steps[len(r.steps)-1] }

func (r *rank) add(k kernel) { r.present().kernels = append(r.present().kernels, k) }

// compute gives each of some ranks a kernel, which does a share of a step's compute.
func (s *scheduler) compute(ranks []*rank, name string, share float64) {
	for _, r := range ranks {
		whole := s.job.Compute + s.job.delayOf(r.number, len(r.steps)-1).Compute
		factor := max(1+s.job.Jitter*s.random.NormFloat64(), 0.1)
		end := r.now + int64(share*factor*float64(whole))
		r.add(kernel{name: name, stream: computeStream, launched: r.now - launchLead, start: r.now, end: end})
		r.now = end
	}
}

func (s *scheduler) allReduce(c *communicator, stream uint64, bytes uint64) {
	if len(c.members) < 2 {
		return
	}
	c.sequence++
	s.meet(c.members, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", stream, func(place int) activity.Collective {
		return activity.Collective{
			Communicator: c.id,
			Operation:    activity.AllReduce,
			Sequence:     c.sequence,
			Bytes:        bytes,
			Rank:         uint32(place),
			Ranks:        uint32(len(c.members)),
		}
	})
}

// pass has each rank of one stage send to its partner in another, if there is that stage.
func (s *scheduler) pass(from, to int) {
	if to < 0 || to >= s.job.Stages {
		return
	}
	for _, c := range s.pipelines {
		pair := []*rank{c.members[from], c.members[to]}
		s.meet(pair, "ncclDevKernel_SendRecv", computeStream, func(place int) activity.Collective {
			return activity.Collective{
				Communicator: c.id,
				Operation:    []string{activity.Send, activity.Receive}[place],
				Bytes:        messageBytes,
				Rank:         uint32([]int{from, to}[place]),
				Ranks:        uint32(len(c.members)),
			}
		})
	}
}

// meet gives each of some ranks a kernel that ends a transfer's time after the last of them has started.
func (s *scheduler) meet(ranks []*rank, name string, stream uint64, describe func(place int) activity.Collective) {
	startOf := func(r *rank) int64 {
		if stream == gradientStream {
			return max(r.now, r.reduced)
		}
		return r.now
	}
	var last int64
	for _, r := range ranks {
		last = max(last, startOf(r))
	}
	for place, r := range ranks {
		end := last + int64(s.job.Transfer) + s.random.Int64N(endSpread)
		r.add(kernel{
			name:       name,
			stream:     stream,
			launched:   r.now - launchLead,
			start:      startOf(r),
			end:        end,
			collective: describe(place),
		})
		if stream == gradientStream {
			r.reduced = end
		} else {
			r.now = end
		}
	}
}
