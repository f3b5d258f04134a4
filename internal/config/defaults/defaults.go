// Package defaults holds the defaults that are needed twice: by the table of package config, and by a package
// whose own zero value stands for the default. Every other default is written in the table itself.
package defaults

import "time"

const (
	// Window is the longest that a summary collects records.
	Window = time.Second
	// SpansPerSummary bounds a summary with its children.
	SpansPerSummary = 64
	// SpansPerTrace bounds the GPU spans in a trace.
	SpansPerTrace = 1000
	// SpansPerStep bounds the spans of all ranks of a job in the trace of one training step.
	SpansPerStep = 5000
	// SpansPerSecond is the rate past which the detail of live capture degrades.
	SpansPerSecond = 5000
	// MaxSeries bounds the series of a metric by kernel or by operation.
	MaxSeries = 1000
	// HangAfter is how long a collective may take. It lets a rank write a checkpoint while the others wait, and is
	// well short of the 10 minutes after which PyTorch ends the job.
	HangAfter = 2 * time.Minute

	// RingSize is the bytes in each process for records that wait to be read.
	RingSize = 32 << 20
	// LeakLimit is the bytes that rocprofiler-sdk may leak before capture ends.
	LeakLimit = 512 << 20

	// ViewAddress is where the viewer listens.
	ViewAddress = "127.0.0.1:7317"
	// ViewInterval is the time between the viewer's updates.
	ViewInterval = 200 * time.Millisecond
	// ViewMemory is the bytes of resident memory that the viewer's history may add.
	ViewMemory = 512 << 20
	// ViewMessages bounds the blocks and points in one update of the viewer.
	ViewMessages = 10_000
)
