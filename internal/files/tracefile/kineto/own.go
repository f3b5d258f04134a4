package kineto

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// ownProcess names the metadata event with which each process begins in our own exports for Perfetto.
// A process has its threads and its streams under one pid.
const ownProcess = "otelgpu_process"

// firstMadeUpTID is past the ids of real threads. An export gives larger ones to its other tracks.
const firstMadeUpTID = 1 << 22

// ownArgs are the arguments that only our own exports have.
type ownArgs struct {
	symbol   string // of a kernel, whose event has the short name
	resource []activity.Attribute
	devices  []activity.Device

	callKind  activity.CallKind
	callError string
}

func (t *trace) ownArgument(name string, into *ownArgs) {
	kind := t.Kind()
	switch {
	case name == "otelgpu symbol" && kind == '"':
		into.symbol = t.intern(t.Bytes())
	case name == "otelgpu call" && kind == '"':
		into.callKind = callKindNamed(t.intern(t.Bytes()))
	case name == "otelgpu error" && kind == '"':
		into.callError = t.intern(t.Bytes())
	case name == "otelgpu resource" && kind == '{':
		for key := range t.Members() {
			if len(into.resource) < maxLabels {
				into.resource = append(into.resource, activity.Attribute{Key: string(key)})
				into.resource[len(into.resource)-1].Value = t.plainValue()
			}
		}
	case name == "otelgpu devices" && kind == '[':
		for i := range t.Elements() {
			if i < maxLabels {
				into.devices = append(into.devices, t.ownDevice())
			}
		}
	}
}

// callKindNamed returns zero for a name that it does not know.
func callKindNamed(name string) activity.CallKind {
	for kind := activity.CallKind(1); kind.Valid(); kind++ {
		if kind.String() == name {
			return kind
		}
	}
	return 0
}

// plainValue reads the value of an attribute.
func (t *trace) plainValue() any {
	kind := t.Kind()
	text := t.Text()
	if kind == '"' {
		return text
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return text == "true"
}

func (t *trace) ownDevice() (d activity.Device) {
	for name := range t.Members() {
		switch string(name) {
		case "Index":
			d.Index = uint32(t.Uint())
		case "ID":
			d.ID = t.Text()
		case "Vendor":
			d.Vendor = t.Text()
		case "Model":
			d.Model = t.Text()
		}
	}
	return d
}

// beginOwn gives a pid a process of its own.
func (t *trace) beginOwn(e *event) error {
	if t.own == nil {
		t.own = map[uint64]tracefile.Process{}
	}
	if t.own[e.pid] == 0 {
		t.own[e.pid] = t.reader.newProcess()
	}
	err := t.sink.Resource(t.own[e.pid], e.resource...)
	for _, d := range e.devices {
		err = cmp.Or(err, t.sink.Device(t.own[e.pid], d))
	}
	return err
}

// enterOwn makes an event's process the present one.
func (t *trace) enterOwn(e *event) error {
	t.process = t.own[e.pid]
	if t.process == 0 {
		return fmt.Errorf("no %s event has come for the pid %d", ownProcess, e.pid)
	}
	if e.phase == phaseMetadata && string(e.name) == "thread_name" && e.tid < firstMadeUpTID {
		return t.sink.Thread(t.process, activity.Thread{ID: e.thread(), Name: e.label})
	}
	return nil
}

func (t *trace) describeOwn() (err error) {
	for _, process := range t.own {
		t.sink.Origin(process, t.path, len(t.own) > 1)
		err = cmp.Or(err, t.sink.Base(process, t.base))
	}
	return err
}
