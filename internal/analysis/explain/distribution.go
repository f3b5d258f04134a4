package explain

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

const (
	// bucketGrowth is how many times longer the requests of a bucket are than those of the one before.
	bucketGrowth = 1.02

	// slowFactor is how many times as long as the median a request must take to be slow.
	slowFactor = 1.25

	// slowPercentile is the percentile from which requests may be slow.
	slowPercentile = 90

	// maxSlowest is the number of an operation's slowest traces that are named.
	maxSlowest = 3

	// maxDifferences is the number of parts of the account that a contrast names.
	maxDifferences = 3

	// leastDifference is the share of the extra time that such a part must explain.
	leastDifference = 0.1
)

// An operation sums the requests of one name.
type operation struct {
	digest  bridge.Digest
	times   distribution
	isBatch bool
}

func (o *operation) merge(other *operation) {
	o.digest.Merge(&other.digest)
	o.times.merge(&other.times)
	o.isBatch = o.isBatch || other.isBatch
}

func (o *operation) describe(name string) Operation {
	d := &o.times
	described := Operation{
		Name:     name,
		Requests: d.count(),
		Launches: o.digest.Launches,
		Batch:    o.isBatch,
		Usage:    usageOf(&o.digest.Account),
		Account:  Account(o.digest.Account),
	}
	if d.count() > 0 {
		described.Percentiles = &Percentiles{P50: d.percentile(50), P90: d.percentile(90), P99: d.percentile(99)}
		described.Percentiles.Max = d.slowest[0].wall
		described.Slow = d.contrastOfSlow()
	}
	return described
}

// A distribution is a histogram of the wall time of requests. Each bucket has the sum of its requests' accounts, so
// that slow requests can be compared with usual ones although no request is kept. The zero value is empty.
type distribution struct {
	buckets map[int]*group // at most 2,200, by the logarithm of the time
	slowest []timedTrace

	labels           labelCounts // of all buckets
	hasTooManyLabels bool
}

// A group is the sum of some requests.
type group struct {
	requests int64
	launches int64
	account  bridge.Account
	labels   labelCounts
}

// add adds all but the labels.
func (g *group) add(other *group) {
	g.requests += other.requests
	g.launches += other.launches
	g.account.Add(&other.account)
}

func (g *group) meanWall() int64 { return g.account.Total() / g.requests }

func (g *group) mean() Mean {
	mean := Mean{Requests: g.requests, Wall: g.meanWall(), Launches: g.launches / g.requests}
	for part, time := range g.account {
		mean.Account[part] = time / g.requests
	}
	return mean
}

type timedTrace struct {
	trace [16]byte
	wall  int64
}

func (d *distribution) add(r *request) {
	wall := r.account.Total()
	index := int(math.Log(float64(max(wall, 1))) / math.Log(bucketGrowth))
	bucket := d.bucket(index)
	bucket.add(&group{requests: 1, launches: r.launches, account: r.account})
	for _, label := range r.labels {
		d.countLabels(bucket, labelCounts{label: 1})
	}
	d.noteSlow(timedTrace{r.trace, wall})
}

func (d *distribution) merge(other *distribution) {
	d.hasTooManyLabels = d.hasTooManyLabels || other.hasTooManyLabels
	for index, g := range other.buckets {
		d.bucket(index).add(g)
		d.countLabels(d.bucket(index), g.labels)
	}
	for _, slow := range other.slowest {
		d.noteSlow(slow)
	}
}

func (d *distribution) bucket(index int) *group {
	if d.buckets == nil {
		d.buckets = map[int]*group{}
	}
	if d.buckets[index] == nil {
		d.buckets[index] = &group{}
	}
	return d.buckets[index]
}

func (d *distribution) noteSlow(t timedTrace) {
	d.slowest = append(d.slowest, t)
	slices.SortStableFunc(d.slowest, func(a, b timedTrace) int { return cmp.Compare(b.wall, a.wall) })
	d.slowest = d.slowest[:min(len(d.slowest), maxSlowest)]
}

func (d *distribution) count() int64 {
	var count int64
	for _, g := range d.buckets {
		count += g.requests
	}
	return count
}

// percentile returns the mean of the bucket that has the percentile by nearest rank. There must be a request.
func (d *distribution) percentile(percent int64) int64 {
	remaining := (d.count()*percent + 99) / 100
	for _, index := range slices.Sorted(maps.Keys(d.buckets)) {
		remaining -= d.buckets[index].requests
		if remaining <= 0 {
			return d.buckets[index].meanWall()
		}
	}
	return 0
}

// between sums the buckets whose mean is from least to most.
func (d *distribution) between(least, most int64) *group {
	var sum group
	for _, g := range d.buckets {
		if g.meanWall() < least || g.meanWall() > most {
			continue
		}
		sum.add(g)
		for label, count := range g.labels {
			sum.labels.add(label, count)
		}
	}
	return &sum
}

// slowFrom returns the time from which a request is slow.
func (d *distribution) slowFrom() int64 { return int64(slowFactor*float64(d.percentile(50))) + 1 }

// contrastOfSlow compares the slowest tenth of the requests with the usual ones. It returns nil if none was slow.
func (d *distribution) contrastOfSlow() *Contrast {
	least := max(d.percentile(slowPercentile), d.slowFrom())
	contrast := d.contrast(d.between(least, math.MaxInt64))
	if contrast == nil {
		return nil
	}
	for _, slow := range d.slowest {
		id := traceText(slow.trace)
		if slow.wall >= d.slowFrom() && id != "" && !slices.Contains(contrast.TraceIDs, id) {
			contrast.TraceIDs = append(contrast.TraceIDs, id)
		}
	}
	return contrast
}

// contrast compares some requests with those up to the median. It returns nil unless they are slow.
func (d *distribution) contrast(these *group) *Contrast {
	if these.requests == 0 || d.count() == 0 || these.meanWall() < d.slowFrom() {
		return nil
	}
	usual := d.between(0, d.percentile(50))
	c := &Contrast{These: these.mean(), Usual: usual.mean(), Differences: []Difference{}}
	if !d.hasTooManyLabels {
		c.Labels = tellingLabels(these, usual)
	}
	for i := range c.These.Account {
		part := bridge.Part(i)
		extra := c.These.Account[part] - c.Usual.Account[part]
		if float64(extra) >= leastDifference*float64(c.These.Wall-c.Usual.Wall) {
			c.Differences = append(c.Differences, Difference{Part: part, Name: part.String(), Extra: extra})
		}
	}
	slices.SortStableFunc(c.Differences, func(a, b Difference) int { return cmp.Compare(b.Extra, a.Extra) })
	c.Differences = c.Differences[:min(len(c.Differences), maxDifferences)]
	return c
}
