package bridge

import "github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"

// These types say where the time of a request went, and why. Package internal/diagnose describes their fields.
type (
	// A Diagnosis says where a stretch of one request's time went, and why.
	Diagnosis = diagnose.Diagnosis

	// An Account splits some time into parts that add up to it exactly.
	Account = diagnose.Account

	// A Part is an index of an [Account]. To list the parts, range over the account.
	Part = diagnose.Part

	// A Blocker is a request that another one waited behind.
	Blocker = diagnose.Blocker

	// A Finding names one cause of lost time.
	Finding = diagnose.Finding

	// Evidence is what a [Finding] rests on.
	Evidence = diagnose.Evidence

	// A Cause is a named piece of [Evidence].
	Cause = diagnose.Cause

	// A Digest sums any number of diagnoses, and gives the findings of them all.
	Digest = diagnose.Digest
)

// The parts of an [Account].
const (
	PartOwn         = diagnose.PartOwn
	PartBehind      = diagnose.PartBehind
	PartNeighbour   = diagnose.PartNeighbour
	PartLatency     = diagnose.PartLatency
	PartLaunching   = diagnose.PartLaunching
	PartSync        = diagnose.PartSync
	PartCopy        = diagnose.PartCopy
	PartAllocation  = diagnose.PartAllocation
	PartCompilation = diagnose.PartCompilation
	PartCollection  = diagnose.PartCollection
	PartData        = diagnose.PartData
	PartHost        = diagnose.PartHost
	PartBefore      = diagnose.PartBefore
	PartAfter       = diagnose.PartAfter
)

// CompareFindings puts the worst first: failures, then faults by the time that they lost, then the GPU's own limit.
func CompareFindings(a, b Finding) int { return diagnose.CompareFindings(a, b) }

// reportFinding hands the observers a finding about the whole process, which held from start to end.
func (b *Bridge) reportFinding(f Finding, start, end int64) {
	b.out.diagnosed(&Diagnosis{Level: b.timeline.Levels.At(end), Start: start, End: end, Findings: []Finding{f}})
}
