package diagnose

// A Digest sums any number of diagnoses in bounded memory: those of one request, one operation or a whole run.
// The zero value is ready for use.
type Digest struct {
	// Requests counts the requests that have begun.
	Requests int64

	// Launches and Account are the sums of the diagnoses' own.
	Launches int64
	Account  Account

	sum Sum
}

// Add adds a diagnosis, which it does not keep.
func (g *Digest) Add(d *Diagnosis) {
	if d.First {
		g.Requests++
	}
	g.addSum(&Sum{Launches: d.Launches, Account: d.Account, findings: d.AllFindings()})
}

// Merge adds all that another digest holds.
func (g *Digest) Merge(other *Digest) {
	g.Requests += other.Requests
	g.addSum(&other.sum)
}

func (g *Digest) addSum(other *Sum) {
	g.sum.Add(other)
	g.Launches = g.sum.Launches
	g.Account = g.sum.Account
}

// Findings returns the findings that matter for all the diagnoses together, worst first. A finding includes the
// losses that were too small to be reported one by one.
func (g *Digest) Findings() []Finding { return g.sum.Findings() }
