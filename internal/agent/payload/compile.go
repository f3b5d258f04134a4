package payload

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/inject"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
)

// errCompile marks a failure of the compiler, as opposed to one of the folder.
var errCompile = errors.New("compiling the injected library")

var (
	// compileFlags apply to the library, the gate and the helpers.
	compileFlags = []string{"-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-Wl,-z,now,--as-needed"}

	// The library cannot be unloaded, since CUPTI and NVTX keep pointers into it. Its
	// calls to itself must not go to another version that the process also holds.
	libraryFlags = []string{"-shared", "-Wl,-z,nodelete,-Bsymbolic", "-pthread"}

	// The list merger loads no other library, not even a sanitizer's runtime. See inject/helpers/without_libc.h.
	listMergerFlags = []string{
		"-shared", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-fno-sanitize=all", "-Wl,-z,defs",
	}
)

// The helpers are one file each, and no part of the library.
const (
	listMergerUnit = "merge_lists.c"
	witnessUnit    = "witness.c"
	placerUnit     = "place_front.c"
)

// sources returns the C files by their base names.
func sources() fileSet {
	files := fileSet{}
	keep := func(name string, content []byte) { files[path.Base(name)] = content }
	eachFile(inject.Source(), keep)
	eachFile(capture.Source, keep)
	return files
}

// gateUnits make the gate. The first is no part of the library.
var gateUnits = []string{"rocm_gate.c", "rocm_environment.c", "log.c"}

// frontUnits make the front library, with system.c.
var frontUnits = []string{"front_stubs.S", "front_load.c", "front_calls.c", "front_functions.c", "front_gate.c"}

// frontFlags give the front library the driver's name, and make it look for the real driver in its own folder.
// It reads and changes its own table of symbols, which must have a plain hash table and share no page with code.
var frontFlags = []string{"-Wl,-soname,libcuda.so.1,-rpath,$ORIGIN,--hash-style=both,-z,separate-code"}

// Compile builds the injected library, its gate, the front library and the helpers with $CC, or else cc, and
// returns them by name. It writes only under scratch, or if that is empty the temporary folder.
func Compile(scratch string, moreFlags ...string) (map[string][]byte, error) {
	dir, err := os.MkdirTemp(scratch, ".otelgpu-build")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	files := sources()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	// The linker takes the name of a dependency from a library that has it.
	_, err = compileOne(dir, DriverLinkName, []string{"-shared", "-Wl,-soname," + DriverLinkName, "-xc", os.DevNull})
	if err != nil {
		return nil, err
	}
	needsDriver := []string{"-Wl,--no-as-needed", DriverLinkName, "-Wl,--as-needed"}
	argumentsOf := map[string][]string{
		libraryName:    slices.Concat(libraryFlags, libraryUnits(files)),
		gateName:       slices.Concat(libraryFlags, gateUnits),
		frontName:      slices.Concat(libraryFlags, frontFlags, frontUnits, []string{"system.c"}, needsDriver),
		listMergerName: slices.Concat(listMergerFlags, []string{listMergerUnit}),
		witnessName:    {witnessUnit},
		placerName:     {placerUnit},
	}
	built := fileSet{}
	for name, arguments := range argumentsOf {
		built[name], err = compileOne(dir, name, slices.Concat(moreFlags, arguments))
		if err != nil {
			return nil, err
		}
	}
	return built, nil
}

// libraryUnits returns the C files of the injected library, in a fixed order.
func libraryUnits(files fileSet) []string {
	others := append([]string{gateUnits[0], listMergerUnit, witnessUnit, placerUnit}, frontUnits...)
	var units []string
	for name := range files {
		if path.Ext(name) == ".c" && !slices.Contains(others, name) {
			units = append(units, name)
		}
	}
	slices.Sort(units)
	return units
}

// compileOne runs the compiler in dir, and returns the content of the file that it makes.
func compileOne(dir, name string, arguments []string) ([]byte, error) {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	arguments = slices.Concat(compiler[1:], compileFlags, arguments, []string{"-o", name, "-ldl"})
	cmd := exec.Command(compiler[0], arguments...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "TMPDIR=.") // The compiler's own files stay under dir too.
	output, err := cmd.CombinedOutput()
	if err != nil {
		const remedy = "install a C compiler, or use an otelgpu from `make build` or `make dist`, which needs none"
		return nil, fmt.Errorf("%w: %w; %s%s", errCompile, err, remedy, strings.TrimRight("\n"+string(output), "\n"))
	}
	return os.ReadFile(filepath.Join(dir, name))
}
