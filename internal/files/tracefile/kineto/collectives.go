package kineto

import (
	"hash/fnv"
	"math"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// Kineto copies the arguments of the operator record_param_comms to the kernels that are launched in it. In a trace
// that lacks them, the bridge knows a collective's kernel by its name.

// collectiveArgs are the arguments of such a kernel that are texts.
type collectiveArgs struct {
	collective  string // PyTorch's name, such as _allgather_base
	elementType string

	// These are hashes of the texts that tell the process group.
	groupName  uint64
	groupRanks uint64
}

// elementSizes has the bytes of PyTorch's scalar types. Those of the many 8-bit floats are left to elementSize.
var elementSizes = map[string]uint64{
	"Bool": 1, "Byte": 1, "Char": 1,
	"Short": 2, "UInt16": 2, "Half": 2, "BFloat16": 2,
	"Int": 4, "UInt32": 4, "Float": 4, "ComplexHalf": 4,
	"Long": 8, "UInt64": 8, "Double": 8, "ComplexFloat": 8,
	"ComplexDouble": 16,
}

// maxElements is more than any real message has, and keeps its bytes from overflowing.
const maxElements = 1 << 48

// elementSize returns zero for a type that is unknown.
func elementSize(elementType string) uint64 {
	if strings.HasPrefix(elementType, "Float8_") {
		return 1
	}
	return elementSizes[elementType]
}

// collectiveArgument reads an argument if it is one of a collective's texts.
func (t *trace) collectiveArgument(name []byte, a *collectiveArgs) {
	switch string(name) {
	case "Collective name":
		a.collective = t.intern(t.quoted())
	case "dtype":
		a.elementType = t.intern(t.quoted())
	case "Process Group Name":
		a.groupName = hashOf(t.quoted())
	case "Process Group Ranks":
		a.groupRanks = hashOf(t.quoted())
	}
}

// quoted reads a value if it is a string.
func (t *trace) quoted() []byte {
	if t.Kind() != '"' {
		return nil
	}
	return t.Bytes()
}

func hashOf(text []byte) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(text)
	return hash.Sum64()
}

// operationOf returns the operation that PyTorch means by a name.
func operationOf(name string) string {
	switch name {
	case activity.Send, activity.Receive, activity.Gather, activity.Scatter:
		return name
	case "barrier":
		return activity.AllReduce // of one element
	case "coalesced":
		return activity.MixedGroup
	default:
		return kernelname.OperationIn(name)
	}
}

// collective gives the sink the collective that a kernel carries out, if its arguments tell of one.
func (t *trace) collective(to tracefile.Process, e *event) error {
	if e.collective == "" {
		return nil
	}
	c := activity.Collective{
		Operation:   operationOf(e.collective),
		Ranks:       uint32(min(e.number[groupSize], math.MaxUint32)),
		Correlation: e.number[correlation],
	}
	// The kernel's arguments do not have the process's place in the group.
	c.Rank = c.Ranks
	if e.groupName != 0 {
		c.Communicator = e.groupName ^ e.groupRanks<<1
	}
	// Sends and receives are counted apart, and not alike on all ranks.
	if c.Operation != activity.Send && c.Operation != activity.Receive && c.Operation != activity.MixedGroup {
		c.Sequence = e.number[sequence]
	}

	elements := e.number[elementsIn]
	switch c.Operation {
	case activity.ReduceScatter, activity.Scatter, activity.Receive:
		elements = e.number[elementsOut]
	case activity.AllToAll:
		elements /= uint64(max(c.Ranks, 1))
	}
	if elements <= maxElements {
		c.Bytes = elements * elementSize(e.elementType)
	}
	return t.sink.Collective(to, &c)
}
