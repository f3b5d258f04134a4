package explain

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// leastShare is the share of the time of all its process's requests that a finding must be about. Without it,
	// a rare and short operation would give findings to a run that is healthy.
	leastShare = 0.02

	// maxNamedOperations is the number of operations that a finding, or the warm-up, names.
	maxNamedOperations = 5
)

// addFindings gives the run the findings of a process that has ended. Each operation is judged by itself, so that a
// long and healthy one does not hide what a short one suffers.
func (o *Observer) addFindings() {
	var total int64
	for _, s := range o.series {
		if !o.isToldByMembers(s) {
			total += s.digest.Account.Total()
		}
	}
	var table findingTable
	for _, name := range slices.Sorted(maps.Keys(o.series)) {
		if s := o.series[name]; !o.isToldByMembers(s) {
			table.addAll(&s.digest, name, o.process.Rank)
		}
	}
	table.sums = slices.DeleteFunc(table.sums, func(sum *findingSum) bool {
		return !isAlwaysTold(&sum.Finding) && float64(sum.Lost) < leastShare*float64(total)
	})
	o.run.findings.merge(&table)
	o.run.findings.addAll(&o.ofProcess, "", o.process.Rank)
}

// isToldByMembers reports whether a series is of request batches whose members have the same time and findings.
func (o *Observer) isToldByMembers(s *series) bool { return s.isBatch && o.hasMembers }

// isAlwaysTold reports whether a finding matters however little time it lost.
func isAlwaysTold(f *bridge.Finding) bool {
	return bridge.IsFailure(f.Kind) || f.Kind == semconv.FindingMemoryGrowth
}

// A findingTable sums findings by their kind. The zero value is empty.
type findingTable struct {
	sums []*findingSum
}

type findingSum struct {
	bridge.Finding
	lostByOperation map[string]int64
	rank            *int64 // nil unless all of it is of one rank
}

// addAll adds the findings of a digest. The operation is empty for findings about a process.
func (t *findingTable) addAll(g *bridge.Digest, operation string, rank *int64) {
	for _, f := range g.Findings() {
		t.add(&f, operation, rank)
	}
}

func (t *findingTable) add(f *bridge.Finding, operation string, rank *int64) {
	t.addSum(&findingSum{Finding: *f, lostByOperation: map[string]int64{operation: f.Lost}, rank: rank})
}

func (t *findingTable) merge(other *findingTable) {
	for _, sum := range other.sums {
		t.addSum(sum)
	}
}

func (t *findingTable) addSum(other *findingSum) {
	i := slices.IndexFunc(t.sums, func(sum *findingSum) bool { return sum.Kind == other.Kind })
	if i < 0 {
		t.sums = append(t.sums, &findingSum{other.Clone(), maps.Clone(other.lostByOperation), other.rank})
		return
	}
	sum := t.sums[i]
	sum.Merge(&other.Finding)
	for name, lost := range other.lostByOperation {
		sum.lostByOperation[fitName(sum.lostByOperation, name)] += lost
	}
	if sum.rank != nil && (other.rank == nil || *other.rank != *sum.rank) {
		sum.rank = nil
	}
}

// list returns the findings, worst first. It is never nil, so that JSON has a list.
func (t *findingTable) list() []Finding {
	sums := slices.Clone(t.sums)
	slices.SortFunc(sums, func(a, b *findingSum) int {
		return cmp.Or(bridge.CompareFindings(a.Finding, b.Finding), cmp.Compare(a.Kind, b.Kind))
	})
	putCausesFirst(sums)
	findings := []Finding{}
	for _, sum := range sums {
		findings = append(findings, sum.describe())
	}
	return findings
}

// putCausesFirst moves each finding in front of the first one that it explains.
func putCausesFirst(sums []*findingSum) {
	for i, cause := range sums {
		effect := slices.IndexFunc(sums[:i], func(sum *findingSum) bool { return cause.Explains(&sum.Finding) })
		if effect >= 0 {
			copy(sums[effect+1:], sums[effect:i])
			sums[effect] = cause
		}
	}
}

func (s *findingSum) describe() Finding {
	f := Finding{Kind: s.Kind, Lost: s.Lost, Message: s.Message(), Advice: s.Advice(), Rank: s.rank}
	for _, blame := range s.Traces {
		f.TraceIDs = append(f.TraceIDs, traceText(blame.Trace))
	}

	names := slices.SortedFunc(maps.Keys(s.lostByOperation), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.lostByOperation[b], s.lostByOperation[a]), cmp.Compare(a, b))
	})
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	if len(names) > 0 {
		f.Operation = names[0]
	}
	if len(names) > 1 {
		f.Operations = names[:min(len(names), maxNamedOperations)]
	}
	return f
}

// traceText returns a trace's id as back ends write it, or "" for the zero id.
func traceText(trace [16]byte) string {
	if trace == [16]byte{} {
		return ""
	}
	return hex.EncodeToString(trace[:])
}
