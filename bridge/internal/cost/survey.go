package cost

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

const (
	// leastSamples is the number of samples that work must hold to get a counter's value. They must also cover
	// half of the work.
	leastSamples = 3

	// ShortestSampledWork is the length below which no work can hold leastSamples.
	ShortestSampledWork = int64(250 * time.Microsecond)

	// longGap is the length of a gap that ends a burst. A shorter gap counts as a part of the work, whatever the
	// time between samples.
	longGap = int64(time.Millisecond)
)

// A Survey is what is known of a device while it ran some records. It looks at bursts: runs of the records with
// only short gaps between them.
type Survey struct {
	// Counters are those that have enough samples within the bursts. If there is none, ignore the other fields.
	Counters Tallies

	Records  int
	Length   int64 // of the bursts
	Busy     int64 // the union of the records
	Duration int64 // the sum of the records

	// Compared is the time of the bursts for which the device's other work is known, and Others is that work's time.
	Compared int64
	Others   int64

	// Neighbours says that a process which is not traced has the device open.
	Neighbours bool
}

// Survey joins the sampled counters of a device with some of the process's records, which it reorders and changes.
func (p *Process) Survey(device *work.Device, records []interval.Interval) Survey {
	d := p.existing(device)
	if d == nil {
		return Survey{}
	}
	return p.machine.survey(d.client, records, p.alignment.skew)
}

// survey takes records that skew moves to the machine's timeline.
func (m *Machine) survey(c *client, records []interval.Interval, skew int64) Survey {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := c.gpu
	if g == nil || len(g.tracks) == 0 {
		return Survey{}
	}
	for i := range records {
		records[i] = records[i].Moved(skew)
	}
	slices.SortFunc(records, func(a, b interval.Interval) int { return cmp.Compare(a.Start, b.Start) })

	s := Survey{Records: len(records), Neighbours: g.hasUntraced()}
	var bursts []interval.Interval
	for len(records) > 0 {
		burst, n := s.addBurst(records)
		if burst.Length() >= ShortestSampledWork {
			s.compare(&g.load, burst, records[:n])
			bursts = append(bursts, burst)
		}
		records = records[n:]
	}
	s.Counters = slices.DeleteFunc(tallyTracks(g.tracks, bursts), func(t tally) bool {
		return t.samples < leastSamples || t.weight < float64(s.Length)/2
	})
	return s
}

// addBurst counts the first burst of some sorted records. It returns the burst and the number of its records.
func (s *Survey) addBurst(records []interval.Interval) (burst interval.Interval, n int) {
	burst = interval.New(records[0].Start, records[0].Start)
	for _, r := range records {
		if r.Start-burst.End >= longGap {
			break
		}
		s.Busy += max(r.End-max(r.Start, burst.End), 0)
		s.Duration += r.Length()
		burst.End = max(burst.End, r.End)
		n++
	}
	s.Length += burst.Length()
	return burst, n
}

// compare counts the work on the device during a burst that is not among the burst's own records.
func (s *Survey) compare(l *load, burst interval.Interval, own []interval.Interval) {
	known, others := l.within(burst)
	for _, r := range own {
		others -= r.Overlap(known)
	}
	s.Compared += known.Length()
	s.Others += max(others, 0)
}
