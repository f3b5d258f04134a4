package nsys

import (
	"cmp"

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

func (e *export) readRanges(nccl *ncclTrace) {
	domains := e.readDomains()
	row := e.events()
	payloads := e.newPayloadReader(row)
	for row.Next() {
		globalID := row.globalID.Uint()
		switch kind := row.kind.Int(); kind {
		case pushedRange, pushedTextRange, startedRange, startedTextRange:
			r := tracefile.Range{
				Name:     cmp.Or(e.textOf(row), "unnamed"),
				Thread:   threadOf(globalID),
				Start:    max(e.time(row.start), 0),
				End:      e.time(row.end),
				Detached: kind == startedRange || kind == startedTextRange,
			}
			if !row.end.IsNumber() {
				r.End = max(e.last, r.Start) // It was open when the capture ended, and holds all later work.
			}
			nccl.addRange(r.Name, globalID, r.Start, r.End, payloads)
			e.addRange(e.process(globalID), r, domains[row.domainKey()])
		case threadName:
			put(e, e.namedByNVTX, globalID, true)
			e.nameThread(e.process(globalID), threadOf(globalID), e.textOf(row))
		}
	}
}

// addRange tells the program's ranges from those of its libraries and of PyTorch's operators, as live capture does.
func (e *export) addRange(p *process, r tracefile.Range, domain string) {
	name := r.Name
	if domain != "" {
		name = domain + ": " + name
	}
	author, _ := opname.OfRange(name)
	r.Operator = author != opname.Program
	r.Name = opname.WithoutCallDetails(name)
	isOfPyTorch := r.Name != name
	if isOfPyTorch && tracefile.IsBackward(r.Name) {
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
