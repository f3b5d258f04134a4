package kineto

// A category says what an event stands for. Those of the host come before those of a device.
type category uint8

const (
	other category = iota // such as Python's functions, waits, and annotations drawn on a device
	annotation
	operator
	call
	counterRange
	kernel
	memcpy
	memset
	wholeGraph
)

// isRecord reports whether an event of the category becomes a record.
func (c category) isRecord() bool { return c >= kernel }

// onDevice reports whether an event of the category is on a device's track.
func (c category) onDevice() bool { return c > call }

// categories has the names of all releases, in lower case.
var categories = map[string]category{
	"user_annotation":     annotation,
	"cpu_op":              operator,
	"operator":            operator,
	"cuda_runtime":        call,
	"cuda_driver":         call,
	"runtime":             call,
	"driver":              call,
	"hip_runtime":         call,
	"xpu_runtime":         call,
	"xpu_driver":          call,
	"privateuse1_runtime": call,
	"privateuse1_driver":  call,
	"host_call":           call, // of our own exports
	"cuda_profiler_range": counterRange,
	"kernel":              kernel,
	"gpu_kernel":          kernel,
	"gpu_memcpy":          memcpy,
	"memcpy":              memcpy,
	"gpu_memset":          memset,
	"memset":              memset,
	"gpu_graph":           wholeGraph,
}

// A meaning is what the name of a category says.
type meaning struct {
	category category
	producer *producer
}

// meanings joins two tables, so that an event needs one look-up.
var meanings = func() map[string]meaning {
	all := map[string]meaning{}
	for name, c := range categories {
		all[name] = meaning{category: c}
	}
	for name, w := range producersByCategory {
		all[name] = meaning{category: categories[name], producer: w}
	}
	return all
}()

// maxCategory is longer than the name of any known category.
const maxCategory = 32

// categoryOf also returns what the category shows of the tool that wrote it, or nil.
func categoryOf(name []byte) (category, *producer) {
	var lower [maxCategory]byte
	name = name[:min(len(name), maxCategory)]
	for i, c := range name {
		if c >= 'A' && c <= 'Z' {
			c += 'a' - 'A'
		}
		lower[i] = c
	}
	found := meanings[string(lower[:len(name)])]
	return found.category, found.producer
}
