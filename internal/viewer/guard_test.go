package viewer

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// These requests go straight to the handler, and over no network.
func TestGuard(t *testing.T) {
	const local, remote = "127.0.0.1:5000", "192.0.2.1:5000"
	for _, c := range []struct {
		name, token, peer, own, host, query, header string
		served, assets                              bool
	}{
		{name: "loopback", peer: local, host: "127.0.0.1:1", served: true},
		{name: "IPv6", peer: "[::1]:5000", host: "[::1]:1", served: true},
		{name: "localhost", peer: local, host: "LocalHost", header: "Origin=http://localhost", served: true},
		{name: "another machine", peer: remote, host: "localhost"},
		{name: "a rebound name", peer: local, host: "site.example", header: "Origin=http://site.example"},
		{name: "a name that begins alike", peer: local, host: "localhost.example"},
		{name: "a proxy", peer: local, host: "localhost", header: "X-Forwarded-For=192.0.2.1"},
		{name: "a proxy that names no peer", peer: local, host: "localhost", header: "Via=1.1 front"},
		{name: "a peer that middleware has renamed", peer: local, own: "192.0.2.2", host: "localhost"},
		{name: "another origin", peer: local, host: "localhost:1", header: "Origin=http://localhost:2"},
		{name: "an opaque origin", peer: local, host: "localhost", header: "Origin=null"},
		{name: "the token", token: "s", peer: remote, host: "gpu.example", query: "?token=s", served: true},
		{name: "no token", token: "s", peer: local, host: "localhost", assets: true},
		{name: "a wrong token", token: "s", peer: remote, host: "gpu.example", query: "?token=ss", assets: true},
		{name: "the token from another origin", token: "s", peer: local, host: "localhost", query: "?token=s", header: "Origin=http://site.example"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := newRig(t, Config{Token: c.token})
			for _, route := range []string{"", "ws", "export", "main.js"} {
				request, response := httptest.NewRequest("GET", "/gpu/"+route+c.query, nil), httptest.NewRecorder()
				request = request.WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(cmp.Or(c.own, "127.0.0.1"))}))
				request.RemoteAddr, request.Host = c.peer, c.host
				if key, value, ok := strings.Cut(c.header, "="); ok {
					request.Header.Set(key, value)
				}
				v.ServeHTTP(response, request)
				equal(t, "served /"+route, response.Code != http.StatusForbidden, c.served || c.assets && route == "main.js")
				equal(t, "sniffing", response.Header().Get("X-Content-Type-Options"), "nosniff")
				contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")
			}
		})
	}
}

func TestOtherSitesMayOnlyLinkToThePage(t *testing.T) {
	v := newRig(t, Config{})
	for path, want := range map[string]int{"/": http.StatusOK, "/export": http.StatusForbidden} {
		request, response := httptest.NewRequest("GET", path, nil), httptest.NewRecorder()
		request.RemoteAddr, request.Host = "127.0.0.1:5000", "localhost"
		request.Header.Set("Sec-Fetch-Site", "cross-site")
		v.ServeHTTP(response, request)
		equal(t, path, response.Code, want)
	}
}

func TestAddresses(t *testing.T) {
	open, guarded := newRig(t, Config{}), newRig(t, Config{Token: "a b&c"})
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		_, err := open.resolve(address)
		contains(t, err.Error(), "needs a token")
		must(guarded.resolve(address))
	}
	equal(t, "a port alone", must(open.resolve("8000")).String(), "127.0.0.1:8000")
	_, err := open.Listen("99999")
	contains(t, err.Error(), "HOST:PORT")
	equal(t, "all addresses", guarded.url(net.TCPAddr{IP: net.IPv6zero, Port: 8000}), "http://127.0.0.1:8000/?token=a+b%26c")

	url := guarded.listen()
	status, _, _ := get(url)
	equal(t, "the printed URL", status, http.StatusOK)
	equal(t, "its socket", connect(t, strings.Replace(url, "/?", "/ws?", 1)).hello.Live, true)
}

func TestPrefixes(t *testing.T) {
	v, mux := newRig(t, Config{Token: "s"}), http.NewServeMux()
	for pattern, handler := range map[string]http.Handler{"/debug/gpu": v, "/v1.0": http.StripPrefix("/v1.0", v)} {
		mux.Handle(pattern, handler)
		mux.Handle(pattern+"/", handler)
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	for _, prefix := range []string{"/debug/gpu", "/v1.0"} {
		response, err := http.Get(server.URL + prefix + "?token=s")
		equal(t, "error", err, nil)
		_ = response.Body.Close()
		equal(t, "the page", []string{response.Request.URL.Path, response.Header.Get("Content-Type")}, []string{prefix + "/", contentTypes[".html"]})
		for file, want := range map[string]int{"main.js": http.StatusOK, "none.js": http.StatusNotFound, "page.go": http.StatusNotFound} {
			status, _, _ := get(server.URL + prefix + "/" + file + "?token=s")
			equal(t, file, status, want)
		}
		equal(t, "its socket", connect(t, server.URL+prefix+"/ws?token=s").hello.Live, true)
	}
}

func TestBadSettings(t *testing.T) {
	for want, config := range map[string]Config{
		"interval":      {Interval: -time.Second},
		"messages":      {Messages: 5},
		"http or https": {TraceLink: "javascript:alert({trace_id})"},
		"{trace_id}":    {TraceLink: "http://jaeger.example/trace/"},
	} {
		_, err := New(nil, config)
		contains(t, err.Error(), want)
	}
}
