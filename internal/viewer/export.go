package viewer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
)

const (
	// longestExport is the time after which an export is cut off, because it keeps its snapshot in memory.
	longestExport = 10 * time.Minute

	// exportBufferSize is how many bytes an export writes before the download begins. Until then, a failure can
	// still be answered with an error page.
	exportBufferSize = 64 << 10
)

func (v *Viewer) serveExport(w http.ResponseWriter, r *http.Request) {
	if v.config.Export == nil {
		http.Error(w, "This viewer has no export.", http.StatusNotFound)
		return
	}
	from, to, err := parseExportRange(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := v.untilClose(r.Context())
	defer cancel()
	if !v.awaitExportTurn(ctx) {
		http.Error(w, "Another export is running: try again when it has ended.", http.StatusServiceUnavailable)
		return
	}
	defer v.exports.release()
	ctx, cancel = context.WithTimeout(ctx, longestExport)
	defer cancel()

	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", `attachment; filename="otelgpu-trace.json"`)
	d := &download{
		ctx:     ctx,
		to:      w,
		control: http.NewResponseController(w),
		timeout: v.timeout,
	}
	// Sorting may outlast the server's write timeout, which HTTP/2 would enforce even before the first write.
	_ = d.control.SetWriteDeadline(time.Time{})
	if err := v.writeExport(d, from, to); err != nil {
		v.warn(fmt.Errorf("exporting the viewer's window: %w", err))
		d.fail(err)
	}
}

// awaitExportTurn waits a while for an earlier export to end, and reports whether this one may begin.
func (v *Viewer) awaitExportTurn(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, v.timeout)
	defer cancel()
	return v.exports.acquire(ctx)
}

// parseExportRange takes a missing time for zero.
func parseExportRange(query url.Values) (from, to timeline.Time, err error) {
	if err := from.UnmarshalText([]byte(cmp.Or(query.Get("from"), "0"))); err != nil {
		return 0, 0, err
	}
	if err := to.UnmarshalText([]byte(cmp.Or(query.Get("to"), "0"))); err != nil {
		return 0, 0, err
	}
	if to < from {
		return 0, 0, errors.New("the export must not end before it starts")
	}
	return from, to, nil
}

func (v *Viewer) writeExport(d *download, from, to timeline.Time) error {
	buffer := bufio.NewWriterSize(d, exportBufferSize)
	err := v.catchPanic(func() error { return v.config.Export(buffer, v.window.Snapshot().Processes(from, to)) })
	if err != nil {
		return err
	}
	return buffer.Flush()
}

// A download writes the body of a response, and gives up on a browser that stops reading.
type download struct {
	ctx     context.Context
	to      http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	begun   bool
}

func (d *download) Write(p []byte) (int, error) {
	if err := d.ctx.Err(); err != nil {
		return 0, err
	}
	d.begun = true
	// The service's middleware may have wrapped the response in something that has no deadlines.
	_ = d.control.SetWriteDeadline(time.Now().Add(d.timeout))
	return d.to.Write(p)
}

// fail tells the browser that the download has failed.
func (d *download) fail(err error) {
	if d.begun {
		// A deadline in the past breaks the connection. Otherwise the browser would take half a file for all of it.
		_ = d.control.SetWriteDeadline(time.Unix(1, 0))
		return
	}
	d.to.Header().Del("Content-Disposition")
	http.Error(d.to, "The export failed: "+err.Error(), http.StatusInternalServerError)
}
