package rocprof

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// A part is what one file holds of one process.
type part struct {
	index  uint64
	path   string
	folder string // absolute

	// stem is the path up to rocprofv3's name for the table, which the files of a
	// process share. It is empty if the file has been renamed.
	stem string

	guid    string // rocpd's name for the process
	pid     uint64
	threads idSet

	json     *jsonTables     // nil unless it is from JSON
	database *databaseTables // nil unless it is from rocpd
	compute  bool            // it is a table of rocprof-compute
	agents   []agent
	kinds    [kindCount]kindTotals
	owner    *process
}

// kindTotals sums up a part's events of one kind.
type kindTotals struct {
	count int
	window
	first   *event
	leftOut bool // another part has them
}

// A window is a stretch of time. The zero value is unknown.
type window struct{ from, to uint64 }

func (w window) with(other window) window {
	switch {
	case other.from == 0:
		return w
	case w.from == 0:
		return other
	}
	return window{min(w.from, other.from), max(w.to, other.to)}
}

// apart reports whether both are known, with more than a gap between them.
func (w window) apart(other window, gap uint64) bool {
	return w.from != 0 && other.from != 0 && (w.to+gap < other.from || other.to+gap < w.from)
}

// tableName matches the end of the name that rocprofv3 gives a file.
var tableName = regexp.MustCompile(
	`(?i)((kernel|memory_copy|[a-z]+_api|regions)_trace|counter_collection|agent_info|results)` +
		`\.(csv|json)(\.gz)?$`)

func (r *reader) newPart(path string) (*part, error) {
	if len(r.parts) == maxParts {
		return nil, fmt.Errorf("the run is over the limit of %d processes, "+
			"each counted once for every file that it is in; replay fewer files at once", maxParts)
	}
	full, err := filepath.Abs(path)
	if err != nil {
		full = path
	}
	p := &part{
		index:   uint64(len(r.parts)),
		path:    path,
		folder:  filepath.Dir(full),
		threads: idSet{},
	}
	if at := tableName.FindStringIndex(full); at != nil {
		p.stem = full[:at[0]]
	}
	r.parts = append(r.parts, p)
	return p, nil
}

// note adds an event to the totals of its part.
func (p *part) note(e *event, b *memoryBudget) {
	t := &p.kinds[e.kind]
	t.count++
	if t.first == nil || t.first.start == 0 && e.start != 0 {
		t.first = new(*e)
	}
	t.window = t.with(window{e.start, max(e.start, e.end)})
	if e.thread != 0 {
		p.threads.add(e.thread, b)
	}
}

// has reports whether it gives the run events of any of the kinds.
func (p *part) has(kinds ...kind) bool {
	for _, k := range kinds {
		if p.kinds[k].count > 0 && !p.kinds[k].leftOut {
			return true
		}
	}
	return false
}

func (p *part) window() (all window) {
	for i := range p.kinds {
		all = all.with(p.kinds[i].window)
	}
	return all
}

// isWhole reports whether it has all of its process, which no table of CSV does.
func (p *part) isWhole() bool { return p.json != nil || p.database != nil }

// joined reports whether it is the table in which rocprof-compute joins its passes.
func (p *part) joined() bool {
	return p.compute && strings.HasPrefix(strings.ToLower(filepath.Base(p.path)), "pmc_perf.csv")
}
