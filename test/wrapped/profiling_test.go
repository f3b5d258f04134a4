//go:build linux && !gpu

package wrapped

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/viewtest"
)

// oneWindow is a budget that the fake CUPTI's leak uses up with one profile window.
const oneWindow = "--profile-budget=1000000"

func runWithOneWindow(t *testing.T, flags ...string) *lightProgram {
	return lightSetup{flags: append(flags, oneWindow)}.startCUDA(t)
}

func TestTheScheduleOpensWindowsUntilTheBudgetIsUsedUpAndSaysSoOnce(t *testing.T) {
	t.Parallel()
	const refusal = "a profile window was refused: the budget"
	j := runWithOneWindow(t, "--profile-every=200ms", "--profile-for=50ms")
	j.do("request 7; launch 0 gemm 20 30; sync 0; leave")
	j.awaitMessage(refusal)
	j.do("request 7; launch 0 gemm 20 30; sync 0; leave", "sleep 1000")
	j.finishWithoutLoss()
	report := j.stderr.String()
	assert.Equal(t, 1, strings.Count(report, "is used up"))
	assert.Contains(t, report, "HELD TIME")
	assert.Contains(t, report, "Profile windows: 1,")
	assert.NotContains(t, report, "By an estimate")
}

func TestThePagesButtonOpensAWindowAndShowsARefusal(t *testing.T) {
	t.Parallel()
	j := runWithOneWindow(t, "--view-address=0", "--view-interval=20ms", "--profile-for=100ms")
	page := viewtest.Open(t, viewtest.Address(t, j.stderr.String))
	assert.True(t, page.Hello.Profile)
	j.do("request 7; launch 0 gemm 20 30; sync 0; leave")
	viewtest.Until(t, "the request's launches", func() bool {
		recent := page.Panels().Requests.Rows
		return len(recent) == 1 && recent[0].Launches == 30
	})

	require.Empty(t, page.Profile())
	viewtest.Until(t, "a window that has closed", func() bool {
		return len(page.Frame().Groups[0].Profiled) == 1 && page.Status.Level == "light"
	})
	// The page may show the window before it has heard that the level has changed.
	j.awaitStatus("1 profile window\n")
	assert.Contains(t, page.Profile(), "refused: the budget")
	j.finishWithoutLoss()
}
