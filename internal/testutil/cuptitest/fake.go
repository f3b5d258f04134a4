// Package cuptitest gives tests a CUPTI on a machine with no GPU. [Load] loads the fake of
// otelgpu/cupti/testdata, and [EachRelease] goes through NVIDIA's real releases.
package cuptitest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptilib"
)

// EndsKinds is CUPTI 13.0 Update 1, the first version whose kinds are disabled at the end of a session.
const EndsKinds = cuptiabi.V13_0 + 1

const (
	// versionVariable is the version that the fake reports. Without it, that is 12.8.
	versionVariable = "FAKE_CUPTI_VERSION"

	// builtVariable names the fake that a parent process has built.
	builtVariable = "OTELGPU_TEST_FAKE_CUPTI"
)

// Path returns the path of a file or folder, given from the repository's root.
func Path(name string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), "../../..", name)
}

// compiledFake has the driver's soname, so that a process takes it for the driver too, even on a machine with a GPU.
var compiledFake = sync.OnceValues(func() ([]byte, error) {
	built := os.Getenv(builtVariable)
	if built != "" {
		return os.ReadFile(built)
	}
	folder, err := os.MkdirTemp("", "fake-cupti")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "fake.so")
	output, err := exec.Command("cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-Wl,-soname,libcuda.so.1",
		"-o", path, Path("otelgpu/cupti/testdata/fake.c")).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(path)
})

// Build returns the path of a copy of the fake that has CUPTI's file name.
func Build(t testing.TB) string {
	t.Helper()
	if err := dl.Supported(); err != nil {
		t.Skip(err)
	}
	code, err := compiledFake()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "libcupti.so.12")
	require.NoError(t, os.WriteFile(path, code, 0o600))
	return path
}

// A Fake is the loaded fake CUPTI.
type Fake struct {
	Library *cuptilib.Library
	raw     *dl.Library
}

// Load loads the fake if this process has not yet done so, and resets it. It keeps the test on
// its thread, since the fake, like CUPTI, has state for each thread.
func Load(t testing.TB) Fake {
	t.Helper()
	if err := dl.Supported(); err != nil {
		t.Skip(err)
	}
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	raw, err := dl.Open("libcuda.so.1", true)
	if err != nil {
		raw, err = dl.Open(Build(t), false)
	}
	require.NoError(t, err)
	t.Setenv("OTELGPU_CUPTI_PATH", "/no/such/file") // The loaded library wins.
	library, err := cuptilib.Open()
	require.NoError(t, err)
	capture.Unhook()
	f := Fake{Library: library, raw: raw}
	f.Call("reset", 0)
	return f
}

// Call calls the fake's function fake_NAME.
//
//go:uintptrescapes
func (f Fake) Call(name string, args ...uintptr) int {
	return int(f.raw.Func("fake_" + name).Call(args...))
}

// Version returns the version that the fake reports.
func (f Fake) Version() cuptiabi.Version { return f.Library.Version() }

// StartCUDA calls cuInit.
func (f Fake) StartCUDA() { f.raw.Func("cuInit").Call() }

// KernelName is the C string "k", which names the kernels of [Fake.Launch].
var KernelName = dl.CString("k")

// Launch launches a kernel through the driver. Tests tell kernels apart by the width of their grids.
func (f Fake) Launch(grid int) { f.LaunchNamed(KernelName, grid) }

// LaunchNamed is Launch with a name, which must stay valid until the kernel's record is delivered.
func (f Fake) LaunchNamed(name *byte, grid int) {
	f.raw.Func("fake_launch").Call(uintptr(unsafe.Pointer(name)), uintptr(grid))
}

// Enabled reports whether an activity kind is enabled.
func (f Fake) Enabled(kind uint32) bool { return f.Call("enabled", uintptr(kind)) != 0 }

// InEachStrategy is [InVersions] with a version for each way in which the capture code switches kinds.
func InEachStrategy(t *testing.T, test func(*testing.T, Fake)) {
	InVersions(t, test, cuptiabi.V12_4, cuptiabi.V12_6, cuptiabi.V12_8, cuptiabi.V12_9, cuptiabi.V13_0, EndsKinds)
}

// InVersions runs a test in a process for each version, since a process loads CUPTI once.
func InVersions(t *testing.T, test func(*testing.T, Fake), versions ...cuptiabi.Version) {
	if os.Getenv(versionVariable) != "" {
		test(t, Load(t))
		return
	}
	built := Build(t)
	for _, version := range versions {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		child.Env = append(os.Environ(), versionVariable+"="+strconv.Itoa(int(version)), builtVariable+"="+built)
		output, err := child.CombinedOutput()
		if assert.NoError(t, err, "with CUPTI %v:\n%s", version, output) {
			assert.Contains(t, string(output), "--- PASS: "+t.Name())
		}
	}
}

// ReadAll flushes a source and reads it until nothing more comes.
func ReadAll(t *testing.T, source activity.Capturer) *activity.Batch {
	t.Helper()
	require.NoError(t, source.Flush())
	batch := &activity.Batch{}
	for {
		before := batch.Len()
		require.NoError(t, source.Read(batch))
		if batch.Len() == before {
			return batch
		}
	}
}

// ScopesByGrid reads all of a source, and returns the scope of each kernel under the width of its grid.
func ScopesByGrid(t *testing.T, source activity.Capturer) map[uint32][]uint64 {
	t.Helper()
	batch := ReadAll(t, source)
	byLaunch := map[uint64]uint64{}
	for _, launch := range batch.Launches {
		byLaunch[launch.Correlation] = launch.Scope
	}
	byGrid := map[uint32][]uint64{}
	for _, r := range batch.Records {
		byGrid[r.Grid[0]] = append(byGrid[r.Grid[0]], byLaunch[r.Correlation])
	}
	return byGrid
}
