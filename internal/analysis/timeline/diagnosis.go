package timeline

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxDiagnosedProcesses is the number of processes whose diagnoses of one request are kept.
	maxDiagnosedProcesses = 8

	// maxBlockers is the number of requests that one request is shown to have waited behind.
	maxBlockers = 8
)

// A diagnosis sums what the bridge of one process has said about a request. It never changes: each further stretch of
// the request replaces it.
type diagnosis struct {
	group   uint64
	process string
	digest  bridge.Digest
	behind  []Blocker // the longest wait first
	worst   string    // the kind of the worst finding, or empty
	light   bool      // whether some of it was captured in light mode
	member  bool      // whether the request is a member of request batches
	final   bool      // whether the request's last stretch has come
}

// Diagnosed implements [bridge.DiagnosisObserver].
func (f *feed) Diagnosed(d *bridge.Diagnosis) {
	f.change(func(w *Window) {
		f.rank.Diagnosed(d)
		g := f.group
		if d.Owner.Scope == 0 && !d.Owner.Span.Valid() {
			w.diagnoseProcess(g, d)
			return
		}
		r, _ := w.request(g, ownerKey(g, &d.Owner), d.Owner.Span, g.unixTime(d.Start))
		w.internRequest(r)
		w.nameRequest(g, r, d.Name, namedByScope) // A member of batches has had no name so far.
		w.diagnoseRequest(g, r, d)
	})
}

// diagnoseProcess adds a diagnosis of a process, or of its work outside any scope.
func (w *Window) diagnoseProcess(g *group, d *bridge.Diagnosis) {
	next := w.extendDiagnosis(g, g.outsideRequests, d)
	w.bytes += next.bytes() - g.outsideRequests.bytes()
	g.outsideRequests = next
}

// diagnoseRequest adds a diagnosis to a request that is in the head.
func (w *Window) diagnoseRequest(g *group, r *request, d *bridge.Diagnosis) {
	all := slices.Clone(r.allDiagnoses())
	i := slices.IndexFunc(all, func(earlier *diagnosis) bool { return earlier.group == g.id })
	if i < 0 {
		i = len(all)
		all = append(all, nil)
	}
	earlier := all[i]
	all[i] = w.extendDiagnosis(g, earlier, d)
	w.chargeHead(all[i].bytes() - earlier.bytes())

	// A failure comes first, so that it is seen, and is never the one that is left out.
	slices.SortStableFunc(all, func(a, b *diagnosis) int { return cmp.Compare(a.rank(), b.rank()) })
	if len(all) > maxDiagnosedProcesses {
		all = slices.Delete(all, maxDiagnosedProcesses, len(all))
		w.countLoss("diagnoses not shown", semconv.ReasonMemoryLimit, 1)
	}
	r.diagnoses.Store(&all)
}

// extendDiagnosis returns the sum of an earlier diagnosis, which may be nil, and a further stretch.
func (w *Window) extendDiagnosis(g *group, earlier *diagnosis, d *bridge.Diagnosis) *diagnosis {
	next := &diagnosis{
		group:   g.id,
		process: g.name,
		light:   d.Level == activity.LevelLight,
		member:  d.Member,
		final:   d.Last,
	}
	if earlier != nil {
		next.digest.Merge(&earlier.digest)
		next.behind = slices.Clone(earlier.behind)
		next.light = next.light || earlier.light
		next.member = next.member || earlier.member
		next.final = next.final || earlier.final && d.Failure != nil
	}
	next.digest.Add(d)
	for i := range d.Behind {
		next.addBlocker(w.describeBlocker(g, &d.Behind[i]))
	}
	findings := next.digest.Findings()
	if len(findings) > 0 {
		next.worst = findings[0].Kind
	}
	return next
}

// describeBlocker refers to the request by its id, so that a queue of requests does not keep all of them in memory.
func (w *Window) describeBlocker(g *group, b *bridge.Blocker) Blocker {
	described := Blocker{Name: shortCopy(b.Owner.Operation), Time: b.Time}
	if r := w.findRequest(ownerKey(g, &b.Owner)); r != nil {
		described.Request = r.id
		described.Name = *r.name.Load()
	}
	return described
}

// addBlocker adds to the wait behind a request. Past the limit, it forgets the shortest wait.
func (d *diagnosis) addBlocker(blocker Blocker) {
	i := slices.IndexFunc(d.behind, func(b Blocker) bool { return b.Request == blocker.Request })
	if i < 0 {
		d.behind = append(d.behind, blocker)
	} else {
		d.behind[i].Time += blocker.Time
	}
	slices.SortStableFunc(d.behind, func(a, b Blocker) int { return cmp.Compare(b.Time, a.Time) })
	d.behind = d.behind[:min(len(d.behind), maxBlockers)]
}

// bytes returns the heap that is charged for a diagnosis, which may be nil.
func (d *diagnosis) bytes() int64 {
	if d == nil {
		return 0
	}
	size := diagnosisBytes + d.digest.HeapBytes() + sliceBytes(d.behind)
	for _, blocker := range d.behind {
		size += textBytes(blocker.Name)
	}
	return size
}

// rank orders the diagnoses of one request: those with a failure are first.
func (d *diagnosis) rank() int {
	if bridge.IsFailure(d.worst) {
		return 0
	}
	return 1
}

// allDiagnoses returns a diagnosis for each process that has given one. The list must not be changed.
func (r *request) allDiagnoses() []*diagnosis {
	if all := r.diagnoses.Load(); all != nil {
		return *all
	}
	return nil
}

// worstFinding returns the kind of the request's worst finding, or "".
func (r *request) worstFinding() string {
	for _, d := range r.allDiagnoses() {
		if d.worst != "" {
			return d.worst
		}
	}
	return ""
}

func (r *request) hasFailed() bool { return bridge.IsFailure(r.worstFinding()) }

// describeDiagnoses returns the diagnoses of a request. The bridge diagnoses all the spans of a trace together, so a
// later span of a trace gets those of the nearest ancestor that has any.
func describeDiagnoses(r *request) []Diagnosis {
	owner := r
	for ancestor := range r.ancestors() {
		if owner.allDiagnoses() == nil {
			owner = ancestor
		}
	}
	var described []Diagnosis
	for _, d := range owner.allDiagnoses() {
		one := d.describe()
		one.Request = owner.id
		one.Name = *owner.name.Load()
		described = append(described, one)
	}
	return described
}

func (d *diagnosis) describe() Diagnosis {
	described := Diagnosis{
		Process: d.process,
		Total:   d.digest.Account.Total(),
		Behind:  d.behind,
		Light:   d.light,
		Member:  d.member,
		Final:   d.final,
	}
	for index, time := range d.digest.Account {
		part := bridge.Part(index)
		if time != 0 {
			described.Parts = append(described.Parts, Part{Key: part.String(), Label: part.Label(), Time: time})
		}
	}
	for _, f := range d.digest.Findings() {
		described.Findings = append(described.Findings, Finding{
			Kind:    f.Kind,
			Message: f.Message(),
			Advice:  f.Advice(),
			Lost:    f.Lost,
			Failure: bridge.IsFailure(f.Kind),
			Limit:   f.IsLimit(),
		})
	}
	return described
}

// diagnosesOutsideRequests returns the diagnosis of each process that has findings which belong to no request.
func (s *Snapshot) diagnosesOutsideRequests() []Diagnosis {
	var all []*diagnosis
	for _, g := range s.groups {
		if g.outsideRequests != nil && g.outsideRequests.worst != "" {
			all = append(all, g.outsideRequests)
		}
	}
	slices.SortStableFunc(all, func(a, b *diagnosis) int { return cmp.Compare(a.rank(), b.rank()) })
	var described []Diagnosis
	for _, d := range all[:min(len(all), maxDiagnosedProcesses)] {
		described = append(described, d.describe())
	}
	return described
}
