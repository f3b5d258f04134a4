package viewer

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"X-Content-Type-Options":       "nosniff",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer", // the URL may hold the token
	"Cache-Control":                "no-store",
}

// A proxy on this machine would make every peer look local.
var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "True-Client-Ip", "Cf-Connecting-Ip"}

// refuse says why a request for a route is not served, or returns 0.
//
// With a token any Host will do, since a page that has rebound its name to this
// address lacks the token. The page's own files are the same for everyone.
func (v *Viewer) refuse(r *http.Request, route string) (status int, why string) {
	switch site := r.Header.Get("Sec-Fetch-Site"); {
	case !sameOrigin(r), route != indexRoute && (site == "cross-site" || site == "same-site"):
		return http.StatusForbidden, "The viewer does not answer the pages of other sites."
	case v.config.Token != "":
		if !isAsset(route) && !sameToken(r.URL.Query().Get("token"), v.config.Token) {
			return http.StatusForbidden, "The viewer needs its token: add ?token=TOKEN to the address."
		}
	case !local(r):
		return http.StatusForbidden, "The viewer serves only its own machine, unless it is given a token."
	case !loopback(r.Host):
		return http.StatusForbidden, "Open the viewer as localhost or 127.0.0.1, or give it a token."
	}
	return 0, ""
}

// local also looks at the connection's own end, since a host's middleware may have taken
// RemoteAddr from a header that the peer chose.
func local(r *http.Request) bool {
	own, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return loopback(r.RemoteAddr) && (!known || own.IP.IsLoopback()) &&
		!slices.ContainsFunc(proxyHeaders, func(h string) bool { return r.Header.Get(h) != "" })
}

func sameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	u, err := url.Parse(origin)
	return origin == "" || err == nil && u.Host != "" && strings.EqualFold(u.Host, r.Host)
}

// sameToken compares hashes, so that the time does not tell the length either.
func sameToken(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// loopback takes a host with or without a port, and looks up no name.
func loopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
