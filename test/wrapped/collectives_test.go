//go:build linux && !gpu

package wrapped

// These tests have testdata/nccl.c make NCCL's ranges around launches on the fake driver or the fake CUPTI.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	ncclKernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"

	// These are commands for the communicator 7, of which the process is rank 0 of 2.
	createCommunicator = "nccl manage ncclCommInitRank 7 2 0 0"
	beginAllReduce     = "nccl begin ncclAllReduce 7 4096"
	endCall            = "nccl end"

	hangAfter = "--hang-after=1s"
)

var ncclFolder = buildOnce(func(folder string) error {
	return compileLibrary(filepath.Join(folder, "nccl.so"), slices.Concat(nvtxFlags, []string{"testdata/nccl.c", "-ldl"})...)
})

// fakeNCCL returns the variable that lets a program make NCCL's ranges.
func fakeNCCL(t testing.TB) string {
	t.Helper()
	if !withNVTX {
		t.Skip("NVTX's headers are absent")
	}
	return "FAKE_NCCL=" + filepath.Join(ncclFolder(t), "nccl.so")
}

// lightAllReduce returns the command for an all-reduce that takes some microseconds, or with -1 does not end.
func lightAllReduce(microseconds int) string {
	return fmt.Sprintf("%s; launchex 3 %s %d; %s", beginAllReduce, ncclKernel, microseconds, endCall)
}

// recordedCollectives runs the puppet, and describes the collectives in its recording and each communicator's last
// progress.
func recordedCollectives(t *testing.T, commands ...string) (collectives []string, progress map[uint64]activity.Progress) {
	t.Helper()
	path := filepath.Join(scratchDir(t), "run.otelgpu")
	newCollector(t, fakeNCCL(t)).run("--record", path).do("init").do(commands...).succeed()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	reader, err := recording.NewReader(file)
	require.NoError(t, err)

	progress = map[uint64]activity.Progress{}
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			return collectives, progress
		}
		require.NoError(t, err)
		for _, c := range batch.Collectives {
			collectives = append(collectives,
				fmt.Sprintf("%x: %s #%d of %d, rank %d of %d", c.Communicator, c.Operation, c.Sequence, c.Bytes, c.Rank, c.Ranks))
		}
		for _, p := range batch.Progress {
			progress[p.Latest.Communicator] = p
		}
	}
}

func TestNCCLsCallsBecomeCollectives(t *testing.T) {
	t.Parallel()
	const start, end = "nccl call ncclGroupStart", "nccl call ncclGroupEnd"
	collectives, progress := recordedCollectives(t,
		// A communicator that is made without blocking tells its id only when it is used.
		"nccl manage ncclCommInitRankConfig 0 8 3 0", "nccl call ncclAllReduce 1 100",
		// The payload of a split has the rank in the parent, and in later releases the new id.
		"nccl manage ncclCommSplit 5 8 3 0",
		"nccl manage ncclCommSplit 0 8 3 0", "nccl call ncclAllGather 2 10",
		start, "nccl call ncclAllReduce 1 1", start, "nccl call ncclAllReduce 1 2", end, "nccl call ncclReduce 2 5", end,
		start, "nccl call ncclSend 1 30", "nccl call ncclRecv 1 40", end,
		start, "nccl call ncclAllReduce 1 9", "nccl call ncclGroupSimulateEnd",
		"nccl misuse",
		"nccl call ncclBroadcast 1 8",
		"nccl manage ncclCommAbort 2 4 1 0",
		// A call does not say which of a process's ranks makes it.
		"nccl manage ncclCommInitRank 3 2 0 0", "nccl manage ncclCommInitRank 3 2 1 1", "nccl call ncclAllReduce 3 4",
	)
	assert.Equal(t, slices.Concat([]string{
		"1: all_reduce #1 of 100, rank 3 of 8",
		"2: all_gather #1 of 10, rank 0 of 0",
		"1: all_reduce #3 of 3, rank 3 of 8",
		"2: reduce #2 of 5, rank 0 of 0",
		"1: send_recv #0 of 70, rank 3 of 8",
	}, slices.Repeat([]string{"0: all_reduce #0 of 0, rank 0 of 0"}, 6), []string{
		"1: broadcast #4 of 8, rank 3 of 8",
		"3: all_reduce #0 of 4, rank 2 of 2",
	}), collectives)
	assert.Equal(t, uint64(4), progress[1].Entered)
	assert.True(t, progress[2].Closed)
	assert.Contains(t, progress, uint64(5), "a rank that skips the first collective must be known too")
}

// OTELGPU_TEST_NCCL lists real libraries, with colons between them. Each is hundreds of megabytes.
func TestARealNCCLsPayloadsAreRead(t *testing.T) {
	t.Parallel()
	libraries := filepath.SplitList(os.Getenv("OTELGPU_TEST_NCCL"))
	if len(libraries) == 0 {
		t.Skip("OTELGPU_TEST_NCCL names no libnccl.so.2.X.Y")
	}
	const id = 0x2b2b2b2b2b2b2b2b
	for _, library := range libraries {
		collectives, _ := recordedCollectives(t, "nccl real "+library)
		want := []string{
			fmt.Sprintf("%x: all_reduce #1 of 400, rank 0 of 0", id),
			fmt.Sprintf("%x: broadcast #3 of 120, rank 0 of 0", id),
			fmt.Sprintf("%x: send_recv #0 of 12, rank 0 of 0", id),
		}
		hasIDs := filepath.Base(library) >= "libnccl.so.2.25"
		if !hasIDs {
			want = []string{
				"0: all_reduce #0 of 400, rank 0 of 0",
				"0: broadcast #0 of 120, rank 0 of 0",
				"0: send_recv #0 of 12, rank 0 of 0",
			}
		}
		assert.Equal(t, want, collectives, library)
	}
}

func TestCollectivesAreCountedWithCaptureOffAndAcrossReaders(t *testing.T) {
	t.Parallel()
	socket := socketPath(t)
	c := newCollector(t, fakeNCCL(t), oftenExported)
	j := c.run("--socket", socket).do("init", createCommunicator)
	c.mustControl(socket, "off")
	j.do(beginAllReduce, "nccl kernel", endCall, beginAllReduce, "nccl kernel", endCall)
	c.awaitTotal(semconv.MetricCollectiveEntered, 2)
	j.replaceReader()
	c.mustControl(socket, "on")
	// PyTorch puts many of its collectives into groups, whose end launches them.
	j.do("request 1 1", "nccl call ncclGroupStart", beginAllReduce, endCall)
	j.do("nccl begin ncclGroupEnd", "nccl kernel", endCall, "leave").succeed()

	kernels := c.forest().kernels()
	require.Len(t, kernels, 1)
	assert.Equal(t, "0000000000000007", kernels[0].Attributes[semconv.CollectiveCommunicator])
	assert.Equal(t, int64(3), kernels[0].Int(semconv.CollectiveSequence))
	assert.Equal(t, int64(2), kernels[0].Int(semconv.CollectiveRanks))
	assert.Equal(t, 4096.0, c.Total(semconv.MetricCollectiveBusIO.Name))
}

// Rank 1 leaves after the first collective, and rank 0 then enters the second.
func TestAHangNamesTheMissingRank(t *testing.T) {
	t.Parallel()
	const message = "rank 0 has entered it, and rank 1 has not; rank 1 has exited"
	const twoRanks = `export WORLD_SIZE=2; echo "$1" | RANK=1 "$0" >/dev/null; RANK=0 exec "$0"`
	check := func(c *collector, j *job, release string) {
		j.awaitMessage(message)
		assert.Contains(c.t, j.stderr.String(), "all_reduce #2 of 4096 bytes in communicator 0000000000000007 has not ended")
		c.awaitTotal(semconv.MetricCollectiveHung, 1)
		c.awaitTotal(semconv.MetricCollectiveEntered, 2+1)
		hasSpan := func() bool { return len(c.forest().ofType(semconv.TypeHang)) > 0 }
		require.Eventually(c.t, hasSpan, waitLimit, pollEvery, "the span of the hang")

		j.do(release)
		j.awaitMessage("rank 0 no longer waits")
		c.awaitTotal(semconv.MetricCollectiveHung, 0)
		j.succeed()
		assert.Equal(c.t, 3.0, c.Total(semconv.MetricCollectiveCount.Name, semconv.CollectiveOperation.String("all_reduce")))
		assert.Equal(c.t, 3.0*4096, c.Total(semconv.MetricCollectiveIO.Name))
	}
	t.Run("full", func(t *testing.T) {
		t.Parallel()
		c := newCollector(t, fakeNCCL(t), oftenExported)
		first := []string{"init", createCommunicator, beginAllReduce, "nccl kernel", endCall}
		j := c.start(otelgpu, "run", hangAfter, "--", "sh", "-c", twoRanks, puppet, strings.Join(first, "\n"))
		j.do(first...)
		c.awaitTotal(semconv.MetricCollectiveFinished, 1+1)
		j.do("keeprunning 1", beginAllReduce, "nccl kernel", endCall)
		check(c, j, "keeprunning 0")
	})
	for _, variant := range []string{"light", "window", "new kernel"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			first := "init; stream 3; " + createCommunicator + "; " + lightAllReduce(100) + "; sync 3"
			p := lightSetup{
				env:       []string{fakeNCCL(t), oftenExported},
				flags:     []string{hangAfter},
				program:   "sh",
				arguments: []string{"-c", twoRanks, filepath.Join(scriptedFolder(t), scriptedProgram), first},
			}.start(t)
			p.do(first)
			p.c.awaitTotal(semconv.MetricCollectiveFinished, 1+1)
			if variant == "window" {
				p.openWindow()
			}
			stuck := lightAllReduce(-1)
			if variant == "new kernel" {
				// No event goes behind a kernel that has not been seen to end, so this run stays open.
				stuck = strings.Replace(stuck, "_LL", "_SIMPLE", 1)
			}
			p.do(stuck)
			check(p.c, p.job, "release; sync 3")
		})
	}
}

// A hang that does come shows that the others have had their time.
func TestOnlyACollectiveThatIsStuckHangs(t *testing.T) {
	t.Parallel()
	p := lightSetup{env: []string{fakeNCCL(t), oftenExported}, flags: []string{hangAfter}}.startCUDA(t)
	p.do("stream 5", createCommunicator)
	p.c.mustControl(p.socket, "off")
	p.do("nccl begin ncclAllReduce 1 8; launch 5 " + ncclKernel + " -1; nccl end")
	p.c.mustControl(p.socket, "on")
	p.do("capture 3 0; " + lightAllReduce(100) + "; endcapture 3 0")
	p.do("nccl call ncclAllReduce 2 0; launch 4 persistent -1")
	p.do("nccl begin ncclAllReduce 3 8; launch 3 " + ncclKernel + " -1; nccl end; nccl manage ncclCommAbort 3 2 0 0")

	// NCCL waits inside a communicator's first call until the other ranks have connected.
	p.do("nccl begin ncclBroadcast 9 8")
	p.awaitMessage("broadcast #1 of 8 bytes in communicator 0000000000000009 has not ended")
	p.c.awaitTotal(semconv.MetricCollectiveHung, 1, semconv.CollectiveCommunicator.String("0000000000000009"))
	p.c.awaitTotal(semconv.MetricCollectiveHung, 1)

	// A new reader finds it too.
	p.replaceReader()
	isSaidAgain := func() bool { return p.messages("communicator 0000000000000009 has not ended") > 1 }
	require.Eventually(t, isSaidAgain, waitLimit, pollEvery)
	p.do(endCall, "release")
	p.succeed()
}

func TestAStuckGraphHangsIfACollectiveHasBeenCaptured(t *testing.T) {
	t.Parallel()
	p := lightSetup{env: []string{fakeNCCL(t), oftenExported}, flags: []string{hangAfter}}.startCUDA(t)
	p.do("stream 5", createCommunicator)
	p.do("capture 5 0; launch 5 persistent -1; endcapture 5 1; replay 5 1")
	// This hang shows that the graph with no collective has had its time.
	p.do("nccl begin ncclBroadcast 9 8")
	p.awaitMessage("broadcast #1 of 8 bytes")
	p.c.awaitTotal(semconv.MetricCollectiveHung, 1)
	assert.Zero(t, p.messages("a graph"))
	p.do(endCall)
	p.awaitMessage("no longer waits in communicator")

	p.do("capture 3 0; " + lightAllReduce(-1) + "; endcapture 3 0")
	p.do("replay 3 0")
	p.awaitMessage("a graph that may hold collectives has not ended")
	p.c.awaitTotal(semconv.MetricCollectiveHung, 1)
	p.do("release; sync 3")
	p.c.awaitTotal(semconv.MetricCollectiveHung, 0)
	p.succeed()
}

// The same ranges in another domain cost all that NCCL's do, but for following the collective.
func BenchmarkFollowingACollective(b *testing.B) {
	driver := fakeDriver(b)
	c := newCollector(b, append(driver.Environment(), fakeNCCL(b))...)
	j := c.start(otelgpu, "run", "--mode=light", "--", filepath.Join(scriptedFolder(b), scriptedProgram)).do("init")
	var ofNCCL, ofOther []int
	for b.Loop() {
		ofNCCL = append(ofNCCL, j.number("nccl time NCCL"))
		ofOther = append(ofOther, j.number("nccl time MORE"))
	}
	j.succeed()
	b.ReportMetric(float64(slices.Min(ofNCCL)), "ns/collective")
	b.ReportMetric(float64(slices.Min(ofOther)), "ns/ranges-alone")
}
