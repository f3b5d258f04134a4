// Package drivertest builds a strict fake of the CUDA driver, a fake CUPTI for profile windows, and a program that
// uses the driver as its input says. Light mode is tested against them on a machine with no GPU.
//
// The driver has two devices with simulated time. It aborts, with a line that contains [Harm], at a call that would
// harm a real program. testdata/api.h is its interface, and testdata/program/main.c lists the program's commands.
//
// These variables change the fakes:
//
//	FAKE_DRIVER_VERSION  what cuDriverGetVersion gives; 13000 by default
//	FAKE_DRIVER_REUSE    if set, the handle of a destroyed stream, event or context is used again at once
//	FAKE_DRIVER_KERNELS  the microseconds of each kernel, in place of its first argument
//	FAKE_DRIVER_SLOW     cuCtxDestroy_v2 or cuDevicePrimaryCtxRetain, which then returns 300 ms after its work
//	FAKE_DRIVER_LINGER   if set, the process goes on for 50 ms after the driver has shut down
//	FAKE_CUPTI_REFUSE    if set, cuptiActivityEnable fails
//	FAKE_CUPTI_VERSION   what cuptiGetVersion gives; 130001 by default
//	FAKE_CUPTI_LEAK      the bytes of device memory that each attachment leaks; 593,000 by default
package drivertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

// Harm begins the line that the driver writes before it aborts.
const Harm = "fake driver: harm: "

// A Folder holds the fakes.
type Folder string

// Driver returns the path of the driver. The link libcuda.so is beside it.
func (f Folder) Driver() string { return filepath.Join(string(f), "libcuda.so.1") }

// CUPTI returns the path of CUPTI. It is in a folder of its own, so that only a process that is told of it finds it.
func (f Folder) CUPTI() string { return filepath.Join(string(f), "cupti", "libcupti.so.13") }

// Environment returns the variables with which a process finds the fakes.
func (f Folder) Environment() []string {
	return []string{"LD_LIBRARY_PATH=" + string(f), "OTELGPU_CUPTI_PATH=" + f.CUPTI()}
}

// Build builds the driver and CUPTI in the folder, which must exist. The flags are for the compiler.
func (f Folder) Build(flags ...string) error {
	err := os.Mkdir(filepath.Dir(f.CUPTI()), 0o700)
	if err != nil {
		return err
	}
	err = os.Symlink(filepath.Base(f.Driver()), filepath.Join(string(f), "libcuda.so"))
	if err != nil {
		return err
	}
	shared := slices.Concat(flags, []string{"-shared", "-fPIC"})
	err = compile(f.CUPTI(), "cupti.c", shared)
	if err != nil {
		return err
	}
	// Like the real driver, it binds its own calls and the addresses that it hands out to its own functions.
	asDriver := []string{"-fvisibility=hidden", "-Wl,-Bsymbolic", "-Wl,-soname,libcuda.so.1"}
	return compile(f.Driver(), "driver/*.c", slices.Concat(shared, asDriver))
}

// BuildProgram builds the program at path. It loads the driver with dlopen, unless the flags include [Folder.Linked].
func BuildProgram(path string, flags ...string) error {
	return compile(path, "program/*.c", slices.Concat([]string{"-I" + source("../../../inject")}, flags))
}

// Linked returns the flags that link the program to the driver.
func (f Folder) Linked() []string { return []string{"-DLINKED", "-L" + string(f), "-lcuda"} }

// source returns the path of a file, given from this package's folder.
func source(name string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), name)
}

// compile builds the files of testdata that match the pattern.
func compile(path, pattern string, flags []string) error {
	files, err := filepath.Glob(source("testdata/" + pattern))
	if err != nil {
		return err
	}
	common := []string{"-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", path}
	output, err := exec.Command("cc", slices.Concat(common, files, flags, []string{"-ldl"})...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("building %s: %w: %s", filepath.Base(path), err, output)
	}
	return nil
}
