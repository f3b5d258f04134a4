// Package jobtest simulates the ranks of a training job, and gives the batches that otelgpu would have captured of
// each. Nothing in it was measured.
//
// Describe a [Job], and call [Job.Simulate]. That works out when each kernel runs (schedule.go). The [Simulation] then
// gives a rank's batches, or writes its recording (batches.go) or its Kineto trace (kineto.go).
package jobtest

import (
	"cmp"
	"time"
)

// A Job describes what is simulated. The zero value is two even ranks of data parallelism.
//
// Ranks are numbered as Megatron does: first within a tensor group, then among replicas, and last by stage.
type Job struct {
	Ranks int // 2 by default; a multiple of Tensor times Stages
	Steps int // 20 by default

	Layers int // the kernels of a forward pass; 2 by default
	Tensor int // the ranks that share each layer, and all-reduce after it
	Stages int // of a pipeline, which send and receive

	// Buckets is the number of all-reduces of gradients in a step. All but the last overlap the backward pass.
	Buckets int

	Compute  time.Duration // of one rank in one step; 100 ms by default
	Transfer time.Duration // of a collective that waits for nobody; 1 ms by default

	// Jitter is the standard deviation of each kernel's time, as a share of that time.
	Jitter float64
	Seed   uint64

	Delays []Delay

	Start time.Time     // 2030 by default
	Skew  time.Duration // how far each rank's clock may be off, either way
	Drift float64       // how much each rank's clock may gain or lose, as a share of the time

	// Communicator is the id of the communicator of all ranks. The others follow it.
	Communicator uint64

	// Resource has further attributes of each rank.
	Resource map[string]string

	Light     bool // gives runs in place of records
	NamesOnly bool // leaves out the collectives, so that only their kernels' names tell of them
	NoSteps   bool // leaves out the training steps and their scopes
}

// A Delay makes one rank slow.
type Delay struct {
	Rank int

	// Data is its wait for the data loader at the start of a step. Compute is what its kernels take longer in a step.
	Data, Compute time.Duration

	// In says which steps have the delay. They count from one. If it is nil, all do.
	In func(step int) bool
}

func (j Job) withDefaults() Job {
	j.Ranks = cmp.Or(j.Ranks, 2)
	j.Steps = cmp.Or(j.Steps, 20)
	j.Layers = cmp.Or(j.Layers, 2)
	j.Tensor = cmp.Or(j.Tensor, 1)
	j.Stages = cmp.Or(j.Stages, 1)
	j.Buckets = cmp.Or(j.Buckets, 1)
	j.Compute = cmp.Or(j.Compute, 100*time.Millisecond)
	j.Transfer = cmp.Or(j.Transfer, time.Millisecond)
	j.Communicator = cmp.Or(j.Communicator, 0x1234_5678_0000_0000)
	if j.Start.IsZero() {
		j.Start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return j
}

// delayOf returns the sum of a rank's delays in a step.
func (j *Job) delayOf(rank, step int) Delay {
	var sum Delay
	for _, d := range j.Delays {
		if d.Rank == rank && (d.In == nil || d.In(step)) {
			sum.Data += d.Data
			sum.Compute += d.Compute
		}
	}
	return sum
}
