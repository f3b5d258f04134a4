package bridge

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	// A summary closes when no record has come for this long. The wait is
	// longer while its host span still has an open scope.
	lingerEnded = int64(400 * time.Millisecond)
	lingerOpen  = int64(time.Second)

	// counterLag is how much later than a record its counters, and the records that
	// overlap it, may come.
	counterLag = int64(300 * time.Millisecond)

	scanEvery = int64(20 * time.Millisecond)

	// Past these, the older half of the open summaries close early. A record
	// weighs one, and each child more.
	maxOpenSummaries = 1 << 14
	maxOpenWeight    = 1 << 20
	entryWeight      = 8
)

// An entry is a record with what the bridge has found out about it.
type entry struct {
	activity.Record
	name       *workName
	launched   int64 // zero if unknown
	correction int64
	thread     uint32
}

func (e *entry) duration() int64 { return e.End - e.Start }

// A summary collects the records of one host span, device and window.
type summary struct {
	host         *host
	device       *device
	first, last  *scope // nil for unscoped work
	opened, used int64
	weight       int
	inferred     bool
	place        *traceUse // the trace that has reserved it a place

	byKind        [kinds]struct{ count, bytes int64 }
	count         int64
	duration      int64
	corrected     int64
	communication int64
	operations    []operationTime

	times    packed // of each record, with its launch, or its start if that is unknown
	children children
	finding  finding // once it is closed
}

// An operationTime is the part of a summary's device time that one operation caused.
type operationTime struct {
	operation *operation
	duration  int64
}

type openSummaries struct {
	list      []*summary // oldest first
	waiting   []*summary // closed, and waiting for counters
	weight    int
	maxWeight int
	scannedAt int64
}

func (b *Bridge) summarize(h *host, s *scope, d *device, e *entry) {
	sum := b.summary(h, s, d)
	sum.used = b.now
	sum.count++
	sum.duration += e.duration()
	sum.byKind[e.Kind].count++
	sum.byKind[e.Kind].bytes += int64(e.Bytes)
	if e.correction != 0 {
		sum.corrected++
	}
	if e.name.Communication {
		sum.communication += e.duration()
	}
	if s != nil {
		sum.last = s
		sum.charge(s.labels.operation, e.duration())
	}
	sum.times.add(interval{e.Start, e.End}, cmp.Or(e.launched, e.Start))

	weight := 1
	if h.traced && b.config.Detail != DetailSummary {
		weight += entryWeight * sum.children.add(e, b.keptActivities())
	}
	sum.weight += weight
	if b.open.weight += weight; b.open.weight > b.open.maxWeight || len(b.open.list) > maxOpenSummaries {
		left := (len(b.open.list) + 1) / 2
		b.closeWhere(func(*summary) bool { left--; return left >= 0 })
	}
}

// keptActivities is how many records a summary holds on to as they are.
func (b *Bridge) keptActivities() int {
	if b.config.Detail == DetailAll {
		return maxOpenWeight
	}
	return b.config.SpansPerSummary - 1
}

func (b *Bridge) summary(h *host, s *scope, d *device) *summary {
	inferred := s != nil && s.inferred
	for _, sum := range h.open {
		if sum.device == d && sum.inferred == inferred {
			return sum
		}
	}
	sum := &summary{host: h, device: d, first: s, opened: b.now, inferred: inferred}
	b.budget.opened(sum)
	h.open = append(h.open, sum)
	b.open.list = append(b.open.list, sum)
	return sum
}

func (s *summary) charge(o *operation, duration int64) {
	for i := range s.operations {
		if s.operations[i].operation == o {
			s.operations[i].duration += duration
			return
		}
	}
	s.operations = append(s.operations, operationTime{o, duration})
}

// closeWhere emits the open summaries that due picks, and those that wait. It asks
// oldest first.
func (b *Bridge) closeWhere(due func(*summary) bool) { b.closeAfter(0, due) }

// counterDelay comes out of the window, so that spans are no later for it.
func (b *Bridge) counterDelay() int64 {
	if b.counted {
		return counterLag
	}
	return 0
}

// closeAfter lets each wait for its counters until delay after its last record.
func (b *Bridge) closeAfter(delay int64, due func(*summary) bool) {
	b.open.list = slices.DeleteFunc(b.open.list, func(s *summary) bool {
		if !due(s) {
			return false
		}
		s.host.open = slices.DeleteFunc(s.host.open, func(other *summary) bool { return other == s })
		b.open.waiting = append(b.open.waiting, s)
		return true
	})
	var closing []*summary
	b.open.waiting = slices.DeleteFunc(b.open.waiting, func(s *summary) bool {
		if b.now-s.used < delay {
			return false
		}
		b.open.weight -= s.weight
		closing = append(closing, s)
		return true
	})
	b.emit(closing)
}
