package explain

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
)

// An Explanation says where the time of a run or of one trace went, and why. All times are in nanoseconds.
type Explanation struct {
	// TraceID and Trace are the same id. They are empty in the explanation of a run.
	TraceID string   `json:"trace_id,omitempty"`
	Trace   [16]byte `json:"-"`

	// Findings are worst first.
	Findings []Finding `json:"findings"`

	// Usage is the sum over the run's processes, or over the trace's requests.
	Usage

	// These explain a run.
	Processes  []Process   `json:"processes,omitempty"`
	Operations []Operation `json:"operations,omitempty"`
	WarmUp     *WarmUp     `json:"warm_up,omitempty"`

	// Comparison has the ranks of a run or trace with collectives. [Explanation.AddRanks] sets it.
	ranks.Comparison

	// DeviceTimes also explain a run, and are the longest of each capture level. Package report adds them.
	DeviceTimes []DeviceTime `json:"device_time,omitempty"`

	// Layers and Lines explain a run that has stacks, and are the longest first. Package report adds them.
	Layers []Layer `json:"layers,omitempty"`
	Lines  []Line  `json:"lines,omitempty"`

	// Requests explain a trace, which has one in each process that worked for it.
	Requests []Request `json:"requests,omitempty"`

	// Incomplete says that records were lost or may have been, so that some work may count as idle time.
	Incomplete bool `json:"incomplete"`
}

// WriteJSON writes the explanation as one object.
func (e *Explanation) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(e)
}

// A Finding is one cause, summed over all the requests in which it mattered.
type Finding struct {
	Kind    string `json:"finding"`
	Lost    int64  `json:"lost_ns"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`

	// Operation is the one that lost most. Operations has it first, and is set only if there are others.
	Operation  string   `json:"operation,omitempty"`
	Operations []string `json:"operations,omitempty"`

	// TraceIDs are the traces to blame, worst first.
	TraceIDs []string `json:"trace_ids,omitempty"`

	// Rank is set if the finding is of one rank alone.
	Rank *int64 `json:"rank,omitempty"`

	// A straggler has the time that it costs in each step, and may have the kind of its own finding that says why.
	LostPerStep int64  `json:"lost_per_step_ns,omitempty"`
	Cause       string `json:"cause,omitempty"`
}

// Usage compares wall time with GPU time.
type Usage struct {
	// Wall is a request's whole time. For a process it lasts from its first work on a GPU to its last, and is summed
	// over its GPUs.
	Wall int64 `json:"wall_ns"`

	// GPU is the part of that time in which its own work ran, or in light mode held a stream.
	GPU int64 `json:"gpu_ns"`

	// Idle is the rest for a process. For a request it leaves out the time in which launched work waited.
	Idle int64 `json:"idle_ns"`
}

func usageOf(account *bridge.Account) Usage {
	return Usage{Wall: account.Total(), GPU: account[bridge.PartOwn], Idle: account.Idle()}
}

// An Identity tells a process from the others. Each field may be unknown.
type Identity struct {
	Service string `json:"service,omitempty"`
	PID     int64  `json:"pid,omitempty"`
	Rank    *int64 `json:"rank,omitempty"`
}

// compare orders processes by rank, and puts those with none last.
func (id Identity) compare(other Identity) int {
	switch {
	case id.Rank != nil && other.Rank != nil:
		return cmp.Compare(*id.Rank, *other.Rank)
	case id.Rank != nil:
		return -1
	case other.Rank != nil:
		return 1
	}
	return 0
}

// A Process is one that worked on a GPU.
type Process struct {
	Identity
	GPUs int `json:"gpus"`
	Usage
}

func (p *Process) add(other *Process) {
	p.Wall += other.Wall
	p.GPU += other.GPU
}

func (p *Process) withIdle() Usage {
	return Usage{Wall: p.Wall, GPU: p.GPU, Idle: max(p.Wall-p.GPU, 0)}
}

// An Operation sums the requests of one name, without the warm-up.
type Operation struct {
	Name     string `json:"operation"`
	Requests int64  `json:"requests"`
	Launches int64  `json:"launches"`

	// Batch says that its requests are request batches, whose time their members have too.
	Batch bool `json:"batch,omitempty"`

	Usage
	Account Account `json:"account_ns"`

	// Percentiles is nil for work outside any scope, which has no requests.
	Percentiles *Percentiles `json:"percentiles_ns,omitempty"`

	// Slow is nil if no request took much longer than the usual ones.
	Slow *Contrast `json:"slow,omitempty"`
}

// A DeviceTime is the work that was launched in spans or ranges of one name, at one capture level. Its operation is
// the innermost one, as in the metrics, whereas an [Operation] has all that is nested in its requests.
type DeviceTime struct {
	Operation string `json:"operation"`
	Level     string `json:"level"`
	Time      int64  `json:"duration_ns"`
	Count     int64  `json:"count"`

	// Kernels are the longest few, with copies and graphs. Light mode does not time them.
	Kernels []Kernel `json:"kernels,omitempty"`
}

// A Kernel is the sum of the records with one name.
type Kernel struct {
	Name  string `json:"name"`
	Time  int64  `json:"duration_ns"`
	Count int64  `json:"count"`
}

// A Layer is the work that was launched in one layer of a model, and not in a layer inside it.
type Layer struct {
	Layer string `json:"layer"`
	Work
}

// A Line is the work whose stacks have one line as the program's own innermost, or else as the innermost of all.
type Line struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     uint32 `json:"line"`
	Work
}

// Work is the sum of some records.
type Work struct {
	Time   int64  `json:"duration_ns"`
	Count  int64  `json:"count"`
	Kernel string `json:"top_kernel,omitempty"`
}

// Percentiles are of the wall time of requests, and are right within 2%. Max is exact.
type Percentiles struct {
	P50 int64 `json:"p50"`
	P90 int64 `json:"p90"`
	P99 int64 `json:"p99"`
	Max int64 `json:"max"`
}

// A Contrast compares some requests with the usual ones of their operation, which are those up to the median.
type Contrast struct {
	These Mean `json:"these"`
	Usual Mean `json:"usual"`

	// Differences are the few parts of the account that explain most of the extra time, largest first.
	Differences []Difference `json:"differences"`

	// Labels are those that most of these requests have, and few of the usual ones.
	Labels []Label `json:"labels,omitempty"`

	// TraceIDs are those of the slowest few.
	TraceIDs []string `json:"trace_ids,omitempty"`
}

// A Label is an attribute, such as "tenant=acme", with how many requests on each side of a [Contrast] have it.
type Label struct {
	Label string `json:"label"`
	These int64  `json:"these"`
	Usual int64  `json:"usual"`
}

// A Mean is the average of some requests.
type Mean struct {
	Requests int64   `json:"requests"`
	Wall     int64   `json:"wall_ns"`
	Launches int64   `json:"launches"`
	Account  Account `json:"account_ns"`
}

// A Difference is how much longer some requests spent in a part of the account than the usual ones, on average.
type Difference struct {
	Part  bridge.Part `json:"-"`
	Name  string      `json:"part"`
	Extra int64       `json:"extra_ns"`
}

// WarmUp is the start of the processes, which is kept out of the findings and the operations.
type WarmUp struct {
	Usage
	Account    Account  `json:"account_ns"`
	Operations []string `json:"operations"`

	// Findings are the faults of the warm-up.
	Findings []Finding `json:"findings"`
}

// A Request is what one process did for a trace.
type Request struct {
	Operation string   `json:"operation"`
	Process   Identity `json:"process"`
	Level     string   `json:"level"`
	Launches  int64    `json:"launches"`
	Usage
	Account Account `json:"account_ns"`

	// Behind has the requests that it waited for most, longest first.
	Behind []Blocker `json:"behind,omitempty"`

	// Slow is nil unless the request took much longer than the usual ones of its operation.
	Slow *Contrast `json:"slow,omitempty"`
}

// A Blocker is a request that another one waited behind.
type Blocker struct {
	Operation string `json:"operation"`
	TraceID   string `json:"trace_id,omitempty"`
	Wait      int64  `json:"wait_ns"`
}

// An Account is a [bridge.Account] that JSON has as an object, with a key for each part.
type Account bridge.Account

// MarshalJSON implements [json.Marshaler].
func (a Account) MarshalJSON() ([]byte, error) {
	byName := map[string]int64{}
	for part, time := range a {
		byName[bridge.Part(part).String()] = time
	}
	return json.Marshal(byName)
}
