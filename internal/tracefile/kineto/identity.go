package kineto

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/amdgpu"
	"github.com/otelgpu/opentelemetry-gpu/internal/clip"
)

// Further names and models are left out.
const (
	maxLabels = 1 << 12
	maxLabel  = 256

	nvidia = "NVIDIA"
)

// identity is what a file says, in passing, of its process and its devices.
type identity struct {
	pid       uint64
	named     bool // an event has shown the pid
	launching bool // that was a call
	merged    bool // another call has shown another
	vendor    string

	processes map[uint64]string
	threads   map[track]string
	models    map[uint32]string
	used      map[uint32]bool
}

func newIdentity() identity {
	return identity{processes: map[uint64]string{}, threads: map[track]string{}, models: map[uint32]string{}, used: map[uint32]bool{}}
}

func put[K comparable, V any](into map[K]V, key K, value V) {
	if len(into) < maxLabels {
		into[key] = value
	}
}

func (id *identity) onHost(e *event, isCall bool) {
	if !id.named || isCall && !id.launching {
		id.pid, id.named, id.launching = e.pid, true, isCall
	}
	id.merged = id.merged || isCall && e.pid != id.pid
	if isCall && bytes.HasPrefix(e.name, []byte("hip")) {
		id.vendor = amdgpu.Vendor
	} else if isCall && id.vendor == "" && bytes.HasPrefix(e.name, []byte("cu")) {
		id.vendor = nvidia
	}
}

// use returns the device of an event.
func (id *identity) use(e *event) uint32 {
	index := uint32(e.or(device, e.pid))
	put(id.used, index, true)
	return index
}

var threadLabel = regexp.MustCompile(`^thread -?\d+ \((.+)\)$`)

func (id *identity) metadata(e *event) {
	switch string(e.name) {
	case "process_name":
		put(id.processes, e.pid, e.label)
	case "thread_name":
		put(id.threads, e.track, threadLabel.ReplaceAllString(e.label, "$1"))
	}
}

func (t *trace) deviceProperties() {
	for i := range t.Elements() {
		index, model := uint32(i), ""
		for name := range t.Members() {
			switch string(name) {
			case "id":
				index = uint32(t.Uint())
			case "name":
				model = clip.Text(t.Text(), maxLabel)
			}
		}
		put(t.models, index, model)
	}
}

// device describes one. ROCm's events count the CPUs among the devices, and its
// properties do not, so there a model is known only if all have the same.
func (id *identity) device(index uint32) activity.Device {
	d := activity.Device{Index: index, Vendor: id.vendor}
	kinds := map[string]bool{}
	for _, model := range id.models {
		if kinds[model], d.Model = true, model; strings.Contains(model, amdgpu.Vendor) {
			d.Vendor = cmp.Or(d.Vendor, amdgpu.Vendor)
		} else if strings.Contains(model, nvidia) {
			d.Vendor = cmp.Or(d.Vendor, nvidia)
		}
	}
	if len(kinds) > 1 {
		if d.Model = ""; d.Vendor != amdgpu.Vendor {
			d.Model = id.models[index]
		}
	}
	return d
}

// describe tells the sink, once the whole file has been seen.
func (t *trace) describe() (err error) {
	if t.own != nil {
		return t.describeOwn()
	}
	for index := range t.used {
		err = cmp.Or(err, t.sink.Device(t.process, t.device(index)))
	}
	if !t.named {
		return err
	}
	for on, name := range t.threads {
		if on.pid == t.pid {
			err = cmp.Or(err, t.sink.Thread(t.process, activity.Thread{ID: on.thread(), Name: name}))
		}
	}
	var list []activity.Attribute
	if t.pid <= math.MaxInt32 {
		list = append(list, activity.Attribute{Key: "process.pid", Value: int64(t.pid)})
	}
	if name := t.processes[t.pid]; name != "" {
		list = append(list, activity.Attribute{Key: "process.executable.name", Value: name}, activity.Attribute{Key: "service.name", Value: "unknown_service:" + name})
	}
	return cmp.Or(err, t.sink.Resource(t.process, list...))
}
