package diagnose

import "slices"

// notableShare is the share of the examined time from which a fault is reported.
const notableShare = 0.1

// A Digest sums any number of diagnoses in bounded memory: those of one request, one operation or a whole run.
// The zero value is ready for use.
type Digest struct {
	// Requests counts the requests that have begun.
	Requests int64

	// Launches and Account are the sums of the diagnoses' own.
	Launches int64
	Account  Account

	sums []Finding // one of each kind
}

// Add adds a diagnosis, which it does not keep.
func (g *Digest) Add(d *Diagnosis) {
	if d.First {
		g.Requests++
	}
	g.Launches += d.Launches
	g.Account.Add(&d.Account)
	for i := range d.Findings {
		g.addFinding(&d.Findings[i])
	}
}

// Merge adds all that another digest holds.
func (g *Digest) Merge(other *Digest) {
	g.Requests += other.Requests
	g.Launches += other.Launches
	g.Account.Add(&other.Account)
	for i := range other.sums {
		g.addFinding(&other.sums[i])
	}
}

func (g *Digest) addFinding(f *Finding) {
	i := slices.IndexFunc(g.sums, func(sum Finding) bool { return sum.Kind == f.Kind })
	if i < 0 {
		g.sums = append(g.sums, f.Clone())
	} else {
		g.sums[i].Merge(f)
	}
}

// Findings returns the findings of all the diagnoses together, worst first. It leaves out the faults that cost too
// little of the whole time.
func (g *Digest) Findings() []Finding {
	var findings []Finding
	for i := range g.sums {
		f := g.sums[i].Clone()
		f.Evidence.Wall = g.Account.Total()
		if f.isNotable() {
			findings = append(findings, f)
		}
	}
	SortFindings(findings)
	return findings
}

func (f *Finding) isNotable() bool {
	return ruleOf(f.Kind).rank != rankFault || float64(f.Lost) >= notableShare*float64(f.Evidence.Wall)
}
