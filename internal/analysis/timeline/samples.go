package timeline

import (
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxDimensions is the number of a counter sample's dimensions that go into its label.
const maxDimensions = 8

// A track says what a lane of counter samples measures. It is set before the first sample, and never changes.
type track struct {
	counter  string
	unit     string
	summable bool // whether its values add up, and so are shown as rates
	main     bool // whether it is shown without the user asking for all tracks
	role     activity.Role

	isRoleTotal bool // whether it has the sum of its role's counters; see roles.go
}

// rolePrefixes go before the name of a counter with a role, because a vendor's name for a counter says little.
var rolePrefixes = map[activity.Role]string{
	activity.RoleSM:     "SM activity: ",
	activity.RoleTensor: "Tensor activity: ",
	activity.RoleDRAM:   "DRAM activity: ",
	activity.RoleIssue:  "Issue activity: ",
}

// rank orders tracks by their roles. The zero role wraps around, so tracks with no role come last.
func (t *track) rank() activity.Role { return t.role - 1 }

// A kernelCounterExtra has what the item of a kernel's counter sample lacks.
type kernelCounterExtra struct {
	correlation uint64
	value       float64
	device      uint32
	kernel      uint32 // an index into the segment's names
	label       uint32 // an index into the segment's names
	unit        uint32 // an index into the segment's names
	summable    bool
	byStart     bool // see [bridge.Sample]
}

// mainMetrics are the device metrics that have a main track.
var mainMetrics = []*semconv.Metric{
	semconv.MetricUtilization,
	semconv.MetricMemoryUsage,
	semconv.MetricPower,
	semconv.MetricSMActivity,
	semconv.MetricTensorActivity,
	semconv.MetricDRAMActivity,
}

// isMain reports whether a sample's track is a main one. Those are the main metrics, apart from the utilization of
// special engines, and the totals of the counters that the user chose to sample.
func isMain(s bridge.Sample) bool {
	if strings.HasPrefix(s.Metric.Name, semconv.CounterPrefix) {
		return len(s.Dimensions) == 0
	}
	isSpecialTask := func(a activity.Attribute) bool { return a.Key == string(semconv.HWGPUTask) && !isGeneralTask(a) }
	return slices.Contains(mainMetrics, s.Metric) && !slices.ContainsFunc(s.Dimensions, isSpecialTask)
}

func isGeneralTask(dimension activity.Attribute) bool {
	return dimension.Key == string(semconv.HWGPUTask) && dimension.Value == "general"
}

// Sample implements [bridge.Observer].
func (f *feed) Sample(s bridge.Sample) {
	f.change(func(w *Window) {
		if f.group.hardware {
			w.addDeviceSample(f.group, s)
			f.addToRole(s)
		} else {
			w.addKernelSample(f.group, s)
		}
	})
}

func (w *Window) addKernelSample(g *group, s bridge.Sample) {
	w.scratch = AppendLabel(w.scratch[:0], s.CounterSample)
	it := item{interval: g.unixInterval(s.Start, s.End), name: w.internText(clip.Text(s.Name, maxText))}
	extra := kernelCounterExtra{
		correlation: s.Correlation,
		value:       s.Value,
		device:      s.Device,
		kernel:      w.internText(clip.Text(s.Kernel, maxSymbol)),
		label:       w.internScratch(),
		unit:        w.internText(s.Metric.Unit),
		summable:    s.Metric.Instrument == semconv.Counter,
		byStart:     s.ByStart,
	}
	counters := w.lane(g, laneKey{kind: kernelCounterLane})
	appendItem(w, w.row(counters, 0), it, &extra)
}

func (w *Window) addDeviceSample(g *group, s bridge.Sample) {
	summable := s.Metric.Instrument == semconv.Counter
	w.scratch = AppendLabel(w.scratch[:0], s.CounterSample)

	// The key is written out twice, because a key that is only looked up needs no copy of the label.
	l := g.lanes[laneKey{kind: trackLane, device: s.Device, label: string(w.scratch)}]
	if l == nil {
		l = w.lane(g, laneKey{kind: trackLane, device: s.Device, label: string(w.scratch)})
		l.track = track{
			counter:  shortCopy(s.Name),
			unit:     s.Metric.Unit,
			summable: summable,
			main:     isMain(s),
			role:     s.Role,
		}
	}

	r := w.row(l, 0)
	it := item{interval: g.unixInterval(s.Start, s.End)}
	if summable && it.length() == 0 && r.count > 0 {
		// The value is the increase since the last sample, so it covers the time since then.
		it.start = min(it.start, r.end)
	}
	r.end = it.end
	appendItem(w, r, it, &s.Value)
}

// AppendLabel appends a counter sample's name, with the dimensions that tell it from other samples of that name.
func AppendLabel(b []byte, s *activity.CounterSample) []byte {
	b = append(b, clip.Text(s.Name, maxText)...)
	for _, dimension := range s.Dimensions[:min(len(s.Dimensions), maxDimensions)] {
		if dimension.Key == string(semconv.HWType) || isGeneralTask(dimension) {
			continue
		}
		b = append(b, ' ')
		// A word explains itself, but a number needs its key.
		if _, isText := dimension.Value.(string); !isText {
			b = append(b, clip.Text(dimension.Key, maxText)...)
			b = append(b, '=')
		}
		b = appendValue(b, dimension.Value)
	}
	return b
}
