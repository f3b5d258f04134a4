package otelgpu

import (
	"net/http"
	"slices"
	"strings"
)

// Middleware runs each request in a scope. Put it inside the handler that
// starts the request's span:
//
//	otelhttp.NewHandler(gpu.Middleware(mux), "server")
//
// Unless an option names it, the operation is the request's method and its
// [http.ServeMux] pattern, such as "POST /infer".
//
// Requests for a protocol upgrade or for server-sent events can last for hours,
// so they pin no thread: their handlers call [Session.Do] around each step.
// Other handlers run pinned; see Do for what that means for iter.Pull.
func (s *Session) Middleware(next http.Handler, options ...ScopeOption) http.Handler {
	if s.inert() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		all := append([]ScopeOption{WithOperation(operation(next, r))}, options...)
		var inner *http.Request
		if isStream(r) {
			inner = r.WithContext(Label(r.Context(), all...))
		} else {
			ctx, release := s.Bind(r.Context(), all...)
			defer release()
			inner = r.WithContext(ctx)
		}
		// A mux notes the route, and a handler its uploads, on the request that
		// it was given. The handlers further out look for them on theirs.
		defer func() { r.Pattern, r.MultipartForm = inner.Pattern, inner.MultipartForm }()
		next.ServeHTTP(w, inner)
	})
}

func isStream(r *http.Request) bool {
	// Some clients offer h2c on every ordinary request.
	upgrade := r.Header.Get("Upgrade")
	return upgrade != "" && upgrade != "h2c" || strings.HasPrefix(r.Header.Get("Accept"), "text/event-stream")
}

var methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE"}

// operation never uses what a client chooses freely, which would add series.
func operation(next http.Handler, r *http.Request) string {
	method, pattern := r.Method, r.Pattern
	if !slices.Contains(methods, method) {
		method = "HTTP"
	}
	if mux, ok := next.(*http.ServeMux); ok && method != "CONNECT" {
		_, pattern = mux.Handler(r)
	}
	if route := strings.IndexByte(pattern, '/'); route >= 0 {
		return method + " " + pattern[route:]
	}
	return method
}
