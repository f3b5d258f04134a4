package failure

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

const (
	// xidLead is how long before a process gets the error of a fault the driver may have reported its Xid.
	xidLead = int64(time.Second)

	// xidLag is how long after.
	xidLag = int64(100 * time.Millisecond)
)

// xidsOf returns the codes of a fault's Xid errors. The driver does not say which process an Xid is of, so it goes
// to the one whose context has died on that device at that time.
func (j *Judge) xidsOf(in *incident) (codes []int64) {
	around := interval.New(in.first.Time-xidLead, in.first.Time+xidLag)
	for _, device := range j.Devices.All() {
		if !in.first.HasDevice || device == j.Devices.Find(in.first.Device) {
			codes = append(codes, j.Xids(device, around)...)
		}
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}
