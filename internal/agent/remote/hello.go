package remote

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
)

const (
	// protocol is the version that a hello must name.
	protocol = "1"

	// MaxHello is the most bytes in a hello. It has room for the longest variable that Linux allows, of 128 KiB.
	MaxHello = 148 << 10

	// pageSize divides the size of the ring of records, so that the ring of events begins on a page.
	pageSize = 4096

	// maxEventsSize is the most bytes in the ring of events.
	maxEventsSize = 8 << 20
)

// A Hello is the first message of a connection. It describes the process and its rings.
type Hello map[string]string

// ParseHello splits a message into its fields. It passes over what is not a field.
func ParseHello(message []byte) Hello {
	h := Hello{}
	for field := range strings.SplitSeq(string(message), "\x00") {
		if key, value, ok := strings.Cut(field, "="); ok {
			h[key] = value
		}
	}
	return h
}

// Number returns a field that is a whole number.
func (h Hello) Number(key string) (int64, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(h[key]), 10, 64)
	return n, err == nil
}

// Renumber replaces the process's id with the one that it has in an outer namespace, if those differ.
// Its own id is kept as vpid, and its parent's has no meaning there.
func (h Hello) Renumber(pid int64) {
	own, _ := h.Number("pid")
	if own == pid {
		return
	}
	h["vpid"] = h["pid"]
	h["pid"] = strconv.FormatInt(pid, 10)
	delete(h, "ppid")
}

// CheckHook returns an error if the process is a Python that has not loaded the hook. The text is the same for all
// workers of one service.
func (h Hello) CheckHook() error {
	if h["unhooked"] == "" {
		return nil
	}
	return fmt.Errorf("%.64q has not loaded otelgpu's Python hook, so its GPU work will not be under its spans: "+
		"add to PYTHONPATH rather than replace it, and put no other sitecustomize before otelgpu's; "+
		"under python -I, -E or -S, install the otelgpu package and import it",
		cmp.Or(h["OTEL_SERVICE_NAME"], h["executable"]))
}

// sizes returns the bytes of the two rings, with their headers.
func (h Hello) sizes() (records, events int, err error) {
	if h["otelgpu"] != protocol {
		return 0, 0, fmt.Errorf("it speaks protocol %.16q and this otelgpu speaks %s", h["otelgpu"], protocol)
	}
	recordsSize, _ := h.Number("records")
	eventsSize, _ := h.Number("events")
	recordsFit := recordsSize >= ring.MinSize && recordsSize <= ring.MaxSize && recordsSize%pageSize == 0
	eventsFit := eventsSize >= ring.MinSize && eventsSize <= maxEventsSize && eventsSize%8 == 0
	if !recordsFit || !eventsFit {
		return 0, 0, fmt.Errorf("its rings have %d and %d bytes, which is out of range", recordsSize, eventsSize)
	}
	return int(recordsSize) + ring.HeaderSize, int(eventsSize) + ring.HeaderSize, nil
}
