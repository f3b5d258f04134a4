package replay

import (
	"context"
	"fmt"
	"io"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	// progressSteps is into how many parts a task is divided, each of which ends with a line of progress.
	progressSteps = 10

	// textStep is the least text between two lines, in bytes.
	textStep = 32 << 20

	// recordStep is the least number of records and samples between two lines.
	recordStep = 50_000

	// pipeStep is the text between two lines for a pipe, whose size is unknown.
	pipeStep = 8 * textStep
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// interruptible returns what a pipe or a terminal gives, without waiting past ctx.
func interruptible(ctx context.Context, from io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, from)
		w.CloseWithError(err)
	}()
	return r
}

// progress follows the reading of one file, and ends it when ctx ends.
type progress struct {
	ctx  context.Context
	tell func(string) // may be nil
	path string
	size int64 // zero if unknown

	raw     io.Reader // the file's bytes
	rawRead int64
	rawTold int64 // what rawRead was at the last line

	text     io.Reader // the same, unpacked
	textRead int64
	textTold int64
}

func (p *progress) readRaw(into []byte) (int, error) {
	n, err := p.raw.Read(into)
	p.rawRead += int64(n)
	return n, err
}

func (p *progress) readText(into []byte) (int, error) {
	n, err := p.text.Read(into)
	p.textRead += int64(n)
	fresh := p.textRead - p.textTold
	switch {
	case fresh < textStep || p.tell == nil:
	case p.size == 0 && fresh >= pipeStep:
		p.textTold = p.textRead
		p.tell(fmt.Sprintf("reading %s: %d MB", p.path, p.textRead/1e6))
	case p.size > 0 && p.rawRead-p.rawTold >= p.size/progressSteps:
		p.rawTold = p.rawRead
		p.textTold = p.textRead
		p.tell(fmt.Sprintf("reading %s: %d%%", p.path, min(100*p.rawRead/p.size, 100)))
	}
	if p.ctx.Err() != nil {
		return 0, p.ctx.Err()
	}
	return n, err
}

// tellRows follows the reading of a database, whose bytes are not read in their order.
func (p *progress) tellRows(rows int64) {
	if p.tell != nil {
		p.tell(fmt.Sprintf("reading %s: %d million rows", p.path, rows/1e6))
	}
}

// replayProgress follows the records and samples of an import through the bridge.
type replayProgress struct {
	tell  func(string) // may be nil
	total int64
	done  int64
	told  int64 // what done was at the last line
}

func (p *replayProgress) add(b *activity.Batch) {
	p.done += int64(len(b.Records) + len(b.Counters))
	if p.tell != nil && p.done-p.told >= max(p.total/progressSteps, recordStep) {
		p.told = p.done
		p.tell(fmt.Sprintf("replaying: %d%%", 100*p.done/p.total))
	}
}
