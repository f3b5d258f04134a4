package timeline

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// Several counters may share a role, as reading and writing share the use of DRAM. Such counters get one more track,
// which has their sum and stands in for them among the main tracks.

// roleTotalLabel is the label of a track with the sum of a role's counters.
const roleTotalLabel = "total"

// A roleKey identifies the counter samples that add up: those of one role, device and time.
type roleKey struct {
	role   activity.Role
	device uint32
	interval
}

// A roleSum adds up the counter samples with one key.
type roleSum struct {
	counters int
	share    float64 // of the peak, from 0 to 1
}

// addToRole adds a device's counter sample to the sum of its role, which is stored when its batch has ended.
func (f *feed) addToRole(s bridge.Sample) {
	if s.Role == 0 {
		return
	}
	if f.roleSums == nil {
		f.roleSums = map[roleKey]roleSum{}
	}
	share := s.Value
	if s.Metric.Unit == "%" {
		share /= 100
	}
	key := roleKey{role: s.Role, device: s.Device, interval: f.group.unixInterval(s.Start, s.End)}
	sum := f.roleSums[key]
	f.roleSums[key] = roleSum{counters: sum.counters + 1, share: sum.share + share}
}

// storeRoleSums adds the sums of the last batch to their tracks, where a role had several counters.
func (f *feed) storeRoleSums() {
	if f.roleSums == nil {
		return
	}
	w := f.window
	keys := slices.SortedFunc(maps.Keys(f.roleSums), func(a, b roleKey) int {
		return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.role, b.role), cmp.Compare(a.start, b.start))
	})
	for _, key := range keys {
		sum := f.roleSums[key]
		if sum.counters < 2 {
			continue
		}
		total := laneKey{kind: trackLane, device: key.device, number: uint64(key.role), label: roleTotalLabel}
		l := w.lane(f.group, total)
		if !l.isRoleTotal {
			l.track = track{unit: "1", main: true, role: key.role, isRoleTotal: true}
		}
		appendItem(w, w.row(l, 0), item{interval: key.interval}, &sum.share)
		w.finishChange()
	}
	f.roleSums = nil
}

// isPartOfRole reports whether another track of the group has the sum of this one and the others of its role.
func (l *laneView) isPartOfRole() bool {
	if l.role == 0 || l.isRoleTotal {
		return false
	}
	return slices.ContainsFunc(l.groupView.lanes, func(other *laneView) bool {
		return other.isRoleTotal && other.role == l.role && other.device == l.device
	})
}
