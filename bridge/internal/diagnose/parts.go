package diagnose

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Part is an index of an [Account].
type Part uint8

// The parts of an account. From PartLaunching on, none of the request's work was launched or running.
// Package semconv describes each under its attribute.
const (
	PartOwn Part = iota
	PartBehind
	PartNeighbour
	PartLatency
	PartLaunching
	PartSync
	PartCopy
	PartAllocation
	PartCompilation
	PartCollection
	PartData
	PartHost
	PartBefore
	PartAfter

	partCount = iota
)

var parts = [partCount]struct {
	name  string
	label string
	key   attribute.Key
}{
	PartOwn:         {"own", "own work", semconv.AccountOwn},
	PartBehind:      {"behind", "behind other requests", semconv.AccountBehind},
	PartNeighbour:   {"neighbour", "another process", semconv.AccountNeighbour},
	PartLatency:     {"latency", "launched, not yet started", semconv.AccountLatency},
	PartLaunching:   {"launching", "idle between launches", semconv.AccountLaunching},
	PartSync:        {"sync", "idle after a blocking call", semconv.AccountSync},
	PartCopy:        {"copy", "idle in a copy call", semconv.AccountCopy},
	PartAllocation:  {"allocation", "idle in allocations", semconv.AccountAllocation},
	PartCompilation: {"compilation", "idle in compilation", semconv.AccountCompilation},
	PartCollection:  {"gc", "idle in garbage collection", semconv.AccountCollection},
	PartData:        {"data", "idle waiting for data", semconv.AccountData},
	PartHost:        {"host", "idle in other host work", semconv.AccountHost},
	PartBefore:      {"before", "idle before the first launch", semconv.AccountBefore},
	PartAfter:       {"after", "idle after the last work", semconv.AccountAfter},
}

// String returns one word for the part, which suits a key in JSON.
func (p Part) String() string { return parts[p].name }

// Label returns a few words for the part, which suit a table or a legend.
func (p Part) Label() string { return parts[p].label }

// IsIdle reports whether none of the request's work was launched or running in the part.
func (p Part) IsIdle() bool { return p >= PartLaunching }

// An Account splits some time into parts, in nanoseconds. Each moment is in exactly one part.
type Account [partCount]int64

// Total returns the time that is accounted for.
func (a *Account) Total() int64 {
	var total int64
	for _, time := range a {
		total += time
	}
	return total
}

// Idle returns the sum of the idle parts.
func (a *Account) Idle() int64 {
	var idle int64
	for _, time := range a[PartLaunching:] {
		idle += time
	}
	return idle
}

// Add adds another account, part by part.
func (a *Account) Add(other *Account) {
	for part, time := range other {
		a[part] += time
	}
}

// AppendAttributes appends the total, and each part that is not zero.
func (a *Account) AppendAttributes(list []attribute.KeyValue) []attribute.KeyValue {
	list = append(list, semconv.AccountTotal.Int64(a.Total()))
	for part, time := range a {
		if time != 0 {
			list = append(list, parts[part].key.Int64(time))
		}
	}
	return list
}
