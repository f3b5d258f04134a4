package rocprof

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// maxCallGap is, in nanoseconds, less than it takes to end a HIP program and start another. Work that is
// further than this from all of a file's calls is not taken for theirs.
const maxCallGap = 100e6

// A process is the parts that are of one traced process.
type process struct {
	parts  []*part
	agents []agent
}

func (c *process) has(kinds ...kind) bool {
	return slices.ContainsFunc(c.parts, func(p *part) bool { return p.has(kinds...) })
}

// group sorts the parts into processes. Every process counts its correlation ids from
// one, and kernel and copy tables have no process id, so a part joins others only
// if nothing speaks against it and it fits nowhere else. Files that rocprofv3 named
// alike are joined first, and then those that their threads and times tie together.
func group(parts []*part, sink tracefile.Sink) []*process {
	var all []*process
	for _, p := range parts {
		if p.has(kernel, profiled, transfer, sample, hipCall, otherCall, marker) {
			all = append(all, &process{parts: []*part{p}})
		}
	}
	slices.SortStableFunc(all, func(a, b *process) int {
		return cmp.Or(cmp.Compare(a.parts[0].priority(), b.parts[0].priority()),
			cmp.Compare(a.parts[0].path, b.parts[0].path))
	})
	all, _ = merge(all, namedAlike)
	all, unsure := merge(all, tied)
	for _, c := range unsure {
		sink.Warn(fmt.Errorf("%s fits several processes, so it is replayed apart from all; "+
			"give it with the files of its own process alone", c.parts[0].path))
	}
	for _, c := range all {
		c.findAgents(parts)
		for _, p := range c.parts {
			p.owner = c
			p.kinds[profiled].leftOut = p.kinds[profiled].leftOut || c.has(kernel)
		}
	}
	return all
}

// priority puts the parts that tell most of their process first.
func (p *part) priority() int {
	order := []kind{hipCall, otherCall, kernel, sample, profiled, marker, transfer}
	return slices.IndexFunc(order, func(k kind) bool { return p.has(k) })
}

// merge joins each process to the one before it that it fits, if there is just one.
func merge(all []*process, linked func(a, b *part) bool) (merged, unsure []*process) {
	for _, c := range all {
		var fits []*process
		for _, other := range merged {
			if anyPair(c, other, linked) && !anyPair(c, other, conflict) {
				fits = append(fits, other)
			}
		}
		if len(fits) == 1 {
			fits[0].parts = append(fits[0].parts, c.parts...)
			continue
		}
		merged = append(merged, c)
		if len(fits) > 1 {
			unsure = append(unsure, c)
		}
	}
	return merged, unsure
}

// anyPair reports whether a test holds for a part of one process and a part of the other.
func anyPair(c, other *process, test func(a, b *part) bool) bool {
	for _, a := range c.parts {
		for _, b := range other.parts {
			if test(a, b) {
				return true
			}
		}
	}
	return false
}

// same reports whether two values are known and equal.
func same[T comparable](a, b T) bool {
	var unknown T
	return a == b && a != unknown
}

// differ reports whether two values are known and not equal.
func differ[T comparable](a, b T) bool {
	var unknown T
	return a != b && a != unknown && b != unknown
}

func namedAlike(a, b *part) bool { return same(a.guid, b.guid) || same(a.stem, b.stem) }

// tied reports whether files of different names have a process in common. One with no
// threads has only its times, which another rank's would match as well: it needs a name
// that does not say otherwise.
func tied(a, b *part) bool {
	switch {
	case a.window().from == 0 || b.window().from == 0:
		return a.threads.intersects(b.threads) && !differ(a.stem, b.stem)
	case a.window().apart(b.window(), maxCallGap):
		return false
	case len(a.threads) == 0 || len(b.threads) == 0:
		return !differ(a.stem, b.stem)
	}
	return same(a.pid, b.pid) || a.threads.intersects(b.threads)
}

// conflict reports whether two parts cannot be of one process.
func conflict(a, b *part) bool {
	switch {
	case a.isWhole() || b.isWhole():
		return true
	case (a.compute || b.compute) && !namedAlike(a, b):
		return true
	case differ(a.guid, b.guid) || differ(a.pid, b.pid):
		return true
	case same(a.guid, b.guid):
		return false
	}
	for _, k := range [...]kind{kernel, profiled, transfer, hipCall, marker} {
		if a.has(k) && b.has(k) && !a.kinds[k].apart(b.kinds[k].window, 0) {
			return true // a process has one table of each, unless it was cut in two
		}
	}
	apart := a.window().apart(b.window(), maxCallGap)
	otherThreads := len(a.threads) > 0 && len(b.threads) > 0 && !a.threads.intersects(b.threads)
	if correlates(a, b) || correlates(b, a) {
		return apart || otherThreads
	}
	return apart && otherThreads
}

// correlates reports whether the ids of one would be looked up in the other.
func correlates(a, b *part) bool {
	return a.has(hipCall) && b.has(kernel, transfer, sample) || a.has(kernel, sample) && b.has(sample)
}
