//go:build e2e

// Package e2e runs the example configurations in a real Collector, Jaeger and
// Prometheus, and checks the deployment files. make e2e builds them and runs it.
//
// Start with [startStack], which runs the three as docker-compose.yml does, and [stack.replay], which feeds them.
//
// OTELGPU_TEST_TOOLS is a list of folders, like PATH, that hold those programs.
// OTELGPU_TEST_OUT names a folder of what the GPU tests exported, to check too.
package e2e

import (
	"bytes"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root     = "../../"
	examples = root + "examples/"

	// Recordings of real GPUs.
	realActivity = root + "testdata/example-v1.otelgpu"
	realCounters = root + "testdata/counters-v2.otelgpu" // device readings, sampled counters, and perhaps exact ones
	realExact    = root + "testdata/exact-v2.otelgpu"    // device readings and exact counters
)

// command is the path of otelgpu.
var command string

// The tests poll a server at pollEvery until it has what they expect, for at most pollLimit.
const (
	pollLimit = 2 * time.Minute
	pollEvery = 100 * time.Millisecond
)

// testingT is a test, or one attempt of require.EventuallyWithT.
type testingT interface {
	require.TestingT
	Helper()
}

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

// buildAndRun builds the command in a temporary folder, and runs the tests.
func buildAndRun(m *testing.M) error {
	folder, err := os.MkdirTemp("", "otelgpu-e2e")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	command = filepath.Join(folder, "otelgpu")
	output, err := exec.Command("go", "-C", root, "build", "-o", command, "./cmd/otelgpu").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	m.Run()
	return nil
}

// tool returns the path of a program in OTELGPU_TEST_TOOLS. A name that is a whole path stays as it is.
func tool(t *testing.T, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	for _, folder := range filepath.SplitList(os.Getenv("OTELGPU_TEST_TOOLS")) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not in OTELGPU_TEST_TOOLS; run make e2e", name)
	return ""
}

// searchPath lets a script find otelgpu.
func searchPath() string {
	return "PATH=" + filepath.Dir(command) + string(os.PathListSeparator) + os.Getenv("PATH")
}

// run returns the output of a program that gets no other variables than env and PATH.
func run(t *testing.T, env []string, path string, args ...string) []byte {
	t.Helper()
	var messages bytes.Buffer
	cmd := exec.Command(path, args...)
	cmd.Env = append(env, searchPath())
	cmd.Stderr = &messages
	output, err := cmd.Output()
	require.NoError(t, err, "%v: %s", cmd, &messages)
	return output
}

// nextPort stays below the ports that the kernel hands out, since a connection could
// take one of those before the server does.
var nextPort = 10000 + rand.IntN(20000)

// freeAddresses returns an address on loopback for each name.
func freeAddresses(t *testing.T, names ...string) map[string]string {
	addresses := map[string]string{}
	for _, name := range names {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			nextPort++
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", nextPort))
			require.NoError(t, err)
			addresses[name] = listener.Addr().String()
			require.NoError(t, listener.Close())
		}, pollLimit, pollEvery)
	}
	return addresses
}

// start runs a server until the test ends, and waits for its listeners, which it
// gets as variables. It returns a way to read the server's log.
func start(t *testing.T, name string, listeners map[string]string, env []string,
	args ...string) (logged func() []byte) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	logged = func() []byte {
		content, _ := os.ReadFile(file.Name())
		return content
	}
	server := exec.Command(tool(t, name), args...)
	ended := make(chan struct{})
	server.Env = append(env, searchPath())
	server.Stderr = file
	for variable, address := range listeners {
		server.Env = append(server.Env, variable+"="+address)
	}
	require.NoError(t, server.Start())
	require.NoError(t, file.Close())
	go func() {
		_ = server.Wait()
		close(ended)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-ended
		if t.Failed() {
			all := logged()
			t.Logf("the end of %s's log:\n%s", name, all[max(0, len(all)-2000):])
		}
	})
	hasEnded := func() bool {
		select {
		case <-ended:
			return true
		default:
			return false
		}
	}
	for _, address := range listeners {
		require.Eventually(t, func() bool { return hasEnded() || isListening(address) }, pollLimit, pollEvery,
			"%s does not listen on %s", name, address)
		require.False(t, hasEnded(), "%s ended", name)
	}
	return logged
}

func isListening(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}
