package cost

import (
	"math"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// leastStop is more nanoseconds than the rounding errors of one sweep add up to.
const leastStop = 0.01

// A client is one process on one device, as the machine sees it. Only the machine uses its fields, under its lock.
type client struct {
	gpu     *gpu       // nil until the process has posted work
	charged []*account // those with something to collect

	owner
	presence  presence
	intrusion intrusion
	inflated  float64 // nanoseconds that have been charged with some of an untraced process's time in them
}

// An account collects what the machine has charged for one operation, or one request batch, on one device.
// A process creates it with its first three fields, which never change. After that the process only refers to it,
// and the machine alone uses its fields, under its lock.
type account struct {
	client  *client
	shares  []seriesShare
	stopped *account // takes the time in which its work seemed to run, and did not

	nanoseconds float64
	joules      float64
	isCharged   bool // It is in client.charged.

	// These fields serve the ledger's present sweep.
	sweptTime float64
	isSwept   bool
}

// A usage is a time in which a device ran work, with the account that pays for it.
type usage struct {
	interval.Interval
	account *account
}

// An amount is what a process collects from one account.
type amount struct {
	shares      []seriesShare
	nanoseconds int64
	nanojoules  int64
}

func (a *account) charge(nanoseconds, joules float64) {
	a.nanoseconds += nanoseconds
	a.joules += joules
	if !a.isCharged {
		a.isCharged = true
		a.client.charged = append(a.client.charged, a)
	}
}

// chargeStopped books time in which the account's work was stopped for other processes. It ignores rounding errors.
func (a *account) chargeStopped(nanoseconds float64) {
	if nanoseconds > leastStop {
		a.stopped.charge(nanoseconds, 0)
	}
}

// takeAmounts empties the client's accounts, and appends what they held. Each keeps its fraction of a nanosecond.
func (c *client) takeAmounts(amounts []amount) []amount {
	for _, a := range c.charged {
		nanoseconds := math.Round(a.nanoseconds)
		amounts = append(amounts, amount{
			shares:      a.shares,
			nanoseconds: int64(nanoseconds),
			nanojoules:  int64(math.Round(a.joules * 1e9)),
		})
		a.nanoseconds -= nanoseconds
		a.joules = 0
		a.isCharged = false
	}
	clear(c.charged)
	c.charged = c.charged[:0]
	return amounts
}
