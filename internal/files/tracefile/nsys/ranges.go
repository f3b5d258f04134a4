package nsys

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// The values of ENUM_NSYS_EVENT_TYPE that are read. The ranges of an NVTXT file have types of their own.
const (
	threadName       = 39
	pushedRange      = 59
	startedRange     = 60
	pushedTextRange  = 70
	startedTextRange = 71
	domainCreation   = 75
)

// maxDomain is how many bytes of a domain's name come before the names of its ranges, as in live capture.
const maxDomain = 60

// events is a cursor on the table that has all of NVTX.
type events struct {
	*sqlite.Table
	period
	kind     sqlite.Column
	globalID sqlite.Column
	domain   sqlite.Column
	text     sqlite.Column
	textID   sqlite.Column
}

func (e *export) events() *events {
	t := e.db.Table("NVTX_EVENTS")
	return &events{
		Table:    t,
		period:   periodOf(t),
		kind:     t.Need("eventType"),
		globalID: t.Need("globalTid"),
		domain:   t.Find("domainId"),
		text:     t.Find("text"),
		textID:   t.Find("textId"),
	}
}

// textOf returns the text of an event, which the program may have registered beforehand.
func (e *export) textOf(row *events) string {
	if text := row.text.Text(); text != "" {
		return text
	}
	return e.strings.Of(row.textID)
}

// A domainKey tells a domain, whose id is its process's own.
type domainKey struct{ process, id uint64 }

func (row *events) domainKey() domainKey {
	return domainKey{row.globalID.Uint() >> idBits, row.domain.Uint()}
}

// readDomains returns the names of the domains. It also finds the end of the trace, which open ranges need.
func (e *export) readDomains() map[domainKey]string {
	domains := map[domainKey]string{}
	row := e.events()
	for row.Next() {
		if row.kind.Int() == domainCreation {
			put(e, domains, row.domainKey(), clip.Text(e.textOf(row), maxDomain))
		}
		e.last = max(e.last, e.time(row.start), e.time(row.end))
	}
	return domains
}

func (e *export) readRanges() {
	domains := e.readDomains()
	row := e.events()
	for row.Next() {
		switch row.kind.Int() {
		case pushedRange, pushedTextRange:
			e.addRange(row, domains[row.domainKey()], false)
		case startedRange, startedTextRange:
			e.addRange(row, domains[row.domainKey()], true)
		case threadName:
			e.nameThread(e.process(row.globalID.Uint()), threadOf(row.globalID.Uint()), e.textOf(row))
		}
	}
}

func (e *export) addRange(row *events, domain string, detached bool) {
	globalID := row.globalID.Uint()
	p := e.process(globalID)
	name := e.textOf(row)
	if name == "" {
		name = "unnamed"
	}
	if domain != "" {
		name = domain + ": " + name
	}
	author, _ := opname.OfRange(name)
	r := tracefile.Range{
		Name:     opname.WithoutCallDetails(name),
		Thread:   threadOf(globalID),
		Start:    max(e.time(row.start), 0),
		End:      e.time(row.end),
		Operator: author != opname.Program,
		Detached: detached,
	}
	if !row.end.IsNumber() {
		r.End = e.last // It was still open when the capture ended.
	}
	if tracefile.IsBackward(r.Name) && r.Name != name {
		r.Operator = true
		r.Delegated = true
	}
	if call, found := r.Stall(); found {
		e.db.Fail(e.sink.Call(p.id, call))
	}
	e.db.Fail(e.sink.Range(p.id, r))
}

func (e *export) nameThread(p *process, thread uint32, name string) {
	if name == "" {
		return
	}
	e.db.Fail(e.sink.Thread(p.id, activity.Thread{ID: thread, Name: name}))
	e.takeRankFromThread(p, name)
}
