//go:build linux

package wrapped

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	badArgument = iota + 1
	badTraceparent
	unbalanced
	tooDeep
	full
)

func TestTheAPIIsHarmlessOutsideOtelgpu(t *testing.T) {
	t.Parallel()
	j := newCollector(t).start(puppet).do("active", "end", "enter junk", "begin x", "log x", "set a=b", "batch 3", "batch 3 2", "region 0", "init", "launch 1 1")
	j.succeed()
	equal(t, "messages", j.stderr.String(), "")
}

func TestSamplesNestUnderTheirRequest(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	j := c.run().do("init", "name worker", "launch 1 1", "request 7 1", "launch 2 2", "begin outer", "launch 3 3", "begin inner",
		"log hello", "launch 4 4", "request 8 1", "launch 5 5", "leave", "end", "request 9 0", "begin hidden", "launch 6 6", "end", "leave",
		"enter", "launch 7 7", "leave", "end", "leave", "launch 1 1")
	j.succeed()
	c.expect(paths{"-/1": 2, "7/2": 2, "7/outer/3": 3, "7/outer/inner/4": 4, "8/5": 5, "-/7": 7})
	equal(t, "kernels in metrics", c.kernelCount(), 29)
	inner := c.forest().named(t, "inner")
	equal(t, "thread", inner.Attributes[semconv.ThreadName], "worker")
	equal(t, "events", strings.Join(inner.Events, ","), "hello")
	contains(t, j.stderr.String(), "GPU TIME", "request", "work", "Records dropped: none")
}

func TestAThreadHasTheSystemsNameAtFirst(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	c.run().do("request 7 1", "begin sample", "end", "leave").succeed()
	equal(t, "thread", c.forest().named(t, "sample").Attributes[semconv.ThreadName], "puppet")
}

func TestSamplesNeedNoGPU(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	j := c.run().do("request 7 1")
	for range 100 {
		j.do("repeat tick", "end")
	}
	j.succeed()
	f, repeats := c.forest(), int64(0)
	for _, s := range f.spans {
		equal(t, "path", f.path(s), "7/tick")
		repeats += s.Int(semconv.SampleCount)
	}
	if equal(t, "repeats", repeats, 100); len(f.spans) > 50 {
		t.Errorf("the repeats have %d spans", len(f.spans))
	}
}

func TestLibrariesShareOneInstance(t *testing.T) {
	t.Parallel()
	c, plugin := newCollector(t), filepath.Join(t.TempDir(), "plugin.so")
	build("c++", "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC", "-I"+include, "-o", plugin, filepath.Join(testdata, "plugin.cc"))
	c.run().do("request 7 1", "begin main", "plugin "+plugin, "end").succeed()
	f := c.forest()
	equal(t, "path", f.path(f.named(t, "plugin")), "7/main/plugin")
}

func TestMisuseHasNamedErrors(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	j := c.run().do("init")
	for _, command := range []string{"end", "leave", "endbatch", "region 0", "set a=b"} {
		equal(t, command, j.number(command), unbalanced)
	}
	equal(t, "leave in a sample", j.do("request 7 1", "begin x").number("leave"), unbalanced)
	equal(t, "bad arguments", j.do("end").ask("misuse"), fmt.Sprintf("%d0%[1]d0%[1]d%[1]d%[1]d0%d0%[1]d0%[1]d%[1]d%[1]d0%[1]d00", badArgument, badTraceparent))
	equal(t, "too many members", j.number("batch 8193"), full)
	j.do("endbatch")

	const ids = "-00000000000000000000000000000008-0000000000000008-01"
	for _, bad := range []string{"junk", "00" + ids[:52], "00" + ids + "-more", "ff" + ids, "0A" + ids, "01" + ids + "x",
		"00" + strings.Replace(ids, "8", "0", 1), "00" + strings.Replace(ids, "8-01", "0-01", 1)} {
		equal(t, bad, j.number("enter "+bad), badTraceparent)
		j.do("launch 1 1", "leave")
	}
	j.do("enter 01"+ids+"-more", "launch 1 2", "leave")

	j.do(slices.Repeat([]string{"request 7 1"}, 255)...)
	equal(t, "one too deep", j.number("request 9 1"), tooDeep)
	equal(t, "attributes there", j.number("set a=b"), tooDeep)
	j.do("launch 1 3", "leave", "launch 1 4").succeed()
	c.expect(paths{"-/1": 8, "8/2": 1, "-/3": 1, "7/4": 1})
	equal(t, "skipped", c.because(semconv.MetricScopesSkipped, semconv.ReasonMemoryLimit), 1)
}

func TestThreadsThatEnteredBeforeCUDAStartedKeepTheirKernels(t *testing.T) {
	t.Parallel()
	c, want := newCollector(t), paths{}
	c.run().do("threads 32 300").succeed()
	for n := 1; n <= 32; n++ {
		want[fmt.Sprintf("%d/%[1]d", n)], want[fmt.Sprintf("%d/round/%[1]d", n)] = 1, 299
	}
	c.expect(want)
}

func TestSharesOf500MembersAddUp(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	c.run().do("init", "batch 500", "launch 5000 1", "begin layer", "launch 5000 2", "end", "endbatch").succeed()
	c.expect(paths{"-/step/1": 5000, "-/step/layer/2": 5000})
	f, shares := c.forest(), map[string]int64{}
	var step, sum int64
	for _, s := range f.kernels() {
		step += s.Int(semconv.ActivityDuration)
	}
	for _, s := range f.ofType(semconv.TypeShare) {
		shares[f.path(s)] += s.Int(semconv.ShareDuration)
		sum += s.Int(semconv.ShareDuration)
		equal(t, "link", s.LinkedSpan, f.named(t, "step").ID)
	}
	equal(t, "sum of shares", sum, step)
	for n := int64(1); n <= 500; n++ {
		if got, want := shares[fmt.Sprint(n, "/gpu share")], step*n/(500*501/2); got < want-20 || got > want+20 { // each read of the ring rounds
			t.Errorf("member %d got %d ns, want %d", n, got, want)
		}
	}
}

func TestNVTXRangesLieBetweenARequestAndItsWork(t *testing.T) {
	t.Parallel()
	if !withNVTX {
		t.Skip("make test-sanitize runs this with NVIDIA's headers")
	}
	c := newCollector(t)
	j := c.run().do("request 7 1", "push early", "init", "launch 1 1")
	equal(t, "depth", j.number("push inner"), 1)
	equal(t, "depth", j.do("mark here", "launch 2 2").number("pop"), 1)
	equal(t, "a pop too many", j.do("pop", "domain").number("pop"), -1)
	j.do("launch 3 3").succeed()
	c.expect(paths{"7/early/1": 1, "7/early/inner/2": 2, "7/wide é€/lib: registered/9": 1, "7/3": 3})
	f := c.forest()
	equal(t, "a range by id", f.path(f.named(t, "detached")), "7/detached")
	equal(t, "mark", strings.Join(f.named(t, "inner").Events, ","), "here")

	c = newCollector(t)
	j = c.run("--nvtx=false").do("init", "request 7 1")
	j.ask("push range")
	j.do("launch 1 1").succeed()
	c.expect(paths{"7/1": 1})
}
