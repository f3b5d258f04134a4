package diagnose

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// A Diagnosis says where a stretch of one request's time went, and why.
//
// A request is what a user waits for in one process. It is all the scopes of one trace, or one outermost scope that
// has no trace, or one member of request batches. Work outside any scope is diagnosed a window at a time, with no
// owner. A long request gets several diagnoses, which follow each other and add up.
type Diagnosis struct {
	// Request tells the requests of one process apart. It is zero for a finding about the process, which has no
	// account.
	Request uint64

	// Owner is that of the request's first scope. For a member of batches it has only the operation and the span.
	Owner work.Owner

	// Trace is the program's trace, or the one that the bridge has begun for a step or a range, or zero.
	Trace [16]byte

	// Name is the request's operation. It is empty for work outside any scope, and for the process.
	Name string

	// Member says that the request is a member of request batches. Its own work is then all the work of its steps.
	Member bool

	// Shared says that other diagnoses have this time too. It is that of a request batch, which its members have, or
	// of work outside any scope that ran beside requests.
	Shared bool

	Level      activity.Level
	Start, End int64

	// First and Last say that the stretch begins the request, and that it ends it.
	First, Last bool

	// Account adds up to End - Start.
	Account Account

	// Launches counts the kernels, copies, sets and graphs of the stretch.
	Launches int64

	// Behind has the few requests that it waited for most, longest first.
	Behind []Blocker

	// Findings are in the order of [SortFindings].
	Findings []Finding

	// Failure is nil unless the request has failed. A failure comes in a diagnosis of its own, which has no length,
	// and whose only finding puts the failure into words.
	Failure *work.Failure

	all []Finding // with those that are too small to matter here, for a [Digest]
}

// A Blocker is a request that another one waited behind.
type Blocker struct {
	Request uint64     // as in its own diagnoses
	Owner   work.Owner // as in its own diagnoses
	Trace   [16]byte   // as in its own diagnoses
	Time    int64      // of the wait
}

// AllFindings returns the findings with those that are too small to matter in this stretch alone, in no order.
func (d *Diagnosis) AllFindings() []Finding {
	if d.all == nil {
		return d.Findings
	}
	return d.all
}

// Clone returns a copy that shares nothing with d that the bridge changes.
func (d *Diagnosis) Clone() *Diagnosis {
	clone := *d
	clone.Behind = slices.Clone(d.Behind)
	clone.Findings = cloneFindings(d.Findings)
	clone.all = cloneFindings(d.all)
	return &clone
}

func cloneFindings(findings []Finding) []Finding {
	clones := slices.Clone(findings)
	for i := range clones {
		clones[i] = clones[i].Clone()
	}
	return clones
}

// Conclude sets the account, the launches, the blockers and the findings to those of a sum, whose memory they share.
func (d *Diagnosis) Conclude(s *Sum) {
	d.Account = s.Account
	d.Launches = s.Launches
	d.Behind = s.Behind()
	d.Findings = s.Findings()
	d.all = s.findings
}
