package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

const (
	// maxFiles bounds the files of one folder, with those of the folders in it.
	maxFiles = 1 << 14

	// shownFiles is how many files a message names.
	shownFiles = 3
)

// A folderWalk is what has become of a folder's files so far.
type folderWalk struct {
	files      int
	passedOver []string // the files whose format is not read
	refusals   error    // why the first few of those were passed over
	faults     error    // of the files whose format is read
}

// addFolder passes over the files that are of no known format, because a profiler's folder has logs and tables
// beside the traces. It does not enter hidden folders.
func (in *Input) addFolder(ctx context.Context, root string) error {
	var walk folderWalk
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		isHidden := strings.HasPrefix(entry.Name(), ".") && filepath.Clean(path) != filepath.Clean(root)
		if entry.IsDir() && isHidden {
			return fs.SkipDir
		}
		info, err := os.Stat(path)
		if err == nil && !info.Mode().IsRegular() || sqlite.IsCompanion(path) {
			return nil
		}
		walk.files++
		if walk.files > maxFiles {
			return fmt.Errorf("%s has more files than the limit of %d", root, maxFiles)
		}
		walk.note(path, in.addFile(ctx, path))
		return nil
	}
	// The separator makes the walk follow a root that is a symbolic link.
	err := filepath.WalkDir(root+string(filepath.Separator), visit)
	switch {
	case err != nil || walk.faults != nil:
		return errors.Join(err, walk.faults)
	case walk.files == len(walk.passedOver):
		nothing := fmt.Errorf("the folder %s has no recording, Kineto trace, Nsight export or rocprofv3 output", root)
		return errors.Join(nothing, walk.refusals)
	case len(walk.passedOver) > 0:
		in.options.Warn(fmt.Errorf("passed over what is no recording or trace that otelgpu reads: %s",
			listFiles(walk.passedOver)))
	}
	return nil
}

// note takes the result of reading one file.
func (w *folderWalk) note(path string, err error) {
	if !errors.Is(err, tracefile.ErrFormat) {
		w.faults = errors.Join(w.faults, err)
		return
	}
	if known, ok := errors.AsType[*tracefile.FormatError](err); ok {
		path = fmt.Sprintf("%s (%s)", path, known.Format)
	}
	w.passedOver = append(w.passedOver, path)
	if len(w.passedOver) <= shownFiles {
		w.refusals = errors.Join(w.refusals, err)
	}
}

func listFiles(paths []string) string {
	if len(paths) <= shownFiles {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:shownFiles], ", "), len(paths)-shownFiles)
}
