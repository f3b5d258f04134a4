package jobtest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	ranksPerHost = 8
	firstPID     = 1000
	thread       = 1
)

// A capture turns the steps of one rank into batches.
type capture struct {
	job    *Job
	rank   *rank
	lastID uint64 // of the scopes and the launches
}

// Batches returns a rank's batches: one that describes the process, one with its start-up, one for each step, and an
// empty last one. Step n is therefore in batch n+1.
func (s *Simulation) Batches(rank int) []*activity.Batch {
	c := &capture{job: &s.job, rank: s.ranks[rank]}
	batches := []*activity.Batch{c.describe()}
	for number := range c.rank.steps {
		batches = append(batches, c.step(number))
	}
	return append(batches, &activity.Batch{Time: c.clock(c.rank.now), Process: 1, Last: true})
}

// WriteRecordings writes a recording for each rank into a folder, and returns their paths by rank.
func (s *Simulation) WriteRecordings(t testing.TB, folder string) []string {
	t.Helper()
	var paths []string
	for rank := range s.ranks {
		path := filepath.Join(folder, fmt.Sprintf("rank%d.otelgpu", rank))
		WriteRecording(t, path, s.Batches(rank))
		paths = append(paths, path)
	}
	return paths
}

// WriteRecording writes batches as a recording.
func WriteRecording(t testing.TB, path string, batches []*activity.Batch) {
	t.Helper()
	file, err := os.Create(path)
	require.NoError(t, err)
	writer, err := recording.NewWriter(file)
	require.NoError(t, err)
	for _, b := range batches {
		require.NoError(t, writer.Write(b))
	}
	require.NoError(t, writer.Close())
}

// clock returns what the rank's clock shows at a time of the job.
func (c *capture) clock(at int64) int64 {
	return c.job.Start.UnixNano() + c.rank.skew + at + int64(c.rank.drift*float64(at))
}

func (c *capture) newID() uint64 {
	c.lastID++
	return c.lastID
}

func (c *capture) describe() *activity.Batch {
	number := int64(c.rank.number)
	host := fmt.Sprint("simulated-", number/ranksPerHost)
	local := number % ranksPerHost
	attributes := map[string]any{
		"service.name":                   "simulated-job",
		"service.instance.id":            fmt.Sprint(host, ":", firstPID+local),
		"host.name":                      host,
		string(semconv.ProcessPID):       firstPID + local,
		string(semconv.ProcessRank):      number,
		string(semconv.ProcessLocalRank): local,
		string(semconv.ProcessWorldSize): int64(c.job.Ranks),
	}
	for key, value := range c.job.Resource {
		attributes[key] = value
	}
	b := &activity.Batch{
		Time:    c.clock(c.rank.steps[0].start),
		Process: 1,
		Devices: []activity.Device{{ID: fmt.Sprint("GPU-simulated-", number), Vendor: "none", Model: "simulated"}},
	}
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		b.Resource = append(b.Resource, activity.Attribute{Key: key, Value: attributes[key]})
	}
	if c.job.Light {
		b.Levels = []activity.LevelChange{{Time: b.Time, Level: activity.LevelLight}}
	}
	return b
}

func (c *capture) step(number int) *activity.Batch {
	s := &c.rank.steps[number]
	start := c.clock(s.start)
	b := &activity.Batch{Time: c.clock(s.end), Process: 1}
	var scope uint64
	if number > 0 && !c.job.NoSteps {
		scope = c.newID()
		b.Scopes = append(b.Scopes, activity.Scope{
			ID:     scope,
			Kind:   activity.ScopeStep,
			Name:   "train_step",
			Step:   uint64(number),
			Start:  start,
			Thread: thread,
		})
		b.TrainingSteps = append(b.TrainingSteps, activity.TrainingStep{
			Scope:    scope,
			Number:   uint64(number),
			Duration: b.Time - start,
			Parts:    [activity.StepParts]int64{activity.PartData: s.data},
		})
		b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: scope, Time: b.Time})
	}
	if s.data > 0 {
		b.Calls = append(b.Calls, activity.Call{
			Kind:   activity.CallLoadData,
			Name:   "DataLoader",
			Thread: thread,
			Scope:  scope,
			Start:  start,
			End:    c.clock(s.start + s.data),
		})
	}
	for i := range s.kernels {
		c.addKernel(b, &s.kernels[i], scope)
	}
	return b
}

func (c *capture) addKernel(b *activity.Batch, k *kernel, scope uint64) {
	launched := c.clock(k.launched)
	if k.collective.Operation != "" && !c.job.NamesOnly {
		scope = c.addCollective(b, k.collective, launched, scope)
	}
	if c.job.Light {
		b.Runs = append(b.Runs, activity.Run{
			Scope:    scope,
			Thread:   thread,
			Stream:   k.stream,
			Launched: launched,
			Start:    c.clock(k.start),
			End:      c.clock(k.end),
			Tallies:  []activity.Tally{{Kind: activity.Kernel, Count: 1, Name: k.name}},
		})
		return
	}
	correlation := c.newID()
	b.Launches = append(b.Launches,
		activity.Launch{Correlation: correlation, Scope: scope, Time: launched, Thread: thread})
	b.Records = append(b.Records, activity.Record{
		Kind:        activity.Kernel,
		Name:        k.name,
		Stream:      k.stream,
		Correlation: correlation,
		Start:       c.clock(k.start),
		End:         c.clock(k.end),
	})
}

// rangeNames are those that NCCL gives the ranges around its calls.
var rangeNames = map[string]string{
	activity.AllReduce: "NCCL: ncclAllReduce",
	activity.Send:      "NCCL: ncclSend",
	activity.Receive:   "NCCL: ncclRecv",
}

// addCollective adds the call of a collective, and returns the scope of its launch.
func (c *capture) addCollective(b *activity.Batch, collective activity.Collective, at int64, parent uint64) uint64 {
	collective.Time = at
	collective.Thread = thread
	collective.Scope = c.newID()
	b.Collectives = append(b.Collectives, collective)
	b.Scopes = append(b.Scopes, activity.Scope{
		ID:     collective.Scope,
		Parent: parent,
		Kind:   activity.ScopeRange,
		Name:   rangeNames[collective.Operation],
		Start:  at,
		Thread: thread,
	})
	b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: collective.Scope, Time: at + launchLead/2})
	return collective.Scope
}
