package viewer

import (
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/viewer/page"
)

// A route is the last part of a path, so that the prefix does not matter.
const (
	indexRoute  = "index.html"
	socketRoute = "ws"
	exportRoute = "export"
)

// The system's table may be wrong or missing, and the browser is told not to guess.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

var errClosed = errors.New("the viewer has closed")

func isAsset(route string) bool { return route != indexRoute && contentTypes[path.Ext(route)] != "" }

func (v *Viewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for key, value := range headers {
		w.Header().Set(key, value)
	}
	if err := v.contain(func() error { v.route(w, r); return nil }); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (v *Viewer) route(w http.ResponseWriter, r *http.Request) {
	// The browser resolves the page's URLs against the path that it asked for.
	asked := r.URL.Path
	if u, err := url.ParseRequestURI(r.RequestURI); err == nil {
		asked = u.Path
	}
	last := asked[strings.LastIndexByte(asked, '/')+1:]
	route := last
	if r.URL.Path == "" || route != socketRoute && route != exportRoute && !isAsset(route) {
		route = indexRoute
	}
	switch status, why := v.refuse(r, route); {
	case status != 0:
		http.Error(w, why, status)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "The viewer takes only GET.", http.StatusMethodNotAllowed)
	case v.ctx.Err() != nil:
		http.Error(w, errClosed.Error(), http.StatusServiceUnavailable)
	case route == socketRoute:
		v.serveSocket(w, r)
	case route == exportRoute:
		v.serveExport(w, r)
	case route == last || last == "":
		serveFile(w, r, route)
	case r.URL.Path != "" && path.Ext(last) != "":
		http.NotFound(w, r)
	default: // a prefix without its slash
		w.Header().Set("Location", (&url.URL{Path: "./" + last + "/", RawQuery: r.URL.RawQuery}).String())
		w.WriteHeader(http.StatusTemporaryRedirect)
	}
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := fs.ReadFile(page.Files, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // the browser has gone
}
