package timeline

import (
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"
)

// A matchBits value says which conditions of a filter a name or a request meets.
type matchBits uint8

const (
	searchMet  matchBits = 1 << iota // The search is empty, or was found in the name or the request.
	requestMet                       // The filter names no request, or one that this one works for.
)

// minTraceDigits is the length from which a search is looked for in trace ids. Fewer digits would match by chance.
const minTraceDigits = 8

// lowerCaseBit is the bit in which the two cases of an ASCII letter differ.
const lowerCaseBit = 0x20

// A matcher applies a filter. It does so once for each name and request of a segment, and not for each item.
type matcher struct {
	Filter
	isASCII      bool // whether the search is ASCII
	mayBeTraceID bool // whether the search could be a part of a trace id
	tables       map[*segment]*matchTable
}

// A matchTable has the result of a filter for each name and each request of one segment.
type matchTable struct {
	names    []matchBits
	requests []matchBits
}

// matches reports whether an item's name and request meet both conditions between them.
func (t *matchTable) matches(it *item) bool {
	return t.names[it.name]|t.requests[it.request] == searchMet|requestMet
}

// count returns how many of the items match.
func (t *matchTable) count(items []item) int64 {
	var count int64
	for i := range items {
		if t.matches(&items[i]) {
			count++
		}
	}
	return count
}

func newMatcher(filter Filter) *matcher {
	search := strings.ToLower(strings.TrimSpace(filter.Search))
	return &matcher{
		Filter:       Filter{Search: search, Request: filter.Request},
		isASCII:      utf8.RuneCountInString(search) == len(search),
		mayBeTraceID: len(search) >= minTraceDigits && strings.Trim(search, "0123456789abcdef") == "",
		tables:       map[*segment]*matchTable{},
	}
}

// active reports whether the filter has any condition.
func (m *matcher) active() bool { return m.Filter != Filter{} }

// table returns the results for a segment, or nil if the filter has no condition.
func (m *matcher) table(s *segment) *matchTable {
	if !m.active() {
		return nil
	}
	if table, ok := m.tables[s]; ok {
		return table
	}
	table := &matchTable{names: make([]matchBits, len(s.names)), requests: make([]matchBits, len(s.requests))}
	for i := range s.names {
		if m.foundIn(s.names[i].short) || m.foundIn(s.names[i].full) {
			table.names[i] = searchMet
		}
	}
	for i, r := range s.requests {
		if m.Request == 0 || r != nil && r.worksFor(m.Request) {
			table.requests[i] |= requestMet
		}
		if r != nil && m.foundInRequest(r) {
			table.requests[i] |= searchMet
		}
	}
	m.tables[s] = table
	return table
}

// worksFor reports whether the work of r counts for the request with an id.
func (r *request) worksFor(id uint64) bool {
	for served := range r.served() {
		if served.id == id {
			return true
		}
	}
	return false
}

// kinds returns the kinds of lane whose items a step or a list of matches may find.
func (f Filter) kinds() []laneKind {
	if f.OnlyWork {
		return workKinds
	}
	return selectableKinds
}

// foundInRequest looks for the search in a request's name, its worst finding, its trace id and the trace ids of
// its members.
func (m *matcher) foundInRequest(r *request) bool {
	if m.foundIn(*r.name.Load()) || m.foundIn(r.worstFinding()) {
		return true
	}
	if !m.mayBeTraceID {
		return false
	}
	inMember := func(candidate member) bool { return m.foundInTraceID(candidate.request) }
	return m.foundInTraceID(r) || slices.ContainsFunc(r.members, inMember)
}

func (m *matcher) foundInTraceID(r *request) bool {
	if !r.context.Valid() {
		return false
	}
	var buffer [32]byte
	digits := hex.AppendEncode(buffer[:0], r.context.TraceID[:])
	return strings.Contains(string(digits), m.Search)
}

// foundIn reports whether text has the search, in any case. An ASCII search does not allocate, because each range
// of a program may have a name of its own.
func (m *matcher) foundIn(text string) bool {
	if m.Search == "" {
		return true
	}
	if !m.isASCII {
		return strings.Contains(strings.ToLower(text), m.Search)
	}
	length := len(m.Search)
	first := m.Search[0] | lowerCaseBit
	for i := 0; i+length <= len(text); i++ {
		if text[i]|lowerCaseBit == first && strings.EqualFold(text[i:i+length], m.Search) {
			return true
		}
	}
	return false
}
