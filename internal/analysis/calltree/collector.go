package calltree

import (
	"cmp"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxPending is the number of sums that an observer holds before it adds them to the tree.
const maxPending = 1 << 12

// A Collector fills one tree from any number of bridges. It is safe for concurrent use.
type Collector struct {
	mu   sync.Mutex
	tree *Tree

	// These are the start of the first work and the end of the last, in Unix time. Both are zero before any work.
	start, end int64
}

// NewCollector returns a collector with an empty tree.
func NewCollector(shape Shape) *Collector { return &Collector{tree: New(shape)} }

// Read calls read with the tree, and with the start and the end of its work in Unix time. The bridges wait meanwhile.
// The work of a bridge's last batch is there once the bridge is closed.
func (c *Collector) Read(read func(tree *Tree, start, end int64)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read(c.tree, c.start, c.end)
}

// NewObserver returns an observer for one bridge.
func (c *Collector) NewObserver() bridge.Observer {
	return &observer{collector: c, index: map[origin]int{}}
}

// An observer sums the work of each batch by its origin. So a record costs one lookup, however many members of
// a request batch share it.
type observer struct {
	bridge.NopObserver
	collector *Collector
	clock     bridge.Clock

	pending    []pendingWork
	index      map[origin]int // into pending
	start, end int64          // of the pending work
}

// An origin is a site with those who pay for its work.
type origin struct {
	Site
	attributes *attribute.Set
	firstPart  *bridge.CostPart // stands for the list of parts
}

type pendingWork struct {
	origin
	parts  []bridge.CostPart
	amount Amount
}

// OperationOf returns the name under which the work of an owner is shown.
func OperationOf(owner *bridge.Owner) string {
	if owner.Scope == 0 {
		return explain.Unscoped
	}
	return cmp.Or(owner.Operation, semconv.UnnamedOperation)
}

// Batch implements [bridge.Observer].
func (o *observer) Batch(_ *activity.Batch, clock bridge.Clock) {
	o.flush()
	o.clock = clock
}

// Record implements [bridge.Observer].
func (o *observer) Record(r *bridge.Record) {
	site := Site{
		Operation: OperationOf(&r.Owner),
		Ranges:    r.Ranges,
		Stack:     r.Stack,
		Kernel:    cmp.Or(r.Names.Short, r.Kind.String()),
	}
	o.noteTimes(r.Start, r.End)
	o.add(site, &r.Labelling, Amount{Device: r.End - r.Start, Count: 1})
}

// Run implements [bridge.LightObserver].
func (o *observer) Run(r *bridge.Run) {
	if r.End > r.Start {
		o.noteTimes(r.Start, r.End)
		o.add(Site{Operation: OperationOf(&r.Owner), Ranges: r.Ranges}, &r.Labelling, Amount{Held: r.End - r.Start})
	}
}

// RenameOperation implements [bridge.Observer].
func (o *observer) RenameOperation(name, pattern string) {
	o.flush()
	o.collector.Read(func(tree *Tree, _, _ int64) { tree.rename(name, pattern) })
}

// Closed implements [bridge.Observer].
func (o *observer) Closed() { o.flush() }

func (o *observer) noteTimes(start, end int64) {
	if len(o.pending) == 0 {
		o.start = start
		o.end = end
	}
	o.start = min(o.start, start)
	o.end = max(o.end, end)
}

func (o *observer) add(site Site, labelling *bridge.Labelling, amount Amount) {
	from := origin{Site: site, attributes: labelling.Attributes}
	if len(labelling.Parts) > 0 {
		from.firstPart = &labelling.Parts[0]
	}
	i, known := o.index[from]
	if !known {
		i = len(o.pending)
		o.index[from] = i
		o.pending = append(o.pending, pendingWork{origin: from, parts: labelling.Parts})
	}
	o.pending[i].amount.add(amount)
	if len(o.pending) == maxPending {
		o.flush()
	}
}

// flush adds the pending work to the tree.
func (o *observer) flush() {
	if len(o.pending) == 0 {
		return
	}
	c := o.collector
	c.mu.Lock()
	defer c.mu.Unlock()

	start := o.start + o.clock.Offset(o.start)
	c.start = min(cmp.Or(c.start, start), start)
	c.end = max(c.end, o.end+o.clock.Offset(o.end))

	payers := payers{tree: c.tree, known: map[*attribute.Set]payer{}}
	for _, work := range o.pending {
		if len(work.parts) == 0 {
			c.tree.Add(work.Site, payers.of(work.attributes).labels, work.amount)
		}
		for _, part := range work.parts {
			p := payers.of(part.Attributes)
			site := work.Site
			site.Operation = cmp.Or(p.operation, site.Operation)
			c.tree.Add(site, p.labels, Amount{
				Device: part.Of(work.amount.Device),
				Count:  part.Of(work.amount.Count),
				Held:   part.Of(work.amount.Held),
			})
		}
	}
	clear(o.index)
	clear(o.pending)
	o.pending = o.pending[:0]
}

// A payer is a set of metric attributes, split into the operation and the rest.
type payer struct {
	operation string
	labels    Labels
}

// payers remembers the payers of one flush.
type payers struct {
	tree  *Tree
	known map[*attribute.Set]payer
}

// of returns the payer that has some attributes, which may be nil.
func (all payers) of(attributes *attribute.Set) payer {
	p, known := all.known[attributes]
	if known || attributes == nil {
		return p
	}
	operation, _ := attributes.Value(semconv.Operation)
	rest, _ := attributes.Filter(attribute.NewDenyKeysFilter(semconv.Operation))
	p = payer{operation: operation.AsString(), labels: all.tree.labelsOf(rest)}
	all.known[attributes] = p
	return p
}
