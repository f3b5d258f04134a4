package diff

import (
	"encoding/json"
	"io"
)

// A Comparison says what changed between two runs. Its times are the nanoseconds of one request or step.
type Comparison struct {
	// Changes are the causes that are beyond noise. The chief cause comes first.
	Changes []Change `json:"changes"`

	// Operations are those of both runs, the most changed first.
	Operations []Operation `json:"operations"`

	// Came and Went have what only one of the runs has.
	Came Presence `json:"came"`
	Went Presence `json:"went"`

	// Notes say what limits the comparison.
	Notes []string `json:"notes"`
}

// The kinds of a [Change].
const (
	KindLayer     = "layer"
	KindKernel    = "kernel"
	KindFinding   = "finding"
	KindOperation = "operation" // for a change that nothing more specific explains
)

// A Change is one cause of a difference in one operation.
type Change struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Operation string `json:"operation"`

	// These are set where they apply, whatever the kind.
	Layer   string `json:"layer,omitempty"`
	Kernel  string `json:"kernel,omitempty"`
	Finding string `json:"finding,omitempty"`

	// Before and After are a finding's lost time, or the device time of a layer or a kernel.
	Before int64 `json:"before_ns"`
	After  int64 `json:"after_ns"`

	// Change is their difference, plus Launching.
	Change int64 `json:"change_ns"`

	// Launching estimates the time that more launches cost, or that fewer saved.
	Launching int64 `json:"launching_ns,omitempty"`

	Message string `json:"message"`

	launches float64 // how many more a request has
	rank     rank
	impact   float64 // the size of the change, weighted by the number of requests
}

// The verdicts on an [Operation].
const (
	VerdictSlower = "slower"
	VerdictFaster = "faster"
	VerdictSame   = "same" // within noise
)

// An Operation compares the requests of one name.
type Operation struct {
	Name    string `json:"operation"`
	Verdict string `json:"verdict"`

	// TooSlow says that it is slower, and by more than the limit that [Compare] was given.
	TooSlow bool `json:"too_slow"`

	Before Usual `json:"before"`
	After  Usual `json:"after"`

	// Share is the change in wall time as a share of the time before. Noise is the share that would mean nothing.
	Share float64 `json:"change_share"`
	Noise float64 `json:"noise_share"`

	impact float64
}

// Usual describes the usual request of an operation in one run.
type Usual struct {
	Requests int64   `json:"requests"`
	Wall     int64   `json:"wall_ns"`
	GPU      int64   `json:"gpu_ns"`
	Launches float64 `json:"launches"`
	Level    string  `json:"level"`
}

// A Presence lists what one run has and the other lacks.
type Presence struct {
	Operations []string `json:"operations"`

	// Kernels are longest first.
	Kernels []Kernel `json:"kernels"`

	// Findings are those that need take no time, such as a failure.
	Findings []string `json:"findings"`
}

// A Kernel is one that an operation launches in only one of the runs. Its time is zero in light mode.
type Kernel struct {
	Name      string  `json:"kernel"`
	Operation string  `json:"operation"`
	Launches  float64 `json:"launches"`
	Time      int64   `json:"time_ns"`
}

// WriteJSON writes the comparison as one object.
func (c *Comparison) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(c)
}
