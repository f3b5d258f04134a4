package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These bound the lists of one description.
const (
	maxResourceAttributes = 64
	maxDevices            = 256
	maxThreads            = 4096
)

// A description is what a process has said about itself. A snapshot copies it without copying the lists, so a list
// is only ever appended to or replaced.
type description struct {
	name     string
	hardware bool // whether the group is the machine's devices, and no process
	ended    bool
	resource []activity.Attribute
	devices  []activity.Device // the last entry with an index counts
	threads  []activity.Thread // the last entry with an id counts
	switches []activity.Switch // in Unix time

	// profileEdges are on where a profile window opens, and off where one closes or light mode begins. They are in
	// Unix time. A process in another mode has none.
	profileEdges []activity.Switch

	// outsideRequests sums the diagnoses of the process itself, and of its work outside any scope. It may be nil.
	outsideRequests *diagnosis
}

// appendBounded appends to a list, and first drops the older half of a full list. It never writes to the part of
// the list that a snapshot may have.
func appendBounded[T any](list []T, value T, limit int) []T {
	if len(list) >= limit {
		list = slices.Clone(list[limit/2:])
	}
	return append(list, value)
}

// updateDescription takes a batch's resource, devices and threads, if they fit in the budget for descriptions.
func (w *Window) updateDescription(g *group, b *activity.Batch) {
	if len(b.Resource)+len(b.Devices)+len(b.Threads) == 0 {
		return
	}
	next := g.description
	if len(b.Resource) > 0 && !g.hardware {
		next.resource = copyResource(b.Resource)
		next.name = ProcessName(next.resource, false)
		g.name = next.name // The name changes even if the rest does not fit.
	}
	for _, d := range b.Devices {
		next.addDevice(d)
	}
	for _, t := range b.Threads {
		if len(next.threads) == maxThreads {
			next.threads = g.pruneThreads(next.threads)
		}
		next.threads = append(next.threads, activity.Thread{ID: t.ID, Name: shortCopy(t.Name)})
	}

	growth := next.size() - g.descriptionBytes
	if growth > 0 && w.descriptionBytes+growth > w.budget/descriptionDivisor {
		w.countLoss("names not shown", semconv.ReasonMemoryLimit, int64(len(b.Devices)+len(b.Threads)))
		return
	}
	g.description = next
	g.descriptionBytes += growth
	w.descriptionBytes += growth
	w.bytes += growth
}

// copyResource returns a bounded copy that shares no text with the batch.
func copyResource(resource []activity.Attribute) []activity.Attribute {
	copied := slices.Clone(resource[:min(len(resource), maxResourceAttributes)])
	for i, a := range copied {
		copied[i].Key = shortCopy(a.Key)
		if text, ok := a.Value.(string); ok {
			copied[i].Value = shortCopy(text)
		}
	}
	return copied
}

func (d *description) addDevice(given activity.Device) {
	device := activity.Device{
		Index:  given.Index,
		ID:     shortCopy(given.ID),
		Vendor: shortCopy(given.Vendor),
		Model:  shortCopy(given.Model),
	}
	if d.device(device.Index) != device {
		d.devices = appendBounded(d.devices, device, 2*maxDevices)
	}
}

// pruneThreads shortens a full list. It keeps the newer half, and some of the older threads that have a lane.
func (g *group) pruneThreads(threads []activity.Thread) []activity.Thread {
	var kept []activity.Thread
	for _, t := range threads[:maxThreads/2] {
		if g.lanes[threadLaneKey(t.ID)] != nil && len(kept) < maxThreads/4 {
			kept = append(kept, t)
		}
	}
	return append(kept, threads[maxThreads/2:]...)
}

// size returns the bytes that are charged for the resource, the devices and the threads.
func (d *description) size() int64 {
	var size int64
	for _, a := range d.resource {
		text, _ := a.Value.(string)
		size += entryBytes + textBytes(a.Key) + textBytes(text)
	}
	for _, device := range d.devices {
		size += entryBytes + textBytes(device.ID) + textBytes(device.Vendor) + textBytes(device.Model)
	}
	for _, t := range d.threads {
		size += entryBytes + textBytes(t.Name)
	}
	return size
}

// ProcessName returns the title of a process, such as "shop rank 1 (4711)", or that of the machine's devices.
func ProcessName(resource []activity.Attribute, hardware bool) string {
	if hardware {
		return "Devices"
	}
	values := map[string]string{}
	for _, a := range resource {
		values[a.Key] = fmt.Sprint(a.Value)
	}
	name := values["service.name"]
	if name == "" || strings.HasPrefix(name, "unknown_service") {
		name = cmp.Or(values["process.executable.name"], "process")
	}
	if rank := values[string(semconv.ProcessRank)]; rank != "" {
		name += " rank " + rank
	}
	if pid := values["process.pid"]; pid != "" {
		name += " (" + pid + ")"
	}
	return shortCopy(name)
}

func (d *description) isCapturing() bool {
	return len(d.switches) == 0 || d.switches[len(d.switches)-1].On
}

// device returns the device with an index. Of an unknown device, only the index is set.
func (d *description) device(index uint32) activity.Device {
	for _, device := range slices.Backward(d.devices) {
		if device.Index == index {
			return device
		}
	}
	return activity.Device{Index: index}
}

// threadName returns the title of a thread. It is empty for the id zero, which stands for no thread.
func (d *description) threadName(id uint32) string {
	if id == 0 {
		return ""
	}
	for _, t := range slices.Backward(d.threads) {
		if t.ID != id || t.Name == "" {
			continue
		}
		if id > activity.GoroutineLanes {
			return t.Name // The id of a goroutine's lane means nothing outside otelgpu.
		}
		return fmt.Sprintf("%s (%d)", t.Name, id)
	}
	if id > activity.GoroutineLanes {
		return fmt.Sprint("goroutine lane ", id-activity.GoroutineLanes) // In light mode, lanes come without names.
	}
	return fmt.Sprintf("thread %d", id)
}
