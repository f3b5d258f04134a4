//go:build linux && !gpu

package wrapped

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// expectOwnParents checks the kernels of the puppet's busy threads.
func (c *collector) expectOwnParents() {
	c.t.Helper()
	f := c.forest()
	for _, k := range f.kernels() {
		if path := f.path(k); path[0] != '-' && path != fmt.Sprintf("%d/%[1]d", k.Int(semconv.GridX)) {
			c.t.Fatal("a kernel is at ", path)
		}
	}
}

func TestEndingAndForkingWhileThreadsLaunch(t *testing.T) {
	t.Parallel()
	skipUnderSanitizers(t, "they take a thread that is running at the end, or at a fork, for a fault")
	for name, end := range map[string]func(*job) (code int){
		"exit":  func(j *job) int { fmt.Fprintln(j.in, "exit", ownCode); return ownCode },
		"_exit": func(j *job) int { fmt.Fprintln(j.in, "_exit", ownCode); return ownCode },
		"abort": func(j *job) int {
			check(syscall.Kill(j.number("pid"), syscall.SIGABRT))
			j.awaitEnd()
			return 128 + int(syscall.SIGABRT)
		},
		"fork": func(j *job) int {
			for range 20 {
				equal(j.t, "the child's status", j.do("fork", "request 9 1", "begin child", "end").number("exit 3"), 3<<8)
			}
			j.do("busy 0")
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCollector(t)
			j := c.start("prlimit", "--core=0", otelgpu, "run", puppet).do("init", "busy 2")
			eventually(t, "the first spans", func() bool { return len(c.Spans()) > 0 })
			want := end(j)
			_, code := j.wait()
			equal(t, "exit code", code, want)
			equal(t, "records were seen", c.account() > 0, true)
			c.expectOwnParents()
			if name == "fork" {
				equal(t, "the children's samples", len(c.forest().ofType(semconv.TypeSample)), 20)
			}
		})
	}
}

// awaitEnd leaves the input open, whose end would end the program too.
func (j *job) awaitEnd() { _, _ = j.out.ReadString('\n') }

func TestScopesThatAreNeverEndedGiveNoWrongParent(t *testing.T) {
	t.Parallel()
	const deepest, requests = 256, 1000
	c, want := newCollector(t), paths{}
	j := c.run().do("init")
	for n := 1; n <= requests; n++ {
		path := fmt.Sprintf("%d/%[1]d", n)
		if j.ask(fmt.Sprint("request ", n, " 1")); n > deepest {
			path = fmt.Sprint("-/", n)
		}
		j.do(fmt.Sprint("launch 1 ", n))
		want[path] = 1
	}
	j.end()
	c.expect(want)
	equal(t, "records", c.account(), requests)
	equal(t, "scopes skipped", c.because(semconv.MetricScopesSkipped, semconv.ReasonMemoryLimit), requests-deepest)
	equal(t, "messages", strings.Count(j.stderr.String(), "too many scopes are open"), 1)
}

func TestABadTraceparentIsToldOf(t *testing.T) {
	t.Parallel()
	c := newCollector(t, "TRACEPARENT=00-abc-def-01")
	j := c.run().do("init", "launch 1 1")
	j.end()
	c.expect(paths{"-/1": 1})
	equal(t, "warnings", strings.Count(j.stderr.String(), `TRACEPARENT="00-abc-def-01" is ignored`), 1)
}

func TestAFailedCountOfDroppedRecordsIsNotZero(t *testing.T) {
	t.Parallel()
	library := filepath.Join(t.TempDir(), "libcupti.so.12")
	build(append(compiler, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, "testdata/uncounting.c")...)
	c := newCollector(t, "FAKE_CUPTI="+library)
	j := c.run()
	c.expectTraced(j)
	equal(t, "messages", strings.Count(j.stderr.String(), "records may be missing that are not counted"), 1)

	if os.Getenv("OTELGPU_TEST_SANITIZE") == "" { // a Go program cannot load a sanitized library
		j = c.start("go", "run", "./testdata/sdk")
		j.wait()
		contains(t, j.stderr.String(), "cuptiActivityGetNumDroppedRecords")
	}
}
