package diagnose

// rules has a line for each kind of finding. Each rule has a file of its own.
var rules = []*rule{
	// Failures.
	outOfMemoryRule,
	deviceFaultRule,

	// Faults of the program.
	launchRule,
	hostRule,
	syncRule,
	pageableRule,
	allocationRule,
	compilationRule,
	queuedRule,
	communicationRule,

	// Faults of its surroundings.
	neighbourRule,
	throttledRule,
	growthRule,

	// The GPU's own limit.
	computeRule,
	memoryRule,
	gpuRule,
}

// A rank orders findings before their lost time does.
type rank uint8

const (
	// rankFailure is for an error. It always comes first.
	rankFailure rank = iota
	// rankFault is for lost time. It is reported only if it is a notable share of the time that was examined.
	rankFault
	// rankWarning is for what has cost no time yet. It is always reported.
	rankWarning
	// rankLimit is for the GPU's own limit. It comes last.
	rankLimit
)

// A rule makes the findings of one kind, and puts them into words.
type rule struct {
	kind string
	rank rank

	// find reports whether a stretch of a request has the finding, however small. If so, it has set the Lost and the
	// Evidence of f. The caller sets the kind, the evidence's Wall and the trace to blame, and drops a fault that is
	// too small. It is nil for a finding that is made elsewhere, such as one about the process.
	find func(e *Examiner, s *Stretch, f *Finding) bool

	// notableShare returns the share of the examined time from which a fault is reported. It may be nil.
	notableShare func(*Finding) float64

	// message and advice return one sentence each. The finding may be the sum of many.
	message func(*Finding) string
	advice  func(*Finding) string
}

// unknownRule words the findings of a kind that has no rule.
var unknownRule = &rule{
	rank:    rankFault,
	message: func(f *Finding) string { return "It lost " + lostText(f) + "." },
	advice:  func(*Finding) string { return "" },
}

func ruleOf(kind string) *rule {
	for _, r := range rules {
		if r.kind == kind {
			return r
		}
	}
	return unknownRule
}
