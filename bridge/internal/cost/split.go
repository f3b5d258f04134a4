package cost

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxGroups bounds the sets of attributes in one request batch. Further members pay as the batch's scope does.
	maxGroups = 1 << 13

	// maxSplitAccounts is the number of operations and devices whose accounts a split keeps at a time.
	maxSplitAccounts = 16
)

// A Split divides the cost of a request batch among groups of members that have the same phase and the same
// attributes, such as a tenant. It belongs to one [Process].
type Split struct {
	groups    []memberGroup
	operation string               // that of the batch's scope
	model     []activity.Attribute // that of the batch's scope, or empty
	accounts  []splitAccount       // oldest first
}

type memberGroup struct {
	operation  string // that of the members' spans, or empty
	attributes []activity.Attribute
	phase      activity.Phase
	tokens     int64
	fraction   work.Fraction
}

// A splitAccount is the account of one operation in a request batch, on one device and at one capture level.
type splitAccount struct {
	operation *meter.Operation
	level     *levelAccounts
	account   *account
	parts     []Part
}

// A Part is what one group of a request batch's members pays of some work, with the attributes of its metrics.
type Part struct {
	Attributes *attribute.Set
	work.Fraction
}

// NewSplit groups the members of a request batch. It returns nil if no member has attributes or a phase, in which
// case the batch's scope bears the cost. The labels are those of that scope.
//
// A member's attribute gpu.operation is the name of its span, which gives the operation that the member pays under.
func NewSplit(members []activity.Member, labels *naming.Labels, namer *naming.Namer, now int64) *Split {
	if !slices.ContainsFunc(members, func(m activity.Member) bool { return len(m.Attributes) > 0 || m.Phase.Valid() }) {
		return nil
	}
	// The first group has no attributes. Until the groups are laid end to end, each fraction starts at zero.
	groups := []memberGroup{{}}
	indexes := map[string]int{"": 0}
	var key []byte
	for m, fraction := range work.Fractions(members) {
		key = appendKey(key[:0], m.Attributes[:min(len(m.Attributes), limits.MaxAttributes)])
		if m.Phase.Valid() {
			key = append(key, byte(m.Phase))
		}
		i, known := indexes[string(key)]
		if !known && len(groups) < maxGroups {
			i = len(groups)
			indexes[string(key)] = i
			groups = append(groups, newGroup(m, namer, now))
		}
		if m.Phase.Valid() {
			groups[i].tokens += int64(m.Tokens)
		}
		groups[i].fraction.To += fraction.Size()
	}
	groups = slices.DeleteFunc(groups, func(g memberGroup) bool { return g.fraction.To == 0 && g.tokens == 0 })
	for i := 1; i < len(groups); i++ {
		from := groups[i-1].fraction.To
		groups[i].fraction = work.Fraction{From: from, To: from + groups[i].fraction.To}
	}
	groups[len(groups)-1].fraction.To = 1
	// The tokens are counted before the scope has any record.
	if labels.Operation == nil {
		namer.Resolve(labels, now)
	}
	split := &Split{groups: groups, operation: labels.Name}
	i := slices.IndexFunc(labels.Attributes, isModel)
	if i >= 0 {
		split.model = labels.Attributes[i : i+1]
	}
	return split
}

// newGroup returns an empty group for the members that are like one member.
func newGroup(m *activity.Member, namer *naming.Namer, now int64) memberGroup {
	group := memberGroup{attributes: limits.ClipAttributes(m.Attributes), phase: m.Phase}
	i := slices.IndexFunc(group.attributes, isOperation)
	if i < 0 {
		return group
	}
	name, _ := group.attributes[i].Value.(string)
	if name != "" {
		group.operation = namer.OfMember(name, m.Span.SpanID, now)
	}
	group.attributes = slices.Concat(group.attributes[:i], group.attributes[i+1:])
	return group
}

func isOperation(a activity.Attribute) bool { return a.Key == string(semconv.Operation) }

func isModel(a activity.Attribute) bool { return a.Key == string(semconv.GenAIRequestModel) }

// CountTokens adds the members' tokens to the metric. The labels are those of the batch's scope, and the level
// is that at which it began.
func (s *Split) CountTokens(m *meter.Meter, labels *naming.Labels, level activity.Level) {
	for i := range s.groups {
		group := &s.groups[i]
		if group.tokens > 0 {
			m.Add(s.operationOf(group, m, labels).Tokens(level), group.tokens)
		}
	}
}

// operationOf returns the series of a group, for the work of a scope with some labels.
func (s *Split) operationOf(g *memberGroup, m *meter.Meter, labels *naming.Labels) *meter.Operation {
	attributes := g.mergedWith(labels.Attributes)
	// A span inside the step has attributes of its own, but its work is still the model's.
	if !slices.ContainsFunc(attributes, isModel) {
		attributes = append(attributes, s.model...)
	}
	if g.phase.Valid() {
		attributes = append(attributes, activity.Attribute{Key: string(semconv.Phase), Value: g.phase.String()})
	}
	// A span inside the step is the innermost, and so names the operation.
	if g.operation == "" || labels.Name != s.operation {
		return m.Operation(labels.Name, attributes)
	}
	return m.Operation(g.operation, attributes)
}

// Parts returns how the work that has just been booked for a scope with some labels was divided. It is nil if that
// work was not divided. The list never changes.
func (s *Split) Parts(labels *naming.Labels) []Part {
	for _, known := range s.accounts {
		if known.operation == labels.Operation {
			return known.parts
		}
	}
	return nil
}

// Groups returns the number of groups.
func (s *Split) Groups() int { return len(s.groups) }

// appendKey appends bytes that tell a list of attributes from others.
func appendKey(key []byte, attributes []activity.Attribute) []byte {
	for _, a := range attributes {
		key = append(key, a.Key...)
		key = append(key, 0)
		if text, ok := a.Value.(string); ok {
			key = append(key, text...)
			key = append(key, 0)
		} else {
			key = fmt.Appendf(key, "%T %[1]v\x01", a.Value)
		}
	}
	return key
}

// mergedWith returns the group's attributes, followed by those of a scope that have other keys.
func (g *memberGroup) mergedWith(ofScope []activity.Attribute) []activity.Attribute {
	merged := slices.Clone(g.attributes)
	for _, a := range ofScope {
		overridden := slices.ContainsFunc(g.attributes, func(own activity.Attribute) bool { return own.Key == a.Key })
		if !overridden && len(merged) < limits.MaxAttributes {
			merged = append(merged, a)
		}
	}
	return merged
}

// accountOfSplit returns an account whose cost goes to the series of each group of a request batch.
func (p *Process) accountOfSplit(split *Split, labels *naming.Labels, l *levelAccounts) *account {
	for _, known := range split.accounts {
		if known.operation == labels.Operation && known.level == l {
			return known.account
		}
	}
	a := &account{client: l.client, shares: make([]seriesShare, len(split.groups)), stopped: l.stopped}
	parts := make([]Part, len(split.groups))
	for i := range split.groups {
		group := &split.groups[i]
		operation := split.operationOf(group, p.meter, labels)
		a.shares[i] = p.accountOf(operation, l).shares[0]
		a.shares[i].fraction = group.fraction
		parts[i] = Part{Attributes: operation.Attributes(), Fraction: group.fraction}
	}
	if len(split.accounts) == maxSplitAccounts {
		split.accounts = slices.Delete(split.accounts, 0, 1)
	}
	split.accounts = append(split.accounts, splitAccount{labels.Operation, l, a, parts})
	return a
}
