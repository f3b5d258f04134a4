package rocprof

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// This file reads the lists of a JSON file that say what the ids of its records stand for.

// kept reads a string that stays in memory.
func (f *jsonProcess) kept() string {
	text := f.Text()
	f.run.budget.spend(len(text))
	return text
}

func (f *jsonProcess) metadata() {
	for name := range f.Members() {
		switch string(name) {
		case "pid":
			f.part.pid = f.Uint()
		case "command":
			f.each(func() { f.command = append(f.command, f.kept()) })
		case "node":
			for name := range f.Members() {
				if string(name) == "hostname" {
					f.host = f.kept()
				}
			}
		}
	}
}

func (f *jsonProcess) agent() {
	a := readAgent(f.JSON)
	if f.Err() == nil {
		f.Fail(f.run.addAgent(f.part, a))
	}
}

// readAgent reads an agent's object, which a database has too.
func readAgent(f *tracefile.JSON) agent {
	const gpuType = 2
	var a agent
	for name := range f.Members() {
		switch string(name) {
		case "id":
			a.handle = readID(f, "handle")
		case "type":
			a.gpu = f.Uint() == gpuType
		case "node_id":
			a.node = f.Uint()
		case "domain":
			a.domain = f.Uint()
		case "location_id":
			a.location = f.Uint()
		case "product_name":
			a.product = f.Text()
		case "name":
			a.architecture = f.Text()
		case "uuid":
			a.uuid = readUUID(f)
		}
	}
	return a
}

// readUUID reads the driver's unique id, which is the first 8 bytes, the least first.
func readUUID(f *tracefile.JSON) (id uint64) {
	for name := range f.Members() {
		switch string(name) {
		case "value":
			id = f.Uint()
		case "bytes":
			for name := range f.Members() {
				if i, err := strconv.ParseUint(strings.TrimPrefix(string(name), "value"), 10, 8); err == nil {
					id |= f.Uint() << (8 * i)
				}
			}
		}
	}
	return id
}

func (f *jsonProcess) symbol() {
	var id uint64
	var s symbol
	var formatted string
	for name := range f.Members() {
		switch string(name) {
		case "kernel_id":
			id = f.Uint()
		case "kernel_name":
			s.name = f.Text()
		case "formatted_kernel_name":
			if s.name == "" {
				formatted = f.Text()
			}
		case "arch_vgpr_count", "accum_vgpr_count":
			s.registers += f.Uint()
		}
	}
	s.name = kernelName(cmp.Or(s.name, formatted))
	f.symbols[id] = s
	f.run.budget.spend(len(s.name))
}

func (f *jsonProcess) counter() {
	var key counterKey
	var info counterInfo
	for name := range f.Members() {
		switch string(name) {
		case "agent_id":
			key.agent = f.handle()
		case "id":
			key.id = f.handle()
		case "name":
			info.name = f.Text()
		case "description":
			info.description = f.Text()
		case "block":
			info.block = f.Text()
		case "expression":
			info.expression = f.Text()
		}
	}
	f.counters[key] = info
	f.run.budget.spend(info.size())
}

func (f *jsonProcess) strings() {
	for name := range f.Members() {
		switch string(name) {
		case "buffer_records":
			f.each(f.domain)
		case "marker_api":
			f.texts(f.markers)
		case "correlation_id":
			for name := range f.Members() {
				if string(name) == "external" {
					f.texts(f.renamings)
				}
			}
		}
	}
}

func (f *jsonProcess) domain() {
	var d domain
	for name := range f.Members() {
		switch string(name) {
		case "kind":
			d.name = f.Text()
		case "operations":
			f.each(func() { d.operations = append(d.operations, f.shared()) })
		}
	}
	f.domains = append(f.domains, d)
	f.run.budget.spend(len(d.name))
}

// shared reads a string that many entries or processes are likely to have.
func (f *jsonProcess) shared() string {
	id := f.run.names.id(f.Text())
	f.run.budget.spend(0)
	return f.run.names.list[id]
}

// texts reads a list of keys with their texts.
func (f *jsonProcess) texts(into map[uint64]string) {
	f.each(func() {
		var key uint64
		var value string
		for name := range f.Members() {
			switch string(name) {
			case "key":
				key = f.Uint()
			case "value":
				value = f.shared()
			}
		}
		into[key] = value
	})
}
