//go:build browser

// Package browser uses the viewer in headless Chromium as a user would: with real
// input events, against the real command and the public handler.
package browser

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

const (
	example  = "../../testdata/example-v1.otelgpu"
	counters = "../../testdata/counters-v2.otelgpu"
	pytorch  = "../../testdata/pytorch-v2.otelgpu"
	patience = time.Minute

	addressMark = "the viewer is at "
)

var (
	chromium context.Context
	program  string

	// sharedServers has the viewer of each file that serveShared has been asked for.
	sharedServers = map[string]sharedServer{}
)

type sharedServer struct {
	url  string
	stop func()
}

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	path, err := exec.LookPath(cmp.Or(os.Getenv("OTELGPU_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		return fmt.Errorf("these tests need Chromium on PATH or in OTELGPU_TEST_CHROMIUM: %w", err)
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "OTEL") && !strings.HasPrefix(name, "OTELGPU_TEST_") {
			os.Unsetenv(name)
		}
	}
	scratch, err := os.MkdirTemp("", "otelgpu")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	program, err = findOrBuildProgram(scratch)
	if err != nil {
		return err
	}

	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.StartTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("hide-scrollbars", false),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	chromium, stop = chromedp.NewContext(allocator)
	defer stop()
	if err := chromedp.Do(chromium); err != nil {
		return err
	}
	m.Run()
	for _, server := range sharedServers {
		server.stop()
	}
	return nil
}

// findOrBuildProgram returns the path of the command. A GPU machine has it beside the tests, and has no Go.
func findOrBuildProgram(scratch string) (string, error) {
	beside, err := filepath.Abs(filepath.Join(filepath.Dir(os.Args[0]), "otelgpu"))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(beside); err == nil {
		return beside, nil
	}
	built := filepath.Join(scratch, "otelgpu")
	output, err := exec.Command("go", "-C", "../..", "build", "-o", built, "./cmd/otelgpu").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return built, nil
}

// serve runs `otelgpu view` until stop or the end of the test, and returns its address.
func serve(t testing.TB, arguments ...string) (url string, stop func()) {
	t.Helper()
	return start(t, viewCommand(arguments...))
}

// serveShared returns the address of a file's viewer, which all tests share.
func serveShared(t testing.TB, file string) string {
	t.Helper()
	if _, running := sharedServers[file]; !running {
		output, stop := launch(t, viewCommand(file))
		sharedServers[file] = sharedServer{lineAfter(t, output, addressMark), stop}
	}
	return sharedServers[file].url
}

func viewCommand(arguments ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"view", "--view-address", "127.0.0.1:0"}, arguments...)...)
}

// start runs a command that serves a viewer until stop or the end of the test, and returns the viewer's address.
func start(t testing.TB, cmd *exec.Cmd) (url string, stop func()) {
	t.Helper()
	output, stop := launch(t, cmd)
	t.Cleanup(stop)
	return lineAfter(t, output, addressMark), stop
}

// launch starts a command, and returns its standard error.
func launch(t testing.TB, cmd *exec.Cmd) (output io.Reader, stop func()) {
	t.Helper()
	cmd.Env = append(os.Environ(), "OTEL_TRACES_EXPORTER=none", "OTEL_METRICS_EXPORTER=none")
	output, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return output, stop
}

// lineAfter returns the rest of the first line that has the mark, and drains what follows.
func lineAfter(t testing.TB, from io.Reader, mark string) string {
	t.Helper()
	var said []string
	lines := bufio.NewScanner(from)
	for lines.Scan() {
		said = append(said, lines.Text())
		if _, rest, found := strings.Cut(lines.Text(), mark); found {
			go io.Copy(io.Discard, from)
			return rest
		}
	}
	t.Fatalf("no line had %q:\n%s", mark, strings.Join(said, "\n"))
	return ""
}

// record writes a recording of made-up batches.
func record(t testing.TB, batches func(write func(*activity.Batch))) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "made-up.otelgpu"))
	require.NoError(t, err)
	writer, err := recording.NewWriter(file)
	require.NoError(t, err)
	batches(func(b *activity.Batch) { require.NoError(t, writer.Write(b)) })
	require.NoError(t, writer.Close())
	return file.Name()
}
