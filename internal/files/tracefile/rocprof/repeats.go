package rocprof

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// A fingerprint is the same for an event in every format, and for no other event.
type fingerprint struct {
	kind        kind
	correlation uint64
	start       uint64
	end         uint64
	counter     string

	// Before ROCm 6.4 counters have no times, and these have to do.
	thread uint64
	stem   string
}

func (p *part) fingerprint(e *event) fingerprint {
	f := fingerprint{
		kind:        e.kind,
		correlation: e.correlation,
		start:       e.start,
		end:         e.end,
	}
	if e.kind == sample {
		f.counter = e.info.name
	}
	if e.start == 0 {
		f.thread = e.thread
		f.stem = p.stem
	}
	return f
}

// leaveOutRepeats finds the files that say what another does, as one run's CSV and JSON
// do: a part's first event of a kind is in the other too. The fuller one stays.
func (r *reader) leaveOutRepeats(sink tracefile.Sink) error {
	r.leaveOutPasses(sink)
	probes, kinds := r.firstEvents()
	keeper := map[*part]*[kindCount]*part{}
	err := r.scan(func(p *part, e *event) error {
		for _, other := range probes[p.fingerprint(e)] {
			order := preferFuller(p, other, e.kind)
			if order == 0 {
				continue
			}
			kept := p
			leftOut := other
			if order > 0 {
				kept = other
				leftOut = p
			}
			if keeper[leftOut] == nil {
				keeper[leftOut] = new([kindCount]*part)
			}
			keeper[leftOut][e.kind] = kept
		}
		return nil
	}, kinds...)
	for _, p := range r.parts {
		if keeper[p] != nil {
			p.leaveOut(keeper[p], sink)
		}
	}
	return err
}

// firstEvents returns the parts by their first event of each kind, and the kinds that several parts have.
func (r *reader) firstEvents() (probes map[fingerprint][]*part, kinds []kind) {
	probes = map[fingerprint][]*part{}
	for k := range kindCount {
		holders := 0
		for _, p := range r.parts {
			if !p.has(k) {
				continue
			}
			holders++
			first := *p.kinds[k].first
			r.resolve(p, &first)
			f := p.fingerprint(&first)
			probes[f] = append(probes[f], p)
		}
		if holders > 1 {
			kinds = append(kinds, k)
		}
	}
	return probes, kinds
}

// preferFuller sorts the part to keep first.
func preferFuller(a, b *part, k kind) int {
	return cmp.Or(cmp.Compare(b.fullness(), a.fullness()), cmp.Compare(b.kinds[k].count, a.kinds[k].count),
		cmp.Compare(a.path, b.path), cmp.Compare(a.index, b.index))
}

// fullness orders the formats. JSON says more of each event than CSV, and a database has ranks and graphs besides.
func (p *part) fullness() int {
	switch {
	case p.database != nil:
		return 2
	case p.json != nil:
		return 1
	}
	return 0
}

// leaveOut leaves out each kind of event for which another part is kept, and says so.
func (p *part) leaveOut(keepers *[kindCount]*part, sink tracefile.Sink) {
	byPath := map[string][]string{}
	for k, keeper := range keepers {
		if keeper != nil {
			p.kinds[k].leftOut = true
			byPath[keeper.path] = append(byPath[keeper.path], kindNames[k])
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		kinds := strings.Join(slices.Compact(byPath[path]), " and ")
		sink.Warn(fmt.Errorf("%s: its %s are passed over, since %s has those of the same run", p.path, kinds, path))
	}
}

// leaveOutPasses leaves one of rocprof-compute's tables in a workload's folder. The others are its passes:
// they have the same dispatches and some of the same counters, at other times.
func (r *reader) leaveOutPasses(sink tracefile.Sink) {
	const maxListed = 300 // bytes
	for _, whole := range r.parts {
		if !whole.joined() {
			continue
		}
		var passes []string
		for _, p := range r.parts {
			if p.compute && !p.joined() && p.has(profiled, sample) && p.folder == whole.folder {
				p.kinds[profiled].leftOut = true
				p.kinds[sample].leftOut = true
				passes = append(passes, filepath.Base(p.path))
			}
		}
		slices.Sort(passes)
		if len(passes) > 0 {
			sink.Warn(fmt.Errorf("%s: the single passes beside it are left out, since they have the same dispatches; "+
				"replay one alone for its counters: %s",
				whole.path, clip.Text(strings.Join(slices.Compact(passes), ", "), maxListed)))
		}
	}
}
