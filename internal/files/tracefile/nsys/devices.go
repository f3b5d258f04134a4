package nsys

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

const (
	vendor = "NVIDIA"

	// maxModel bounds the bytes of a model's name.
	maxModel = 256
)

// A gpu is one of the machine's. Records do not have its id, but the index that their process has for it.
type gpu struct {
	id    string
	model string
}

// A visibleDevice is a device as one process counts them, after its CUDA_VISIBLE_DEVICES.
type visibleDevice struct {
	pid   int64
	index uint32
}

// A machine is what a file says of its GPUs.
type machine struct {
	byID        map[int64]gpu
	byOwnIndex  map[uint32]gpu // as Nsight's own process counts them
	byProcess   map[visibleDevice]gpu
	commonModel string // empty unless all have the same
}

func (e *export) describeDevices() {
	m := e.readGPUs()
	e.readVisibleDevices(m)
	// Old exports do not say how each process counts. A launcher of several may have given each other devices.
	countsAsNsight := len(m.byProcess) == 0 && (len(m.byID) == 1 || e.onlyWorker() != nil)
	for _, p := range e.processes {
		for index := range p.devices {
			g := m.byProcess[visibleDevice{p.pid, index}]
			if countsAsNsight {
				g = m.byOwnIndex[index]
			}
			device := activity.Device{Index: index, ID: g.id, Vendor: vendor, Model: cmp.Or(g.model, m.commonModel)}
			e.db.Fail(e.sink.Device(p.id, device))
		}
	}
}

func (e *export) readGPUs() *machine {
	m := &machine{byID: map[int64]gpu{}, byOwnIndex: map[uint32]gpu{}, byProcess: map[visibleDevice]gpu{}}
	t := e.db.Table("TARGET_INFO_GPU")
	id := t.Find("id")
	model := t.Find("name")
	uuid := t.Find("uuid")
	ownIndex := t.Find("cuDevice")
	for t.Next() {
		g := gpu{id: deviceID(uuid), model: clip.Text(model.Text(), maxModel)}
		if len(m.byID) == 0 {
			m.commonModel = g.model
		} else if g.model != m.commonModel {
			m.commonModel = ""
		}
		put(e, m.byID, id.Int(), g)
		if ownIndex.IsNumber() && ownIndex.Int() >= 0 {
			put(e, m.byOwnIndex, ownIndex.Uint32(), g)
		}
	}
	return m
}

func (e *export) readVisibleDevices(m *machine) {
	t := e.db.Table("TARGET_INFO_CUDA_DEVICE")
	gpuID := t.Find("gpuId")
	pid := t.Find("pid")
	index := t.Find("cudaId")
	uuid := t.Find("uuid")
	for t.Next() {
		if !pid.IsNumber() || !index.IsNumber() {
			continue
		}
		var g gpu
		if gpuID.IsNumber() {
			g = m.byID[gpuID.Int()]
		}
		g.id = cmp.Or(deviceID(uuid), g.id) // A MIG instance has its own.
		put(e, m.byProcess, visibleDevice{pid.Int(), index.Uint32()}, g)
	}
}

var uuidText = regexp.MustCompile(`^(GPU-|MIG-)?[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// deviceID spells a UUID as NVML does. It returns nothing for any other text.
func deviceID(uuid sqlite.Column) string {
	text := uuid.Text()
	switch {
	case !uuidText.MatchString(text):
		return ""
	case strings.HasPrefix(text, "GPU-"), strings.HasPrefix(text, "MIG-"):
		return text
	}
	return "GPU-" + text
}
