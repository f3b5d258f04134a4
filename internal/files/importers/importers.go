// Package importers has the one list of other tools' file formats. It says for each how it is recognised, and whether
// it is read or refused.
//
// To add an importer, write a package under tracefile that implements [tracefile.Reader], and put it in [Formats].
// If the format is listed there as refused, replace that entry.
package importers

import (
	"bytes"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/kineto"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/nsys"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/rocprof"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// A Format is a kind of file that a user may give to a command.
type Format struct {
	// Name says what such a file is, with its article, such as "a zip archive".
	Name string

	// Recognises reports whether a file is of the format. It gets the first [tracefile.HeadSize] bytes of its text.
	// It is nil if the format is only a database.
	Recognises func(head []byte) bool

	// RecognisesDatabase does the same for an SQLite database. It is nil if the format is never one.
	RecognisesDatabase func(*sqlite.DB) bool

	// NewReader returns the reader for all the files of this format in one run. It is nil if the format is refused.
	NewReader func() tracefile.Reader

	// WholeTraces says that each file is a whole trace, so that each one without GPU work deserves a warning.
	// Otherwise the files are tables that add up to a trace.
	WholeTraces bool

	// Advice says what to do with a file that is refused.
	Advice string
}

const (
	traceAgain = "trace the program with `otelgpu run` or torch.profiler"
	sendOTLP   = "the Collector's otlpjsonfile receiver sends it on"
	unpack     = "unpack it, and give the folder"
	export     = "convert it with `nsys export --type sqlite --include-blobs=true FILE`, and give the .sqlite file"
)

// Formats lists the formats in the order in which they are tried. The first match holds.
var Formats = []*Format{
	// These have a sure mark near their start. They come first, because an archive may hold text that
	// a later entry would recognise.
	refuse("an Nsight Systems report (.nsys-rep)", beginsWith("NVIDIA Tegra Profiler Report"), export),
	refuse("an Nsight Compute report (.ncu-rep)", beginsWith("NVR\x00"), traceAgain),
	refuse("a zip archive", beginsWith("PK\x03\x04"), unpack),
	refuse("a tar archive", hasWithin(tarMarkOffset, "ustar"), unpack),
	refuse("packed with zstd", beginsWith("\x28\xb5\x2f\xfd"), "unpack it, as in `zstdcat FILE | otelgpu replay -`"),
	refuse("packed with xz", beginsWith("\xfd7zXZ"), "unpack it, as in `xzcat FILE | otelgpu replay -`"),
	refuse("packed with bzip2", beginsWith("BZh"), "unpack it, as in `bzcat FILE | otelgpu replay -`"),
	refuse("gzipped twice", beginsWith("\x1f\x8b"), "unpack it once"),
	refuse("a Git LFS pointer", beginsWith("version https://git-lfs"), "fetch the file with `git lfs pull`"),
	refuse("OTLP JSON already", hasWithin(firstMemberOffset, `"resourceSpans"`), sendOTLP),
	refuse("OTLP JSON already", hasWithin(firstMemberOffset, `"resourceMetrics"`), sendOTLP),

	// These are read. Kineto's reader comes last among them, because it tries any JSON.
	{
		Name:               "an SQLite export of Nsight Systems",
		RecognisesDatabase: nsys.Recognises,
		NewReader:          nsys.New,
		WholeTraces:        true,
	},
	{
		Name:               "rocprofv3 output",
		Recognises:         rocprof.Recognises,
		RecognisesDatabase: rocprof.RecognisesDatabase,
		NewReader:          rocprof.New,
	},
	{
		Name:        "a Kineto trace",
		Recognises:  kineto.Recognises,
		NewReader:   kineto.New,
		WholeTraces: true,
	},

	// These are guesses, so they are made only about a file that no reader has recognised.
	refuse("probably an XLA profile (xplane.pb), of JAX or TensorFlow", isXLAProfile, traceAgain),
	refuse("probably a Perfetto trace (protobuf)", isProtobufList,
		"trace with rocprofv3's --output-format json or csv"),
	refuse("a report of nvprof", isTextWith(`==\d+== (NVPROF|Profiling)`), traceAgain),
	refuse("a CSV report of Nsight Compute", isTextWith(`==PROF==|(?i:Kernel Name\W.*Metric Name)`), traceAgain),
	refuse("a CSV report of Nsight Systems", isTextWith(nsightSystemsColumn),
		"export its .nsys-rep with `nsys export --type sqlite FILE`"),
	refuse("a table of rocprof v1", isTextWith(`\bKernelName\b.*\bgpu-id\b`), "record it with rocprofv3"),
	refuseDatabase("a profile of nvprof", "StringTable", traceAgain),
	refuseDatabase("a database of rocmProfileData (RPD)", "rocpd_op", "record it with rocprofv3"),
}

func refuse(name string, recognises func(head []byte) bool, advice string) *Format {
	return &Format{Name: name, Recognises: recognises, Advice: advice}
}

func refuseDatabase(name, table, advice string) *Format {
	return &Format{Name: name, RecognisesDatabase: func(db *sqlite.DB) bool { return db.Has(table) }, Advice: advice}
}

// accept returns the format if it has a reader, and else the refusal.
func (f *Format) accept() (*Format, error) {
	if f.NewReader == nil {
		return nil, &tracefile.FormatError{Format: f.Name, Advice: f.Advice}
	}
	return f, nil
}

// IdentifyDatabase is [Identify] for an SQLite database, whose head need not show its tables.
func IdentifyDatabase(db *sqlite.DB) (*Format, error) {
	for _, format := range Formats {
		if format.RecognisesDatabase != nil && format.RecognisesDatabase(db) {
			return format.accept()
		}
	}
	return nil, &tracefile.FormatError{
		Format: "an SQLite database with none of their tables",
		Advice: "give the file that `nsys export --type sqlite` or rocprofv3 wrote",
	}
}

// Identify returns the format of a file that begins with head, which has a reader. For any other file it returns a
// [tracefile.ErrFormat], which says what the file is if that is known.
func Identify(head []byte) (*Format, error) {
	trimmed := bytes.TrimSpace(head)
	if len(trimmed) == 0 && len(head) < tracefile.HeadSize {
		return nil, fmt.Errorf("%w: the file is empty", tracefile.ErrFormat)
	}
	for _, format := range Formats {
		if format.Recognises != nil && format.Recognises(head) {
			return format.accept()
		}
	}
	firstLine, _, _ := bytes.Cut(trimmed, []byte("\n"))
	return nil, fmt.Errorf("%w: it begins with %#.120q", tracefile.ErrFormat, firstLine)
}
