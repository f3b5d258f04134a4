// Package viewer serves a timeline's window to browsers.
package viewer

import (
	"context"
	"io"
	"iter"
	"net/http"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/internal/timeline"
)

// The defaults of the settings.
const (
	DefaultAddress  = "127.0.0.1:7317"
	DefaultInterval = 200 * time.Millisecond
	DefaultMessages = 10_000
)

// Config sets up a [Viewer]. The zero value is usable.
type Config struct {
	Title string // the file or command

	// Token must be in each URL that gives data. Without one, only loopback peers
	// that name a loopback host are served.
	Token string

	Interval time.Duration // between updates
	Messages int           // blocks and points in one update

	// TraceLink is an http or https URL in which {trace_id} and {span_id} are replaced.
	TraceLink string

	// The page offers each of these only if it is set. They may be called from
	// several goroutines at once, and their errors are shown to the user.
	Capture func(ctx context.Context, on bool) error
	Console func(ctx context.Context, line string) (reply string, err error)
	Export  func(w io.Writer, processes iter.Seq[*timeline.Process]) error

	Warn func(error) // told of panics and of exports that failed; may be nil
}

// A Viewer is an [http.Handler] that works under any prefix, stripped or not.
type Viewer struct{}

// New returns a viewer of window, or says which setting is wrong.
func New(window *timeline.Window, config Config) (*Viewer, error) { return &Viewer{}, nil }

func (v *Viewer) ServeHTTP(w http.ResponseWriter, r *http.Request) {}

// Listen serves on address until Close, and returns the URL to open, with the token.
// The address is host:port, or a port alone, which means loopback; port 0 picks one.
// It refuses an address that is not loopback unless there is a token.
func (v *Viewer) Listen(address string) (url string, err error) { return "", nil }

// Close ends all connections, and what Listen began.
func (v *Viewer) Close() error { return nil }
