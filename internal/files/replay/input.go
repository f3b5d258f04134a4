package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/importers"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/collate"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// An Input is the files of one replay. Those of other tools have been read, and wait for [Input.Import].
type Input struct {
	// Recordings are the paths of otelgpu's own files, for [File].
	Recordings []string

	options   Options
	run       *collate.Run
	importers []*importer // one for each format that is read
	taken     fileSet
}

// An importer is the reader of one format, with what it has been given.
type importer struct {
	format      *importers.Format
	reader      tracefile.Reader
	sink        tracefile.Sink
	work        int64    // the records and samples that its files have given
	withoutWork []string // the paths of the files that gave none
}

// Open reads the files at paths, and those in the folders among them. It sends nothing, and reports all the files
// that it cannot use.
func Open(ctx context.Context, paths []string, stdin io.Reader, options Options) (*Input, error) {
	in := &Input{options: options, run: collate.NewRun(options.Warn), taken: fileSet{}}
	for _, format := range importers.Formats {
		if format.NewReader != nil {
			imp := &importer{format: format, reader: format.NewReader(), sink: in.run.NewSink()}
			in.importers = append(in.importers, imp)
		}
	}
	var err error
	named := map[string]bool{}
	for _, path := range paths {
		// A recording that is named twice in the same words is replayed twice.
		if named[path] && slices.Contains(in.Recordings, path) {
			in.Recordings = append(in.Recordings, path)
			continue
		}
		named[path] = true
		err = errors.Join(err, in.addPath(ctx, path, stdin))
	}
	for _, imp := range in.importers {
		if err == nil {
			err = in.finish(imp)
		}
	}
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

// Close frees the temporary files.
func (in *Input) Close() error {
	var err error
	for _, imp := range in.importers {
		err = errors.Join(err, imp.reader.Close())
	}
	return errors.Join(err, in.run.Close())
}

// Has reports whether path is one of the files that were taken.
func (in *Input) Has(path string) bool {
	info, err := os.Stat(path)
	return err == nil && in.taken.has(info)
}

func (in *Input) addPath(ctx context.Context, path string, stdin io.Reader) error {
	if path == Stdin {
		return in.addStdin(ctx, stdin)
	}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return in.addFolder(ctx, path)
	}
	return in.addFile(ctx, path)
}

func (in *Input) addFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if in.taken.has(info) {
		return nil // It was named twice, or is in a folder that was named too.
	}
	size := int64(0)
	if info.Mode().IsRegular() {
		size = info.Size()
	}
	if err := in.read(ctx, path, file, size); err != nil {
		return err
	}
	in.taken.add(info)
	return nil
}

// addStdin also notes the file that standard input may be, which must not be overwritten.
func (in *Input) addStdin(ctx context.Context, stdin io.Reader) error {
	if file, ok := stdin.(*os.File); ok {
		info, err := file.Stat()
		if err == nil && info.Mode().IsRegular() {
			in.taken.add(info)
		}
	}
	return in.read(ctx, "standard input", stdin, 0)
}

// read finds out what a file is, and gives it to the reader of its format. The size of a pipe is zero.
func (in *Input) read(ctx context.Context, path string, raw io.Reader, size int64) error {
	isPipe := size == 0
	if isPipe {
		pipe := interruptible(ctx, raw)
		defer pipe.Close()
		raw = pipe
	}
	p := &progress{
		ctx:  ctx,
		tell: in.options.Progress,
		path: path,
		size: size,
		raw:  raw,
	}
	text, head, err := tracefile.Text(readerFunc(p.readRaw))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if recording.Recognises(head) {
		if isPipe {
			return fmt.Errorf("%s is not a file, which a recording must be", path)
		}
		in.Recordings = append(in.Recordings, path)
		return recording.Check(path)
	}
	p.text = text
	if sqlite.Recognises(head) {
		source := sqlite.Source{Content: readerFunc(p.readText), Progress: p.tellRows}
		source.File, _ = raw.(*os.File)
		return in.importDatabase(ctx, path, source)
	}
	format, err := importers.Identify(head)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return in.importFile(format, tracefile.File{Reader: readerFunc(p.readText), Path: path})
}

func (in *Input) importDatabase(ctx context.Context, path string, source sqlite.Source) error {
	db, err := sqlite.Open(ctx, source)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer db.Close()
	format, err := importers.IdentifyDatabase(db)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return in.importFile(format, tracefile.File{Database: db, Path: path})
}

func (in *Input) importFile(format *importers.Format, file tracefile.File) error {
	index := slices.IndexFunc(in.importers, func(imp *importer) bool { return imp.format == format })
	imp := in.importers[index]
	before := in.run.Work()
	err := imp.reader.Read(file, imp.sink)
	switch {
	case errors.Is(err, tracefile.ErrCutOff) || errors.Is(err, io.ErrUnexpectedEOF):
		in.options.Warn(fmt.Errorf("%s: %w; what comes before that is replayed", file.Path, err))
	case err != nil:
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	added := in.run.Work() - before
	imp.work += added
	if added == 0 {
		imp.withoutWork = append(imp.withoutWork, file.Path)
	}
	return nil
}

// finish ends a reader's part in the run, and warns of its files that hold no GPU work.
func (in *Input) finish(imp *importer) error {
	before := in.run.Work()
	if err := imp.reader.Finish(imp.sink); err != nil {
		return err
	}
	imp.work += in.run.Work() - before
	if len(imp.withoutWork) == 0 || !imp.format.WholeTraces && imp.work > 0 {
		return nil
	}
	verb := "holds"
	if len(imp.withoutWork) > 1 {
		verb = "hold"
	}
	in.options.Warn(fmt.Errorf("%s %s no GPU work", listFiles(imp.withoutWork), verb))
	return nil
}
