// Package tracefile is what the readers of other tools' files share.
//
// A [Reader] takes a [File] and tells a [Sink] what it finds there; start with those three. [JSON] and [ParseDecimal]
// help it to read large files exactly. The packages kineto, nsys and rocprof are readers, collate is the sink, and
// package importers chooses the reader for a file.
package tracefile

import (
	"errors"
	"fmt"
	"io"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// HeadSize is how much of a file's text decides its format.
const HeadSize = 64 << 10

// A File is the text of one file: unpacked, in UTF-8, with no byte order mark.
type File struct {
	io.Reader
	Path string

	// Database takes the place of the text if the file is an SQLite database. It is open until Read returns.
	Database *sqlite.DB
}

// A Reader reads the files of one format. Those of one run go through one Reader, in any order.
type Reader interface {
	// Read streams a file into the sink. Its errors name the place and the cause, and the caller adds the path.
	// After an error that matches [ErrCutOff] or io.ErrUnexpectedEOF, the run goes on with what the sink has.
	Read(File, Sink) error

	// Finish gives the sink what had to wait for all of the files.
	Finish(Sink) error

	// Close frees the reader's temporary files. It is also called for a run that is given up before Finish.
	Close() error
}

// ErrCutOff matches the error of a file that ends too soon. What its reader gave the sink until then is replayed,
// with a warning.
var ErrCutOff = errors.New("the file is cut off")

// ErrFormat matches the error of a file whose format is not read, as opposed to a fault in a file whose format is.
var ErrFormat = errors.New("this is not an otelgpu recording, a Kineto trace of a GPU, " +
	"Nsight Systems' SQLite export or rocprofv3 output")

// A FormatError is an [ErrFormat] that knows what the file is.
type FormatError struct {
	Format string // with its article, such as "a zip archive"
	Advice string
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("%v: it is %s; %s", ErrFormat, e.Format, e.Advice)
}

func (e *FormatError) Unwrap() error { return ErrFormat }
