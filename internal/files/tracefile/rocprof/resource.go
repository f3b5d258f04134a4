package rocprof

import (
	"cmp"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// describe tells the sink of the process and its threads.
func (c *process) describe(id tracefile.Process, sink tracefile.Sink) error {
	err := sink.Resource(id, c.resource()...)
	if tables := c.parts[0].database; tables != nil {
		err = cmp.Or(err, sink.Resource(id, tables.resource...))
		for _, thread := range tables.threads {
			err = cmp.Or(err, sink.Thread(id, thread))
		}
	}
	return err
}

// resource describes the process. CSV tells no more than its id.
func (c *process) resource() (list []activity.Attribute) {
	var pid uint64
	for _, p := range c.parts {
		// By default a file's name starts with the pid, which is also the main thread's id.
		named, _ := strconv.ParseUint(strings.TrimSuffix(filepath.Base(p.stem), "_"), 10, 32)
		pid = cmp.Or(p.pid, pid)
		if pid == 0 && p.threads.has(named) {
			pid = named
		}
	}
	add := func(key string, value any) { list = append(list, activity.Attribute{Key: key, Value: value}) }
	if pid != 0 {
		add("process.pid", int64(pid))
	}
	t := c.parts[0].json
	if t != nil && t.host != "" {
		add("host.name", t.host)
	}
	if t != nil && len(t.command) > 0 {
		add("service.name", "unknown_service:"+path.Base(t.command[0]))
		add("process.executable.name", path.Base(t.command[0]))
	}
	return list
}
