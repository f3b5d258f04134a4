//go:build linux

package wrapped

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/internal/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// ownCode is the exit code of the programs that meet a fault.
const ownCode = 7

// end makes the program exit, with time for a service's shutdown, and checks its code.
func (j *job) end() {
	j.t.Helper()
	j.endWithin(int(patience.Seconds()) / 2)
}

// endWithin leaves a service its default limit if seconds is zero.
func (j *job) endWithin(seconds int) {
	j.t.Helper()
	fmt.Fprintln(j.in, "exit", ownCode, seconds)
	rest, code := j.wait()
	equal(j.t, "further output", rest, "")
	equal(j.t, "exit code", code, ownCode)
}

// account checks that each record that was seen is counted or dropped, and that each
// span that was made has arrived or is dropped. It returns the first of those totals.
func account(t testing.TB, s *receiver.Store, arrived int) (seen int) {
	t.Helper()
	total := func(m *semconv.Metric) int { return int(s.Total(m.Name)) }
	seen = total(semconv.MetricRecordsSeen)
	equal(t, "records counted or dropped", total(semconv.MetricActivityCount)+total(semconv.MetricRecordsDropped), seen)
	equal(t, "spans arrived or dropped", arrived+total(semconv.MetricSpansDropped), total(semconv.MetricSpansEmitted))
	return seen
}

func (c *collector) account() (seen int) {
	c.t.Helper()
	return account(c.t, &c.Store, len(c.forest().byID))
}

// peakMemory returns the most that a process has had in memory, in MiB.
func peakMemory(pid int) (size int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmHWM:")
	must(fmt.Sscan(rest, &size))
	return size >> 10
}

func skipUnderSanitizers(t *testing.T, why string) {
	if os.Getenv("OTELGPU_TEST_SANITIZE") != "" {
		t.Skip(why)
	}
}
