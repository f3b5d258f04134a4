//go:build linux && !gpu

package wrapped

// These tests are of `otelgpu env --save`, through which a Kubernetes pod gets its variables.

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// folderWithBuild returns a new folder that all users may read. It has a copy of the compiled files, which spares
// the compiler.
func folderWithBuild(t *testing.T) string {
	folder, err := os.MkdirTemp("", "otelgpu") //nolint:usetesting // A test's own folder is private.
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(folder)) })
	require.NoError(t, os.Chmod(folder, 0o755))
	unpacked := filepath.Dir(libraryPath(t))
	files := append(glob(t, unpacked+"/lib*.so"), unpacked+"/place-front", unpacked+"/signal-witness")
	copied := filepath.Join(folder, filepath.Base(unpacked))
	require.NoError(t, os.Mkdir(copied, 0o755))
	build(t, slices.Concat([]string{"cp", "-p"}, files, []string{copied})...)
	return folder
}

// save returns the one line that otelgpu env --save prints.
func save(t *testing.T, folder, vendor string, flags ...string) string {
	command := append([]string{otelgpu, "env", "--save", "--dir", folder}, flags...)
	printed := newCollector(t, "OTELGPU_VENDOR="+vendor).start(command...).succeed()
	require.Equal(t, "LD_AUDIT="+folder+"/libotelgpu-env.so\n", printed)
	return strings.TrimSpace(printed)
}

// variablesUnder returns the variables and the messages of a program that starts with only those given.
func variablesUnder(t *testing.T, given ...string) (variables []string, messages string) {
	j := newCollector(t).start(slices.Concat([]string{"env", "-i"}, given, []string{"/usr/bin/env"})...)
	return strings.Fields(j.succeed()), j.stderr.String()
}

func TestSavedVariablesAreThoseThatEnvPrints(t *testing.T) {
	t.Parallel()
	folder := folderWithBuild(t)
	own := []string{"PYTHONPATH=/app", "ROCP_TOOL_LIBRARIES=/a.so"}
	for _, vendor := range []string{"nvidia", "amd"} {
		printed := newCollector(t, "OTELGPU_VENDOR="+vendor).start(otelgpu, "env", "--dir", folder).succeed()
		want, _ := variablesUnder(t, slices.Concat(own, strings.Fields(printed))...)
		got, messages := variablesUnder(t, append(own, save(t, folder, vendor)+":$(LD_AUDIT)")...)
		assert.ElementsMatch(t, want, got, vendor)
		assert.Empty(t, messages, vendor)
	}
}

func TestAProgramsOwnVariablesWinOverSavedOnes(t *testing.T) {
	t.Parallel()
	auditor := save(t, folderWithBuild(t), "nvidia", "--mode=light")
	own := []string{"OTELGPU_MODE=sampled", "NVTX_INJECTION64_PATH=/tool.so", "K8S_POD_NAME=own"}
	defaults := []string{auditor, "OTELGPU_DEFAULT_K8S_POD_NAME=pod", "OTELGPU_DEFAULT_K8S_NODE_NAME=node"}
	got, _ := variablesUnder(t, slices.Concat(defaults, own)...)
	assert.Subset(t, got, append(own, "K8S_NODE_NAME=node", "OTELGPU_PYTHON=true"))
	assert.NotContains(t, got, "OTELGPU_MODE=light")
	assert.NotContains(t, strings.Join(got, " "), "OTELGPU_DEFAULT_")

	// CUDA loads one tool, so a program that has chosen one gets nothing of ours.
	for tool, message := range map[string]string{
		"":                   "",
		"/old/libotelgpu.so": "",
		"/tool.so":           "otelgpu: this program is not traced, since CUDA_INJECTION64_PATH names /tool.so\n",
	} {
		got, messages := variablesUnder(t, auditor, "CUDA_INJECTION64_PATH="+tool)
		assert.Equal(t, []string{"CUDA_INJECTION64_PATH=" + tool}, got)
		assert.Equal(t, message, messages)
	}
}

func TestAProgramWithAnOldGlibcGetsNoSavedVariables(t *testing.T) {
	t.Parallel()
	sysroots, _ := filepath.Glob("../../.cache/sysroot/x86_64-*/sysroot")
	if len(sysroots) == 0 || runtime.GOARCH != "amd64" {
		t.Skip("it needs the glibc 2.28 for x86-64 that make dist installs")
	}
	sysroot, err := filepath.Abs(sysroots[0])
	require.NoError(t, err)
	folder := folderWithBuild(t)
	const source = "#include <stdio.h>\nint main(int n, char **a, char **e) { while (*e) puts(*e++); }"
	program := filepath.Join(folder, "old")
	require.NoError(t, os.WriteFile(program+".c", []byte(source), 0o600))
	build(t, "cc", "--sysroot="+sysroot, "-B"+sysroot+"/usr/lib64", "-o", program, program+".c",
		"-Wl,--dynamic-linker="+sysroot+"/lib64/ld-linux-x86-64.so.2")

	own := "LD_LIBRARY_PATH=" + sysroot + "/lib64"
	j := newCollector(t).start("env", "-i", own, save(t, folder, "amd"), program)
	variables := j.succeed()
	assert.NotContains(t, variables, "ROCP")
	assert.Contains(t, variables, own)
	assert.Contains(t, j.stderr.String(), "is not traced, since it cannot load")
}

// The loader would look for a second C library without the program's RUNPATH, and crash on another glibc's.
func TestTheAuditorLoadsNoOtherLibrary(t *testing.T) {
	t.Parallel()
	auditor, err := elf.Open(filepath.Join(filepath.Dir(libraryPath(t)), "libotelgpu-env.so"))
	require.NoError(t, err)
	defer auditor.Close()
	needed, err := auditor.ImportedLibraries()
	require.NoError(t, err)
	assert.Empty(t, needed)
}

func TestAProgramGetsNoSavedVariablesOfABuildThatIsGone(t *testing.T) {
	t.Parallel()
	folder := folderWithBuild(t)
	auditor := save(t, folder, "amd")
	require.NoError(t, os.RemoveAll(filepath.Join(folder, filepath.Base(filepath.Dir(libraryPath(t))))))
	// A pod lists the auditor several times, and should still get one message.
	listedTwice := auditor + ":" + strings.TrimPrefix(auditor, "LD_AUDIT=")
	got, messages := variablesUnder(t, listedTwice, "OWN=kept")
	assert.Equal(t, []string{"OWN=kept"}, got)
	assert.Equal(t, 1, strings.Count(messages, "is not traced"), messages)
}

func TestAValueWithALineBreakIsNotSaved(t *testing.T) {
	t.Parallel()
	j := newCollector(t).start(otelgpu, "env", "--save", "--dir", folderWithBuild(t), "--socket", "/a\nb")
	_, code := j.wait()
	assert.NotZero(t, code)
	assert.Contains(t, j.stderr.String(), "line break")
}

// A container's root is the host's root to the kernel, and each traced pod has the agent's socket.
func TestAContainerMayNotControlTheAgentOfItsHost(t *testing.T) {
	t.Parallel()
	container := unshare(t, "--mount", "--pid", "--fork", "--mount-proc")
	socket := filepath.Join(folderWithBuild(t), "socket")
	c := newCollector(t)
	c.startAgent(socket)
	status := []string{otelgpu, "control", "status", "--socket", socket}

	inside := c.start(slices.Concat(container, status)...)
	_, code := inside.wait()
	assert.NotZero(t, code)
	assert.Contains(t, inside.stderr.String(), "a container may not control")

	outside := c.start(status...)
	outside.wait()
	assert.NotContains(t, outside.stderr.String(), "may not control")
}

// The program has what a hardened container has: process ids of its own, otelgpu's files and the socket on a
// read-only mount, and a user who is not root.
func TestAConfinedProgramIsTracedUnderTheIdThatTheAgentSees(t *testing.T) {
	t.Parallel()
	namespaces := unshare(t, "--mount", "--pid", "--fork", "--mount-proc")
	folder := folderWithBuild(t)
	build(t, "cp", fakeDriver(t).Driver(), filepath.Join(scriptedFolder(t), scriptedProgram), folder)
	socket := filepath.Join(folder, "socket")
	auditor := save(t, folder, "nvidia", "--mode=light", "--socket", socket)

	group := os.Getgid()
	var become []string
	if os.Geteuid() == 0 {
		group = 4317
		become = []string{"setpriv", "--reuid=54321", "--regid=54321", "--groups=4317"}
	}
	c := newCollector(t, fmt.Sprint("OTELGPU_GROUP=", group))
	c.startAgent(socket)
	// The folder of links for this driver cannot be made among the files, and goes under /dev/shm.
	confine := fmt.Sprintf(`mount --bind -o ro %[1]s %[1]s; mount -t tmpfs -o noexec none /dev/shm; exec "$@"`, folder)
	j := c.start(slices.Concat(namespaces, []string{"sh", "-ec", confine, "sh"}, become,
		[]string{"env", "TMPDIR=/dev/shm", "LD_LIBRARY_PATH=" + folder, auditor, filepath.Join(folder, scriptedProgram)})...)
	p := &lightProgram{job: j, c: c}
	p.do("init", "request 1", "launch 0 gemm 100 3", "sync 0", "leave")
	p.awaitWork(levelLight, "1/gemm", 3)

	resource := p.summaries(levelLight)["1"][0].Resource
	assert.EqualValues(t, 1, resource.Int("process.vpid"))
	assert.Contains(t, children(t, j.Process.Pid), int(resource.Int(semconv.ProcessPID)))
	p.succeed()
	assert.Empty(t, p.stderr.String())
}
